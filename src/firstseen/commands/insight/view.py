"""A reader's view of an index: pinned, with stale datasets decided again when they are needed."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from firstseen.methods import method_of
from firstseen.methods.settings import follows_matches
from firstseen.pipeline.indexing.decide import decided
from firstseen.pipeline.output import saving
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.record import Owner
from firstseen.pipeline.request import location
from firstseen.pipeline.run import Run
from firstseen.runtime.arrays import Ints
from firstseen.runtime.resources import Resources, open_engine
from firstseen.store import checking
from firstseen.store.datasets.decisions import Decisions, matches_by_dataset
from firstseen.store.datasets.naming import Names
from firstseen.store.datasets.places import Place
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class View:
    """It takes no lock, and writes only to its own scratch folder.

    Attributes:
        recorded: The manifest as it was committed.
        snapshot: The same state, but for the datasets that `current` has decided again.
    """

    def __init__(self, run: Run, snapshot: Snapshot) -> None:
        self.run, self.snapshot = run, snapshot
        self.recorded = self.snapshot.manifest
        self.settings = self.snapshot.settings
        self.names = Names(self.snapshot)
        self.method = method_of(self.settings)

    def current(self, dataset: Dataset) -> Dataset:
        """A dataset with the decisions and figures of the live history."""
        manifest = self.snapshot.manifest
        needed = manifest.before(dataset) if follows_matches(self.settings) else ()
        for each in (*needed, manifest.require(dataset.tag)):
            if each.stale:
                self.snapshot = decided(self.run, self.snapshot, replace(each, stale=False))
        return self.snapshot.manifest.require(dataset.tag)

    def refreshed(self) -> Snapshot:
        """The state with every stale dataset decided again."""
        for dataset in self.recorded.datasets:
            if dataset.stale:
                self.current(dataset)
        return self.snapshot

    def for_lookups(self) -> Snapshot:
        """The state that a next dataset would be decided against, after a refresh."""
        if follows_matches(self.settings) and self.recorded.datasets:
            self.current(self.recorded.datasets[-1])
        return self.snapshot

    def decisions(self, dataset: Dataset) -> Decisions:
        """A dataset's current decisions. Their checksum vouches that every chain has an end."""
        dataset = self.current(dataset)
        assert dataset.removals_file
        self.snapshot.checked(dataset.removals_file)
        return Decisions(self.snapshot, dataset)

    def matches(self, dataset: Dataset) -> dict[str, int]:
        """How many of a dataset's removed units now have their match in each dataset."""
        dataset = self.current(dataset)
        return matches_by_dataset(self.snapshot, dataset, each_unit=True)

    def places(self, names: Ints) -> tuple[Place, ...]:
        """Where a few live units are. A name is a serial and a unit, as in a match."""
        return tuple(Place(**row) for row in self.names.of_matches(names).to_pylist())


class ResultFile:
    """The one file of a command that reads an index. The same command may write it again."""

    def __init__(
        self, index: Snapshot, command: str, place: str, suffixes: tuple[str, ...], overwrite: bool
    ) -> None:
        """Refuse a wrong name or a place that is taken, before any long work."""
        self.url, self._guard, self._overwrite = location(place), Guard(index=index), overwrite
        owner = Owner.in_cache(os.path.realpath(index.root), command, None)
        self._file = saving.SideFile(owner, self.url)
        saving.check_suffix(self.url, suffixes)
        self._guard.check_file(self.url, "the file", may_replace=overwrite or self._file.is_free())

    def save(self, save: saving.Save) -> int:
        """Write the file, and give its size."""
        return saving.save_result(self._guard, self._file, save, self._overwrite)

    def save_table(self, rows: pa.RecordBatchReader) -> None:
        """Write rows in the format that the file's name says."""
        self.save(partial(saving.save_table, rows, self.url))


@contextmanager
def open_view(root: Path, resources: Resources) -> Iterator[View]:
    """A view for the length of a block. Arrays that are mapped by then stay valid after it."""
    # Other machines cannot see the temporary folder, so a reader's tasks all run here.
    with (
        open_engine({**resources, "ray": None}) as engine,
        tempfile.TemporaryDirectory(prefix="firstseen-") as scratch,
    ):
        yield View(Run(engine, root, Path(scratch)), checking.pinned_and_checked(root))
