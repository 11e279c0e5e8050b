"""From a unit's number to what users call it: dataset, file, row and id."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from firstseen.errors import damaged
from firstseen.methods import method_of
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Ints
from firstseen.store.datasets.decisions import by_dataset
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_DOCUMENT = {"dataset": pa.string(), "file": pa.string(), "row": pa.int64(), "id": pa.string()}
_SPAN = {"start": pa.int64(), "end": pa.int64()}


class Names:
    """Looks units up by random access: the cost follows the question, not the history."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._files: dict[int, tuple[pa.Array, Ints]] = {}
        has_spans = method_of(snapshot.settings).units.are_spans
        self.schema = pa.schema(_DOCUMENT | _SPAN if has_spans else _DOCUMENT)

    def of_units(self, dataset: Dataset, units: Ints) -> pa.RecordBatch:
        """A row for each unit of one dataset. Bare keys have a row number and no file or id."""
        columns = {"dataset": pa.repeat(dataset.tag, units.size), "row": units}
        if dataset.units_file:
            arrays, rows = self._snapshot.map(dataset.units_file), units
            if units.size and units.max() >= dataset.units:
                raise damaged(self._snapshot.root, "a removals file names a unit past the last")
            if "unit_starts" in arrays:
                rows = arrays["unit_starts"].searchsorted(units, "right") - 1
                columns["start"], columns["end"] = arrays["spans"][units].T
            paths, first_rows = self._files_of(dataset)
            files = first_rows[:-1].searchsorted(rows, "right") - 1
            columns |= {"file": paths.take(files), "row": rows - first_rows[files]}
            if "id_starts" in arrays:
                columns["id"] = _ids(arrays, rows)
        return self._batch(columns, units.size)

    def of_matches(self, names: Ints) -> pa.RecordBatch:
        """A row for each serial and unit. It is all null if that ingest is gone."""
        parts, places = [self._batch({}, 0)], np.empty(names.size, np.int64)
        done = 0
        for dataset, group, units in by_dataset(self._snapshot, names):
            parts.append(self.of_units(dataset, units) if dataset else self._batch({}, units.size))
            places[group] = np.arange(done, done + group.size)
            done += group.size
        return pa.concat_batches(parts).take(places)

    def _files_of(self, dataset: Dataset) -> tuple[pa.Array, Ints]:
        if dataset.serial not in self._files:
            sources = load_sources(self._snapshot, dataset)
            paths = pa.array([file.path for file in sources.files], pa.string())
            self._files[dataset.serial] = paths, np.array(sources.first_rows())
        return self._files[dataset.serial]

    def _batch(self, columns: dict[str, object], length: int) -> pa.RecordBatch:
        filled = [columns.get(field.name, pa.nulls(length, field.type)) for field in self.schema]
        return pa.record_batch(filled, schema=self.schema)


def _ids(arrays: Mapped, rows: Ints) -> pa.Array:
    starts, data = arrays["id_starts"], arrays["id_bytes"]
    first, end = starts[rows], starts[rows + 1]
    try:
        # Arrow trusts offsets, and this file's checksum is too costly to test for a few ids.
        if np.any((first < 0) | (first > end) | (end > data.size)):
            raise ValueError
        buffers = [None, pa.py_buffer(starts), pa.py_buffer(data)]
        every_id = pa.Array.from_buffers(pa.large_binary(), starts.size - 1, buffers)
        return every_id.take(pa.array(rows, mask=~arrays["has_id"][rows])).cast(pa.string())
    except ValueError:
        raise damaged(arrays.path, "its ids cannot be read") from None
