"""A table in memory as a source. It is read like a file of any format, but never rewritten."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import ClassVar

import pyarrow as pa

from firstseen.corpus.memory.table import mapped, workable
from firstseen.corpus.model import MAX_BATCH_ROWS, Batch, ColumnError, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.batches import batch_of, check_schema
from firstseen.errors import InputError

#: Every piece walks the table's list of chunks, which may be long.
_MAX_PIECES = 256
_MOST_UNJOINED_CHUNKS = 4


class TableSource(Source, frozen=True, dict=True):
    """The columns that are read of a table. Only its fields are pickled, never its rows."""

    is_stored: ClassVar[bool] = False

    @cached_property
    def rows(self) -> pa.Table:
        """`holding` sets them. Another process finds them at the url."""
        return mapped(self.url)

    def holding(self, rows: pa.Table) -> TableSource:
        """This source, with its rows at hand."""
        vars(self)["rows"] = rows
        return self


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the schema, and cut the table into equal ranges of rows."""
    table = table_of(source)
    rows, size = len(table), max(table.nbytes, 1)
    if not rows:
        return [Piece(source, 0)]
    with _naming(source):
        check_schema(workable(table.slice(0, 0)).schema, reading, "")
    step = -(-rows // min(-(-size // piece_bytes), _MAX_PIECES))
    bounds = [(first, min(first + step, rows)) for first in range(0, rows, step)]
    return [
        Piece(source, size * (stop - start) // rows, start, stop, start) for start, stop in bounds
    ]


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece, whose `start` and `stop` count rows."""
    count = piece.stop - piece.start
    table = table_of(piece.source).slice(piece.start, count)
    step = min(max(count * batch_bytes // max(piece.size, 1), 1), MAX_BATCH_ROWS)
    first_row = piece.first_row
    with _naming(piece.source):
        for rows in map(workable, _parts(table, step)):
            batch = batch_of(rows, rows.schema, reading, first_row)
            yield batch._replace(stored_bytes=piece.size * len(rows) // count)
            first_row += len(rows)


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """Each row is a piece."""
    return {Piece(source, 0, row, row + 1, row): [row] for row in rows}


def _parts(table: pa.Table, most_rows: int) -> Iterator[pa.Table]:
    """A table's rows, some at a time. Only small chunks are joined, as that copies them."""
    for first in range(0, len(table), most_rows):
        part = table.slice(first, most_rows)
        if max(column.num_chunks for column in part.columns) > _MOST_UNJOINED_CHUNKS:
            yield part
        else:
            yield from (pa.Table.from_batches([chunk]) for chunk in part.to_batches() if len(chunk))


def table_of(source: Source) -> pa.Table:
    """The rows that a source stands for, in this process or another."""
    assert isinstance(source, TableSource)
    return source.rows


@contextmanager
def _naming(source: Source) -> Iterator[None]:
    try:
        yield
    except ColumnError as error:
        raise InputError(f"{source.url}: {error}") from None
