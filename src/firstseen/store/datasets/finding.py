"""From what users call a document to its row, numbered through all of its dataset's files."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from firstseen import corpus
from firstseen.errors import InputError, check_whole
from firstseen.runtime.tasks import windows
from firstseen.store.datasets.places import Place
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_FILES_NAMED = 3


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
        cause = "several files" if file is None else f"no file {file!r}"
        examples = ", ".join(self._paths[:_FILES_NAMED])
        raise InputError(f"dataset {tag!r} has {cause}; name one with --file, such as {examples}")
