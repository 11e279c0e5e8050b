"""Cleaned texts and shingle hashes themselves, for callers that want more than keys."""

from __future__ import annotations

from numba import int64, typeof, uint8, uint64

from firstseen.methods.sketch.kernels.cleaning import (
    CleaningSpace,
    cleaning_space,
    fold_chunk,
    tidy,
)
from firstseen.methods.sketch.kernels.machine import SLICES, signed, unsigned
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
from firstseen.methods.sketch.rules import SPACE, Rules, Shingling
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bytes, Ints, Words
from firstseen.runtime.jit import kernel, reads, writes


@kernel(SLICES, RULES, typeof(cleaning_space()), writes(uint8), writes(int64))
def write_cleaned(
    texts: Slices, rules: Rules, space: CleaningSpace, cleaned: Bytes, offsets: Ints
) -> None:
    """Write the cleaned texts end to end, and their offsets.

    The offsets are right even if `cleaned` proves too short, so the caller can try again.
    """
    data, starts, ends = texts
    folded = space.folded
    total = offsets[0] = 0
    for document in range(starts.size):
        text = data[starts[document] : ends[document]]
        position, held = signed(0), signed(0)
        while position < text.size:
            folded[0] = SPACE  # overwritten, unless `tidy` held a space back
            position, size = fold_chunk(text, position, rules, space, held)
            size, held = tidy(folded, size, total == offsets[document])
            for index in range(min(size, cleaned.size - total)):
                cleaned[unsigned(total + index)] = folded[unsigned(index)]
            total += size
        offsets[document + 1] = total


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
