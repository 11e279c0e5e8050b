"""Asking the segments who first held a key."""

from __future__ import annotations

import numpy as np

from firstseen.runtime.arrays import Ints, Words
from firstseen.runtime.tasks import advance
from firstseen.store.building import mixed
from firstseen.store.kernels.screen import NOBODY
from firstseen.store.manifest import UNIT_BITS, Dataset
from firstseen.store.segment import Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot

#: With more postings than this between two lookups, reading ahead costs more than it saves.
_FAR_APART = 1 << 16


class Holders:
    """The datasets before one, or all of them, ready to be asked who first held a key."""

    def __init__(self, snapshot: Snapshot, before: Dataset | None, askers: int) -> None:
        """`askers` is the number of units whose keys will be looked up."""
        manifest = snapshot.manifest
        datasets = manifest.before(before) if before else manifest.datasets
        starts = {dataset.serial: place << UNIT_BITS for place, dataset in enumerate(datasets)}
        self._segments = []
        for segment in manifest.segments:
            if firsts := [starts[m.serial] for m in segment.members if m.serial in starts]:
                holders = Renumbering.of(segment.members, starts)
                self._segments.append((SegmentReader(snapshot, segment), holders, min(firsts)))
                # The segment that holds the asking dataset is also read from end to end.
                holds_askers = before is not None and before.member in segment.members
                is_dense = segment.units <= askers * _FAR_APART
                snapshot.map(segment.file).read_ahead(holds_askers or is_dense)

    def find_earliest(self, band: int, queries: Words, earliest: Ints) -> None:
        """Set `earliest` to each query's first holder, or to NOBODY.

        The queries are mixed keys, in ascending order.
        """
        earliest[:] = NOBODY
        for reader, holders, floor in self._segments:
            reader.probe(band, holders, floor, queries, earliest)
        advance()

    def candidates(self, keys: Words) -> Ints:
        """Pairs of a row of `keys`, which have a column per band, and a first holder of one."""
        holders, earliest = np.empty(keys.shape, np.int64), np.empty(len(keys), np.int64)
        for band, column in enumerate(mixed(keys)):
            queries, asked = np.unique(column, return_inverse=True)
            self.find_earliest(band, queries, earliest[: queries.size])
            holders[:, band] = earliest[asked]
        is_held = holders != NOBODY
        return np.column_stack([np.nonzero(is_held)[0], holders[is_held]])
