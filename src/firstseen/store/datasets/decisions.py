"""A dataset's recorded decisions, read as edits to its rows and as chains."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firstseen.corpus import Edit
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.runtime.arrays import Array, Bools, Ints
from firstseen.runtime.tasks import WINDOW_ITEMS, windows
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK, Dataset
from firstseen.store.snapshot import Snapshot

#: The rows of a log are worked out, and stored, in groups of this size.
_LOG_ROWS = 1 << 16
#: With so many bytes between their starts, texts can lie on one line of numbers and never touch.
_ROOM_FOR_A_TEXT = 1 << 33


class Cuts(NamedTuple):
    """Stretches of text that go, in order. Rows count from the first that was asked about."""

    rows: Ints
    starts: Ints
    ends: Ints
    #: The index among the removals of each one's first unit.
    removals: Ints


_NO_CUTS = Cuts(*np.empty((4, 0), np.int64))


class Decisions:
    """Rows are numbered through all of a dataset's files.

    Here each row is one unit. Where units are lines or passages, a subclass is made instead.
    """

    def __new__(cls, snapshot: Snapshot, dataset: Dataset) -> Decisions:
        classes = {Units.LINES: _Lines, Units.PASSAGES: _Passages}
        return super().__new__(classes.get(method_of(snapshot.settings).units, Decisions))

    def __init__(self, snapshot: Snapshot, dataset: Dataset) -> None:
        assert dataset.removals_file
        self.removals = snapshot.map(dataset.removals_file)
        #: The units that have a match, ascending.
        self.removed: Ints = self.removals["unit"]
        units = snapshot.map(dataset.units_file) if dataset.units_file else None
        self.skipped: Ints = units["skipped"] if units else np.empty(0, np.int64)
        #: The size of each row's text. Format 1 did not record it.
        self.text_bytes = units["text_bytes"] if units and "text_bytes" in units else None
        self.rows = dataset.units

    def first_units(self, rows: Ints) -> Ints:
        """The number of each row's first unit. The row after the last is allowed."""
        return rows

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

    def in_effect(self, first_row: int, count: int) -> slice | Ints:
        """Which removals of some rows are carried out. Only the setting `cut` spares any."""
        return self.between(*self.first_units(np.array([first_row, first_row + count])))

    def edit(self, first_row: int, count: int) -> Edit:
        """What becomes of consecutive rows."""
        return Edit(self.kept(first_row, count))

    def kept(self, first_row: int, count: int) -> Bools:
        """Which of some rows are written, whole or in part."""
        keep = ~self.dropped(first_row, count)
        first, last = self.skipped.searchsorted([first_row, first_row + count])
        keep[self.skipped[first:last] - first_row] = False
        return keep

    def dropped(self, first_row: int, count: int, *, alone: bool = False) -> Bools:
        """Which of some rows go whole; or with `alone`, would by their `within` removals."""
        removals, dropped = self.in_effect(first_row, count), np.zeros(count, np.bool_)
        dropped[self.removed[removals] - first_row] = not alone or self.removals["within"][removals]
        return dropped

    def cuts(self, first_row: int, count: int) -> Cuts:
        """What some rows lose, as the log lists it: merged passages, or lines one by one."""
        return _NO_CUTS

    def marked(self, first_row: int, count: int) -> Cuts:
        """`cuts`, but a row that `max_seen` drops has just one, which takes all of its text."""
        return self.cuts(first_row, count)

    def bytes_cut(self, first_row: int, count: int, *, all_repeats: bool = False) -> Ints:
        """What the cuts take from the texts of some rows, or would if `all_repeats` were cut."""
        return np.zeros(count, np.int64)

    def logged(self, rows: range | None = None) -> Iterator[tuple[slice | Ints, Ints | None]]:
        """The removals that have a row in the log, some at a time, with the ends of merged cuts."""
        rows = range(self.rows) if rows is None else rows
        span = self.between(*self.first_units(np.array([rows.start, rows.stop])))
        for window in windows(span.stop - span.start, _LOG_ROWS):
            yield slice(span.start + window.start, span.start + window.stop), None


