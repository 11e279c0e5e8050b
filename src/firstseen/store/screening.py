"""Tasks that apply the rule to a dataset whose postings are in a segment."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from firstseen.arrays import Ints, Words
from firstseen.engine import advance
from firstseen.settings import fingerprint_slots, fingerprint_words, slots_to_agree
from firstseen.store import arrayfile, screen_kernels
from firstseen.store.arrayfile import Mapped
from firstseen.store.building import Room
from firstseen.store.manifest import Dataset, File, damaged
from firstseen.store.screen_kernels import FINGERPRINTS_AT, NOBODY, ORDER_AT, SERIAL, UNITS
from firstseen.store.segment import KeySpan, Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot, seal

#: The arrays of a removals file, in the order that `list_removals` fills them.
REMOVAL_TYPES = {"unit": np.int64, "match": np.int64, "similarity": np.float32, "within": np.bool_}
_NO_ORDER = np.empty(0, np.int64)


def find_earliest(
    snapshot: Snapshot, below_rank: int, band: int, queries: Words, earliest: Ints
) -> None:
    """Set `earliest` to each query's first live holder in the datasets before a rank, or NOBODY.

    The queries are mixed keys, in ascending order.
    """
    ranks = {d.serial: d.rank for d in snapshot.manifest.datasets if d.rank < below_rank}
    earliest[:] = NOBODY
    for segment in snapshot.manifest.segments:
        if segment.members[0].rank < below_rank:
            SegmentReader(snapshot, segment).probe(band, ranks, queries, earliest)
            advance()


def screen_span(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    chunk_bits: int,
    band: int,
    span: KeySpan,
    path: Path,
) -> None:
    """Write the candidates that one span of one band gives, grouped by chunk of units."""
    workspace = room.workspace()
    reader = SegmentReader(snapshot, snapshot.manifest.segment_of(dataset))
    own = Renumbering.of(reader.members, {dataset.serial: 0})
    count = reader.count(band, span, own)
    keys = workspace.array("keys", count, np.uint64)
    positions = workspace.array("positions", count, np.int64)
    if reader.read(band, span, own, keys, positions) != count:
        raise damaged(reader.path, f"band {band} has wrong counts")

    queries = workspace.array("queries", count, np.uint64)
    queries = queries[: screen_kernels.distinct(keys, queries)]
    earliest = workspace.array("earliest", queries.size, np.int64)
    find_earliest(snapshot, dataset.rank, band, queries, earliest)

    units = snapshot.map(dataset.units_file) if dataset.units_file else None
    order = units["order"] if units and "order" in units else _NO_ORDER
    found = keys, positions, earliest, dataset.rank, order, chunk_bits
    starts = np.zeros((dataset.units >> chunk_bits) + 2, np.int64)
    screen_kernels.list_candidates(*found, starts[1:], np.empty((0, 2), np.int64))
    starts = starts.cumsum()
    pairs = workspace.array("pairs", 2 * int(starts[-1]), np.int64).reshape(-1, 2)
    screen_kernels.list_candidates(*found, starts.copy(), pairs)
    arrayfile.save(path, {"starts": starts, "pairs": pairs})


def dataset_table(snapshot: Snapshot, last_rank: int) -> Ints:
    """Where kernels find each dataset's arrays. It is valid while `snapshot` lives."""
    table = np.zeros((last_rank + 1, 4), np.int64)
    for dataset in snapshot.manifest.datasets:
        if dataset.rank > last_rank:
            break
        row = table[dataset.rank]
        row[UNITS], row[SERIAL] = dataset.units, dataset.serial
        if dataset.units_file:
            units = snapshot.map(dataset.units_file)
            if units["fingerprints"].shape != (dataset.units, fingerprint_words(snapshot.settings)):
                raise damaged(units.path, "it has the wrong number of fingerprints")
            row[FINGERPRINTS_AT] = units["fingerprints"].ctypes.data
            row[ORDER_AT] = units["order"].ctypes.data if "order" in units else 0
    return table


def decide_chunk(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    chunk_bits: int,
    candidate_paths: Sequence[Path],
    chunk: range,
    path: Path,
) -> None:
    """Write the removals among one chunk of units."""
    workspace, settings = room.workspace(), snapshot.settings
    table, slots = dataset_table(snapshot, dataset.rank), fingerprint_slots(settings)
    fingerprints = np.empty((len(chunk), 0), np.uint64)
    if dataset.units_file:
        fingerprints = snapshot.map(dataset.units_file)["fingerprints"][chunk.start : chunk.stop]
    matches = workspace.array("matches", len(chunk), np.int64)
    agreements = workspace.array("agreements", len(chunk), np.uint16)
    within = workspace.array("own", len(chunk), np.uint8)
    matches[:], within[:] = NOBODY, 0
    rule = dataset.rank, table, slots, slots_to_agree(settings)
    for candidates in map(Mapped, candidate_paths):
        first, last = candidates["starts"][chunk.start >> chunk_bits :][:2]
        pairs = candidates["pairs"][first:last]
        screen_kernels.weigh(pairs, chunk.start, fingerprints, *rule, matches, agreements, within)
        advance()
    count = int(np.count_nonzero(matches != NOBODY))
    removals = {name: workspace.array(name, count, kind) for name, kind in REMOVAL_TYPES.items()}
    screen_kernels.list_removals(
        matches, agreements, within, chunk.start, table, slots, *removals.values()
    )
    arrayfile.save(path, removals)


def join_removals(root: Path, chunk_paths: Sequence[Path], path: Path) -> File:
    """Put the chunks' removals into one file."""
    chunks = [Mapped(chunk_path) for chunk_path in chunk_paths]
    total = sum(chunk["unit"].size for chunk in chunks)
    shapes = {name: (kind, (total,)) for name, kind in REMOVAL_TYPES.items()}
    with arrayfile.building(path, shapes, durable=True) as put:
        at = 0
        for chunk in chunks:
            for name in REMOVAL_TYPES:
                put(name, at, chunk[name])
            at += chunk["unit"].size
            advance()
    return seal(root, path)
