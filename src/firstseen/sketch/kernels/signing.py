"""Signatures, by Fast Similarity Sketching (Dahlgaard, Knudsen and Thorup, 2017).

In round r each shingle draws a number, which picks a slot and offers it (r, rest of the number).
A slot keeps the least offer. So once every slot has had one, later rounds change nothing; and the
chunks of a text can take their turns one after another, in the same signature.
"""

from __future__ import annotations

import numba
import numpy as np
from numba import boolean, int64, uint8, uint64
from numpy.typing import NDArray

from firstseen.arrays import Bools, Bytes, Ints, Words
from firstseen.jit import helper, kernel, reads, writes
from firstseen.sketch.kernels.machine import GOLDEN, Word, mix, signed, spans_files, stage, unsigned
from firstseen.sketch.kernels.shingling import (
    ShinglingSpace,
    drop_repeats,
    shingle_chunk,
    shingling_space,
    text_start,
)
from firstseen.sketch.kernels.utf8 import skip_characters
from firstseen.sketch.rules import RULES_LAYOUT, Rules

_SLOT_BITS = unsigned(24)
_SLOT_MASK = unsigned(2**24 - 1)
_ROUND_SHIFT = unsigned(40)
_NO_OFFER = unsigned(2**64 - 1)
# Distinct shingles fill n slots in about n ln n offers. Far more than that points to repeats.
_SUSPECT_OFFERS_PER_SLOT = 12


@stage
def _offer(
    hashes: Words, count: int, salt: Word, round_: int, draws: Words, signature: Words
) -> None:
    """Play one round."""
    slots = unsigned(signature.size)
    salt += unsigned(round_) * GOLDEN
    lateness = unsigned(round_) << _ROUND_SHIFT
    for index in range(count):
        draw = mix(hashes[unsigned(index)] + salt)
        draws[unsigned(index)] = draw & ~_SLOT_MASK | (draw & _SLOT_MASK) * slots >> _SLOT_BITS
    for index in range(count):
        draw = draws[unsigned(index)]
        slot = draw & _SLOT_MASK
        signature[slot] = min(signature[slot], lateness | draw >> _SLOT_BITS)


@helper
def _add_shingles(
    hashes: Words, count: int, salt: Word, table: NDArray[np.uint32], draws: Words, signature: Words
) -> None:
    """Play rounds with `hashes[:count]` until no later one could win a slot."""
    slots = signature.size
    rounds, may_repeat = 0, True
    while True:
        # Looking over the slots costs about as much as one offer to each, so do it no more often.
        for _ in range(max(1, slots // count)):
            _offer(hashes, count, salt, rounds, draws, signature)
            rounds += 1
        worst = unsigned(0)
        for slot in range(slots):
            worst = max(worst, signature[unsigned(slot)])
        if signed(worst >> _ROUND_SHIFT) < rounds:
            return
        if may_repeat and rounds * count >= _SUSPECT_OFFERS_PER_SLOT * slots:
            count, may_repeat = drop_repeats(hashes, count, table), False


@kernel(
    *(reads(uint8), reads(int64), reads(int64)),
    *(numba.typeof(RULES_LAYOUT), boolean, int64, int64, uint64),
    *(numba.typeof(shingling_space()), writes(uint64, 2), writes(boolean)),
)
@spans_files
def sign_texts(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    rules: Rules,
    words: bool,
    shingle_size: int,
    cap_chars: int,
    seed: Word,
    space: ShinglingSpace,
    signatures: Words,
    keyed: Bools,
) -> int:
    """Fill a row of `signatures` per text, and `keyed` with whether the text has any shingle.

    Returns the number of texts that were cut to `cap_chars` code points.
    """
    salt = mix(seed + GOLDEN)
    truncated = 0
    for document in range(starts.size):
        start, end = starts[document], ends[document]
        if end - start > cap_chars:
            end = skip_characters(data, start, end, cap_chars)
            truncated += end < ends[document]
        text, signature = data[start:end], signatures[document]
        for slot in range(signature.size):
            signature[unsigned(slot)] = _NO_OFFER
        cursor = text_start()
        while cursor.position < text.size:
            cursor, count = shingle_chunk(text, cursor, rules, words, shingle_size, space)
            if count:
                _add_shingles(space.hashes, count, salt, space.table, space.draws, signature)
        keyed[document] = cursor.seen_tokens > 0
    return truncated
