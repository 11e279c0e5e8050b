"""The table through which kernels reach datasets' arrays, which lie in many mapped files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstseen.errors import damaged
from firstseen.methods.settings import fingerprint_words, follows_matches
from firstseen.runtime.arrays import Ints, Words
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class Row(NamedTuple):
    """One dataset. A field that ends in `_at` is an array's address, or 0 if there is none."""

    serial: int
    units: int
    fingerprints_at: int = 0
    order_at: int = 0
    #: The rest is its removals file, which only the rule `kept` reads.
    removed: int = 0
    removed_at: int = 0
    #: A stale dataset has none, as its matches may be gone.
    matches_at: int = 0
    match_positions_at: int = 0


#: The columns of a table.
(SERIAL, UNITS, FINGERPRINTS_AT, ORDER_AT, REMOVED, REMOVED_AT, MATCHES_AT, MATCH_POSITIONS_AT) = (
    range(len(Row._fields))
)


def row_of(snapshot: Snapshot, dataset: Dataset) -> Row:
    """A dataset's units. The addresses are valid while `snapshot` lives."""
    if not dataset.units_file:
        return Row(dataset.serial, dataset.units)
    units = snapshot.map(dataset.units_file)
    fingerprints = units["fingerprints"]
    if fingerprints.shape != (dataset.units, fingerprint_words(snapshot.settings)):
        raise damaged(units.path, "it has the wrong number of fingerprints")
    order_at = units["order"].ctypes.data if "order" in units else 0
    return Row(dataset.serial, dataset.units, fingerprints.ctypes.data, order_at)


def row_in_memory(fingerprints: Words) -> Row:
    """Units that are in no index. The address is valid while the array lives."""
    return Row(0, len(fingerprints), fingerprints.ctypes.data)


def table_of(snapshot: Snapshot, datasets: Sequence[Dataset]) -> Ints:
    """A row for each of the first datasets, whose decisions are made."""
    rows = []
    for dataset in datasets:
        removals = dataset.removals_file
        key = Row, dataset.serial, removals and removals.name, dataset.stale
        if key not in snapshot.derived:
            snapshot.derived[key] = np.array(_decided_row(snapshot, dataset), np.int64).tobytes()
        rows.append(snapshot.derived[key])
    return np.frombuffer(b"".join(rows), np.int64).reshape(-1, len(Row._fields))


def _decided_row(snapshot: Snapshot, dataset: Dataset) -> Row:
    row = row_of(snapshot, dataset)
    if not follows_matches(snapshot.settings):
        return row
    assert dataset.removals_file
    removals = snapshot.map(dataset.removals_file)
    row = row._replace(removed=removals["unit"].size, removed_at=removals["unit"].ctypes.data)
    if dataset.stale:
        return row
    positions_at = removals["match_position"].ctypes.data if "match_position" in removals else 0
    return row._replace(matches_at=removals["match"].ctypes.data, match_positions_at=positions_at)
