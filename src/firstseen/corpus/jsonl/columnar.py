"""Many records at a time, with `pyarrow.json`: fast and free of the GIL, but only for some.

Arrow needs each wanted field's type in advance. It is guessed from records that `json` has parsed.
A wrong guess makes Arrow fail and never changes a result, which is always that of `values`.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.json

from firstseen.corpus.buffers import binary_over, joined
from firstseen.corpus.jsonl.values import Record
from firstseen.corpus.model import Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.batches import label_at, labelled
from firstseen.corpus.texts.columnar import ColumnTexts, UnsureError, join_fields
from firstseen.corpus.texts.form import EXTRA_KEYS, ROLE_KEYS, WORD_KEYS, heeds_roles
from firstseen.corpus.texts.utf8 import check_utf8
from firstseen.runtime.arrays import Ints

#: The wanted fields of an object, each with those wanted inside it.
Wanted: TypeAlias = dict[str, "Wanted"]
#: An Arrow type's name, a list of one shape, or a dictionary of shapes.
Shape: TypeAlias = str | list["Shape"] | dict[str, "Shape"]

_UNSEEN = "large_string"
#: For a field that should be null: the smallest type, which no text or object passes for.
_NOTHING = "bool"
_ITEMS_SAMPLED = 8
#: Arrow copies each part that it parses. At this size `malloc` reuses the memory for the next.
_PART_BYTES = 2 << 20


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
        self._message_keys = WORD_KEYS + ROLE_KEYS if heeds_roles(reading) else WORD_KEYS
        self._extra_keys = EXTRA_KEYS if reading.whole_messages else ()
        self._shape = self._shape_of({}, self._wanted, _UNSEEN)
        # A text column with another column inside it would be parsed only as far as that one.
        self._overlaps = any(
            inner.startswith(f"{name}.") for name in reading.text_columns for inner in self._wanted
        )

    def learn(self, record: Record) -> None:
        """Expect records like this one."""
        self._shape = self._shape_of(record, self._wanted, self._shape)

    def parse(self, lines: pa.Buffer, sizes: Ints) -> Batch | None:
        """The batch of ordinary records of these sizes, or None if they need a closer look."""
        if self._overlaps:
            return None
        options = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(_type_of(self._shape)), unexpected_field_behavior="ignore"
        )
        # Arrow refuses a record that reaches into three parts.
        part_bytes = max(_PART_BYTES, int(sizes.max()) + 1)
        parts = pyarrow.json.ReadOptions(use_threads=False, block_size=part_bytes)
        try:
            # Arrow's parser lets invalid UTF-8 through.
            check_utf8(binary_over(lines, np.array([0, len(lines)])))
            table = pyarrow.json.read_json(pa.BufferReader(lines), parts, options)
            rows = joined([part.to_struct_array() for part in table.to_batches()])
            return self._batch(rows) if len(rows) == len(sizes) else None
        except (pa.ArrowInvalid, ColumnError, UnsureError):
            return None

    def _batch(self, records: pa.StructArray) -> Batch:
        reading = self._reading
        finders = {n: ColumnTexts(n, reading, is_partial=True) for n in reading.text_columns}
        fields = {}
        for name, finder in finders.items():
            texts = finder.at(records, _steps(records, name))
            fields[name] = pa.nulls(len(records), pa.large_binary()) if texts is None else texts
        labels = {n: label_at(records, _steps(records, n)) for n in reading.label_columns()}
        # Only `json` knows a null text from an absent one, and how a float was spelt.
        if not _filled(fields) or pa.types.is_floating(labels[reading.id_column or "id"].type):
            raise UnsureError
        for values in labels.values():
            if pa.types.is_nested(values.type):
                raise UnsureError
            # An integer this large may have been rounded.
            if pa.types.is_floating(values.type) and np.any(np.abs(np.asarray(values)) >= 2**53):
                raise UnsureError
        texts = join_fields([fields[name] for name in reading.text_columns], reading.mode)
        return labelled(texts, labels, reading)._replace(
            absent=frozenset(reading.text_columns) - _filled(fields),
            unfilled=frozenset(dict(reading.named_columns())) - _filled(fields) - _filled(labels),
            is_plain=all(finder.is_plain for finder in finders.values()),
        )

    def _shape_of(self, value: Any, wanted: Wanted, known: Shape) -> Shape:
        """A shape that takes the wanted parts of `value`, and keeps what else is `known`."""
        if isinstance(value, dict):
            inner = known if isinstance(known, dict) else {}
            shapes = {
                key: self._shape_of(value.get(key), wanted.get(key, {}), inner.get(key, _UNSEEN))
                for key in wanted or self._message_keys
            }
            if not wanted:
                for key in self._extra_keys:
                    shapes[key] = _blank_shape(value.get(key), inner.get(key, _NOTHING))
            return shapes
        if isinstance(value, list):
            item = known[0] if isinstance(known, list) else _UNSEEN
            for sample in value[:_ITEMS_SAMPLED]:
                item = self._shape_of(sample, wanted, item)
            return [item]
        if isinstance(value, bool | str | float):
            return {bool: "bool", str: "large_string", float: "float64"}[type(value)]
        if isinstance(value, int) and known != "float64":
            return "uint64" if value >= 2**63 or (value >= 0 and known == "uint64") else "int64"
        return known


def _blank_shape(value: Any, known: Shape) -> Shape:
    """A shape for a field that has to be empty, so that Arrow gives up early if it is not."""
    if value == "":
        return "large_string"
    return [_NOTHING] if value == [] else known


def _filled(columns: dict[str, pa.Array]) -> set[str]:
    return {name for name, values in columns.items() if values.null_count < len(values)}


def _steps(records: pa.StructArray, name: str) -> list[str]:
    """The path that a name stands for, if it is the same for all the records."""
    steps = name.split(".")
    if len(steps) == 1 or records.field(name).null_count == len(records):
        return steps
    if records.field(steps[0]).null_count < len(records):
        raise UnsureError
    return [name]


def _type_of(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct({key: _type_of(inner) for key, inner in shape.items()})
    return pa.list_(_type_of(shape[0])) if isinstance(shape, list) else pa.type_for_alias(shape)
