"""Weighing units' candidates, for an ingest, a lookup or a sample alike.

Under the rule `seen`, a unit's match is its earliest candidate that passes verification. Under
`kept`, each candidate first gives way to the kept unit that it stands for: itself, or its match.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstseen.errors import damaged
from firstseen.methods.settings import Settings, fingerprint_slots, follows_matches, slots_to_agree
from firstseen.methods.sketch.fingerprints import estimated_similarity
from firstseen.runtime.arrays import Array, Bools, Bytes, Ints, Words
from firstseen.runtime.tasks import advance
from firstseen.store.kernels.screen import NOBODY
from firstseen.store.manifest import UNIT_MASK, Manifest
from firstseen.store.rule import kernels
from firstseen.store.rule.table import ORDER_AT, SERIAL, Row, row_in_memory, table_of
from firstseen.store.snapshot import Snapshot

#: Gives an uninitialised array of a length and a type.
Allocate = Callable[[int, Any], Array]


class Verdicts(NamedTuple):
    """For each of some units: its match as a holder, or NOBODY, and how well the two agree."""

    matches: Ints
    agreements: Array
    #: Whether its dataset alone would have removed it.
    within: Bytes

    @classmethod
    def undecided(cls, count: int, allocate: Allocate = np.empty) -> Verdicts:
        verdicts = cls(
            allocate(count, np.int64), allocate(count, np.uint16), allocate(count, np.uint8)
        )
        verdicts.matches[:], verdicts.agreements[:], verdicts.within[:] = NOBODY, 0, 0
        return verdicts

    def at(self, where: slice | Ints) -> Verdicts:
        return Verdicts(self.matches[where], self.agreements[where], self.within[where])


class Weighing:
    """The rule, for the units of `own`, which follow the first `count` datasets of an index."""

    def __init__(self, snapshot: Snapshot, count: int, own: Row) -> None:
        settings, earlier = (
            snapshot.settings,
            table_of(snapshot, snapshot.manifest.datasets[:count]),
        )
        self._snapshot = snapshot
        self.follows_matches = follows_matches(settings)
        self._slots = fingerprint_slots(settings)
        self._slots_to_agree = slots_to_agree(settings)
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
        count = 0
        for pairs in pair_lists:
            more = kernels.weigh(
                self._datasets,
                self._places,
                self.follows_matches,
                self._slots,
                self._slots_to_agree,
                pairs,
                chunk.start,
                verdicts.matches,
                verdicts.agreements,
                verdicts.within,
                last_weighed,
                deferred[count:],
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
        matches, agreements, within = verdicts
        alone = allocate(matches.size, np.int64)
        slots, to_agree = self._slots, self._slots_to_agree
        for chunk, pairs in waiting:
            kernels.weigh_in_order(
                self._datasets,
                slots,
                to_agree,
                pairs,
                chunk.start,
                matches,
                agreements,
                within,
                alone,
            )
            advance()

    def lengths(self, verdicts: Verdicts) -> dict[str, int]:
        """The length of each array that `removals` would give."""
        removed = int(np.count_nonzero(verdicts.matches != NOBODY))
        return dict.fromkeys(self.removals(Verdicts.undecided(0)), removed)

    def removals(self, verdicts: Verdicts, first_unit: int = 0) -> dict[str, Array]:
        """The arrays of a removals file, from the verdicts of consecutive units."""
        removed = np.flatnonzero(verdicts.matches != NOBODY)
        holders, agreements, within = verdicts.at(removed)
        names = np.empty_like(holders)
        kernels.name_holders(self._datasets, holders, names)
        # Bare keys have no slots, and so get a similarity of 0.
        similarities = estimated_similarity(agreements.astype(np.int64), max(self._slots, 1))
        arrays: dict[str, Array] = {
            "unit": first_unit + removed,
            "match": names,
            "similarity": similarities.astype(np.float32),
            "within": within.view(np.bool_),
        }
        # Later datasets will compare these matches with others, to find the earliest.
        if self.follows_matches and self._datasets[:, ORDER_AT].any():
            arrays["match_position"] = holders & UNIT_MASK
        return arrays


def candidates_in_memory(keys: Words, keyed: Bools) -> Ints:
    """Pairs of a unit and the earlier unit that first held one of its keys, with no index."""
    units, pairs = np.flatnonzero(keyed), []
    for band in keys[units].T:
        _, firsts, groups = np.unique(band, return_index=True, return_inverse=True)
        holders = units[firsts[groups]]
        pairs.append(np.column_stack([units, holders])[holders != units])
    return np.concatenate(pairs)


def removals_in_memory(settings: Settings, fingerprints: Words, pairs: Ints) -> dict[str, Array]:
    """The removals among units that are the only dataset, given `candidates_in_memory`."""
    no_index, units = Snapshot(Path(), Manifest(settings=settings)), range(len(fingerprints))
    weighing = Weighing(no_index, 0, row_in_memory(fingerprints))
    verdicts, waiting = weighing.weigh([pairs], units)
    weighing.weigh_in_order(verdicts, [(units, waiting)])
    return weighing.removals(verdicts)
