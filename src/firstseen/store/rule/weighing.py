"""Weighing units' candidates, for an ingest, a lookup or a sample alike.

Under the rule `seen`, a unit's match is its earliest candidate that passes verification. Under
`kept`, each candidate first gives way to the kept unit that it stands for: itself, or its match.

A document that is mostly template has a tolerance, which says how similar the whole must be where
own texts cannot be compared. A dataset may have too few rows of a template to learn it. So each of
its other documents borrows the tolerance of its most similar such candidate in an earlier dataset.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from firstseen.errors import damaged
from firstseen.methods.settings import (
    Settings,
    compares_parts,
    fingerprint_slots,
    follows_matches,
    slots_to_agree,
)
from firstseen.methods.sketch.parts import PART_SLOTS
from firstseen.methods.sketch.signatures import estimated_similarity
from firstseen.methods.sketch.templates import ANY
from firstseen.methods.sketch.units import Sketch
from firstseen.runtime.arrays import Array, Bools, Ints, Words
from firstseen.runtime.tasks import advance, windows
from firstseen.store.datasets.decisions import rounded
from firstseen.store.holders import Holders
from firstseen.store.kernels.screen import NOBODY
from firstseen.store.manifest import UNIT_MASK, Manifest
from firstseen.store.rule import kernels
from firstseen.store.rule.kernels import Allocate as Allocate
from firstseen.store.rule.kernels import Verdicts as Verdicts
from firstseen.store.rule.table import ORDER_AT, OWNERS, SERIAL, Row, row_in_memory, table_of
from firstseen.store.rule.verifying import OBSTACLE_BITS, Bars
from firstseen.store.snapshot import Snapshot

#: A row of a template lends its tolerance to documents down to this far below the threshold.
_LENDING_MARGIN = 0.1


class Weighing:
    """The rule, for the units of `own`, which follow the first `count` datasets of an index."""

    def __init__(self, snapshot: Snapshot, count: int, own: Row) -> None:
        settings, earlier = (
            snapshot.settings,
            table_of(snapshot, snapshot.manifest.datasets[:count]),
        )
        self._snapshot = snapshot
        self.follows_matches = follows_matches(settings)
        slots, to_match = fingerprint_slots(settings), slots_to_agree(settings)
        to_lend = to_match - int(0.75 * slots * _LENDING_MARGIN)
        self._bars = Bars(slots, to_match, to_lend, slots_to_agree(settings, PART_SLOTS))
        self._datasets = np.vstack([earlier, own])
        self._places = np.full(self._datasets[:, SERIAL].max() + 1, -1)
        self._places[earlier[:, SERIAL]] = np.arange(len(earlier))

    def weigh(
        self, pair_lists: Sequence[Ints], chunk: range, allocate: Allocate = np.empty
    ) -> tuple[Verdicts, Ints]:
        """Weigh the pairs of a position and a candidate for one chunk of positions.

        Chunks can be weighed side by side. This gives their verdicts so far, and the pairs that
        have to wait for `weigh_in_order`.
        """
        assert len(chunk) <= kernels.LARGEST_CHUNK
        verdicts, last_weighed = Verdicts.undecided(len(chunk)), np.full(len(chunk), NOBODY)
        deferred = allocate(sum(map(len, pair_lists)) if self.follows_matches else 0, np.int64)
        rule, count = (self._datasets, self._places, self.follows_matches, self._bars), 0
        if self._datasets[:-1, OWNERS].any():
            best = np.zeros(len(chunk), np.int64)
            for pairs in pair_lists:
                kernels.find_lenders(*rule, pairs, chunk.start, best)
            verdicts.borrowed[:] = ANY - best % (1 << kernels.TOLERANCE_BITS)
        for pairs in pair_lists:
            more = kernels.weigh(
                *rule, pairs, chunk.start, verdicts, last_weighed, deferred[count:]
            )
            if more < 0:
                file = self._snapshot.manifest.datasets[-1 - more].units_file
                assert file
                raise damaged(self._snapshot.root / file.name, "its fingerprints have been zeroed")
            count += more
            advance()
        deferred[:count].sort()
        return verdicts, deferred[:count]

    def weigh_in_order(
        self,
        verdicts: Verdicts,
        waiting: Iterable[tuple[range, Ints]],
        allocate: Allocate = np.empty,
    ) -> None:
        """Finish the whole dataset's verdicts, from the waiting pairs of each chunk in turn."""
        alone = allocate(verdicts.matches.size, np.int64)
        for chunk, pairs in waiting:
            kernels.weigh_in_order(self._datasets, self._bars, pairs, chunk.start, verdicts, alone)
            advance()

    def passes(self, pairs: Ints) -> Bools:
        """Verify pairs of a later and an earlier position, both among the own units."""
        passes = np.empty(len(pairs), np.bool_)
        kernels.verify_pairs(self._datasets, self._bars, np.ascontiguousarray(pairs), passes)
        return passes

    def lengths(self, verdicts: Verdicts) -> dict[str, int]:
        """The length of each array that `removals` would give."""
        removed = int(np.count_nonzero(verdicts.matches != NOBODY))
        spared, names = len(_spared(verdicts)), self.removals(Verdicts.undecided(0))
        return {name: spared if name.startswith("spared") else removed for name in names}

    def removals(self, verdicts: Verdicts, first_unit: int = 0) -> dict[str, Array]:
        """The arrays of a removals file, from the verdicts of consecutive units."""
        removed = np.flatnonzero(verdicts.matches != NOBODY)
        holders, agreements = verdicts.matches[removed], verdicts.agreements[removed]
        # Bare keys have no slots, and so get a similarity of 0.
        similarities = estimated_similarity(agreements.astype(np.int64), max(self._bars.slots, 1))
        arrays: dict[str, Array] = {
            "unit": first_unit + removed,
            "match": self._names(holders),
            "similarity": similarities.astype(np.float32),
            "within": verdicts.within[removed].view(np.bool_),
        }
        if compares_parts(self._snapshot.settings):
            spared = _spared(verdicts)
            similar, obstacles = np.divmod(verdicts.similar[spared], 1 << OBSTACLE_BITS)
            arrays |= {"spared": first_unit + spared, "spared_from": self._names(similar)}
            arrays["spared_by"] = obstacles.astype(np.uint8)
        # Later datasets will compare these matches with others, to find the earliest.
        if self.follows_matches and self._datasets[:, ORDER_AT].any():
            arrays["match_position"] = holders & UNIT_MASK
        return arrays

    def _names(self, holders: Ints) -> Ints:
        names = np.empty_like(holders)
        kernels.name_holders(self._datasets, holders, names)
        return names


