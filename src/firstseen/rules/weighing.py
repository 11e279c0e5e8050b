"""Weighing units' candidates, for an ingest, a lookup or a sample alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from firstseen.arrays import Array, Bools, Ints, Words
from firstseen.methods import method_of
from firstseen.rules import kernels
from firstseen.rules.kernels import FINGERPRINTS_AT, ORDER_AT, SERIAL, UNITS
from firstseen.settings import Settings, fingerprint_words, slots_to_agree
from firstseen.sketch.fingerprints import estimated_similarity
from firstseen.store.kernels.screen import NOBODY
from firstseen.store.manifest import Dataset, damaged
from firstseen.store.snapshot import Snapshot

#: The arrays of a removals file.
REMOVAL_TYPES = {"unit": np.int64, "match": np.int64, "similarity": np.float32, "within": np.bool_}


class Weighing:
    """The earliest candidate that has passed so far, for each of some consecutive units.

    Args:
        datasets: A table from `table_of`.
        place: That of the units' own dataset.
        fingerprints: Those of the units, which are numbered from `first_unit`.
    """

    def __init__(
        self,
        settings: Settings,
        datasets: Ints,
        place: int,
        fingerprints: Words,
        first_unit: int = 0,
    ) -> None:
        self._settings, self._datasets, self._place = settings, datasets, place
        self._fingerprints, self._first_unit = fingerprints, first_unit
        self._slots = method_of(settings).fingerprint_slots(settings)
        self._matches = np.full(len(fingerprints), NOBODY)
        self._agreements = np.empty(len(fingerprints), np.uint16)
        self._within = np.zeros(len(fingerprints), np.uint8)

    def weigh(self, pairs: Ints) -> None:
        """Take in pairs of a unit and a candidate, in any order."""
        kernels.weigh(
            pairs,
            self._first_unit,
            self._fingerprints,
            self._place,
            self._datasets,
            self._slots,
            slots_to_agree(self._settings),
            self._matches,
            self._agreements,
            self._within,
        )

    def removals(self) -> dict[str, Array]:
        """The units that have a match, as the arrays of a removals file."""
        removed = np.flatnonzero(self._matches != NOBODY)
        matches, agreements = self._matches[removed], self._agreements[removed].astype(np.int64)
        kernels.name_holders(self._datasets, matches)
        # Bare keys have no slots, and so get a similarity of 0.
        similarities = estimated_similarity(agreements, max(self._slots, 1))
        return {
            "unit": self._first_unit + removed,
            "match": matches,
            "similarity": similarities.astype(np.float32),
            "within": self._within[removed].view(np.bool_),
        }


def table_of(snapshot: Snapshot, datasets: Sequence[Dataset]) -> Ints:
    """Where kernels find the arrays of the first datasets. It is valid while `snapshot` lives."""
    table = np.zeros((len(datasets), 4), np.int64)
    for row, dataset in zip(table, datasets, strict=True):
        row[UNITS], row[SERIAL] = dataset.units, dataset.serial
        if dataset.units_file:
            units = snapshot.map(dataset.units_file)
            if units["fingerprints"].shape != (dataset.units, fingerprint_words(snapshot.settings)):
                raise damaged(units.path, "it has the wrong number of fingerprints")
            row[FINGERPRINTS_AT] = units["fingerprints"].ctypes.data
            row[ORDER_AT] = units["order"].ctypes.data if "order" in units else 0
    return table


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
    table = np.zeros((1, 4), np.int64)
    table[0, FINGERPRINTS_AT], table[0, UNITS] = fingerprints.ctypes.data, len(fingerprints)
    weighing = Weighing(settings, table, 0, fingerprints)
    weighing.weigh(pairs)
    return weighing.removals()
