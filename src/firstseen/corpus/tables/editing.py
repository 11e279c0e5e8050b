"""Applying an edit to an Arrow table."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import gather, offsets_from, offsets_of
from firstseen.corpus.model import ColumnError, Edit, name_taken
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.batches import steps_of
from firstseen.corpus.texts.arrow_types import decoded
from firstseen.runtime.arrays import Ints

#: One text can have millions of cuts, and each takes many times its size in working arrays.
_CUTS_AT_ONCE = 1 << 16


def edited_schema(schema: pa.Schema, change: Edit) -> pa.Schema:
    """The schema of what `edited` makes of a table. Raises `ColumnError` if a name is taken."""
    for field in () if change.appended is None else change.appended.schema:
        if field.name in schema.names:
            raise ColumnError(name_taken(field.name))
        schema = schema.append(field)
    return schema


def edited(table: pa.Table, change: Edit, reading: Reading) -> pa.Table:
    """What an edit leaves of a table, in the same schema but for appended columns."""
    if change.cuts is not None and len(change.cuts):
        steps = steps_of(reading.text_columns[0], table.schema)
        index = table.schema.get_all_field_indices(steps[0])[-1]
        chunks, first, start = [], 0, 0
        for chunk in table.column(index).chunks:
            stop = bisect_left(change.cuts[:, 0], first + len(chunk))
            cuts = change.cuts[start:stop]
            chunks.append(_cut_at(chunk, steps[1:], cuts, first) if len(cuts) else chunk)
            first, start = first + len(chunk), stop
        table = table.set_column(index, table.field(index), pa.chunked_array(chunks))
    if change.appended is not None:
        columns = [*table.columns, *change.appended.columns]
        table = pa.Table.from_arrays(columns, schema=edited_schema(table.schema, change))
    return table if change.keep.all() else table.filter(pa.array(change.keep))


def _cut_at(values: pa.Array, steps: Sequence[str], cuts: Ints, first_row: int) -> pa.Array:
    """Cut the strings at a path through structs, keeping every type."""
    if isinstance(values, pa.ExtensionArray):
        storage = _cut_at(values.storage, steps, cuts, first_row)
        return pa.ExtensionArray.from_storage(values.type, storage)
    if steps:
        members = [values.field(index) for index in range(values.type.num_fields)]
        index = values.type.get_all_field_indices(steps[0])[-1]
        members[index] = _cut_at(members[index], steps[1:], cuts, first_row)
        return pa.StructArray.from_arrays(members, fields=list(values.type), mask=values.is_null())
    plain = decoded(values)
    shorter = _cut(plain.cast(pa.large_binary()), cuts, first_row)
    # Unchecked, as a bad record is still among the rows.
    return shorter.cast(plain.type, safe=False).cast(values.type)


def _cut(texts: pa.Array, cuts: Ints, first_row: int) -> pa.Array:
    """Strings without some ranges of their bytes."""
    offsets, data = offsets_of(texts), texts.buffers()[2]
    lengths, left, at = np.diff(offsets), pa.BufferOutputStream(), offsets[0]
    for first in range(0, len(cuts), _CUTS_AT_ONCE):
        some = cuts[first : first + _CUTS_AT_ONCE]
        rows = some[:, 0] - first_row
        spans = np.minimum(some[:, 1:] + offsets[rows, None], offsets[rows + 1, None])
        np.subtract.at(lengths, rows, spans[:, 1] - spans[:, 0])
        # What stays runs from the end of each span to the start of the next.
        left.write(gather(data, np.concatenate([[at], spans.ravel()[:-1]])))
        at = spans[-1, 1]
    left.write(data[at : offsets[-1]])
    buffers = [texts.is_valid().buffers()[1], pa.py_buffer(offsets_from(lengths)), left.getvalue()]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)
