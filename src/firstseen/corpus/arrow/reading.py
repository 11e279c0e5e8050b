"""Arrow files as pieces and batches. A piece's `start` and `stop` count rows."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import pyarrow as pa

from firstseen.corpus.arrow.outline import Outline, decoding, outline_of
from firstseen.corpus.arrow.scanning import scan
from firstseen.corpus.locations import is_local
from firstseen.corpus.model import Batch, ColumnError, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.batches import batch_of, check_schema, steps_of
from firstseen.corpus.texts.arrow_types import working_schema

#: Every piece reads the dictionaries again.
_MAX_PIECES = 256


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the schema, and cut the file between record batches, or inside large ones."""
    outline = outline_of(source)
    if not (total := outline.first_rows[-1]):
        return [Piece(source, source.size)]
    with decoding(source.url):
        check_schema(working_schema(outline.schema), reading, source.url)
        if reading.mode == "plain":
            _check_cuttable(outline, reading.text_columns[0])
    target = max(piece_bytes, source.size // _MAX_PIECES)
    is_mapped = is_local(source.url) and not outline.codec
    if not is_mapped and len(outline.bring_dictionaries) > 1:
        target = source.size  # Each piece would decode the batches before it.

    cuts = [(0, 0)]  # The row and the byte at which each piece starts.
    spans = pairwise([*outline.offsets, source.size])
    for (first, stop), (start, end) in zip(pairwise(outline.first_rows), spans, strict=True):
        parts = max(1, (end - start) // target) if is_mapped else 1
        for part in range(parts):
            row = first + (stop - first) * part // parts
            byte = start + (end - start) * part // parts
            if cuts[-1][0] < row < total and byte - cuts[-1][1] >= target:
                cuts.append((row, byte))
    return [
        Piece(source, end - start, first, stop, first)
        for (first, start), (stop, end) in pairwise([*cuts, (total, source.size)])
    ]


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece."""
    source, rows = piece.source, range(piece.start, piece.stop)
    if not rows:
        return
    schema, done = outline_of(source).schema, 0
    names = (*reading.text_columns, *reading.label_columns())
    wanted = {steps_of(name, schema)[0] for name in names}
    columns = [index for index, name in enumerate(schema.names) if name in wanted]
    with decoding(source.url):
        check_schema(working_schema(schema), reading, source.url)
        for table in scan(source, rows, columns, batch_bytes):
            batch = batch_of(table, schema, reading, piece.first_row + done)
            start, done = done, done + len(table)
            progress = piece.size * done // len(rows) - piece.size * start // len(rows)
            yield batch._replace(stored_bytes=progress)


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """In each record batch that holds some of the rows, from the first of them to the last."""
    first_rows = outline_of(source).first_rows
    by_batch = (list(held) for _, held in groupby(rows, lambda row: bisect_right(first_rows, row)))
    return {Piece(source, 0, held[0], held[-1] + 1, held[0]): held for held in by_batch}


def _check_cuttable(outline: Outline, name: str) -> None:
    """Cut texts need new dictionaries, and only a stream can replace one."""
    kind = pa.struct(outline.schema)
    for step in steps_of(name, outline.schema):
        if pa.types.is_struct(kind):
            kind = kind.field(kind.get_all_field_indices(step)[-1]).type
    if pa.types.is_dictionary(kind) and not outline.is_stream:
        raise ColumnError(
            f"{name!r} is dictionary-encoded, and this format cannot hold its texts once they "
            "are cut; save the column as plain strings"
        )
