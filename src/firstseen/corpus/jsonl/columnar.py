"""Many records at a time, with `pyarrow.json`: fast and free of the GIL, but only for some.

Arrow needs each wanted field's type in advance. It is guessed from records that `json` has parsed.
A wrong guess makes Arrow fail and never changes a result, which is always that of `values`.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from firstseen.corpus.buffers import binary_over
from firstseen.corpus.jsonl.values import Record
from firstseen.corpus.model import Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.batches import label_at, labelled
from firstseen.corpus.texts import MESSAGE_KEYS, is_list, join_fields, text_at

#: The wanted fields of an object, each with those wanted inside it.
Wanted: TypeAlias = dict[str, "Wanted"]
#: An Arrow type's name, a list of one shape, or a dictionary of shapes.
Shape: TypeAlias = str | list["Shape"] | dict[str, "Shape"]

_UNSEEN = "large_string"
_MESSAGE: Wanted = {key: {} for key in MESSAGE_KEYS}
_ITEMS_SAMPLED = 8


class _UnsureError(Exception):
    """Arrow's columns have lost something that the result depends on."""


class ColumnarParser:
    """Parses runs of ordinary records of one file."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._wanted: Wanted = {}
        for name in (*reading.text_columns, *reading.label_columns()):
            self._wanted.setdefault(name, {})
            level = self._wanted
            for step in name.split("."):
                level = level.setdefault(step, {})
        self._shape = _shape_of({}, self._wanted, _UNSEEN)

    def learn(self, record: Record) -> None:
        """Expect records like this one."""
        self._shape = _shape_of(record, self._wanted, self._shape)

    def parse(self, lines: pa.Buffer, count: int) -> Batch | None:
        """The batch of `count` ordinary records, or None if they need a closer look."""
        options = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(_type_of(self._shape)), unexpected_field_behavior="ignore"
        )
        # In one block, no record straddles a boundary and no column comes in chunks.
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        try:
            # Arrow's parser lets invalid UTF-8 through.
            binary_over(lines, np.array([0, len(lines)])).cast(pa.large_string())
            table = pyarrow.json.read_json(pa.BufferReader(lines), whole, options)
            (rows,) = table.to_batches()
            return self._batch(rows.to_struct_array()) if len(rows) == count else None
        except (pa.ArrowInvalid, ColumnError, _UnsureError):
            return None

    def _batch(self, records: pa.StructArray) -> Batch:
        reading = self._reading
        fields = {name: _text(records, name, reading) for name in reading.text_columns}
        labels = {
            name: label_at(records, _steps(records, name)) for name in reading.label_columns()
        }
        ids, *others = labels.values()
        # Only `json` knows a null text from an absent one, and how a float was spelt.
        if not _filled(fields) or pa.types.is_floating(ids.type) or pa.types.is_nested(ids.type):
            raise _UnsureError
        for values in others:
            # An integer this large may have been rounded.
            if pa.types.is_floating(values.type) and np.any(np.abs(np.asarray(values)) >= 2**53):
                raise _UnsureError
        texts = join_fields([fields[name] for name in reading.text_columns], reading.mode)
        unfilled = frozenset(dict(reading.named_columns())) - _filled(fields) - _filled(labels)
        return labelled(texts, labels, reading)._replace(unfilled=unfilled)


def _filled(columns: dict[str, pa.Array]) -> set[str]:
    return {name for name, values in columns.items() if values.null_count < len(values)}


def _text(records: pa.StructArray, name: str, reading: Reading) -> pa.Array:
    steps = _steps(records, name)
    texts = text_at(records, steps, name, reading.mode)
    if texts is None:
        return pa.nulls(len(records), pa.large_binary())
    _check_messages(records, steps)
    return texts


def _steps(records: pa.StructArray, name: str) -> list[str]:
    """The path that a name stands for, if it is the same for all the records."""
    steps = name.split(".")
    if len(steps) == 1 or records.field(name).null_count == len(records):
        return steps
    if records.field(steps[0]).null_count < len(records):
        raise _UnsureError
    return [name]


def _check_messages(values: pa.Array, steps: list[str]) -> None:
    """Leave to `json` any list of objects that has no text, as they may not be messages."""
    for step in steps:
        while is_list(values.type):
            values = values.flatten()
        values = pc.struct_field(values, [step])
    if not is_list(values.type) or not pa.types.is_struct(values.type.value_type):
        return
    if not all(key in values.type.value_type.names for key in MESSAGE_KEYS):
        raise _UnsureError
    messages = values.flatten()
    said = np.any([pc.struct_field(messages, [key]).is_valid() for key in MESSAGE_KEYS], axis=0)
    lengths = np.asarray(pc.list_value_length(values).fill_null(0))
    starts = (np.cumsum(lengths) - lengths)[lengths > 0]
    if len(starts) and not np.logical_or.reduceat(said, starts).all():
        raise _UnsureError


def _shape_of(value: Any, wanted: Wanted, known: Shape) -> Shape:
    """A shape that takes the wanted parts of `value`, and keeps what else is `known`."""
    if isinstance(value, dict):
        inner = known if isinstance(known, dict) else {}
        return {
            key: _shape_of(value.get(key), below, inner.get(key, _UNSEEN))
            for key, below in (wanted or _MESSAGE).items()
        }
    if isinstance(value, list):
        item = known[0] if isinstance(known, list) else _UNSEEN
        for sample in value[:_ITEMS_SAMPLED]:
            item = _shape_of(sample, wanted, item)
        return [item]
    if isinstance(value, bool | str | float):
        return {bool: "bool", str: "large_string", float: "float64"}[type(value)]
    if isinstance(value, int) and known != "float64":
        return "uint64" if value >= 2**63 or (value >= 0 and known == "uint64") else "int64"
    return known


def _type_of(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct({key: _type_of(inner) for key, inner in shape.items()})
    return pa.list_(_type_of(shape[0])) if isinstance(shape, list) else pa.type_for_alias(shape)
