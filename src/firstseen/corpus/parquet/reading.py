"""Parquet files as pieces and batches."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

import pyarrow as pa

from firstseen.corpus.buffers import lengths_of
from firstseen.corpus.labels import ids_of, sort_keys_of
from firstseen.corpus.model import MAX_DEPTH, MAX_RECORD_BYTES, Batch, ColumnError, Piece
from firstseen.corpus.parquet.scanning import TOO_DEEP, decoding, opened, scan, working_schema
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.texts import decoded, join_fields, text_at, value_at

#: Every piece parses the footer again, and a huge file has a large one.
_MAX_PIECES = 256


def plan_parquet(source: Source, columns: Reading, piece_bytes: int) -> list[Piece]:
    """Check the schema, and cut the file into ranges of row groups."""
    with opened(source.url) as file, decoding(source.url):
        footer = file.metadata
        _check_depth(file.schema_arrow)
        # An empty data frame is saved with no columns, or with columns of arbitrary types.
        if footer.num_rows:
            _check(working_schema(file.schema_arrow), columns)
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
    return [
        Piece(source, first, end - 1, shares[index + 1] - shares[index])
        for index, (first, end) in enumerate(zip(firsts, [*firsts[1:], len(sizes)], strict=True))
    ]


def read_parquet(
    piece: Piece, columns: Reading, batch_bytes: int, shelf: Shelf | None
) -> Iterator[Batch]:
    """The batches of a piece."""
    url = piece.source.url
    with opened(url) as file, decoding(url):
        groups = range(piece.first_group, piece.last_group + 1)
        if groups.stop > file.num_row_groups:
            raise ColumnError("the file changed while it was being read; run again")
        counts = [file.metadata.row_group(group).num_rows for group in range(groups.stop)]
        first_row, rows = sum(counts[: groups.start]), sum(counts[groups.start :])
        schema = file.schema_arrow
        done = 0
        for table in scan(url, file, groups, _needed(schema, columns), batch_bytes, shelf):
            batch = _batch(_records(table), schema, columns, first_row + done)
            start, done = done, done + len(table)
            del table
            progress = piece.size * done // rows - piece.size * start // rows
            yield batch._replace(stored_bytes=progress)


def steps_of(name: str, schema: pa.Schema) -> list[str]:
    """The path that a name stands for. A column of exactly that name comes first."""
    return [name] if name in schema.names else name.split(".")


def _check(schema: pa.Schema, columns: Reading) -> None:
    _batch(pa.nulls(0, pa.struct(schema)), schema, columns, 0)


def _check_depth(schema: pa.Schema) -> None:
    level, depth = schema.types, 1
    while level := [kind.field(index).type for kind in level for index in range(kind.num_fields)]:
        depth += 1
    if depth > MAX_DEPTH:
        raise ColumnError(TOO_DEEP)


def _needed(schema: pa.Schema, columns: Reading) -> list[str]:
    """The columns to decode: each wanted path as far as it runs through structs."""
    needed = set()
    for name in filter(None, (*columns.text_columns, columns.id_column or "id", columns.keep_by)):
        kind, path = pa.struct(schema), []
        for step in steps_of(name, schema):
            if not pa.types.is_struct(kind) or not (indexes := kind.get_all_field_indices(step)):
                break
            kind = kind.field(indexes[-1]).type
            path.append(step)
        needed.add(".".join(path))
    return sorted(needed - {""})


def _records(table: pa.Table) -> pa.StructArray:
    arrays = [[decoded(chunk) for chunk in column.chunks] for column in table.columns]
    joined = [chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks) for chunks in arrays]
    return pa.StructArray.from_arrays(joined, table.column_names)


def _batch(records: pa.Array, schema: pa.Schema, columns: Reading, first_row: int) -> Batch:
    problems: dict[int, str] = {}
    texts = _sound_texts(records, schema, columns, first_row, problems)
    ids = value_at(records, steps_of(columns.id_column or "id", schema))
    if ids is None and columns.id_column:
        raise _no_column("id", columns.id_column, "--id-column", schema)
    keys = None
    if columns.keep_by:
        values = value_at(records, steps_of(columns.keep_by, schema))
        if values is None:
            raise _no_column("sort", columns.keep_by, "--keep-by", schema)
        keys = sort_keys_of(values, columns.keep_by)
    ids = pa.nulls(len(records), pa.large_string()) if ids is None else ids_of(ids)
    return Batch(texts, ids, keys, {row - first_row: why for row, why in problems.items()}, 0)


def _sound_texts(
    records: pa.Array, schema: pa.Schema, columns: Reading, first_row: int, problems: dict[int, str]
) -> pa.Array:
    """The texts, null for bad records, which are found by halving and noted by row in the file."""
    try:
        texts = _texts(records, schema, columns)
        if texts.nbytes <= MAX_RECORD_BYTES or lengths_of(texts).max() <= MAX_RECORD_BYTES:
            return texts
        cause = f"the text is larger than {MAX_RECORD_BYTES >> 20} MiB"
    except pa.ArrowInvalid:
        cause = "the text is not valid UTF-8"
    if len(records) > 1:
        half = len(records) // 2
        left = _sound_texts(records[:half], schema, columns, first_row, problems)
        right = _sound_texts(records[half:], schema, columns, first_row + half, problems)
        return pa.concat_arrays([left, right])
    problems[first_row] = f"row {first_row}: {cause}"
    if not columns.skip_bad:
        raise ColumnError(f"{problems[first_row]}; mend it, or pass over it with --on-error skip")
    return pa.nulls(1, pa.large_binary() if columns.mode == "exact" else pa.large_string())


def _texts(records: pa.Array, schema: pa.Schema, columns: Reading) -> pa.Array:
    fields = []
    for name in columns.text_columns:
        fields.append(text_at(records, steps_of(name, schema), columns.mode))
        if fields[-1] is None:
            raise _no_column("text", name, "--text-column", schema)
    return join_fields(fields, columns.mode)


def _no_column(role: str, name: str, option: str, schema: pa.Schema) -> ColumnError:
    names = ", ".join(path for field in schema for path in _paths(field))
    return ColumnError(f"no {role} column {name!r}; choose one with {option} from: {names}")


def _paths(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [path for inner in field.flatten() for path in _paths(inner)]
