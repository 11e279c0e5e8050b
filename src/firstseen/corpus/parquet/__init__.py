"""Parquet files. A piece's `start` and `stop` count row groups."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.corpus.model import MAX_DEPTH, Batch, ColumnError, Piece
from firstseen.corpus.parquet import steps
from firstseen.corpus.parquet.scanning import TOO_DEEP, leaves_in, opened, scan
from firstseen.corpus.parquet.writing import rewrite as rewrite
from firstseen.corpus.reading import BATCH_BYTES, Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.table_files import changes_anyway, decoding, with_shares
from firstseen.corpus.tables.batches import batch_of, check_schema, paths_to_read
from firstseen.corpus.texts.arrow_types import python_values, working_schema

#: Every piece parses the footer again, and a huge file has a large one.
_MAX_PIECES = 256


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the schema, and cut the file into ranges of row groups."""
    with opened(source.url) as file, decoding(source.url, "Parquet"):
        footer = file.metadata
        _check_depth(file.schema_arrow)
        # An empty data frame is saved with no columns, or with columns of arbitrary types.
        if footer.num_rows:
            check_schema(working_schema(file.schema_arrow), reading, source.url)
        sizes = [footer.row_group(group).total_byte_size for group in range(footer.num_row_groups)]
    before = [0, *accumulate(sizes)]
    total = max(1, before[-1])
    target = max(piece_bytes, total // _MAX_PIECES)
    firsts = [0]
    for group in range(1, len(sizes)):
        # Half a piece is too little to stand alone at the end, but enough if the next is large.
        gathered = before[group] - before[firsts[-1]]
        full = gathered >= target or (gathered >= target / 2 and sizes[group] >= target / 2)
        if full and total - before[group] >= target / 2:
            firsts.append(group)
    shares = [source.size * before[group] // total for group in firsts] + [source.size]
    first_rows = _first_rows(footer)
    return [
        Piece(source, shares[index + 1] - shares[index], start, stop, first_rows[start])
        for index, (start, stop) in enumerate(pairwise([*firsts, len(sizes)]))
    ]


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece."""
    url, groups, first_row = piece.source.url, range(piece.start, piece.stop), piece.first_row
    with opened(url) as file, decoding(url, "Parquet"):
        if piece.stop > file.num_row_groups:
            raise ColumnError("the file changed while it was being read; run again")
        rows = sum(file.metadata.row_group(group).num_rows for group in groups)
        schema = file.schema_arrow
        if rows:
            check_schema(working_schema(schema), reading, url)
        tables = scan(url, file, groups, _needed(schema, reading), batch_bytes, shelf)
        for table, share in with_shares(tables, rows, piece.size):
            yield batch_of(table, schema, reading, first_row)._replace(stored_bytes=share)
            first_row += len(table)


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """Each row as a dictionary."""
    with opened(source.url, whole=True) as file, decoding(source.url, "Parquet"):
        for table in scan(source.url, file, range(file.num_row_groups), None, BATCH_BYTES):
            yield from python_values(table)


def must_rewrite(source: Source) -> bool:
    """Whether a file changes even though it loses nothing."""
    with opened(source.url, whole=True) as file, decoding(source.url, "Parquet"):

        def as_stored(names: list[str] | None) -> Generator[pa.Table, None, None]:
            leaves = leaves_in(file, names)
            for group in range(file.num_row_groups):
                for step, _ in steps.steps(file, group, leaves, steps.STEP_BYTES, trims=False):
                    yield pa.Table.from_batches([step])

        return changes_anyway(source, file.schema_arrow, file.metadata.num_rows, as_stored)


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """The row groups that hold some rows."""
    with opened(source.url) as file, decoding(source.url, "Parquet"):
        first_rows = _first_rows(file.metadata)
    by_group = groupby(rows, lambda row: bisect_right(first_rows, row) - 1)
    return {Piece(source, 0, n, n + 1, first_rows[n]): list(held) for n, held in by_group}


def _first_rows(footer: pq.FileMetaData) -> list[int]:
    """Where each row group starts, and where the last ends."""
    return [0, *accumulate(footer.row_group(n).num_rows for n in range(footer.num_row_groups))]


def _check_depth(schema: pa.Schema) -> None:
    level, depth = schema.types, 1
    while level := [kind.field(index).type for kind in level for index in range(kind.num_fields)]:
        depth += 1
    if depth > MAX_DEPTH:
        raise ColumnError(TOO_DEEP)


def _needed(schema: pa.Schema, reading: Reading) -> list[str]:
    """The columns to decode: each wanted path as far as it runs through structs."""
    needed = set()
    for wanted in paths_to_read(schema, reading):
        kind, path = pa.struct(schema), []
        for step in wanted:
            if not pa.types.is_struct(kind) or not (indexes := kind.get_all_field_indices(step)):
                break
            kind = kind.field(indexes[-1]).type
            path.append(step)
        needed.add(".".join(path))
    return sorted(needed - {""})
