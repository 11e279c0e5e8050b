"""The cost model behind `tune fanout`, after Appendix E of PUFFER's paper. See docs/tuning.md.

All releases have the same size. The newest keeps its own segment, and the segments of the older
ones are the digits of their number in base T: digit j counts segments of T**j releases.
"""

from __future__ import annotations

import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from firstseen.commands.keys import ingest_keys
from firstseen.commands.upkeep import compact
from firstseen.errors import SettingsError, check_whole
from firstseen.methods.settings import Settings
from firstseen.store.folder import create, read_manifest
from firstseen.store.holders import Holders
from firstseen.store.snapshot import Snapshot

#: Every fanout is tried against every ingest, so the work grows with the square of this.
MAX_RELEASES = 10_000
_LEAST_NS, _MOST_NS = 1e-6, 1e12


@dataclass(frozen=True, kw_only=True)
class FanoutCost:
    """What one fanout costs over all the ingests, in one band."""

    fanout: int
    #: For each level, the older segments that it has, summed over the ingests.
    digit_totals: tuple[int, ...]
    #: Those, and the newest release's segment at each ingest but the first.
    segments_probed: int
    merges: int
    #: How many releases' worth of keys the merges write.
    releases_rewritten: int
    writes_per_key: float
    screening_seconds: float
    merging_seconds: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class FanoutReport:
    """The result of `tune fanout`."""

    releases: int
    #: In each release.
    documents: int
    novel: float
    read_ns: float
    write_ns: float
    #: Which of those two were measured, and not given.
    measured: tuple[str, ...]
    best_fanout: int
    lambert_estimate: float
    #: From 2 to the number of releases. That one never merges, and nor does any larger one.
    fanouts: tuple[FanoutCost, ...]


def tune_fanout(
    releases: int,
    documents: int,
    novel: float,
    read_ns: float | None = None,
    write_ns: float | None = None,
) -> FanoutReport:
    """Cost every fanout. A cost that is not given is measured on this machine.

    Args:
        documents: In each release.
        novel: The share of a release's keys that no earlier release has.
        read_ns: The time of one comparison, of which a probe of n keys makes log2(n).
        write_ns: The time that a merge spends on one key.
    """
    check_whole("releases", releases, 1, MAX_RELEASES)
    check_whole("documents", documents, 1)
    if not 0 < novel <= 1:
        raise SettingsError(f"novel must be a fraction above 0 and at most 1, not {novel}")
    costs = {"read_ns": read_ns, "write_ns": write_ns}
    for name, cost in costs.items():
        if cost is not None and not _LEAST_NS <= cost <= _MOST_NS:
            raise SettingsError(
                f"{name} must be from {_LEAST_NS:g} to {_MOST_NS:g} nanoseconds, not {cost}; "
                "omit it to have it measured"
            )
    if read_ns is None or write_ns is None:
        measured = measure_costs()
        read_ns, write_ns = read_ns or measured.read_ns, write_ns or measured.write_ns

    fanouts = tuple(
        _cost(fanout, releases, documents, novel, read_ns, write_ns)
        for fanout in range(2, max(releases, 2) + 1)
    )
    return FanoutReport(
        releases=releases,
        documents=documents,
        novel=novel,
        read_ns=read_ns,
        write_ns=write_ns,
        measured=tuple(name for name, cost in costs.items() if cost is None),
        best_fanout=min(fanouts, key=lambda cost: cost.seconds).fanout,
        lambert_estimate=lambert_estimate(novel * documents, read_ns, write_ns),
        fanouts=fanouts,
    )


def lambert_estimate(new_keys: float, read_ns: float, write_ns: float) -> float:
    """The real T that minimises the smoothed cost, for releases that each bring `new_keys`."""
    ratio = 2 * write_ns / (read_ns * _comparisons(new_keys))
    return math.exp(1 + _lambert_w((ratio - 1) / math.e))


def _cost(
    fanout: int, releases: int, documents: int, novel: float, read_ns: float, write_ns: float
) -> FanoutCost:
    new_keys = novel * documents
    older = np.arange(releases - 1)  # At each ingest but the first: the releases behind the newest.
    history = older + 1

    def comparisons(size: int, probes: float, repeat_probes: float) -> float:
        keys = new_keys * probes + (documents - new_keys) * repeat_probes
        return keys * _comparisons(new_keys * size)

    # A new key probes every segment. A repeated one goes from the oldest to the one that holds it,
    # so it reaches a segment with the chance that it lies there or later.
    compared = comparisons(1, releases - 1, float((1 / history).sum()))
    digit_totals, merges, rewritten, size = [], 0, 0, 1
    while size < releases:
        digits = older // size % fanout
        from_first = older % (size * fanout) + 1
        reached = digits * from_first - size * (digits * (digits - 1) // 2)
        digit_totals.append(int(digits.sum()))
        compared += comparisons(size, digit_totals[-1], float((reached / history).sum()))
        size *= fanout
        carries = (releases - 1) // size
        merges, rewritten = merges + carries, rewritten + carries * size

    screening, merging = compared * read_ns / 1e9, rewritten * new_keys * write_ns / 1e9
    return FanoutCost(
        fanout=fanout,
        digit_totals=tuple(digit_totals),
        segments_probed=sum(digit_totals) + releases - 1,
        merges=merges,
        releases_rewritten=rewritten,
        writes_per_key=1 + rewritten / releases,
        screening_seconds=screening,
        merging_seconds=merging,
        seconds=screening + merging,
    )


def _comparisons(keys: float) -> float:
    return math.log2(max(keys, 2))


def _lambert_w(value: float) -> float:
    """The w of at least -1 with w * exp(w) == value, by bisection."""
    low, high = -1.0, max(1.0, math.log(max(value, 1.0)))
    for _ in range(64):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * math.exp(middle) < value else (low, middle)
    return high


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