class _Repeats(NamedTuple):
    """The removals of consecutive rows, or some of them."""

    first_row: int
    #: As `Decisions.bounds` gives them.
    bounds: Ints
    #: For each removal from the first bound to the last, whether it is among them. None for all.
    is_chosen: Bools | None = None

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.bounds.size - 1)

    def listed(self, window: slice) -> tuple[Ints, Ints]:
        """The chosen removals in a window that counts from the first bound, and their rows."""
        removals = self.bounds[0] + np.arange(*window.indices(self.bounds[-1] - self.bounds[0]))
        removals = removals if self.is_chosen is None else removals[self.is_chosen[window]]
        return removals, self.bounds.searchsorted(removals, "right") - 1


class _Spans(Decisions, ABC):
    """Units that are parts of their texts. Those that have a match are repeats."""

    #: How many bytes after a unit's span are cut with it.
    _trailing_bytes = 0

    def __init__(self, snapshot: Snapshot, dataset: Dataset) -> None:
        super().__init__(snapshot, dataset)
        assert dataset.units_file
        self._units, self._settings = snapshot.map(dataset.units_file), snapshot.settings
        self.rows = len(self._units["spared"])

    def first_units(self, rows: Ints) -> Ints:
        return np.asarray(self._units["unit_starts"][rows])

    def in_effect(self, first_row: int, count: int) -> slice | Ints:
        if self._settings.cut == "all":
            return super().in_effect(first_row, count)
        return self._lost(first_row, count).listed(slice(None))[0]

    def edit(self, first_row: int, count: int) -> Edit:
        keep, repeats = self.kept(first_row, count), self._to_cut(self._repeats(first_row, count))
        # One text can have millions of cuts. Room that stays unused costs no memory.
        ranges, filled = np.empty((repeats.bounds[-1] - repeats.bounds[0], 3), np.int64), 0
        for cuts in self._merged_in_windows(repeats):
            some = np.column_stack([cuts.rows, cuts.starts, cuts.ends])[keep[cuts.rows]]
            ranges[filled : filled + len(some)] = some
            filled += len(some)
        return Edit(keep, ranges[:filled])

    def dropped(self, first_row: int, count: int, *, alone: bool = False) -> Bools:
        repeats = self._repeats(first_row, count)
        if alone:
            within = self.removals["within"][repeats.bounds[0] : repeats.bounds[-1]]
            repeats = repeats._replace(is_chosen=within)
        dropped = self._have_too_little_left(repeats)
        if (max_seen := self._settings.max_seen) is not None:
            sizes = self._units["text_bytes"][repeats.rows]
            dropped |= self._covered(repeats) / np.maximum(sizes, 1) > max_seen
        return dropped

    def marked(self, first_row: int, count: int) -> Cuts:
        cuts = self.cuts(first_row, count)
        if self._settings.max_seen is None:
            return cuts
        is_whole = self.dropped(first_row, count)[cuts.rows]
        cuts.starts[is_whole] = 0
        cuts.ends[is_whole] = self._units["text_bytes"][first_row + cuts.rows[is_whole]]
        return joined(cuts)

    def bytes_cut(self, first_row: int, count: int, *, all_repeats: bool = False) -> Ints:
        repeats = self._repeats(first_row, count)
        return self._covered(repeats if all_repeats else self._to_cut(repeats))

    @abstractmethod
    def _have_too_little_left(self, repeats: _Repeats) -> Bools:
        """Which rows go whole, whatever `max_seen` says."""

    @abstractmethod
    def _covered(self, repeats: _Repeats) -> Ints:
        """How many bytes of each row's text the repeats cover."""

    @abstractmethod
    def _at_edges(self, repeats: _Repeats) -> Bools:
        """Which of the chosen repeats touch an end of their text, or touch others that do."""

    def _repeats(self, first_row: int, count: int) -> _Repeats:
        return _Repeats(first_row, self.bounds(first_row, count))

    def _to_cut(self, repeats: _Repeats) -> _Repeats:
        """Those that the setting `cut` takes out of a text."""
        if self._settings.cut == "all":
            return repeats
        is_cut = np.zeros(repeats.bounds[-1] - repeats.bounds[0], np.bool_)
        if self._settings.cut == "edges":
            is_cut[... if repeats.is_chosen is None else repeats.is_chosen] = self._at_edges(
                repeats
            )
        return repeats._replace(is_chosen=is_cut)

    def _lost(self, first_row: int, count: int) -> _Repeats:
        """The repeats that are cut, and all those of the rows that go whole."""
        repeats = self._to_cut(self._repeats(first_row, count))
        if repeats.is_chosen is None:
            return repeats
        in_dropped = self.dropped(first_row, count).repeat(np.diff(repeats.bounds))
        return repeats._replace(is_chosen=repeats.is_chosen | in_dropped)

    def _listed(self, repeats: _Repeats, window: slice = slice(None), array: str = "spans") -> Cuts:
        """The spans of the repeats, one by one."""
        removals, rows = repeats.listed(window)
        starts, ends = self._units[array].take(self.removed[removals], axis=0).astype(np.int64).T
        return Cuts(rows, starts, ends, removals)

    def _merged_in_windows(self, repeats: _Repeats, array: str = "spans") -> Iterator[Cuts]:
        """What cutting the repeats takes, joined where it overlaps or touches, some at a time."""
        last = _NO_CUTS
        for window in windows(int(repeats.bounds[-1] - repeats.bounds[0])):
            cuts = self._listed(repeats, window, array)
            cuts = joined(_end_to_end(last, cuts._replace(ends=cuts.ends + self._trailing_bytes)))
            yield Cuts(*(column[:-1] for column in cuts))
            last = Cuts(*(column[-1:] for column in cuts))  # The next window may extend it.
        yield last


