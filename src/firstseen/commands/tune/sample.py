"""A sample of a corpus, spread evenly over it, in bounded memory and from a bounded read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen import corpus
from firstseen.corpus import Batch, Piece, Reading
from firstseen.methods.sketch.parts import FIELDS_PER_COLUMN

T = TypeVar("T")

MAX_PIECES = 256
#: Of text: what is read in all, shared out among the pieces, and what the sample may hold.
READ_BYTES, SAMPLE_BYTES = 2 << 30, 128 << 20
_SCHEMA = pa.schema(
    {"file": pa.large_string(), "id": pa.large_string(), "text": pa.large_string()}
    | {"group": pa.large_binary(), "lot": pa.float64()}
)


class Sample(NamedTuple):
    """Documents in their input order, in the columns `file`, `id`, `text` and `group`.

    Any further columns are their fields.
    """

    table: pa.Table
    documents_read: int
    #: Of the input's stored bytes.
    share_read: float


def draw_sample(inputs: Sequence[str], reading: Reading, documents: int) -> Sample:
    """Each document that is read draws a seeded lot, and those with the lowest make the sample."""
    sources = corpus.discover(inputs, reading=reading).sources
    planned = [p for source in _spread(sources) for p in corpus.plan(source, reading)]
    pieces, chance = _spread(planned), np.random.default_rng(0)
    count = FIELDS_PER_COLUMN * len(reading.text_columns) if reading.with_fields else 0
    schema = pa.schema([*_SCHEMA, *((f"field {n}", pa.large_string()) for n in range(count))])
    held, held_rows, held_bytes, cutoff = [schema.empty_table()], 0, 0, 1.0
    documents_read = 0
    bytes_read = sum(piece.size for piece in pieces)
    for piece in pieces:
        for batch, unread in _first_batches(piece, reading, READ_BYTES // len(pieces)):
            rows = len(batch.texts)
            documents_read, bytes_read = documents_read + rows, bytes_read - unread
            lots, files = chance.random(rows), pa.repeat(piece.source.path, rows)
            groups = pa.nulls(rows) if batch.groups is None else batch.groups
            fields = batch.fields or (pa.nulls(rows), pa.nulls(rows), batch.texts)
            columns = [files, batch.ids, batch.texts, groups, lots, *fields[:count]]
            table = pa.table(columns, schema=schema)
            held.append(table.filter(lots < cutoff))
            held_rows, held_bytes = held_rows + len(held[-1]), held_bytes + held[-1].nbytes
            if held_rows > 1.5 * documents or held_bytes > 1.5 * SAMPLE_BYTES:
                table, cutoff = _lowest(held, documents, cutoff)
                held, held_rows, held_bytes = [table], len(table), table.nbytes
    stored = sum(source.size for source in sources)
    table = _lowest(held, documents, cutoff)[0].drop_columns("lot")
    return Sample(table, documents_read, bytes_read / stored if stored else 1.0)


def _spread(items: Sequence[T]) -> Sequence[T]:
    """All of them, or the middle one of each of `MAX_PIECES` equal stretches."""
    count = min(len(items), MAX_PIECES)
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def _first_batches(piece: Piece, reading: Reading, text_bytes: int) -> Iterator[tuple[Batch, int]]:
    """Batches until the allowance is spent. The last comes with the stored bytes left unread."""
    unread = piece.size
    for batch in corpus.read(piece, reading):
        text_bytes, unread = text_bytes - batch.texts.nbytes, unread - batch.stored_bytes
        yield batch, max(unread, 0) if text_bytes <= 0 else 0
        if text_bytes <= 0:
            return


def _lowest(held: Sequence[pa.Table], documents: int, cutoff: float) -> tuple[pa.Table, float]:
    """The rows with the lowest lots that fit, at least one, and the least lot that does not fit."""
    table = pa.concat_tables(held)
    lots = table["lot"].to_numpy()
    order = np.argsort(lots)
    sizes = sum(pc.binary_length(table[name]).fill_null(0).to_numpy() for name in ("id", "text"))
    fitting = int(np.searchsorted(np.cumsum(np.asarray(sizes)[order]), SAMPLE_BYTES, "right"))
    if (count := min(max(fitting, 1), documents)) < len(table):
        cutoff = float(lots[order[count]])
    return table.filter(lots < cutoff), cutoff
