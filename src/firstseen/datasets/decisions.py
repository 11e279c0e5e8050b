"""A dataset's recorded decisions, read as edits to its rows, as figures and as chains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from firstseen.arrays import Array, Bools, Ints
from firstseen.corpus import Edit
from firstseen.engine import windows
from firstseen.methods import method_of
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK, Counts, Dataset
from firstseen.store.snapshot import Snapshot


class Decisions:
    """Rows are numbered through all of a dataset's files. For `paragraph`, units are lines."""

    def __init__(self, snapshot: Snapshot, dataset: Dataset) -> None:
        assert dataset.removals_file
        self.removals = snapshot.map(dataset.removals_file)
        #: The removed units, ascending.
        self.removed: Ints = self.removals["unit"]
        units = snapshot.map(dataset.units_file) if dataset.units_file else None
        self.skipped: Ints = units["skipped"] if units else np.empty(0, np.int64)
        self._lines = units if units and "unit_starts" in units else None
        #: The size of each row's text. Format 1 did not record it.
        self.text_bytes = units["text_bytes"] if units and "text_bytes" in units else None
        self.rows = len(self._lines["spared"]) if self._lines else dataset.units

    def first_units(self, rows: Ints) -> Ints:
        """The number of each row's first unit. The row after the last is allowed."""
        return self._lines["unit_starts"][rows] if self._lines else rows

    def between(self, first_unit: int, end_unit: int) -> slice:
        """Where the removals of these units are."""
        return slice(*self.removed.searchsorted([first_unit, end_unit]).tolist())

    def spans(self, removals: slice) -> Array:
        """The start and end of some removed lines, in bytes of their documents."""
        assert self._lines
        return self._lines["spans"][self.removed[removals]]

    def edit(self, first_row: int, count: int) -> Edit:
        """What becomes of consecutive rows."""
        bounds, dropped = self.fates(first_row, count)
        cuts = None
        if self._lines:
            rows = np.repeat(np.arange(count), np.diff(bounds))
            cuts = np.column_stack([rows, self.spans(slice(bounds[0], bounds[-1]))])[~dropped[rows]]
            cuts[:, 2] += 1  # A line takes its line feed with it.
        first, last = self.skipped.searchsorted([first_row, first_row + count])
        dropped[self.skipped[first:last] - first_row] = True
        return Edit(~dropped, cuts)

    def fates(self, first_row: int, count: int) -> tuple[Ints, Bools]:
        """Where each row's removals start (and the last one's end), and which rows go whole."""
        starts = self.first_units(np.arange(first_row, first_row + count + 1))
        nearby = self.between(starts[0], starts[-1])
        bounds = nearby.start + self.removed[nearby].searchsorted(starts)
        losses = np.diff(bounds)
        dropped = (losses > 0) & (losses == np.diff(starts))
        if self._lines:
            dropped &= ~self._lines["spared"][first_row : first_row + count]
        return bounds, dropped


def tally(snapshot: Snapshot, dataset: Dataset) -> Counts:
    """A dataset's figures. The counters that its decisions do not affect carry over."""
    decisions, method = Decisions(snapshot, dataset), method_of(snapshot.settings)
    documents, within = decisions.rows - decisions.skipped.size, decisions.removals["within"]
    units, removed, removed_within, cut = documents, within.size, int(np.count_nonzero(within)), 0
    if method.has_spans:
        units, (removed, removed_within, cut) = dataset.units, _tally_spans(decisions)
    counters = dataset.counts.counters | method.decision_counters(units, within.size, cut)
    kept, removed_cross = documents - removed, removed - removed_within
    return Counts(
        documents, kept, removed_within, removed_cross, counters, *_tally_bytes(decisions)
    )


def _tally_bytes(decisions: Decisions) -> tuple[int | None, int | None]:
    """The bytes of all text, and of the text that stays."""
    if decisions.text_bytes is None:
        return None, None
    total = kept = 0
    for window in windows(decisions.rows):
        sizes = decisions.text_bytes[window].astype(np.int64)
        keep, cuts, _ = decisions.edit(window.start, sizes.size)
        total, kept = total + int(sizes.sum()), kept + int(sizes[keep].sum())
        if cuts is not None:
            rows, starts, ends = cuts.T
            kept -= int((np.minimum(ends, sizes[rows]) - starts).sum())
    return total, kept


def _tally_spans(decisions: Decisions) -> tuple[int, int, int]:
    """Documents that lose every line, those that would in their dataset alone, and those cut."""
    removed = removed_within = cut = 0
    for window in windows(decisions.rows):
        bounds, dropped = decisions.fates(window.start, window.stop - window.start)
        losing = np.flatnonzero(np.diff(bounds))
        within = decisions.removals["within"][: bounds[-1]]
        all_within = np.logical_and.reduceat(within, bounds[losing])
        removed += int(dropped.sum())
        removed_within += int((all_within & dropped[losing]).sum())
        cut += losing.size - int(dropped.sum())
    return removed, removed_within, cut


def rounded(similarities: Array) -> Array:
    """Stored estimates as they are shown. Six digits are all that their 32 bits have."""
    return similarities.astype(np.float64).round(6)


def matches_by_dataset(snapshot: Snapshot, dataset: Dataset) -> dict[str, int]:
    """How many of a dataset's removals have their match in each live dataset."""
    matches = Decisions(snapshot, dataset).removals["match"]
    counts = Counter[int]()
    for window in windows(matches.size):
        serials, numbers = np.unique(matches[window] >> UNIT_BITS, return_counts=True)
        counts.update(dict(zip(serials.tolist(), numbers.tolist(), strict=True)))
    return {d.tag: counts[d.serial] for d in snapshot.manifest.datasets if d.serial in counts}


def by_dataset(snapshot: Snapshot, names: Ints) -> Iterator[tuple[Dataset | None, Ints, Ints]]:
    """Group units that are named as matches are, by serial and number.

    Gives each dataset (None for an ingest that is gone), indexes into `names`, and the numbers.
    """
    live = {dataset.serial: dataset for dataset in snapshot.manifest.datasets}
    order = np.argsort(names, kind="stable")
    serials = names[order] >> UNIT_BITS
    for group in np.split(order, np.flatnonzero(np.diff(serials)) + 1) if names.size else ():
        yield live.get(int(names[group[0]]) >> UNIT_BITS), group, names[group] & UNIT_MASK


def follow(snapshot: Snapshot, names: Ints) -> Ints:
    """The match of each named unit, or the name itself if it is kept or its ingest is gone."""
    matches = names.copy()
    for dataset, group, units in by_dataset(snapshot, names):
        if dataset and (decisions := Decisions(snapshot, dataset)).removed.size:
            at = np.minimum(decisions.removed.searchsorted(units), decisions.removed.size - 1)
            is_removed = decisions.removed[at] == units
            matches[group[is_removed]] = decisions.removals["match"][at[is_removed]]
    return matches
