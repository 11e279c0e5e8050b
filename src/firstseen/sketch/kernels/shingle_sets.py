"""The shingle hashes themselves, for measuring similarity exactly."""

from __future__ import annotations

from numba import uint8, uint64

from firstseen.arrays import Bytes, Words
from firstseen.jit import kernel, reads, writes
from firstseen.sketch.kernels.machine import unsigned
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


@kernel(reads(uint8), SHINGLING, RULES, SHINGLING_SPACE, writes(uint64))
def list_shingles(
    text: Bytes, shingling: Shingling, rules: Rules, space: ShinglingSpace, found: Words
) -> int:
    """Write a text's shingle hashes, each once per chunk that has it, and return their number.

    The number is right even if `found` proves too short, so the caller can try again.
    """
    if text.size > shingling.cap_chars:
        text = text[: skip_characters(text, 0, text.size, shingling.cap_chars)]
    hashes = space.hashes
    total = 0
    cursor = text_start()
    while cursor.position < text.size:
        cursor, count = shingle_chunk(text, cursor, shingling, rules, space)
        count = drop_repeats(hashes, count, space.table)
        for index in range(min(count, found.size - total)):
            found[unsigned(total + index)] = hashes[unsigned(index)]
        total += count
    return total
