"""From Arrow tables to batches."""

from __future__ import annotations

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import joined, lengths_of
from firstseen.corpus.model import MAX_RECORD_BYTES, MEND_OR_SKIP, Batch, ColumnError
from firstseen.corpus.reading import Reading, column_named, path_among
from firstseen.corpus.tables.groups import folder_group, groups_of
from firstseen.corpus.tables.labels import combined_keys, ids_of, sort_keys_of
from firstseen.corpus.tables.vectors import vectors_of
from firstseen.corpus.texts.arrow_types import (
    decoded,
    holds_strings,
    is_list,
    is_string,
    member,
    plain_type,
    value_at,
)
from firstseen.corpus.texts.columnar import ColumnTexts, Found, NotPlainError, with_texts
from firstseen.corpus.texts.form import EXTRA_KEYS, WORD_KEYS
from firstseen.corpus.texts.values import Values

_NOUNS = {
    "--text-column": "text column",
    "--id-column": "id column",
    "--keep-by": "sort column",
    "--group-by": "group column",
    "--embedding-column": "vector column",
}


def steps_of(name: str, schema: pa.Schema) -> list[str]:
    """The path that a name stands for, with each step as the schema spells it."""
    steps, kind = path_among(name, schema.names), pa.struct(schema)
    for number, step in enumerate(steps):
        while is_list(kind := plain_type(kind)):
            kind = kind.value_type
        if not pa.types.is_struct(kind):
            break
        steps[number] = column_named(step, [field.name for field in kind])
        if (kind := _inner_type(kind, steps[number])) is None:
            break
    return steps


def paths_to_read(schema: pa.Schema, reading: Reading) -> list[list[str]]:
    """The steps to each value that is read. Some may lead nowhere."""
    paths = [steps_of(name, schema) for name in (*reading.text_columns, *reading.label_columns())]
    if reading.takes_every_column:
        paths += [[field.name] for field in schema if holds_strings(field.type)]
    return paths


def check_schema(schema: pa.Schema, reading: Reading, url: str) -> None:
    """Raise `ColumnError` if a named column is missing, or is of a type that cannot serve."""
    records = pa.nulls(0, pa.struct(schema))
    for name, flag in reading.named_columns():
        steps = steps_of(name, schema)
        if flag in ("--group-by", "--block") and folder_group(url, name) is not None:
            continue
        if flag == "--text-column":
            is_there = _leads_to_text(records.type, steps, name, reading)
        else:
            is_there = (values := value_at(records, steps)) is not None
            if is_there and flag == "--keep-by":
                sort_keys_of(values, name)
        if not is_there:
            names = ", ".join(path for field in schema for path in _paths(field))
            noun = _NOUNS.get(flag, "column")
            raise ColumnError(f"no {noun} {name!r}; choose one with {flag} from: {names}")


def batch_of(table: pa.Table, schema: pa.Schema, reading: Reading, first_row: int) -> Batch:
    """The batch of some rows. They need hold only those columns of `schema` that are read."""
    columns = [joined([_joinable(chunk) for chunk in column.chunks]) for column in table.columns]
    records = pa.nulls(len(table), pa.struct([]))
    if columns:
        records = pa.StructArray.from_arrays(columns, table.column_names)
    batch = _labelled(records, table, schema, reading)

    causes: dict[int, ColumnError] = {}
    starts = [(name, records, steps_of(name, schema)) for name in reading.text_columns]
    if reading.takes_every_column:
        starts = [("", column, []) for column in columns if holds_strings(column.type)]
    finds = [(name, partial(_text_at, values, steps, causes)) for name, values, steps in starts]
    batch = with_texts(batch, reading, finds, causes)
    if batch.texts.nbytes > MAX_RECORD_BYTES:
        is_large = lengths_of(batch.texts) > MAX_RECORD_BYTES
        cause = ColumnError(f"the text is larger than {MAX_RECORD_BYTES >> 20} MiB")
        causes |= dict.fromkeys(is_large.nonzero()[0].tolist(), cause)
        batch = batch._replace(texts=pc.if_else(is_large, None, batch.texts))

    problems = {row: f"row {first_row + row}: {causes[row]}" for row in sorted(causes)}
    if problems and not reading.skip_bad:
        raise ColumnError(f"{problems[min(problems)]}; {MEND_OR_SKIP}")
    return batch._replace(problems=problems)


