"""Between a unit's number and what users call it: dataset, file, row and id."""

from __future__ import annotations

from bisect import bisect_right
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.corpus.locations import public
from firstseen.errors import InputError, check_whole, damaged
from firstseen.methods import method_of
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Bools, Ints
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.tasks import windows
from firstseen.store.datasets.decisions import Decisions, by_dataset
from firstseen.store.datasets.places import Change, Place
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_DOCUMENT = {"dataset": pa.string(), "file": pa.string(), "row": pa.int64(), "id": pa.string()}
_SPAN = {"start": pa.int64(), "end": pa.int64()}
_FILES_NAMED = 3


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
            if rows.size and not 0 <= rows.min() <= rows.max() < first_rows[-1]:
                raise damaged(arrays.path, "it puts a unit in no row")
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


class Finder:
    """Finds one dataset's documents. Unlike `Names`, it knows those that have no units."""

    def __init__(self, snapshot: Snapshot, dataset: Dataset) -> None:
        sources = load_sources(snapshot, dataset)
        self._dataset = dataset
        self._paths = [file.path for file in sources.files]
        self._first_rows = sources.first_rows() if dataset.units_file else [0, dataset.units]
        units = snapshot.map(dataset.units_file) if dataset.units_file else None
        self._ids = units if units and "id_starts" in units else None

    def with_id(self, label: str, most: int) -> tuple[list[int], int]:
        """The first rows that have an id, and the number of all that do. There is at least one."""
        tag = self._dataset.tag
        if not self._ids:
            raise InputError(f"dataset {tag!r} has no ids; name the document by --file and --row")
        wanted = label.encode(errors="surrogatepass")
        starts, data = self._ids["id_starts"], self._ids["id_bytes"]
        found, count = list[int](), 0
        for window in windows(starts.size - 1):
            fits = np.diff(starts[window.start : window.stop + 1]) == len(wanted)
            rows = window.start + np.flatnonzero(fits & self._ids["has_id"][window])
            for at in reversed(range(len(wanted))):  # Ids tend to differ at the end.
                rows = rows[data.take(starts[rows] + at, mode="clip") == wanted[at]]
            found += rows[: most - len(found)].tolist()
            count += rows.size
        if not count:
            raise InputError(
                f"dataset {tag!r} has no document with the id {label!r}; check the id and the "
                "tag, or name the document by --file and --row"
            )
        return found, count

    def at(self, file: str | None, row: int) -> int:
        """A row of a file, which is named as in the log or by its path. One file needs no name."""
        check_whole("row", row, 0)
        number = 0 if file is None and len(self._first_rows) == 2 else self._number_of(file)
        first, end = self._first_rows[number : number + 2]
        if row >= end - first:
            holder = file or f"dataset {self._dataset.tag!r}"
            raise InputError(f"{holder} has {end - first:,} rows, counted from 0; give a lower row")
        return first + row

    def place(self, row: int) -> Place:
        """Where a whole document is."""
        number, label = bisect_right(self._first_rows, row) - 1, None
        if self._ids and self._ids["has_id"][row]:
            first, end = self._ids["id_starts"][row : row + 2]
            label = self._ids["id_bytes"][first:end].tobytes().decode(errors="replace")
        file = self._paths[number] if self._paths else None
        row -= self._first_rows[number]
        return Place(dataset=self._dataset.tag, file=file, row=row, id=label)

    def _number_of(self, file: str | None) -> int:
        tag, root = self._dataset.tag, self._dataset.source_root
        if not self._paths:
            raise InputError(f"dataset {tag!r} holds bare keys and has no files; give only --row")
        if file in self._paths:
            return self._paths.index(file)
        if file and root:
            url = corpus.place_of(corpus.absolute(file))
            for number, path in enumerate(self._paths):
                if corpus.place_of(corpus.join(root, path)) == url:
                    return number
        cause = "several files" if file is None else f"no file {public(file)!r}"
        examples = ", ".join(self._paths[:_FILES_NAMED])
        raise InputError(f"dataset {tag!r} has {cause}; name one with --file, such as {examples}")


class Difference(NamedTuple):
    """How many units return or go, and the first of them."""

    returned: int
    newly_removed: int
    changes: list[Change]
    #: The numbers of the files that hold them.
    files: set[int]


def compare(snapshot: Snapshot, old: Dataset, new: Dataset, listed: int) -> Difference:
    """From the decisions of `old` to those of `new`, with `listed` changes at most."""
    before, after, names = Decisions(snapshot, old), Decisions(snapshot, new), Names(snapshot)
    first_units = after.first_units(np.array(load_sources(snapshot, new).first_rows()))

    def changed(first_row: int, count: int) -> tuple[Ints, Bools]:
        was, now = (each.removed[each.in_effect(first_row, count)] for each in (before, after))
        units = np.setxor1d(was, now, assume_unique=True)
        return units, np.isin(units, now, assume_unique=True)

    returned, gone, changes, files = 0, 0, list[Change](), set[int]()
    with spread(Job(9 * rows[1], partial(changed, *rows)) for rows in after.row_windows()) as parts:
        for units, goes in parts:
            returned, gone = returned + int((~goes).sum()), gone + int(goes.sum())
            files.update(np.unique(first_units.searchsorted(units, "right") - 1).tolist())
            places = names.of_units(new, units[: listed - len(changes)]).drop_columns("dataset")
            for place, it_goes in zip(places.to_pylist(), goes, strict=False):
                changes.append(Change(change="goes" if it_goes else "returns", **place))
    return Difference(returned, gone, changes, files)
