"""The cleaned texts themselves, for callers that want more than their keys."""

from __future__ import annotations

from numba import int64, typeof, uint8

from firstseen.arrays import Bytes, Ints
from firstseen.jit import kernel, writes
from firstseen.sketch.kernels.cleaning import CleaningSpace, cleaning_space, fold_chunk, tidy
from firstseen.sketch.kernels.machine import SLICES, signed, unsigned
from firstseen.sketch.rules import RULES_LAYOUT, SPACE, Rules
from firstseen.sketch.texts import Slices


@kernel(SLICES, typeof(RULES_LAYOUT), typeof(cleaning_space()), writes(uint8), writes(int64))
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
