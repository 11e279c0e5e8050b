"""The groups of `--group-by`. Keys depend on these bytes, so they never change.

A group is its value as text, because a Hive folder or a JSON file has no type to give a date.
"""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import concatenated
from firstseen.corpus.model import Batch
from firstseen.corpus.reading import Reading, column_named
from firstseen.corpus.tables.labels import ids_of
from firstseen.corpus.texts.arrow_types import is_string, python_values
from firstseen.corpus.texts.form import canonical_json, utf8

NO_GROUP, _VALUE = b"", b"\1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def group_of(value: Any) -> bytes:
    """The group of a JSON value, or of a decimal."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return NO_GROUP
    if isinstance(value, float | Decimal):
        digits = format(Decimal(str(value)), "f") if value else "0"
        value = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return _VALUE + (utf8(value) if isinstance(value, str) else canonical_json(value))


def groups_of(values: pa.Array) -> pa.Array:
    """The groups of a column of any type, as `large_binary` without nulls."""
    kind = values.type
    if pa.types.is_nested(kind):
        return pa.array(map(group_of, python_values(values)), pa.large_binary())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # By way of its shortest spelling, a narrow 0.1 is the same as a wide one.
        spelt = values.cast(pa.string()).dictionary_encode(null_encoding="encode")
        number = float if pa.types.is_floating(kind) else Decimal
        groups = [group_of(text and number(text)) for text in spelt.dictionary.to_pylist()]
        return pa.array(groups, pa.large_binary()).take(spelt.indices)
    if pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp(kind.unit))  # In UTC.
    texts = values if is_string(kind) else ids_of(values)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        # Each unit adds its own number of zeros to the seconds.
        texts = pc.replace_substring_regex(texts, r"\.0*$|(\.\d*[1-9])0*$", r"\1")
    return concatenated(_VALUE, texts.cast(pa.large_binary())).fill_null(NO_GROUP)


def folder_group(url: str, name: str) -> bytes | None:
    """The group that the innermost Hive folder `name=value` gives a file; None without one."""
    pairs = (folder.partition("=") for folder in url.split("/")[:-1])
    values = {unquote(key): value for key, equals, value in pairs if equals}
    if (value := values.get(column_named(name, values))) is None:
        return None
    return group_of(None if value == _HIVE_NULL else unquote(value))


def in_folders(batch: Batch, url: str, reading: Reading) -> Batch:
    """Give the rows that lack a group or a value that of their Hive folder, if there is one."""
    names = filter(None, (reading.group_by, *reading.value_columns))
    given = {name: group for name in names if (group := folder_group(url, name)) is not None}
    if not given:
        return batch

    def completed(name: str | None, groups: pa.Array) -> pa.Array:
        if name is None or name not in given:
            return groups
        return pc.if_else(pc.equal(groups, NO_GROUP), given[name], groups)

    return batch._replace(
        groups=completed(reading.group_by, batch.groups),
        values={name: completed(name, values) for name, values in batch.values.items()},
        absent=batch.absent - (given.keys() - set(reading.text_columns)),
        unfilled=batch.unfilled - given.keys(),
    )
