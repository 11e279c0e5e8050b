"""From Arrow tables to batches."""

from __future__ import annotations

import pyarrow as pa

from firstseen.corpus.buffers import joined, lengths_of
from firstseen.corpus.model import MAX_RECORD_BYTES, MEND_OR_SKIP, Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.labels import ids_of, sort_keys_of
from firstseen.corpus.texts import decoded, join_fields, text_at, value_at

_ROLES = {"--text-column": "text column", "--id-column": "id column", "--keep-by": "sort column"}


def steps_of(name: str, schema: pa.Schema) -> list[str]:
    """The path that a name stands for. A column of exactly that name comes first."""
    return [name] if name in schema.names else name.split(".")


def check_schema(schema: pa.Schema, reading: Reading) -> None:
    """Raise `ColumnError` if a named column is missing, or is of a type that cannot serve."""
    records = pa.nulls(0, pa.struct(schema))
    for name, flag in reading.named_columns():
        steps, is_text = steps_of(name, schema), flag == "--text-column"
        found = text_at(records, steps, name, reading.mode) if is_text else value_at(records, steps)
        if found is None:
            names = ", ".join(path for field in schema for path in _paths(field))
            raise ColumnError(f"no {_ROLES[flag]} {name!r}; choose one with {flag} from: {names}")
        if flag == "--keep-by":
            sort_keys_of(found, name)


def batch_of(table: pa.Table, schema: pa.Schema, reading: Reading, first_row: int) -> Batch:
    """The batch of some rows. They need hold only those columns of `schema` that are read."""
    columns = [joined([decoded(chunk) for chunk in column.chunks]) for column in table.columns]
    records = pa.StructArray.from_arrays(columns, table.column_names)
    problems: dict[int, str] = {}

    def sound_texts(start: int, stop: int) -> pa.Array:
        """The texts, null for bad records, which are found by halving."""
        rows, names, mode = records[start:stop], reading.text_columns, reading.mode
        try:
            texts = join_fields([text_at(rows, steps_of(n, schema), n, mode) for n in names], mode)
            if texts.nbytes <= MAX_RECORD_BYTES or lengths_of(texts).max() <= MAX_RECORD_BYTES:
                return texts
            cause = f"the text is larger than {MAX_RECORD_BYTES >> 20} MiB"
        except pa.ArrowInvalid:
            cause = "the text is not valid UTF-8"
        if len(rows) > 1:
            middle = (start + stop) // 2
            return joined([sound_texts(start, middle), sound_texts(middle, stop)])
        problems[start] = f"row {first_row + start}: {cause}"
        if not reading.skip_bad:
            raise ColumnError(f"{problems[start]}; {MEND_OR_SKIP}")
        return join_fields([pa.nulls(1, pa.large_binary())], mode)

    texts = sound_texts(0, len(records))
    labels = {name: label_at(records, steps_of(name, schema)) for name in reading.label_columns()}
    return labelled(texts, labels, reading)._replace(problems=problems)


def label_at(records: pa.Array, steps: list[str]) -> pa.Array:
    """The values at a path, all null if there is no such."""
    values = value_at(records, steps)
    return pa.nulls(len(records)) if values is None else values


def labelled(texts: pa.Array, labels: dict[str, pa.Array], reading: Reading) -> Batch:
    """The batch of some texts, given the values of each of `Reading.label_columns`."""
    keys = sort_keys_of(labels[reading.keep_by], reading.keep_by) if reading.keep_by else None
    return Batch(texts, ids_of(labels[reading.id_column or "id"]), keys, {})


def _paths(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [path for inner in field.flatten() for path in _paths(inner)]
