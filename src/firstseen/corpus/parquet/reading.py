"""Parquet files as pieces and batches."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from firstseen.corpus.model import MAX_DEPTH, Batch, ColumnError, Piece
from firstseen.corpus.parquet.layout import lost_types
from firstseen.corpus.parquet.scanning import TOO_DEEP, decoding, opened, scan
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.batches import batch_of, check_schema, steps_of
from firstseen.corpus.texts.arrow_types import working_schema

#: Every piece parses the footer again, and a huge file has a large one.
_MAX_PIECES = 256


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the schema, and cut the file into ranges of row groups."""
    with opened(source.url) as file, decoding(source.url):
        footer = file.metadata
        _check_depth(file.schema_arrow)
        # An empty data frame is saved with no columns, or with columns of arbitrary types.
        if footer.num_rows:
            check_schema(working_schema(file.schema_arrow), reading, source.url)
        warnings = lost_types(source.url, file)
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
    pieces = [
        Piece(source, shares[index + 1] - shares[index], start, stop, first_rows[start])
        for index, (start, stop) in enumerate(pairwise([*firsts, len(sizes)]))
    ]
    pieces[0] = replace(pieces[0], warnings=warnings)
    return pieces


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece, whose `start` and `stop` count row groups."""
    url, groups = piece.source.url, range(piece.start, piece.stop)
    with opened(url) as file, decoding(url):
        if piece.stop > file.num_row_groups:
            raise ColumnError("the file changed while it was being read; run again")
        rows = sum(file.metadata.row_group(group).num_rows for group in groups)
        schema, done = file.schema_arrow, 0
        if rows:
            check_schema(working_schema(schema), reading, url)
        for table in scan(url, file, groups, _needed(schema, reading), batch_bytes, shelf):
            batch = batch_of(table, schema, reading, piece.first_row + done)
            start, done = done, done + len(table)
            del table
            progress = piece.size * done // rows - piece.size * start // rows
            yield batch._replace(stored_bytes=progress)


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """The row groups that hold some rows."""
    with opened(source.url) as file, decoding(source.url):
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
    for name in (*reading.text_columns, *reading.label_columns()):
        kind, path = pa.struct(schema), []
        for step in steps_of(name, schema):
            if not pa.types.is_struct(kind) or not (indexes := kind.get_all_field_indices(step)):
                break
            kind = kind.field(indexes[-1]).type
            path.append(step)
        needed.add(".".join(path))
    return sorted(needed - {""})
