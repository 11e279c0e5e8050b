"""Cutting texts into passages: overlapping runs of sentences or lines.

Where white space is to be ignored, a text has the passages of its lines and sentences, and also
those of its sentences alone. The latter stay the same when it is wrapped otherwise.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from firstseen.corpus.buffers import offsets_from
from firstseen.methods.sketch.lines import Lines, checked_sizes
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Ints

#: Room is first made for one passage in so many bytes.
_GUESSED_BYTES = 48


def find_passages(texts: Slices, min_chars: int, ignores_spacing: bool) -> Lines:
    """The passages of at least `min_chars` code points, in the order of their spans.

    A passage's slice has no white space at either end. Its span has the white space that goes with
    it, so deleting exactly the union of any spans is a clean cut. The spans of a text cover all of
    it, unless it has none: then it is blank, or `spared`.
    """
    cursors = np.zeros((1 + ignores_spacing, len(texts.starts), 2), np.int64)
    return _passages(texts, min_chars, cursors, int(checked_sizes(texts).max(initial=0)))


def passage_windows(
    text: Slices, min_chars: int, ignores_spacing: bool, window_bytes: int
) -> Iterator[Lines]:
    """`find_passages` for one text, in order, with those that start in about `window_bytes` each.

    There is at least one window, and spans count from the start of the text.
    """
    (size,) = checked_sizes(text).tolist()
    cursors = np.zeros((1 + ignores_spacing, 1, 2), np.int64)
    while True:
        yield _passages(text, min_chars, cursors, int(cursors[:, 0, 0].min()) + window_bytes)
        if cursors[:, 0, 0].min() == size:
            return


def _passages(texts: Slices, min_chars: int, cursors: Ints, stop: int) -> Lines:
    """The passages that start before `stop`, from the cursors of each way to list them on."""
    from firstseen.methods.sketch.kernels import passages as kernels
    from firstseen.methods.sketch.kernels.pieces import character_kinds

    texts, sizes, kinds = texts.read_only(), texts.ends - texts.starts, character_kinds()
    is_squeezed = len(cursors) > 1
    ways = (kernels.BY_LINES, kernels.BY_SENTENCES) if is_squeezed else (kernels.AS_IT_IS,)
    # Room that stays unused costs no memory.
    squeezed = np.empty((len(ways), sizes.sum() if is_squeezed else 0), np.uint8)
    room = 16 + int(np.minimum(sizes, stop - cursors[0, :, 0]).clip(0).sum()) // _GUESSED_BYTES
    found, owners, counts = [], [], np.empty(len(sizes), np.int64)
    for number, way in enumerate(ways):
        while True:
            rows, moved = np.empty((room, 4), np.int64), cursors[number].copy()
            count = kernels.list_passages(
                texts, way, min_chars, kinds, moved, stop, squeezed[number], rows, counts
            )
            if count != kernels.NO_ROOM:
                break
            room *= 2
        cursors[number] = moved
        rows[:count, :2] += number * squeezed.shape[1]
        found.append(rows[:count])
        owners.append(np.arange(len(sizes)).repeat(counts))
    rows, owner = np.concatenate(found), np.concatenate(owners)
    if is_squeezed:  # A passage that both ways have found would be taken for its own copy.
        starts = offsets_from(sizes)[owner] + rows[:, kernels.SPAN_START]
        _, order = np.unique(starts << 32 | rows[:, kernels.SPAN_END], return_index=True)
        rows, owner = rows.take(order, axis=0), owner[order]
    first_rows, is_filled = (
        owner.searchsorted(np.arange(len(sizes) + 1)),
        np.empty(len(sizes), np.bool_),
    )
    kernels.find_filled(texts, kinds, is_filled)
    data = squeezed.ravel() if is_squeezed else texts.data
    slices = Slices(data, rows[:, kernels.START].copy(), rows[:, kernels.END].copy())
    return Lines(
        slices, first_rows, rows[:, 2:].astype(np.uint32), is_filled & (np.diff(first_rows) == 0)
    )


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
