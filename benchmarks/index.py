"""The index stage alone: `ingest_keys` beside PUFFER's method, LSHBloom and a resident LSH table.

`ingest_keys` sorts, screens, commits with syncs, and compacts. `puffer` says what the NumPy
baseline does, and `lsh` what datasketch does. The contenders take each release in turn, and making
the keys is not timed. The baseline runs in two forms, as the order of its lookups matters much.
The slower one runs once, and the other figures are medians.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import lsh, stream
from benchmarks.harness import Bench, Row, require, timed
from benchmarks.puffer import NumpyIndex
from firstseen import Index, Settings
from firstseen.runtime.arrays import Bools, Words
from firstseen.runtime.budget import usable_cpus

BANDS = 16
OURS = "`ingest_keys`"
PLAIN, SORTED = "NumPy, lookups in document order", "NumPy, lookups sorted"


def run(bench: Bench) -> None:
    """Make both comparisons."""
    releases, each = bench.size((40, 250_000), (18, 5_000))
    title = (
        f"{releases} releases of {each:,} documents, {BANDS} bands, a fifth repeated, "
        f"on {usable_cpus()} threads"
    )
    bench.report("numpy", title, _beside_numpy(bench, releases, each))
    lsh.run(bench)


def _beside_numpy(bench: Bench, releases: int, each: int) -> list[Row]:
    _ingest_stream(bench, [OURS, PLAIN, SORTED], 6, 1000)  # Warms up, as far as a merge.
    runs = [
        _ingest_stream(bench, [OURS, SORTED] if number else [OURS, PLAIN, SORTED], releases, each)
        for number in range(bench.repeats(3))
    ]
    seconds = {name: median(run[name] for run in runs if name in run) for name in runs[0]}
    return [
        {
            "Index": name,
            "Seconds": taken,
            "Documents/s": releases * each / taken,
            "Times the time of `ingest_keys`": taken / seconds[OURS],
        }
        for name, taken in seconds.items()
    ]


def _ingest_stream(bench: Bench, names: list[str], releases: int, each: int) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    with bench.scratch() as folder:
        ingesters = {name: _ingester(name, folder / str(n)) for n, name in enumerate(names)}
        for start in range(0, releases * each, each):
            keys, expected = stream.keys(start, each, BANDS), stream.is_new(start, each)
            for name, ingest in ingesters.items():
                taken, keep = timed(ingest, keys)
                require(np.array_equal(keep, expected), f"{name} keeps just the new documents")
                seconds[name] += taken
    return seconds


def _ingester(name: str, folder: Path) -> Callable[[Words], Bools]:
    if name != OURS:
        return NumpyIndex(folder, BANDS, usable_cpus(), sorts_queries=name == SORTED).ingest
    index, tags = Index.create(folder, Settings.for_keys(BANDS)), map(str, count())
    return lambda keys: index.ingest_keys(keys, next(tags)).keep
