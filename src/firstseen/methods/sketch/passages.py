"""Cutting texts into passages: overlapping runs of sentences or lines. See docs/keys.md."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from firstseen.methods.sketch.lines import Lines, checked_sizes
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bools, Ints

_GUESSED_BYTES_PER_PASSAGE = 48


def find_passages(texts: Slices, min_chars: int) -> Lines:
    """The passages of at least `min_chars` code points. Both their starts and their ends ascend.

    A passage's slice has no white space at either end. Its span has the white space that goes with
    it, so deleting exactly the union of any spans is a clean cut. The spans of a text cover all of
    it, unless it has none: then it is blank, or `spared`.
    """
    from firstseen.methods.sketch.kernels.passages import NO_ROOM, list_passages
    from firstseen.methods.sketch.kernels.pieces import character_kinds

    texts, sizes, kinds = texts.read_only(), checked_sizes(texts), character_kinds()
    first_rows, spared = np.empty(len(sizes) + 1, np.int64), np.empty(len(sizes), np.bool_)
    cursor, rows = np.empty(2, np.int64), _room_for(int(sizes.sum()))
    while list_passages(texts, min_chars, kinds, cursor, rows, first_rows, spared) == NO_ROOM:
        rows = _doubled(rows)
    return _as_lines(texts, rows[: first_rows[-1]], first_rows, spared)


def passage_windows(text: Slices, min_chars: int, window_bytes: int) -> Iterator[Lines]:
    """`find_passages` for one text, in order, with those that start in about `window_bytes` each.

    There is at least one window, and spans count from the start of the text.
    """
    from firstseen.methods.sketch.kernels.passages import NO_ROOM, list_window
    from firstseen.methods.sketch.kernels.pieces import character_kinds

    (size,) = checked_sizes(text).tolist()
    data, kinds = text.read_only().data[text.starts[0] : text.ends[0]], character_kinds()
    cursor, rows = np.zeros(2, np.int64), _room_for(min(size, window_bytes))
    while True:
        moved, stop = cursor.copy(), int(cursor[0]) + window_bytes
        count = list_window(data, min_chars, kinds, moved, stop, rows)
        if count == NO_ROOM:
            rows = _doubled(rows)
            continue
        if count == 0:  # the text is too short for any passage, and may be spared
            yield find_passages(text, min_chars)
            return
        yield _as_lines(text, rows[:count], np.array([0, count]), np.zeros(1, np.bool_))
        cursor = moved
        if cursor[0] == size:
            return


class CharacterCounter:
    """Turns the spans of some texts' passages from bytes into code points."""

    def __init__(self, texts: Slices) -> None:
        self._texts = texts.read_only()
        #: For each text, a byte up to which it has counted, and the count.
        self._counted = np.zeros((len(texts.starts), 2), np.int64)

    def spans(self, passages: Lines) -> NDArray[np.uint32]:
        """Those of all the passages, or of each window of them in turn."""
        from firstseen.methods.sketch.kernels.passages import count_characters

        (data, starts, _), spans = self._texts, np.empty_like(passages.spans)
        count_characters(data, starts, passages.first_lines, passages.spans, self._counted, spans)
        return spans


def _room_for(text_bytes: int) -> Ints:
    return np.empty((16 + text_bytes // _GUESSED_BYTES_PER_PASSAGE, 4), np.int64)


def _doubled(rows: Ints) -> Ints:
    return np.empty((2 * len(rows), 4), np.int64)


def _as_lines(texts: Slices, rows: Ints, first_rows: Ints, spared: Bools) -> Lines:
    origins = np.repeat(texts.starts, np.diff(first_rows))
    slices = Slices(texts.data, origins + rows[:, 0], origins + rows[:, 1])
    return Lines(slices, first_rows, rows[:, 2:].astype(np.uint32), spared)
