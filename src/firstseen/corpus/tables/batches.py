"""From Arrow tables to batches."""

from __future__ import annotations

import pyarrow as pa

from firstseen.corpus.buffers import joined, lengths_of
from firstseen.corpus.model import MAX_RECORD_BYTES, MEND_OR_SKIP, Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.groups import folder_group, groups_of
from firstseen.corpus.tables.labels import combined_keys, ids_of, sort_keys_of
from firstseen.corpus.tables.types import decoded, value_at
from firstseen.corpus.texts.columnar import ColumnTexts, join_fields

_ROLES = {"--text-column": "text", "--id-column": "id", "--keep-by": "sort", "--group-by": "group"}


def steps_of(name: str, schema: pa.Schema) -> list[str]:
    """The path that a name stands for. A column of exactly that name comes first."""
    return [name] if name in schema.names else name.split(".")


def check_schema(schema: pa.Schema, reading: Reading, url: str) -> None:
    """Raise `ColumnError` if a named column is missing, or is of a type that cannot serve."""
    records = pa.nulls(0, pa.struct(schema))
    for name, flag in reading.named_columns():
        if flag == "--group-by" and folder_group(url, name) is not None:
            continue
        find = ColumnTexts(name, reading).at if flag == "--text-column" else value_at
        found = find(records, steps_of(name, schema))
        if found is None:
            names = ", ".join(path for field in schema for path in _paths(field))
            raise ColumnError(
                f"no {_ROLES[flag]} column {name!r}; choose one with {flag} from: {names}"
            )
        if flag == "--keep-by":
            sort_keys_of(found, name)


def batch_of(table: pa.Table, schema: pa.Schema, reading: Reading, first_row: int) -> Batch:
    """The batch of some rows. They need hold only those columns of `schema` that are read."""
    columns = [joined([decoded(chunk) for chunk in column.chunks]) for column in table.columns]
    records = pa.StructArray.from_arrays(columns, table.column_names)
    finders = {name: ColumnTexts(name, reading) for name in reading.text_columns}
    problems: dict[int, str] = {}

    def sound_texts(start: int, stop: int) -> pa.Array:
        """The texts, null for bad records, which are found by halving."""
        rows = records[start:stop]
        try:
            fields = [finders[n].at(rows, steps_of(n, schema)) for n in reading.text_columns]
            texts = join_fields(fields, reading.mode)
            if texts.nbytes <= MAX_RECORD_BYTES or lengths_of(texts).max() <= MAX_RECORD_BYTES:
                return texts
            cause = f"the text is larger than {MAX_RECORD_BYTES >> 20} MiB"
        except (pa.ArrowInvalid, UnicodeDecodeError):
            cause = "the text is not valid UTF-8"
        if len(rows) > 1:
            middle = (start + stop) // 2
            return joined([sound_texts(start, middle), sound_texts(middle, stop)])
        problems[start] = f"row {first_row + start}: {cause}"
        if not reading.skip_bad:
            raise ColumnError(f"{problems[start]}; {MEND_OR_SKIP}")
        return join_fields([pa.nulls(1, pa.large_binary())], reading.mode)

    texts = sound_texts(0, len(records))
    labels = {name: label_at(records, steps_of(name, schema)) for name in reading.label_columns()}
    is_plain = all(finder.is_plain for finder in finders.values())
    return labelled(texts, labels, reading)._replace(problems=problems, is_plain=is_plain)


def label_at(records: pa.Array, steps: list[str]) -> pa.Array:
    """The values at a path, all null if there is no such."""
    values = value_at(records, steps)
    return pa.nulls(len(records)) if values is None else values


def labelled(texts: pa.Array, labels: dict[str, pa.Array], reading: Reading) -> Batch:
    """The batch of some texts, given the values of each of `Reading.label_columns`."""
    ids = ids_of(labels[reading.id_column or "id"])
    keys = {name: sort_keys_of(labels[name], name) for name, _ in reading.sort_columns()}
    groups = groups_of(labels[reading.group_by]) if reading.group_by else None
    return Batch(texts, ids, combined_keys(keys, reading), {}, groups=groups)


def _paths(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [path for inner in field.flatten() for path in _paths(inner)]