def _spared(verdicts: Verdicts) -> Ints:
    """The units that stay only because a part differs."""
    return np.flatnonzero((verdicts.similar != NOBODY) & (verdicts.matches == NOBODY))


def candidates_in_memory(keys: Words, keyed: Bools) -> Ints:
    """Pairs of a unit and the earlier unit that first held one of its keys, with no index."""
    units, pairs = np.flatnonzero(keyed), []
    for band in keys[units].T:
        _, firsts, groups = np.unique(band, return_index=True, return_inverse=True)
        holders = units[firsts[groups]]
        pairs.append(np.column_stack([units, holders])[holders != units])
    return np.concatenate(pairs)


def alone(settings: Settings, own: Row) -> Weighing:
    """The rule for units that are the only dataset."""
    return Weighing(Snapshot(Path(), Manifest(settings=settings)), 0, own)


def matches_in(snapshot: Snapshot, sketch: Sketch) -> tuple[Ints, Ints, Array]:
    """The units of a sketch that have a match in an index, with its name and similarity."""
    found = lookup_removals(snapshot, sketch)
    return found["unit"], found["match"], rounded(found["similarity"])


def lookup_removals(snapshot: Snapshot, sketch: Sketch) -> dict[str, Array]:
    """The arrays of a removals file, if each unit of a sketch alone were the next dataset."""
    holders, found = Holders(snapshot, None, int(sketch.keyed.sum())), []
    # One text may have more lines than can be weighed at once.
    for window in windows(max(len(sketch.keyed), 1)):
        own, keyed = row_in_memory(sketch, window), np.flatnonzero(sketch.keyed[window])
        pairs = holders.candidates(sketch.keys[window][keyed])
        pairs[:, 0] = keyed[pairs[:, 0]]
        weighing = Weighing(snapshot, len(snapshot.manifest.datasets), own)
        found.append(weighing.removals(weighing.weigh([pairs], range(own.units))[0], window.start))
    return {name: np.concatenate([arrays[name] for arrays in found]) for name in found[0]}
