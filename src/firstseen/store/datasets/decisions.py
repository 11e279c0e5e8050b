"""A dataset's recorded decisions, read as edits to its rows and as chains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firstseen.corpus import Edit
from firstseen.corpus.buffers import offsets_from
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.runtime.arrays import Array, Bools, Ints
from firstseen.runtime.tasks import WINDOW_ITEMS, windows
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK, Dataset
from firstseen.store.snapshot import Snapshot

#: The rows of a log are worked out, and stored, in groups of this size.
_LOG_ROWS = 1 << 16


class Cuts(NamedTuple):
    """Stretches of text that go, in order. Rows count from the first that was asked about."""

    rows: Ints
    starts: Ints
    ends: Ints
    #: The index among the removals of each one's first unit.
    removals: Ints


class Decisions:
    """Rows are numbered through all of a dataset's files. A unit is a row, or a span of one."""

    def __init__(self, snapshot: Snapshot, dataset: Dataset) -> None:
        assert dataset.removals_file
        self.removals = snapshot.map(dataset.removals_file)
        #: The removed units, ascending.
        self.removed: Ints = self.removals["unit"]
        units = snapshot.map(dataset.units_file) if dataset.units_file else None
        self.skipped: Ints = units["skipped"] if units else np.empty(0, np.int64)
        self._method, self._min_left = method_of(snapshot.settings), snapshot.settings.min_left
        self._spans = units if self._method.units.are_spans else None
        #: The size of each row's text. Format 1 did not record it.
        self.text_bytes = units["text_bytes"] if units and "text_bytes" in units else None
        self.rows = len(self._spans["spared"]) if self._spans else dataset.units

    def first_units(self, rows: Ints) -> Ints:
        """The number of each row's first unit. The row after the last is allowed."""
        return self._spans["unit_starts"][rows] if self._spans else rows

    def between(self, first_unit: int, end_unit: int) -> slice:
        """Where the removals of these units are."""
        return slice(*self.removed.searchsorted([first_unit, end_unit]).tolist())

    def row_windows(
        self, first_row: int = 0, end_row: int | None = None
    ) -> Iterator[tuple[int, int]]:
        """Rows as a first one and a count at a time, with few units unless one row has many."""
        for window in windows((self.rows if end_row is None else end_row) - first_row):
            rows = first_row + np.arange(window.start, window.stop)
            firsts = rows[np.diff(self.first_units(rows) // WINDOW_ITEMS, prepend=-1) != 0].tolist()
            for first, end in pairwise([*firsts, first_row + window.stop]):
                yield first, end - first

    def bounds(self, first_row: int, count: int) -> Ints:
        """Where the removals of each of some rows start, and where those of the last end."""
        starts = self.first_units(np.arange(first_row, first_row + count + 1))
        nearby = self.between(starts[0], starts[-1])
        return np.asarray(nearby.start + self.removed[nearby].searchsorted(starts))

    def edit(self, first_row: int, count: int) -> Edit:
        """What becomes of consecutive rows."""
        keep, ranges = self.kept(first_row, count), None
        if self._spans:
            # One text can have millions of cuts. Room that stays unused costs no memory.
            bounds = self.bounds(first_row, count)
            ranges, filled = np.empty((bounds[-1] - bounds[0], 3), np.int64), 0
            for cuts in self._merged_in_windows(bounds):
                some = np.column_stack([cuts.rows, cuts.starts, cuts.ends])[keep[cuts.rows]]
                ranges[filled : filled + len(some)] = some
                filled += len(some)
            ranges = ranges[:filled]
        return Edit(keep, ranges)

    def kept(self, first_row: int, count: int) -> Bools:
        """Which of some rows are written, whole or in part."""
        keep = ~self.dropped(first_row, count)
        first, last = self.skipped.searchsorted([first_row, first_row + count])
        keep[self.skipped[first:last] - first_row] = False
        return keep

    def bytes_cut(self, first_row: int, sizes: Ints) -> Ints:
        """What the cuts take from consecutive rows, whose texts have these sizes."""
        lost = np.zeros(sizes.size, np.int64)
        if self._method.units is Units.PASSAGES:
            cuts = self._merged(first_row, sizes.size)
            np.add.at(lost, cuts.rows, cuts.ends - cuts.starts)
        elif self._spans:
            # Lines do not overlap, so their lengths add up, without the work of merging them.
            bounds, spans = self.bounds(first_row, sizes.size), self._spans["spans"]
            removed = self.removed[bounds[0] : bounds[-1]]
            for window in windows(removed.size):
                starts, ends = spans.take(removed[window], axis=0).T
                totals = offsets_from(ends + 1 - starts)  # A line takes its line feed with it.
                lost += np.diff(totals.take(bounds - bounds[0] - window.start, mode="clip"))
            losing = np.flatnonzero(lost)
            last_ends = spans[self.removed[bounds[losing + 1] - 1], 1]
            lost[losing] -= last_ends == sizes[losing]  # A text's last line may have none.
        return lost

    def dropped(self, first_row: int, count: int, *, alone: bool = False) -> Bools:
        """Which of some rows go whole; or with `alone`, would by their `within` removals."""
        firsts = self.first_units(np.arange(first_row, first_row + count + 1))
        if self._method.units is Units.PASSAGES:
            return self._have_too_little_left(first_row, firsts, alone)
        bounds = self.bounds(first_row, count)
        losing = np.flatnonzero(np.diff(bounds))
        dropped = np.zeros(count, np.bool_)
        dropped[losing] = np.diff(bounds)[losing] == np.diff(firsts)[losing]
        if alone:
            within = self.removals["within"][: bounds[-1]]
            dropped[losing] &= np.logical_and.reduceat(within, bounds[losing])
        if self._spans:
            dropped &= ~self._spans["spared"][first_row : first_row + count]
        return dropped

    def cuts(self, first_row: int, count: int) -> Cuts:
        """What some rows lose, as the log lists it: merged passages, or lines one by one."""
        assert self._spans
        if self._method.units is Units.PASSAGES:
            return self._merged(first_row, count)
        bounds = self.bounds(first_row, count)
        removals = np.arange(bounds[0], bounds[-1])
        starts, ends = self._spans["spans"][self.removed[removals]].astype(np.int64).T
        return Cuts(np.repeat(np.arange(count), np.diff(bounds)), starts, ends, removals)

    def logged(self) -> Iterator[tuple[slice | Ints, Ints | None]]:
        """The removals that have a row in the log, some at a time, with the ends of merged cuts."""
        if self._method.units is Units.PASSAGES:
            for cuts in (self._merged(*rows) for rows in self.row_windows()):
                yield cuts.removals, cuts.ends
        else:
            yield from ((window, None) for window in windows(self.removed.size, _LOG_ROWS))

    def _have_too_little_left(self, first_row: int, firsts: Ints, alone: bool) -> Bools:
        """Passages cover their whole text, so the last one ends where the text does."""
        assert self._spans
        count, array = firsts.size - 1, "char_spans" if self._min_left else "spans"
        cuts = self._merged(first_row, count, array, alone)
        lost = np.bincount(cuts.rows, cuts.ends - cuts.starts, count)
        losing, dropped = np.flatnonzero(lost), np.zeros(count, np.bool_)
        lengths = self._spans[array][firsts[losing + 1] - 1, 1]
        dropped[losing] = lengths - lost[losing] < max(self._min_left, 1)
        return dropped

    def _merged(
        self, first_row: int, count: int, array: str = "spans", alone: bool = False
    ) -> Cuts:
        """The spans of some rows' removed units, joined where they overlap or touch."""
        return _end_to_end(*self._merged_in_windows(self.bounds(first_row, count), array, alone))

    def _merged_in_windows(
        self, bounds: Ints, array: str = "spans", alone: bool = False
    ) -> Iterator[Cuts]:
        """The same for the rows with these `bounds`, some cuts at a time."""
        assert self._spans
        last = Cuts(*np.empty((4, 0), np.int64))
        for window in windows(int(bounds[-1] - bounds[0])):
            removals = bounds[0] + np.arange(window.start, window.stop)
            if alone:
                removals = removals[self.removals["within"][removals]]
            starts, ends = self._spans[array][self.removed[removals]].astype(np.int64).T
            if self._method.units is not Units.PASSAGES:
                ends += 1  # A line takes its line feed with it.
            rows = bounds.searchsorted(removals, "right") - 1
            cuts = joined(_end_to_end(last, Cuts(rows, starts, ends, removals)))
            yield Cuts(*(column[:-1] for column in cuts))
            last = Cuts(*(column[-1:] for column in cuts))  # The next window may extend it.
        yield last


def _end_to_end(*parts: Cuts) -> Cuts:
    return Cuts(*map(np.concatenate, zip(*parts, strict=True)))


def joined(cuts: Cuts) -> Cuts:
    """Join cuts that overlap or touch. Within a row, starts and ends both ascend."""
    is_first = np.ones(cuts.rows.size, np.bool_)
    is_first[1:] = (cuts.rows[1:] != cuts.rows[:-1]) | (cuts.starts[1:] > cuts.ends[:-1])
    is_last = np.roll(is_first, -1)
    return Cuts(
        cuts.rows[is_first], cuts.starts[is_first], cuts.ends[is_last], cuts.removals[is_first]
    )


def rounded(similarities: Array) -> Array:
    """Stored estimates as they are shown. Six digits are all that their 32 bits have."""
    return similarities.astype(np.float64).round(6)


def matches_by_dataset(
    snapshot: Snapshot, dataset: Dataset, *, each_unit: bool = False
) -> dict[str, int]:
    """How many of a dataset's removals have their match in each live dataset.

    Passages that overlap count once, as the cut that is in the log, unless `each_unit`.
    """
    decisions, counts = Decisions(snapshot, dataset), Counter[int]()
    logged = (removals for removals, _ in decisions.logged())
    for removals in windows(decisions.removed.size) if each_unit else logged:
        matches = decisions.removals["match"][removals]
        serials, numbers = np.unique(matches >> UNIT_BITS, return_counts=True)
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
