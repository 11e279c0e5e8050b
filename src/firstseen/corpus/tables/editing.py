"""Applying an edit to an Arrow table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from firstseen.arrays import Ints
from firstseen.corpus.buffers import gather, offsets_from, offsets_of
from firstseen.corpus.model import Edit
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.batches import steps_of
from firstseen.corpus.tables.types import decoded


def edited(table: pa.Table, change: Edit, reading: Reading) -> pa.Table:
    """What an edit leaves of a table, in the same schema."""
    if change.cuts is not None and len(change.cuts):
        steps = steps_of(reading.text_columns[0], table.schema)
        index = table.schema.get_all_field_indices(steps[0])[-1]
        chunks, first = [], 0
        for chunk in table.column(index).chunks:
            start, stop = np.searchsorted(change.cuts[:, 0], [first, first + len(chunk)])
            cuts = change.cuts[start:stop] - np.array([first, 0, 0], np.int64)
            chunks.append(_cut_at(chunk, steps[1:], cuts) if len(cuts) else chunk)
            first += len(chunk)
        table = table.set_column(index, table.field(index), pa.chunked_array(chunks))
    return table if change.keep.all() else table.filter(pa.array(change.keep))


def _cut_at(values: pa.Array, steps: Sequence[str], cuts: Ints) -> pa.Array:
    """Cut the strings at a path through structs, keeping every type."""
    if isinstance(values, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(values.type, _cut_at(values.storage, steps, cuts))
    if steps:
        members = [values.field(index) for index in range(values.type.num_fields)]
        index = values.type.get_all_field_indices(steps[0])[-1]
        members[index] = _cut_at(members[index], steps[1:], cuts)
        return pa.StructArray.from_arrays(members, fields=list(values.type), mask=values.is_null())
    plain = decoded(values)
    shorter = _cut(plain.cast(pa.large_binary()), cuts)
    # Unchecked, as a bad record is still among the rows.
    return shorter.cast(plain.type, safe=False).cast(values.type)


def _cut(texts: pa.Array, cuts: Ints) -> pa.Array:
    """Strings without some spans, and without the LF that follows each."""
    offsets, data = offsets_of(texts), texts.buffers()[2]
    rows = cuts[:, 0]
    spans = cuts[:, 1:] + offsets[rows, None]
    inside = np.flatnonzero(spans[:, 1] < offsets[rows + 1])
    spans[inside, 1] += np.frombuffer(data, np.uint8)[spans[inside, 1]] == ord("\n")
    left = gather(data, np.concatenate([offsets[:1], spans.ravel(), offsets[-1:]]))
    cut_before = offsets_from(spans[:, 1] - spans[:, 0])
    moved = offsets - offsets[0] - cut_before[np.searchsorted(rows, np.arange(len(offsets)))]
    buffers = [texts.is_valid().buffers()[1], pa.py_buffer(moved), left]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)
