"""Tasks that apply the rule to a dataset whose postings are in a segment."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from firstseen.arrays import Ints, Words
from firstseen.engine import advance
from firstseen.settings import fingerprint_slots, fingerprint_words, slots_to_agree
from firstseen.store import arrayfile
from firstseen.store.arrayfile import Mapped
from firstseen.store.building import Room
from firstseen.store.kernels import screen as screen_kernels
from firstseen.store.kernels.screen import FINGERPRINTS_AT, NOBODY, ORDER_AT, SERIAL, UNITS
from firstseen.store.manifest import UNIT_BITS, Dataset, File, damaged
from firstseen.store.segment import KeySpan, Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot, seal

#: The arrays of a removals file, in the order that `list_removals` fills them.
REMOVAL_TYPES = {"unit": np.int64, "match": np.int64, "similarity": np.float32, "within": np.bool_}
_NO_ORDER = np.empty(0, np.int64)
#: With more postings than this between two lookups, reading ahead costs more than it saves.
_FAR_APART = 1 << 16


class Holders:
    """The live datasets before a rank, ready to be asked who first held a key."""

    def __init__(self, snapshot: Snapshot, below_rank: int, askers: int) -> None:
        """`askers` is the number of units whose keys will be looked up."""
        ranks = {d.serial: d.rank for d in snapshot.manifest.datasets if d.rank < below_rank}
        self._segments = []
        for segment in snapshot.manifest.segments:
            firsts = {m.serial: m.rank << UNIT_BITS for m in segment.members if m.serial in ranks}
            if firsts:
                reader, holders = (
                    SegmentReader(snapshot, segment),
                    Renumbering.of(segment.members, firsts),
                )
                self._segments.append((reader, holders, min(firsts.values())))
                # The segment that holds the asking dataset is also read from end to end.
                holds_askers = any(m.rank == below_rank for m in segment.members)
                is_dense = segment.units <= askers * _FAR_APART
                snapshot.map(segment.file).read_ahead(holds_askers or is_dense)

    def find_earliest(self, band: int, queries: Words, earliest: Ints) -> None:
        """Set `earliest` to each query's first holder, as a rank and position, or to NOBODY.

        The queries are mixed keys, in ascending order.
        """
        earliest[:] = NOBODY
        for reader, holders, floor in self._segments:
            reader.probe(band, holders, floor, queries, earliest)
        advance()


def screen_spans(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    chunk_bits: int,
    spans: Sequence[tuple[int, KeySpan]],
    path: Path,
) -> None:
    """Write the candidates that each band and key span gives, grouped by chunk of units."""
    workspace, holders = room.workspace(), Holders(snapshot, dataset.rank, dataset.units)
    reader = SegmentReader(snapshot, snapshot.manifest.segment_of(dataset))
    own = Renumbering.of(reader.members, {dataset.serial: 0})
    units = snapshot.map(dataset.units_file) if dataset.units_file else None
    order = units["order"] if units and "order" in units else _NO_ORDER
    starts = np.zeros((len(spans), (dataset.units >> chunk_bits) + 2), np.int64)
    lists = []
    for number, (band, span) in enumerate(spans):
        count = reader.count(band, span, own)
        keys = workspace.array("keys", count, np.uint64)
        positions = workspace.array("positions", count, np.int64)
        if reader.read(band, span, own, keys, positions) != count:
            raise damaged(reader.path, f"band {band} has wrong counts")

        queries = workspace.array("queries", count, np.uint64)
        queries = queries[: screen_kernels.distinct(keys, queries)]
        earliest = workspace.array("earliest", queries.size, np.int64)
        holders.find_earliest(band, queries, earliest)

        found = keys, positions, earliest, dataset.rank, order, chunk_bits
        cursors = np.zeros(starts.shape[1], np.int64)
        screen_kernels.list_candidates(*found, cursors[1:], np.empty((0, 2), np.int64))
        cursors = cursors.cumsum()
        starts[number] = cursors + (starts[number - 1, -1] if number else 0)
        lists.append(
            workspace.array(f"pairs {number}", 2 * int(cursors[-1]), np.int64).reshape(-1, 2)
        )
        screen_kernels.list_candidates(*found, cursors, lists[-1])

    shapes = {"starts": (np.int64, starts.shape), "pairs": (np.int64, (int(starts[-1, -1]), 2))}
    with arrayfile.building(path, shapes) as put:
        put("starts", 0, starts)
        for first, pairs in zip(starts[:, 0].tolist(), lists, strict=True):
            put("pairs", first, pairs)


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
        pairs, results = candidates["pairs"], (matches, agreements, within)
        for first, last in candidates["starts"][:, chunk.start >> chunk_bits :][:, :2].tolist():
            screen_kernels.weigh(pairs[first:last], chunk.start, fingerprints, *rule, *results)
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
