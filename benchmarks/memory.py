"""Peak anonymous resident memory of the command line, under a small budget and a large one.

With the default preset, and Parquet files of short made-up texts in and out: ingest one large
release after a small one that it overlaps, merge the two with `compact --full`, withdraw the small
one, and `refresh`. Each step is a process of its own, run once. Both budgets must keep the same
documents, which after the ingest are just the new ones.
"""

from __future__ import annotations

import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks import corpora, stream
from benchmarks.harness import COMMAND, Bench, require, require_linux
from benchmarks.watch import peak_anonymous_bytes
from firstseen import Index
from firstseen.arrays import Ints
from firstseen.engine.resources import parse_size

SMALL, LARGE = "256MiB", "4GiB"
#: The seconds and peak bytes of each step.
Steps = dict[str, tuple[float, int]]


def run(bench: Bench) -> None:
    """Measure each step at each size."""
    require_linux("anonymous memory")
    rows = []
    for documents in bench.size((1_000_000, 10_000_000), (30_000,)):
        first = documents // 10
        with bench.scratch() as inputs:
            earlier = stream.write_release(inputs / "earlier", 0, first)
            release = stream.write_release(inputs / "release", first, documents)
            new = first + np.flatnonzero(stream.is_new(first, documents))
            small, kept = _lifecycle(bench, earlier, release, new, SMALL)
            large, also_kept = _lifecycle(bench, earlier, release, new, LARGE)
        require(np.array_equal(kept, also_kept), "a refresh keeps the same under both budgets")
        rows += [
            {
                "Documents": documents,
                "Step": step,
                f"MB under {SMALL}": peak / 1e6,
                "MB over that budget": max(peak - parse_size(SMALL), 0) / 1e6,
                f"Seconds under {SMALL}": seconds,
                f"MB under {LARGE}": large[step][1] / 1e6,
                f"Seconds under {LARGE}": large[step][0],
            }
            for step, (seconds, peak) in small.items()
        ]
    bench.report("memory", "Peak anonymous resident memory of the whole process", rows)


def _lifecycle(
    bench: Bench, earlier: Path, release: Path, new: Ints, budget: str
) -> tuple[Steps, Ints]:
    """The figures of each step, and the ids that are kept at the end."""
    with bench.scratch() as folder:
        index, output = Index.create(folder / "index"), folder / "clean"
        # With an output, so that no measured process has a kernel to compile.
        index.ingest(earlier, "earlier", output=folder / "earlier")
        common = "--index", index.path, "--memory", budget
        ingest = "ingest", release, "--dataset", "release", "--output", output
        steps = {"`ingest`": _measured(*ingest, *common)}
        require(np.array_equal(_ids_in(output), new), f"just the new documents stay in {budget}")
        steps["`compact --full`"] = _measured("compact", "--full", *common)
        require(len(index.status().segments) == 1, "the segments were merged")
        index.withdraw("earlier", lazy=True)
        steps["`refresh`"] = _measured("refresh", *common)
        kept = _ids_in(output)
        require(len(kept) > len(new), "the refresh brought documents back")
        return steps, kept


def _ids_in(folder: Path) -> Ints:
    return corpora.read(sorted(folder.glob("*.parquet")), ["id"])["id"].to_numpy()


def _measured(*arguments: str | Path) -> tuple[float, int]:
    started = time.perf_counter()
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as child:
        try:
            peak = peak_anonymous_bytes(child.pid, lambda: child.poll() is not None)
        finally:
            child.terminate()
    require(child.returncode == 0, f"{arguments[0]} succeeds")
    return time.perf_counter() - started, peak
