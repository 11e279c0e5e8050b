"""From Arrow tables to batches."""

from __future__ import annotations

import pyarrow as pa

from firstseen.corpus.buffers import joined, lengths_of
from firstseen.corpus.model import MAX_RECORD_BYTES, MEND_OR_SKIP, Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.groups import folder_group, groups_of
from firstseen.corpus.tables.labels import combined_keys, ids_of, sort_keys_of
from firstseen.corpus.texts.arrow_types import decoded, value_at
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
    finder = _SoundTexts(schema, reading, first_row)
    texts = finder.of(records)
    labels = {name: label_at(records, steps_of(name, schema)) for name in reading.label_columns()}
    is_plain = all(column.is_plain for column in finder.columns.values())
    return labelled(texts, labels, reading)._replace(problems=finder.problems, is_plain=is_plain)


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


class _SoundTexts:
    """Takes the texts of a batch, and notes its bad records, which it finds by halving."""

    def __init__(self, schema: pa.Schema, reading: Reading, first_row: int) -> None:
        self._reading = reading
        self._first_row = first_row
        self._paths = [(name, steps_of(name, schema)) for name in reading.text_columns]
        self.columns = {name: ColumnTexts(name, reading) for name in reading.text_columns}
        self.problems: dict[int, str] = {}

    def of(self, records: pa.Array, start: int = 0) -> pa.Array:
        """The texts of the batch's records from `start`, null for bad ones."""
        try:
            fields = [self.columns[name].at(records, steps) for name, steps in self._paths]
            texts = join_fields(fields, self._reading.mode)
            if texts.nbytes <= MAX_RECORD_BYTES or lengths_of(texts).max() <= MAX_RECORD_BYTES:
                return texts
            cause = f"the text is larger than {MAX_RECORD_BYTES >> 20} MiB"
        except (pa.ArrowInvalid, UnicodeDecodeError):
            cause = "the text is not valid UTF-8"
        if half := len(records) // 2:
            return joined([self.of(records[:half], start), self.of(records[half:], start + half)])
        self.problems[start] = f"row {self._first_row + start}: {cause}"
        if not self._reading.skip_bad:
            raise ColumnError(f"{self.problems[start]}; {MEND_OR_SKIP}")
        return join_fields([pa.nulls(1, pa.large_binary())], self._reading.mode)


def _paths(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [path for inner in field.flatten() for path in _paths(inner)]
