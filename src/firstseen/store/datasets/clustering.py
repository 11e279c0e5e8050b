"""Every live unit traced to the kept one at the end of its chain of matches, and counted there."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from firstseen.methods import method_of
from firstseen.runtime.arrays import Ints
from firstseen.runtime.crew import in_windows
from firstseen.runtime.tasks import windows
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK, Dataset
from firstseen.store.snapshot import Snapshot


class Clustering:
    """The clusters of a state in which no dataset is stale.

    Units are *numbered* through all datasets in order. Both arrays have an entry for each number,
    and go to scratch files if they are large.

    Attributes:
        roots: The kept unit that stands for each.
        copies: The size of the cluster that each is the root of, or 0.
    """

    def __init__(self, snapshot: Snapshot, room: Room) -> None:
        self._snapshot, datasets = snapshot, snapshot.manifest.datasets
        self._workspace = Workspace(room)
        self._serials = np.array([dataset.serial for dataset in datasets], np.int64)
        self._firsts = np.array(list(accumulate((d.units for d in datasets), initial=0)))
        self._first_of_serial = np.zeros(snapshot.manifest.next_serial, np.int64)
        self._first_of_serial[self._serials] = self._firsts[:-1]
        self.roots: Ints = self._workspace.array(int(self._firsts[-1]), np.int64)
        for dataset in datasets:
            self._trace(dataset)
        self.copies = self.count(datasets)

    def span(self, dataset: Dataset) -> slice:
        """The numbers of a dataset's units."""
        first = int(self._first_of_serial[dataset.serial])
        return slice(first, first + dataset.units)

    def names(self, numbers: Ints) -> Ints:
        """Units named as matches are, by serial and number within the dataset."""
        at = self._firsts.searchsorted(numbers, "right") - 1
        return np.asarray(self._serials[at] << UNIT_BITS | (numbers - self._firsts[at]))

    def count(self, datasets: Iterable[Dataset]) -> Ints:
        """For each root, how many units of some datasets it has. A bad record is in no cluster."""
        counts = self._workspace.array(self.roots.size, np.int64)
        in_windows(lambda window: counts[window].fill(0), counts.size)
        for dataset in datasets:
            self._add(self._snapshot.manifest.require(dataset.tag), counts)  # As decided here.
        return counts

    def _add(self, dataset: Dataset, counts: Ints) -> None:
        span, decisions = self.span(dataset), Decisions(self._snapshot, dataset)
        roots, own = self.roots[span], counts[span]

        def count_kept(window: slice) -> None:
            own[window] += roots[window] == span.start + np.arange(window.start, window.stop)

        in_windows(count_kept, dataset.units)
        for window in windows(decisions.removed.size):  # On one thread, as these share roots.
            np.add.at(counts, roots[decisions.removed[window]], 1)
        if not method_of(self._snapshot.settings).units.are_spans:
            own[decisions.skipped] = 0

    def _trace(self, dataset: Dataset) -> None:
        """Find the roots of a dataset's units, given those of all earlier datasets."""
        assert dataset.removals_file
        self._snapshot.checked(dataset.removals_file)  # This vouches that every chain has an end.
        span, decisions = self.span(dataset), Decisions(self._snapshot, dataset)
        roots, removed = self.roots[span], decisions.removed

        def point_at_itself(window: slice) -> None:
            roots[window] = span.start + np.arange(window.start, window.stop)

        def point_at_match(window: slice) -> None:
            matches = decisions.removals["match"][window]
            firsts = self._first_of_serial[matches >> UNIT_BITS]
            roots[removed[window]] = firsts + (matches & UNIT_MASK)

        def point_further(window: slice) -> bool:
            # Whatever another thread has written meanwhile lies further along the same chain.
            before = roots[removed[window]]
            roots[removed[window]] = after = self.roots[before]
            return not np.array_equal(before, after)

        in_windows(point_at_itself, dataset.units)
        in_windows(point_at_match, removed.size)
        # Each pass at least halves every chain, whichever way `--keep-by` makes it run.
        while any(in_windows(point_further, removed.size)):
            pass
