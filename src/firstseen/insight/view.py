"""A reader's view of an index: pinned, with stale datasets decided again when they are needed."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from firstseen.arrays import Ints
from firstseen.datasets.decisions import Decisions, tally
from firstseen.datasets.naming import Names
from firstseen.engine import Engine, Resources, open_engine
from firstseen.insight.results import Place
from firstseen.stages import indexing
from firstseen.stages.run import Run
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_AT_ONCE = 1 << 18


class View:
    """It takes no lock, and writes only to its own scratch folder.

    Attributes:
        recorded: The manifest as it was committed.
        snapshot: The same state, but for the datasets that `current` has decided again.
    """

    def __init__(self, engine: Engine, root: Path, scratch: Path) -> None:
        self.run = Run(engine, root, scratch)
        self.snapshot = Snapshot.pinned(root)
        self.recorded = self.snapshot.manifest
        self.settings = self.snapshot.settings
        self.names = Names(self.snapshot)
        has_lines = self.settings.method == "paragraph"
        self.unit: Literal["document", "line"] = "line" if has_lines else "document"

    def current(self, dataset: Dataset) -> Dataset:
        """A dataset with the decisions and figures of the live history."""
        snapshot = self.snapshot
        dataset = snapshot.manifest.require(dataset.tag)
        if dataset.stale:
            # Not `screen.decided`, whose new snapshot would lose the hold on the mapped files.
            dataset = replace(dataset, removals_file=indexing.decide(self.run, snapshot, dataset))
            dataset = replace(dataset, counts=tally(snapshot, dataset), stale=False)
            snapshot.manifest = snapshot.manifest.updated(dataset)
        return dataset

    def decisions(self, dataset: Dataset) -> Decisions:
        """A dataset's current decisions. Their checksum vouches that every chain has an end."""
        dataset = self.current(dataset)
        assert dataset.removals_file
        self.snapshot.checked(dataset.removals_file)
        return Decisions(self.snapshot, dataset)

    def places(self, names: Ints) -> tuple[Place, ...]:
        """Where a few live units are. A name is a serial and a unit, as in a match."""
        return tuple(Place(**row) for row in self.names.of_matches(names).to_pylist())


@contextmanager
def open_view(root: Path, resources: Resources) -> Iterator[View]:
    """A view for the length of a block. Arrays that are mapped by then stay valid after it."""
    # Other machines cannot see the temporary folder, so a reader's tasks all run here.
    with (
        open_engine({**resources, "ray": None}) as engine,
        tempfile.TemporaryDirectory(prefix="firstseen-") as scratch,
    ):
        yield View(engine, root, Path(scratch))


def windows(count: int) -> Iterator[slice]:
    """Cut `count` items into slices that are small enough to work on in memory."""
    return (slice(first, min(first + _AT_ONCE, count)) for first in range(0, count, _AT_ONCE))