def _joinable(chunk: pa.Array) -> pa.Array:
    """A chunk without its own dictionary. JSON keeps the type that says that it is JSON."""
    return chunk if isinstance(chunk.type, pa.JsonType) else decoded(chunk)


def _labelled(records: pa.Array, table: pa.Table, schema: pa.Schema, reading: Reading) -> Batch:
    """A batch with all but its texts."""

    def label(name: str) -> pa.Array:
        values = value_at(records, steps_of(name, schema))
        return pa.nulls(len(records)) if values is None else values

    def sort_values(name: str) -> pa.Array:
        """Ordered categories sort by their places in the dictionary."""
        column = column_named(name, table.column_names)
        kind = _inner_type(pa.struct(table.schema), column)
        if isinstance(kind, pa.DictionaryType) and kind.ordered:
            return joined([chunk.indices for chunk in table[column].chunks])
        return label(name)

    keys = {name: sort_keys_of(sort_values(name), name) for name, _ in reading.sort_columns()}
    vector_column = reading.vector_column
    return Batch(
        texts=pa.nulls(len(records), pa.large_string()),
        ids=ids_of(label(reading.id_column or "id")),
        sort_keys=combined_keys(keys, reading),
        problems={},
        groups=groups_of(label(reading.group_by)) if reading.group_by else None,
        vectors=vectors_of(label(vector_column), vector_column) if vector_column else None,
        values={name: groups_of(label(name)) for name in reading.value_columns},
    )


def _text_at(
    values: pa.Array, steps: list[str], causes: dict[int, ColumnError], finder: ColumnTexts
) -> Found:
    # As far as the path runs through structs and maps, Arrow follows it at no cost.
    while steps and (inner := member(values, steps[0])) is not None:
        values, steps = inner, steps[1:]
    found = finder.at(Values.of_arrow(values, causes), steps)
    finder.is_present = True  # The schema has it.
    return found


def _inner_type(kind: pa.DataType, name: str) -> pa.DataType | None:
    """The type of what `member` gives."""
    if pa.types.is_struct(kind) and (indexes := kind.get_all_field_indices(name)):
        return kind.field(indexes[-1]).type
    return kind.item_type if pa.types.is_map(kind) and is_string(kind.key_type) else None


def _leads_to_text(kind: pa.DataType, steps: list[str], name: str, reading: Reading) -> bool:
    """Whether a type has a path, which may pass through lists. Raises if it ends in no text."""
    is_json, kind = isinstance(kind, pa.JsonType), plain_type(kind)
    if reading.mode == "plain" and (is_json or is_list(kind) or pa.types.is_map(kind)):
        raise NotPlainError(name, "JSON" if is_json else str(kind))
    if is_json or pa.types.is_null(kind):
        return True
    if steps and is_list(kind):
        return _leads_to_text(kind.value_type, steps, name, reading)
    if steps:
        inner = _inner_type(kind, steps[0])
        return inner is not None and _leads_to_text(inner, steps[1:], name, reading)

    item = kind
    while is_list(item):
        item = plain_type(item.value_type)
    keys = WORD_KEYS + EXTRA_KEYS if reading.whole_messages else WORD_KEYS
    is_message = reading.mode != "plain" and any(_inner_type(item, key) is not None for key in keys)
    has_strings = holds_strings(item) if reading.mode == "strings" else is_string(item)
    if not (is_message or has_strings or pa.types.is_null(item)):
        found = kind if item == kind else f"a list of {item}"
        raise ColumnError(f"column {name!r} is {found}, not text; name another with --text-column")
    return True


def _paths(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [path for inner in field.flatten() for path in _paths(inner)]
