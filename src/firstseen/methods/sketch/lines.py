"""Cutting texts into lines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstseen.errors import InputError
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bools, Ints

_GUESSED_LINE_BYTES = 24
_LONGEST_TEXT_BYTES = 2**32 - 1


class Lines(NamedTuple):
    """The lines of a batch of texts, without their line feeds. Passages take the same form."""

    slices: Slices
    first_lines: Ints  # text d has the lines first_lines[d]:first_lines[d + 1]
    spans: NDArray[np.uint32]  # (lines, 2): [start, end) in bytes from the start of the line's text
    spared: Bools  # the text has a line that only `min_chars` left out


def split_lines(texts: Slices, *, keeps_blank: bool = False, min_chars: int = 0) -> Lines:
    """The pieces between line feeds that are not empty, and have at least `min_chars` code points.

    Lines of nothing but white space are left out too, unless `keeps_blank`.
    """
    from firstseen.methods.sketch.kernels.lines import find_lines

    texts, sizes = texts.read_only(), checked_sizes(texts)
    first_lines, spared = np.empty(len(sizes) + 1, np.int64), np.empty(len(sizes), np.bool_)
    room = len(sizes) + int(sizes.sum()) // _GUESSED_LINE_BYTES
    while True:
        starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
        spans = np.empty((room, 2), np.uint32)
        find_lines(texts, keeps_blank, min_chars, starts, ends, spans, first_lines, spared)
        count = int(first_lines[-1])
        if count <= room:
            slices = Slices(texts.data, starts[:count], ends[:count])
            return Lines(slices, first_lines, spans[:count], spared)
        room = count


def line_windows(text: Slices, min_chars: int, window_bytes: int) -> Iterator[Lines]:
    """`split_lines` for one text, in order, with those that end in `window_bytes` each.

    There is at least one window, and spans count from the start of the text. The text is `spared`
    if any window says so.
    """
    (size,), origin = checked_sizes(text).tolist(), int(text.starts[0])
    data, start = text.data[origin : origin + size], 0
    for block in range(0, max(size, 1), window_bytes):
        if block + window_bytes >= size:
            end = size
        elif (feed := data[block : block + window_bytes].tobytes().rfind(b"\n")) >= 0:
            end = block + feed + 1
        else:
            continue
        window = Slices(text.data, np.array([origin + start]), np.array([origin + end]))
        lines = split_lines(window, min_chars=min_chars)
        yield lines._replace(spans=lines.spans + np.uint32(start))
        start = end


def checked_sizes(texts: Slices) -> Ints:
    """The bytes of each text, which must be few enough for 32-bit spans."""
    sizes = texts.ends - texts.starts
    if sizes.max(initial=0) > _LONGEST_TEXT_BYTES:
        raise InputError("only texts below 4 GiB can be cut into lines or passages; split the rest")
    return sizes
