"""Measures the two costs of the fanout model, on one thread, with a throwaway index."""

from __future__ import annotations

import math
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from firstseen.commands.keys import ingest_keys
from firstseen.commands.upkeep import compact
from firstseen.methods.settings import Settings
from firstseen.store.folder import create, read_manifest
from firstseen.store.holders import Holders
from firstseen.store.snapshot import Snapshot

#: Six releases leave segments of four, one and one. The first merge also loads the kernels.
_RELEASES, _DOCUMENTS, _BANDS = 6, 1 << 18, 4


class Costs(NamedTuple):
    """Nanoseconds for one comparison of a probe, and for one key of a merge."""

    read_ns: float
    write_ns: float


def measure_costs() -> Costs:
    """Time real probes and a real, synced merge in the system's temporary folder."""
    chance = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix="firstseen-tune-") as folder:
        root = Path(folder)
        create(root, Settings.for_keys(_BANDS))
        for number in range(_RELEASES):
            keys = chance.integers(2**64, size=(_DOCUMENTS, _BANDS), dtype=np.uint64)
            ingest_keys(root, keys, None, str(number), {"workers": 1})

        snapshot = Snapshot(root, read_manifest(root))
        queries = np.sort(chance.integers(2**64, size=_DOCUMENTS, dtype=np.uint64))
        holders = Holders(snapshot, None, _DOCUMENTS)
        earliest, probes = np.empty(_DOCUMENTS, np.int64), []
        for band in range(_BANDS):
            started = time.perf_counter_ns()
            holders.find_earliest(band, queries, earliest)
            probes.append(time.perf_counter_ns() - started)
        comparisons = _DOCUMENTS * sum(math.log2(s.units) for s in snapshot.manifest.segments)

        started = time.perf_counter_ns()
        compact(root, True, None, {"workers": 1})
        merging = time.perf_counter_ns() - started
    return Costs(median(probes) / comparisons, merging / (_RELEASES * _DOCUMENTS * _BANDS))
