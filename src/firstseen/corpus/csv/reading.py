"""CSV files as pieces and batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen.corpus.buffers import lengths_of
from firstseen.corpus.csv.kernels import FIELDS, MISQUOTED, START
from firstseen.corpus.csv.numbers import sort_keys
from firstseen.corpus.csv.rows import Block, Header, blocks, header_of, texts_of
from firstseen.corpus.formats import codec_of
from firstseen.corpus.locations import is_local
from firstseen.corpus.model import MEND_OR_SKIP, Batch, ColumnError, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.batches import batch_of, check_schema
from firstseen.corpus.tables.labels import combined_keys
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bools
from firstseen.runtime.phrases import counted

_PLANNING_BYTES = 1 << 20
_MISQUOTED = "a quoted field is not closed, or has a quote inside that is not doubled"


class _Lines(Piece, frozen=True):
    """A piece of a plain file, whose `start` and `stop` count bytes."""

    first_line: int = 1


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the header. A large plain file on disk is gone through, to cut it between rows."""
    url = source.url
    header = header_of(url, reading)
    _columns(url, header, reading)
    if codec_of(url) or not is_local(url) or source.size < 2 * piece_bytes:
        return [Piece(source, source.size)]
    cuts, rows = [(0, 0, 1)], 0  # The byte, the row and the line at which each piece starts.
    for block in blocks(url, header, [], min(piece_bytes, _PLANNING_BYTES)):
        if cuts[-1][0] + piece_bytes <= block.position <= source.size - piece_bytes // 2:
            cuts.append((block.position, rows, block.line))
        rows += len(block.rows)
    return [
        _Lines(source, stop - start, start, stop, first_row, first_line=line)
        for (start, first_row, line), (stop, _, _) in pairwise([*cuts, (source.size, 0, 0)])
    ]


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """Only the quotes before a line break tell whether it ends a row, so all is one piece."""
    return {Piece(source, source.size): list(rows)}


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece."""
    url = piece.source.url
    header = header_of(url, reading)
    columns = _columns(url, header, reading)
    span = range(piece.start, piece.stop)
    line = piece.first_line if isinstance(piece, _Lines) else 1
    with closing(blocks(url, header, list(columns.values()), batch_bytes, span, line)) as found:
        for block in found:
            batch = _batch_of(block, header, list(columns), reading)
            if batch.problems and not reading.skip_bad:
                raise InputError(f"{url}: {batch.problems[min(batch.problems)]}; {MEND_OR_SKIP}")
            yield batch


def _columns(url: str, header: Header, reading: Reading) -> dict[str, int]:
    """The number of each column that is read."""
    if not header.names:
        return {}
    try:
        check_schema(pa.schema((name, pa.large_binary()) for name in header.names), reading, url)
    except ColumnError as cause:
        raise InputError(
            f"{url}: {cause} (the first line must name the columns; if another character than "
            f"{chr(header.delimiter)!r} parts them, give --delimiter)"
        ) from None
    for name, _ in reading.named_columns():
        if header.names.count(name) > 1:
            raise InputError(f"{url}: the header has {name!r} more than once; rename one")
    wanted = (*reading.text_columns, *reading.label_columns())
    return {name: header.names.index(name) for name in wanted if name in header.names}


def _batch_of(block: Block, header: Header, names: list[str], reading: Reading) -> Batch:
    """The batch of a block, with its bad rows among the problems."""
    causes = {row: _fault(block, header, row) for row in np.flatnonzero(block.is_bad).tolist()}
    columns = {}
    for name, fields in zip(names, block.fields, strict=True):
        texts = texts_of(block.data, fields)
        # An empty field is a missing value, as CSV has no other way to write one.
        columns[name] = _without(texts, lengths_of(texts) == 0)
    table = pa.table(columns)
    batch = batch_of(table, table.schema, replace(reading, skip_bad=True), 0)
    for row, problem in batch.problems.items():
        causes[row] = problem.partition(": ")[2]

    keys, decimal_comma = {}, header.delimiter == ord(";")
    for name, _ in reading.sort_columns():
        keys[name], is_unclear = sort_keys(columns[name], name, decimal_comma)
        for row in pc.indices_nonzero(is_unclear).to_pylist():
            value = columns[name][row].as_py().decode()
            causes[row] = f"{name!r} is {value!r}, and --keep-by needs a plain number like 1234.5"

    batch = batch._replace(sort_keys=combined_keys(keys, reading), stored_bytes=block.stored_bytes)
    if not causes:
        return batch
    rows = sorted(causes)
    line_ends = np.flatnonzero(np.frombuffer(block.data, np.uint8) == header.line_end)
    lines = block.line + line_ends.searchsorted(block.rows[rows, START])
    return batch._replace(
        texts=_without(batch.texts, np.isin(np.arange(len(block.rows)), rows)),
        problems={row: f"line {n}: {causes[row]}" for row, n in zip(rows, lines, strict=True)},
    )


def _without(values: pa.Array, is_missing: Bools) -> pa.Array:
    """The values, with null where they are missing."""
    return pc.if_else(is_missing, None, values) if is_missing.any() else values


def _fault(block: Block, header: Header, row: int) -> str:
    if block.rows[row, MISQUOTED]:
        return _MISQUOTED
    fields, delimiter = len(header.names), chr(header.delimiter)
    cause = f"the header has {counted(fields, 'field')}, and this row {block.rows[row, FIELDS]}"
    # A lone name shows no delimiter.
    return cause if fields > 1 else f"{cause} (if {delimiter!r} is text here, give --delimiter)"
