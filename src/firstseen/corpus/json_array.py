"""JSON files that hold one array of records, plain or compressed. They are streamed.

What stays is copied byte for byte, with its indentation. A kernel finds the elements, because
`json` takes a Python call for each, and cannot find the end of a bad one.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from firstseen.corpus.files import Rewriting
from firstseen.corpus.jsonl import kept_bytes, values_in
from firstseen.corpus.jsonl.kernels import (
    BODY,
    BROKEN,
    CLOSED,
    END,
    LINE,
    MORE,
    START,
    find_elements,
)
from firstseen.corpus.jsonl.lines import Block
from firstseen.corpus.jsonl.reading import batch_of_block
from firstseen.corpus.model import MAX_BATCH_ROWS, MEND_OR_SKIP, Batch, Edit, Piece
from firstseen.corpus.reading import BATCH_BYTES, Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.text_files import Window, encoding_like, window_on
from firstseen.corpus.texts.kernels import decode, scan
from firstseen.errors import InputError
from firstseen.runtime.arrays import Ints
from firstseen.runtime.crew import Job

KERNELS = scan, decode, find_elements


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """An array is one piece."""
    return [Piece(source, source.size)]


def read(
    piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None
) -> Iterator[Job[Batch]]:
    """A job for each block of a file."""
    url, done, lenient = piece.source.url, 0, replace(reading, skip_bad=True)

    def parse(block: Block, first_row: int) -> Batch:
        batch = batch_of_block(url, block, lenient)
        # The whole array may be on one line.
        problems = {row: f"row {first_row + row}, {why}" for row, why in batch.problems.items()}
        if problems and not reading.skip_bad:
            raise InputError(f"{url}: {problems[min(problems)]}; {MEND_OR_SKIP}")
        return batch._replace(problems=problems)

    with closing(_blocks(url, batch_bytes)) as found:
        for block in found:
            if len(block.records):
                yield Job(len(block.data), partial(parse, block, done))
                done += len(block.records)


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """The value of each element."""
    return values_in(_blocks(source.url, BATCH_BYTES))


def rewrite(rewriting: Rewriting) -> None:
    """Write the array of the edited records."""
    url, reading, is_empty = rewriting.source.url, rewriting.reading, True

    def apply(block: Block, change: Edit, first_row: int) -> tuple[pa.Buffer, bool | None]:
        """The bytes that stay, and whether their first element has a comma; None without one."""
        if not change.keep.any():
            return (b"" if len(block.records) else block.data), None
        return kept_bytes(url, block, change, reading), bool(first_row or not change.keep[0])

    def write_elements(part: tuple[pa.Buffer, bool | None]) -> None:
        nonlocal is_empty
        kept, has_comma = part
        write(kept.to_pybytes().partition(b",")[2] if has_comma and is_empty else kept)
        is_empty = is_empty and has_comma is None

    with encoding_like(url, rewriting.sink) as write:
        rewriting.run(_blocks(url, reading.batch_bytes), apply, write_elements)


def _blocks(url: str, block_bytes: int) -> Generator[Block, None, None]:
    """A file's elements. Each one's START is the END of the one before, ahead of the comma.

    The first block and the last have no records, but the brackets and the blanks around them.
    """
    no_records = np.empty((0, 4), np.int64)
    with window_on(url, block_bytes) as window:
        while b"[" not in window.data.to_pybytes() and not window.is_last:
            window.extend()
        opening = window.data.to_pybytes().find(b"[") + 1
        yield Block(window.data[:opening], no_records, 0)
        window.advance(opening)
        has_comma, outcome = False, MORE
        while outcome != CLOSED:
            bounds = np.empty((MAX_BATCH_ROWS, 2), np.int64)
            count, outcome, at = find_elements(window.array, has_comma, bounds)
            if outcome == BROKEN:
                raise window.error(
                    f"the JSON array is broken at byte {window.position + at + 1:,}; look there "
                    "for a comma or a quote too many or too few",
                    at,
                )
            if count:
                yield _block(window, bounds[:count])
                window.advance(int(bounds[count - 1, 1]))
                has_comma = True
            if outcome == MORE and count < MAX_BATCH_ROWS:
                _read_on(window)
        yield Block(pa.py_buffer(_ending(window)), no_records, 0)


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
