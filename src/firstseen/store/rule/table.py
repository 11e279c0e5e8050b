"""The table through which kernels reach datasets' arrays, which lie in many mapped files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstseen.errors import damaged
from firstseen.methods.settings import fingerprint_words, follows_matches
from firstseen.methods.sketch.templates import OwnTexts
from firstseen.methods.sketch.units import Sketch
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Array, Ints
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class Row(NamedTuple):
    """One dataset. A field that ends in `_at` is an array's address, or 0 if there is none."""

    serial: int
    units: int
    fingerprints_at: int = 0
    order_at: int = 0
    text_bytes_at: int = 0
    #: Its documents' parts. A dataset that was stored without parts has no digests.
    digests_at: int = 0
    part_starts_at: int = 0
    part_words: int = 0
    part_words_at: int = 0
    #: How many of its units are mostly template, those units, and their own texts.
    owners: int = 0
    owners_at: int = 0
    own_texts_at: int = 0
    #: The rest is its removals file, which only the rule `kept` reads.
    removed: int = 0
    removed_at: int = 0
    #: A stale dataset has none, as its matches may be gone.
    matches_at: int = 0
    match_positions_at: int = 0


#: The columns of a table.
SERIAL, UNITS, FINGERPRINTS_AT, ORDER_AT, TEXT_BYTES_AT = range(5)
DIGESTS_AT, PART_STARTS_AT, PART_WORDS, PART_WORDS_AT = range(5, 9)
OWNERS, OWNERS_AT, OWN_TEXTS_AT = range(9, 12)
REMOVED, REMOVED_AT, MATCHES_AT, MATCH_POSITIONS_AT = range(12, len(Row._fields))


def row_of(snapshot: Snapshot, dataset: Dataset) -> Row:
    """A dataset's units. The addresses are valid while `snapshot` lives."""
    if not dataset.units_file:
        return Row(dataset.serial, dataset.units)
    units = snapshot.map(dataset.units_file)
    fingerprints = units["fingerprints"]
    if fingerprints.shape != (dataset.units, fingerprint_words(snapshot.settings)):
        raise damaged(units.path, "it has the wrong number of fingerprints")
    return _row(dataset.serial, units)


def row_in_memory(sketch: Sketch, units: slice = slice(None), own: OwnTexts | None = None) -> Row:
    """Consecutive units that are in no index. The addresses are valid while the arrays live."""
    arrays: dict[str, Array] = {"fingerprints": sketch.fingerprints[units]}
    if parts := sketch.parts:
        arrays |= {"digests": parts.digests[units], "text_bytes": parts.text_bytes[units]}
        arrays |= {"part_starts": parts.starts[units], "part_words": parts.words}
    if own:
        arrays |= {"owners": own.rows, "own_texts": own.words}
    return _row(0, arrays)


def _row(serial: int, arrays: Mapped | dict[str, Array]) -> Row:
    names = "fingerprints", "order", "text_bytes", "digests", "part_starts", "own_texts"
    counted = [name for name in ("part_words", "owners") if name in arrays]
    row = {f"{name}_at": arrays[name].ctypes.data for name in (*names, *counted) if name in arrays}
    lengths = {name: len(arrays[name]) for name in counted}
    return Row(serial, len(arrays["fingerprints"]), **row, **lengths)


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
