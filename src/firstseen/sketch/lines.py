"""Cutting texts into lines."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from firstseen.arrays import Bools, Ints
from firstseen.sketch.texts import Slices

_GUESSED_LINE_BYTES = 24


class Lines(NamedTuple):
    """The lines of a batch of texts, without their line feeds."""

    slices: Slices
    first_lines: Ints  # text d has the lines first_lines[d]:first_lines[d + 1]
    spans: Ints  # (lines, 2): [start, end) in bytes from the start of the line's text
    spared: Bools  # the text has a line that only `min_chars` left out


def split_lines(texts: Slices, *, keeps_blank: bool = False, min_chars: int = 0) -> Lines:
    """The pieces between line feeds that are not empty, and have at least `min_chars` code points.

    Lines of nothing but white space are left out too, unless `keeps_blank`.
    """
    from firstseen.sketch.kernels.lines import find_lines

    documents = len(texts.starts)
    first_lines, spared = np.empty(documents + 1, np.int64), np.empty(documents, np.bool_)
    room = documents + int((texts.ends - texts.starts).sum()) // _GUESSED_LINE_BYTES
    while True:
        starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
        find_lines(*texts, keeps_blank, min_chars, starts, ends, first_lines, spared)
        count = int(first_lines[-1])
        if count <= room:
            break
        room = count
    lines = Slices(texts.data, starts[:count], ends[:count])
    origins = np.repeat(texts.starts, np.diff(first_lines))
    spans = np.empty((count, 2), np.int64)
    np.subtract(lines.starts, origins, out=spans[:, 0])
    np.subtract(lines.ends, origins, out=spans[:, 1])
    return Lines(lines, first_lines, spans, spared)
