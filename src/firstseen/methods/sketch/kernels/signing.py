"""Signatures, by Fast Similarity Sketching (Dahlgaard, Knudsen and Thorup, 2017).

In round r each shingle draws a number, which picks a slot and offers it (r, rest of the number).
A slot keeps the least offer. So once every slot has had one, later rounds change nothing; and the
chunks of a text can take their turns one after another, in the same signature.
"""

from __future__ import annotations

from numba import boolean, int64, uint64

from firstseen.methods.sketch.kernels.machine import (
    GOLDEN,
    LANES,
    SLICES,
    Word,
    draw_lanes,
    mix,
    signed,
    unsigned,
)
from firstseen.methods.sketch.kernels.shingling import (
    RULES,
    SHINGLING,
    SHINGLING_SPACE,
    ShinglingSpace,
    drop_repeats,
    shingle_chunk,
    text_start,
)
from firstseen.methods.sketch.kernels.utf8 import skip_characters
from firstseen.methods.sketch.rules import SLOTS_PER_WORD, Rules, Shingling
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bools, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, writes

_ONE_ROUND = unsigned(1 << 40)
NO_OFFER = unsigned(2**64 - 1)
# Distinct shingles fill n slots in about n ln n offers. Far more than that points to repeats.
_SUSPECT_OFFERS_PER_SLOT = 12
_ROWS = writes(uint64, 2)


@helper
def _lay_out(count: int, slots: int, hashes: Words, rounds: Words) -> int:
    """Make a batch of about one offer per slot from `hashes[:count]`. Returns its rounds.

    A short text has few shingles and needs many rounds. So its hashes are repeated, each copy
    advanced by a round, and one long loop plays them all. `rounds` gets each entry's round, shifted
    to its place in an offer.
    """
    batch_rounds = max(1, slots // count)
    for index in range(unsigned(count)):
        rounds[index] = 0
    for index in range(unsigned(count * (batch_rounds - 1))):
        hashes[index + unsigned(count)] = hashes[index] + GOLDEN
        rounds[index + unsigned(count)] = rounds[index] + _ONE_ROUND
    return batch_rounds


@helper
def _play(size: int, first_round: int, salt: Word, space: ShinglingSpace, signature: Words) -> None:
    """Make a batch's offers.

    Drawing runs one step ahead of offering. The first takes the processor's vector units and the
    second its scalar units, so both work at once.
    """
    picked_slots, offers = space.picked_slots, space.offers
    arrays, slots = (space.hashes, space.rounds, picked_slots, offers), unsigned(signature.size)
    salt += unsigned(first_round) * GOLDEN
    round_bits = unsigned(first_round) * _ONE_ROUND
    draw_lanes(arrays, 0, salt, round_bits, slots)
    offered = 0
    while offered + LANES < size:
        draw_lanes(arrays, offered + LANES, salt, round_bits, slots)
        for lane in range(LANES):
            slot = picked_slots[unsigned(offered + lane)]
            signature[slot] = min(signature[slot], offers[unsigned(offered + lane)])
        offered += LANES
    for index in range(unsigned(offered), unsigned(size)):
        slot = picked_slots[index]
        signature[slot] = min(signature[slot], offers[index])


@stage
def add_shingles(count: int, salt: Word, space: ShinglingSpace, signature: Words) -> None:
    """Play rounds with `space.hashes[:count]` until no later one could win a slot."""
    slots = signature.size
    played, settled, may_repeat = signed(0), 0, True
    batch_rounds = _lay_out(count, slots, space.hashes, space.rounds)
    while True:
        _play(count * batch_rounds, played, salt, space, signature)
        played += batch_rounds
        # A slot is settled once it has an offer from a round that has been played.
        while signature[unsigned(settled)] < unsigned(played) * _ONE_ROUND:
            settled += 1
            if settled == slots:
                return
        if may_repeat and played * count >= _SUSPECT_OFFERS_PER_SLOT * slots:
            count, may_repeat = drop_repeats(space.hashes, count, space.table), False
            batch_rounds = _lay_out(count, slots, space.hashes, space.rounds)


@kernel(SLICES, SHINGLING, RULES, uint64, SHINGLING_SPACE, _ROWS, _ROWS, _ROWS, writes(boolean))
def sign_texts(
    texts: Slices,
    shingling: Shingling,
    rules: Rules,
    seed: Word,
    space: ShinglingSpace,
    signatures: Words,
    keys: Words,
    fingerprints: Words,
    keyed: Bools,
) -> int:
    """Fill `keyed` with whether each text has a shingle, and if so its row of the other outputs.

    A caller with no use for signatures passes one row, which all texts then share. One with no use
    for keys and fingerprints passes no columns. Returns the number of texts cut to `cap_chars`.
    """
    data, starts, ends = texts
    salt = mix(seed + GOLDEN)
    truncated = 0
    for document in range(starts.size):
        start, end = starts[document], ends[document]
        if end - start > shingling.cap_chars:
            end = skip_characters(data, start, end, shingling.cap_chars)
            truncated += end < ends[document]
        text, signature = data[start:end], signatures[min(document, len(signatures) - 1)]
        for slot in range(signature.size):
            signature[unsigned(slot)] = NO_OFFER
        cursor = text_start()
        while cursor.position < text.size:
            cursor, count = shingle_chunk(text, cursor, shingling, rules, space)
            if count:
                add_shingles(count, salt, space, signature)
        keyed[document] = cursor.seen_tokens > 0
        if keyed[document] and keys.size:
            hash_bands(signature, signed(1), keys[document])
            pack_fingerprint(signature, fingerprints[document])
    return truncated


@stage
def hash_bands(values: Words, first_band: int, keys: Words) -> None:
    """Cut `values` into as many equal bands as there are `keys`, and hash each.

    A key depends on its band's number, counted from `first_band`.
    """
    bands = keys.size
    rows = values.size // bands
    for band in range(bands):
        keys[unsigned(band)] = unsigned(first_band + band) * GOLDEN
    # Bands are the inner loop: they are independent, so the processor can overlap them.
    for row in range(rows):
        for band in range(bands):
            keys[unsigned(band)] = mix(keys[unsigned(band)] ^ values[unsigned(band * rows + row)])


@stage
def pack_fingerprint(signature: Words, fingerprint: Words) -> None:
    """Pack the two lowest bits of every slot, first slot lowest."""
    for word in range(fingerprint.size):
        first = word * SLOTS_PER_WORD
        packed = unsigned(0)
        for lane in range(min(SLOTS_PER_WORD, signature.size - first)):
            packed |= (signature[unsigned(first + lane)] & unsigned(3)) << unsigned(2 * lane)
        fingerprint[word] = packed


@kernel(reads(uint64, 2), int64, writes(uint64, 2))
def hash_rows(values: Words, first_band: int, keys: Words) -> None:
    """`hash_bands` for each row."""
    for row in range(len(keys)):
        hash_bands(values[row], first_band, keys[row])