class _Lines(_Spans):
    """Lines do not overlap. Between them lie blank ones, and in a `spared` text short ones too."""

    _trailing_bytes = len("\n")

    def cuts(self, first_row: int, count: int) -> Cuts:
        return self._listed(self._lost(first_row, count))

    def logged(self, rows: range | None = None) -> Iterator[tuple[slice | Ints, Ints | None]]:
        if self._settings.cut == "all":
            return super().logged(rows)
        some_rows = self.row_windows() if rows is None else self.row_windows(rows.start, rows.stop)
        return ((self.in_effect(*some), None) for some in some_rows)

    def _have_too_little_left(self, repeats: _Repeats) -> Bools:
        rows, bounds = repeats.rows, repeats.bounds
        lines = np.diff(self._units["unit_starts"][rows.start : rows.stop + 1])
        is_emptied = np.diff(bounds) == lines
        if repeats.is_chosen is not None:
            losing = np.flatnonzero(np.diff(bounds))
            is_emptied[losing] &= np.logical_and.reduceat(
                repeats.is_chosen, bounds[losing] - bounds[0]
            )
        return np.asarray(is_emptied & (lines > 0) & ~self._units["spared"][rows])

    def _covered(self, repeats: _Repeats) -> Ints:
        sizes = self._units["text_bytes"][repeats.rows]
        covered = np.zeros(sizes.size, np.int64)
        for window in windows(int(repeats.bounds[-1] - repeats.bounds[0])):
            lines = self._listed(repeats, window)
            ends = np.minimum(lines.ends + self._trailing_bytes, sizes[lines.rows].astype(np.int64))
            np.add.at(covered, lines.rows, ends - lines.starts)
        return covered

    def _at_edges(self, repeats: _Repeats) -> Bools:
        lines = self._listed(repeats)
        units, rows = self.removed[lines.removals], repeats.first_row + lines.rows
        # A short line is no unit. With its line feed, it leaves a gap of two bytes or more.
        widest_gap = np.where(self._units["spared"][rows], 1, np.iinfo(np.int64).max)
        gaps_before = lines.starts - np.roll(lines.ends, 1) - 1
        gaps_after = self._units["text_bytes"][rows].astype(np.int64) - lines.ends - 1
        is_first = units == self.first_units(rows)
        follows = (np.diff(units, prepend=-1) == 1) & ~is_first & (gaps_before <= widest_gap)
        runs = np.cumsum(~follows)
        is_at_start = is_first & (lines.starts <= widest_gap)
        is_at_end = (units + 1 == self.first_units(rows + 1)) & (gaps_after <= widest_gap)
        return np.isin(runs, runs[is_at_start | is_at_end])


