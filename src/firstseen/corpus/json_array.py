"""JSON files that hold one array of records, plain or compressed. They are streamed.

What stays is copied byte for byte, with its indentation. A kernel finds the elements, because
`json` takes a Python call for each, and cannot find the end of a bad one.
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numba import types

from firstseen.corpus.buffers import concatenated, lengths_of
from firstseen.corpus.files import Rewriting
from firstseen.corpus.jsonl import kept_bytes, values_in
from firstseen.corpus.jsonl.kernels import BODY, END, LINE, START
from firstseen.corpus.jsonl.lines import Block
from firstseen.corpus.jsonl.reading import batch_of_block
from firstseen.corpus.model import MAX_BATCH_ROWS, MEND_OR_SKIP, Batch, Edit, Piece
from firstseen.corpus.reading import BATCH_BYTES, Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.text_files import Window, bytes_of, encoding_like, spelt, stretches, window_on
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.crew import Job
from firstseen.runtime.jit import helper, kernel, reads, writes

#: Why a search ended: it needs more data or more room, or met the closing bracket, or a fault.
_MORE, _CLOSED, _BROKEN = range(3)
_QUOTE, _BACKSLASH, _COMMA = b'"\\,'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_BLANKS = tuple(b" \t\r\n")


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
        kept = kept_bytes(url, block, change, reading)
        has_comma = bool(first_row or not change.keep[0])
        if change.appended is not None:
            kept = _with_members(kept, has_comma, change.appended.filter(pa.array(change.keep)))
        return kept, has_comma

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
        has_comma, outcome = False, _MORE
        while outcome != _CLOSED:
            bounds = np.empty((MAX_BATCH_ROWS, 2), np.int64)
            count, outcome, at = _find_elements(window.array, has_comma, bounds)
            if outcome == _BROKEN:
                raise window.error(
                    f"the JSON array is broken at byte {window.position + at + 1:,}; look there "
                    "for a comma or a quote too many or too few",
                    at,
                )
            if count:
                yield _block(window, bounds[:count])
                window.advance(int(bounds[count - 1, 1]))
                has_comma = True
            if outcome == _MORE and count < MAX_BATCH_ROWS:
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


def _with_members(elements: pa.Buffer, has_comma: bool, columns: pa.RecordBatch) -> pa.Buffer:
    """Objects, each with its row of `columns` after its last member."""
    array, bounds = np.frombuffer(elements, np.uint8), np.empty((len(columns), 2), np.int64)
    _find_elements(array, has_comma, bounds)
    ends = bounds[:, 1]
    starts = np.concatenate([[0], ends[:-1]])
    unclosed = stretches(elements, starts, ends - 1).view(pa.large_string())
    heads = pc.ascii_rtrim_whitespace(unclosed).view(pa.large_binary())
    comma = pc.if_else(pc.ends_with(heads, b"{"), b"", b",").cast(pa.large_binary())
    members = []
    for name, values in zip(columns.schema.names, columns.columns, strict=True):
        members += [comma, f"{json.dumps(name)}:".encode(), spelt(values, null="null")]
        comma = b","
    tails = stretches(elements, starts + lengths_of(heads), ends)
    return bytes_of(concatenated(heads, *members, tails))


@helper
def _next_filled(data: Bytes, at: int) -> int:
    while at < len(data) and data[at] in _BLANKS:
        at += 1
    return at


@helper
def _past_element(data: Bytes, at: int) -> int:
    """The end of the value at `at`, or -1 if the data ends first."""
    size, depth = len(data), 0
    while at < size:
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < size and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
        elif depth == 0 and (byte in (_COMMA, _CLOSE_OBJECT, _CLOSE_ARRAY) or byte in _BLANKS):
            return at
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if depth == 0:
                return at + 1
        at += 1
    return -1


@kernel(reads(types.uint8), types.boolean, writes(types.int64, 2))
def _find_elements(data: Bytes, has_comma: bool, bounds: Ints) -> tuple[int, int, int]:
    """Fill `bounds` (n, 2) with the start and end of each whole element.

    `data` starts after an element if `has_comma`, and otherwise after the opening bracket.
    Returns the count, why the search ended, and where.
    """
    at = 0
    for count in range(len(bounds)):
        at = _next_filled(data, at)
        if at < len(data) and data[at] == _CLOSE_ARRAY:
            return count, _CLOSED, at
        if at < len(data) and (count or has_comma):
            if data[at] != _COMMA:
                return count, _BROKEN, at
            at = _next_filled(data, at + 1)
        end = _past_element(data, at)
        if end <= at:
            return count, _BROKEN if end == at else _MORE, at
        bounds[count, 0], bounds[count, 1] = at, end
        at = end
    return len(bounds), _MORE, at
