"""Signatures, by Fast Similarity Sketching (Dahlgaard, Knudsen and Thorup, 2017).

In round r each shingle draws a number, which picks a slot and offers it (r, rest of the number).
A slot keeps the least offer. So once every slot has had one, later rounds change nothing; and the
chunks of a text can take their turns one after another, in the same signature.
"""

from __future__ import annotations

from numba import boolean, uint64

from firstseen.arrays import Bools, Words
from firstseen.jit import helper, kernel, stage, writes
from firstseen.sketch.kernels.banding import hash_bands, pack_fingerprint
from firstseen.sketch.kernels.machine import GOLDEN, SLICES, Word, mix, signed, unsigned
from firstseen.sketch.kernels.shingling import (
    RULES,
    SHINGLING,
    SHINGLING_SPACE,
    ShinglingSpace,
    drop_repeats,
    shingle_chunk,
    text_start,
)
from firstseen.sketch.kernels.utf8 import skip_characters
from firstseen.sketch.rules import Rules, Shingling
from firstseen.sketch.texts import Slices

_SLOT_BITS = unsigned(24)
_SLOT_MASK = unsigned(2**24 - 1)
_ROUND_SHIFT = unsigned(40)
_NO_OFFER = unsigned(2**64 - 1)
# Distinct shingles fill n slots in about n ln n offers. Far more than that points to repeats.
_SUSPECT_OFFERS_PER_SLOT = 12
_ROWS = writes(uint64, 2)


@helper
def _draw(shingle: Word, salt: Word, round_: int, slots: int) -> Word:
    """A shingle's number in a round, with its low bits scaled down to the slot that they pick."""
    draw = mix(shingle + salt + unsigned(round_) * GOLDEN)
    return draw & ~_SLOT_MASK | (draw & _SLOT_MASK) * unsigned(slots) >> _SLOT_BITS


@helper
def _offer(draw: Word, round_: int, signature: Words) -> None:
    slot = draw & _SLOT_MASK
    signature[slot] = min(signature[slot], unsigned(round_) << _ROUND_SHIFT | draw >> _SLOT_BITS)


@helper
def _play(
    hashes: Words, salt: Word, first: int, rounds: int, draws: Words, signature: Words
) -> None:
    """Play some rounds. Drawing is apart from offering so that it can use vector instructions.

    The order of offers does not matter, so the longer of the two loops goes inside.
    """
    slots = signature.size
    if hashes.size >= rounds:
        for round_ in range(first, first + rounds):
            for index in range(hashes.size):
                draws[unsigned(index)] = _draw(hashes[unsigned(index)], salt, round_, slots)
            for index in range(hashes.size):
                _offer(draws[unsigned(index)], round_, signature)
    else:
        for shingle in hashes:
            for index in range(rounds):
                draws[unsigned(index)] = _draw(shingle, salt, first + index, slots)
            for index in range(rounds):
                _offer(draws[unsigned(index)], first + index, signature)


@stage
def _add_shingles(count: int, salt: Word, space: ShinglingSpace, signature: Words) -> None:
    """Play rounds with `space.hashes[:count]` until no later one could win a slot."""
    slots = signature.size
    played, may_repeat = signed(0), True
    while True:
        # Checking the slots is not free, so make about two offers per slot between checks.
        rounds = max(1, 2 * slots // count)
        _play(space.hashes[:count], salt, played, rounds, space.draws, signature)
        played += rounds
        worst = unsigned(0)
        for slot in range(slots):
            worst = max(worst, signature[unsigned(slot)])
        if signed(worst >> _ROUND_SHIFT) < played:
            return
        if may_repeat and played * count >= _SUSPECT_OFFERS_PER_SLOT * slots:
            count, may_repeat = drop_repeats(space.hashes, count, space.table), False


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
            signature[unsigned(slot)] = _NO_OFFER
        cursor = text_start()
        while cursor.position < text.size:
            cursor, count = shingle_chunk(text, cursor, shingling, rules, space)
            if count:
                _add_shingles(count, salt, space, signature)
        keyed[document] = cursor.seen_tokens > 0
        if keyed[document] and keys.size:
            hash_bands(signature, 1, keys[document])
            pack_fingerprint(signature, fingerprints[document])
    return truncated
