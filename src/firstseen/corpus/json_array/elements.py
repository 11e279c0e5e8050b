"""A JSON array as blocks of whole elements. Reading and rewriting count rows by this alone."""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.json_array.kernels import BROKEN, CLOSED, find_elements
from firstseen.corpus.jsonl.kernels import BODY, END, LINE, START
from firstseen.corpus.jsonl.lines import Block
from firstseen.corpus.model import MAX_BATCH_ROWS
from firstseen.corpus.text_files.window import Window, window_on
from firstseen.runtime.arrays import Ints


class Elements(NamedTuple):
    """Consecutive elements. Each one's START is the END of the one before, ahead of the comma.

    Attributes:
        lines: The block's data as JSON Lines, with every element at the same position.
    """

    block: Block
    lines: pa.Buffer


def parts(url: str, block_bytes: int) -> Generator[Elements | bytes, None, None]:
    """The bytes up to the opening bracket, the blocks, and the bytes after the last element."""
    with window_on(url, block_bytes) as window:
        while b"[" not in window.data.to_pybytes() and not window.is_last:
            window.extend()
        opening = window.data.to_pybytes().find(b"[") + 1
        yield window.data[:opening].to_pybytes()
        window.advance(opening)
        is_first = True
        while True:
            bounds, lines = np.empty((MAX_BATCH_ROWS, 2), np.int64), window.array.copy()
            count, outcome, at = find_elements(window.array, is_first, bounds, lines)
            if outcome == BROKEN:
                raise window.error(
                    f"the JSON array is broken at byte {window.position + at + 1:,}; look there "
                    "for a comma or a quote too many or too few",
                    at,
                )
            if count:
                yield Elements(_block(window, bounds[:count]), pa.py_buffer(lines))
                window.advance(int(bounds[count - 1, 1]))
                is_first = False
            if outcome == CLOSED:
                break
            if count < MAX_BATCH_ROWS:
                _read_on(window)
        yield _ending(window)


def _block(window: Window, bounds: Ints) -> Block:
    records = np.zeros((len(bounds), 4), np.int64)
    records[:, BODY], records[:, END] = bounds.T
    records[1:, START] = records[:-1, END]
    line_ends = np.flatnonzero(window.array == window.line_end)
    records[:, LINE] = window.line + line_ends.searchsorted(records[:, BODY])
    return Block(window.data, records, window.progress())


def _read_on(window: Window) -> None:
    if window.is_last:
        raise window.error(
            "the file ends before the JSON array does, so it is truncated or a quote after here "
            "is never closed; fetch or write the file again"
        )
    window.extend()


def _ending(window: Window) -> bytes:
    """The closing bracket, and the blanks around it."""
    while (ending := window.data.to_pybytes()).strip() == b"]":
        if window.is_last:
            return bytes(ending)
        window.extend()
    raise window.error(
        "more follows the end of the JSON array; join the arrays, for example with jq -s add",
        ending.index(b"]"),
    )