class _Passages(_Spans):
    """Passages overlap and cover their whole text, so the last one ends where the text does."""

    def cuts(self, first_row: int, count: int) -> Cuts:
        return _end_to_end(*self._merged_in_windows(self._lost(first_row, count)))

    def logged(self, rows: range | None = None) -> Iterator[tuple[slice | Ints, Ints | None]]:
        rows = range(self.rows) if rows is None else rows
        for cuts in (self.cuts(*some) for some in self.row_windows(rows.start, rows.stop)):
            yield cuts.removals, cuts.ends

    def _have_too_little_left(self, repeats: _Repeats) -> Bools:
        array = "char_spans" if self._settings.min_left else "spans"
        lost = self._covered(self._to_cut(repeats), array)
        losing, dropped = np.flatnonzero(lost), np.zeros(lost.size, np.bool_)
        lengths = self._units[array][self.first_units(repeats.first_row + losing + 1) - 1, 1]
        dropped[losing] = lengths - lost[losing] < max(self._settings.min_left, 1)
        return dropped

    def _covered(self, repeats: _Repeats, array: str = "spans") -> Ints:
        covered = np.zeros(repeats.bounds.size - 1, np.int64)
        for cuts in self._merged_in_windows(repeats, array):
            np.add.at(covered, cuts.rows, cuts.ends - cuts.starts)
        return covered

    def _at_edges(self, repeats: _Repeats) -> Bools:
        passages = self._listed(repeats)
        cuts = joined(passages)
        is_edge = (cuts.starts == 0) | (
            cuts.ends == self._units["text_bytes"][repeats.rows][cuts.rows]
        )
        return np.asarray(is_edge[cuts.removals.searchsorted(passages.removals, "right") - 1])


def _end_to_end(*parts: Cuts) -> Cuts:
    return Cuts(*map(np.concatenate, zip(*parts, strict=True)))


def joined(cuts: Cuts) -> Cuts:
    """Join cuts that overlap or touch. Within a row, their starts ascend."""
    origins = cuts.rows * _ROOM_FOR_A_TEXT
    reached = np.maximum.accumulate(origins + cuts.ends)
    is_first = np.ones(cuts.rows.size, np.bool_)
    is_first[1:] = (origins + cuts.starts)[1:] > reached[:-1]
    ends = (reached - origins)[np.roll(is_first, -1)]
    return Cuts(cuts.rows[is_first], cuts.starts[is_first], ends, cuts.removals[is_first])


def rounded(similarities: Array) -> Array:
    """Stored estimates as they are shown. Six digits are all that their 32 bits have."""
    return similarities.astype(np.float64).round(6)


def matches_by_dataset(
    snapshot: Snapshot, dataset: Dataset, rows: range | None = None, *, each_unit: bool = False
) -> dict[str, int]:
    """How many of a dataset's removals have their match in each live dataset.

    Passages that overlap count once, as the cut that is in the log, unless `each_unit`.
    """
    decisions, counts = Decisions(snapshot, dataset), Counter[int]()
    logged = (removals for removals, _ in decisions.logged(rows))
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
