"""Finding the lines of texts."""

from __future__ import annotations

import numpy as np
from numba import boolean, int64, uint32
from numpy.typing import NDArray

from firstseen.methods.sketch.kernels.machine import BLOCK_BYTES, SLICES, Word, find_byte, unsigned
from firstseen.methods.sketch.kernels.utf8 import decode, skip_characters
from firstseen.methods.sketch.rules import WHITE_SPACE
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bools, Bytes, Ints
from firstseen.runtime.jit import helper, kernel, trailing_zeros, writes

_INTS = writes(int64)
_LINE_FEED = 0x0A
_IS_WHITE_SPACE = np.isin(np.arange(max(WHITE_SPACE) + 1), WHITE_SPACE)


@helper
def _line_ends(data: Bytes, block: int, end: int) -> Word:
    """A bit for each position of a block where a line ends: at a line feed, or at `end`."""
    if block + BLOCK_BYTES <= data.size:
        found: Word = find_byte(data, block, _LINE_FEED)
    else:
        found = unsigned(0)
        for lane in range(end - block):
            found |= unsigned(data[block + lane] == _LINE_FEED) << unsigned(lane)
    if end - block < BLOCK_BYTES:
        last = unsigned(1) << unsigned(end - block)
        found = found & (last - unsigned(1)) | last
    return found


@helper
def _is_blank(data: Bytes, start: int, end: int) -> bool:
    while start < end:
        point, start = decode(data, start)
        if point >= _IS_WHITE_SPACE.size or not _IS_WHITE_SPACE[unsigned(point)]:
            return False
    return True


@helper
def _is_short(data: Bytes, start: int, end: int, min_chars: int) -> bool:
    # A code point takes at most four bytes, so long lines need no counting.
    if (end - start) >> 2 >= min_chars:
        return False
    return skip_characters(data, start, end, min_chars - 1) == end


@kernel(SLICES, boolean, int64, _INTS, _INTS, writes(uint32, 2), _INTS, writes(boolean))
def find_lines(
    texts: Slices,
    keeps_blank: bool,
    min_chars: int,
    line_starts: Ints,
    line_ends: Ints,
    spans: NDArray[np.uint32],
    first_lines: Ints,
    spared: Bools,
) -> None:
    """List the lines that are not empty, not blank (unless `keeps_blank`) and long enough.

    Each is listed by its place in `data`, and in `spans` by its place in its text. `first_lines`
    gets each text's first line and then the total, and is right even if the lists prove too short.
    `spared` gets whether the text has a line that only `min_chars` left out.
    """
    data, starts, ends = texts
    count = 0
    for document in range(starts.size):
        first_lines[document] = count
        spared[document] = False
        start = origin = starts[document]
        for block in range(start, ends[document] + 1, BLOCK_BYTES):
            found = _line_ends(data, block, ends[document])
            while found:
                end = block + trailing_zeros(found)
                found &= found - unsigned(1)
                if end > start and (keeps_blank or not _is_blank(data, start, end)):
                    if _is_short(data, start, end, min_chars):
                        spared[document] = True
                    else:
                        if count < line_starts.size:
                            line_starts[count], line_ends[count] = start, end
                            spans[count, 0], spans[count, 1] = start - origin, end - origin
                        count += 1
                start = end + 1
    first_lines[starts.size] = count
