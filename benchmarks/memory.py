"""Peak anonymous resident memory of the command line, under a small budget and a large one.

With the default preset, and Parquet files of short made-up texts in and out: ingest one large
release after a small one that it overlaps, merge the two with `compact --full`, withdraw the small
one, and `refresh`. Each step is a process of its own, run once. Both budgets must keep the same
documents, which after the ingest are just the new ones.

Then four files whose bytes are spread awkwardly, each deduplicated under the least budget.
"""

from __future__ import annotations

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora, stream
from benchmarks.harness import COMMAND, Bench, require, require_linux
from benchmarks.watch import peak_anonymous_bytes
from firstseen import Index
from firstseen.runtime.arrays import Ints
from firstseen.runtime.budget import parse_size

LEAST, SMALL, LARGE = "128MiB", "256MiB", "4GiB"
#: What a process may take beyond its budget.
FIXED_BYTES = 400_000_000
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
    _awkward_files(bench)


def _awkward_files(bench: Bench) -> None:
    shrink = bench.size(1, 100)
    cases = [
        ("20,000 rows of 2,000 float columns", _many_columns, "fuzzy"),
        ("199,200 null images, then 800 of 1 MiB", _late_images, "fuzzy"),
        ("One record of 10 million lines", _many_lines, "paragraph"),
        ("One document of 100 MB, half of it repeats", _long_document, "passage"),
    ]
    rows = []
    for title, write, method in cases:
        with bench.scratch() as folder:
            # A tiny run first, so that the measured process has no kernel to compile.
            for name, divisor in [("tiny", 200), ("full", shrink)]:
                source, options = write(folder / name, divisor), ("--method", method)
                output = folder / f"{name}-clean"
                seconds, peak = measured(
                    "dedup", source, "--output", output, "--memory", LEAST, *options
                )
        bound = parse_size(LEAST) + FIXED_BYTES
        rows.append({"File": title, "MB": peak / 1e6, "Bound, MB": bound / 1e6, "Seconds": seconds})
    bench.report("memory-shapes", f"Peak anonymous resident memory under {LEAST}", rows)


def _texts(count: int) -> list[str]:
    """Short texts, of which a tenth are copies."""
    return [f"document number {row % (count - count // 10)}" for row in range(count)]


def _many_columns(stem: Path, divisor: int) -> Path:
    rows, path = 20_000 // divisor, stem.with_suffix(".parquet")
    numbers = np.random.default_rng(0).random((2000, rows))
    columns = {f"feature{index}": values for index, values in enumerate(numbers)}
    pq.write_table(pa.table({"text": _texts(rows), **columns}), path)
    return path


def _late_images(stem: Path, divisor: int) -> Path:
    rows, path = 200_000 // divisor, stem.with_suffix(".parquet")
    random, count = np.random.default_rng(0), 800 // divisor
    images = [pa.array([random.bytes(1 << 20)]) for _ in range(count)]
    column = pa.chunked_array([pa.nulls(rows - count, pa.binary()), *images])
    pq.write_table(pa.table({"text": _texts(rows), "image": column}), path)
    return path


def _many_lines(stem: Path, divisor: int) -> Path:
    path = stem.with_suffix(".jsonl")
    path.write_text(json.dumps({"text": "a\n" * (10_000_000 // divisor)}) + "\n")
    return path


def _long_document(stem: Path, divisor: int) -> Path:
    half = ". ".join(stream.texts(0, 520_000 // divisor).to_pylist())
    path = stem.with_suffix(".jsonl")
    path.write_text(json.dumps({"text": f"{half}. {half}"}) + "\n")
    return path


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
        steps = {"`ingest`": measured(*ingest, *common)}
        require(np.array_equal(_ids_in(output), new), f"just the new documents stay in {budget}")
        steps["`compact --full`"] = measured("compact", "--full", *common)
        require(len(index.status().segments) == 1, "the segments were merged")
        index.withdraw("earlier", lazy=True)
        steps["`refresh`"] = measured("refresh", *common)
        kept = _ids_in(output)
        require(len(kept) > len(new), "the refresh brought documents back")
        return steps, kept


def _ids_in(folder: Path) -> Ints:
    return corpora.read(sorted(folder.glob("*.parquet")), ["id"])["id"].to_numpy()


def measured(*arguments: str | Path) -> tuple[float, int]:
    """The seconds and the peak anonymous bytes of a command."""
    started = time.perf_counter()
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as child:
        try:
            peak = peak_anonymous_bytes(child.pid, lambda: child.poll() is not None)
        finally:
            child.terminate()
    require(child.returncode == 0, f"{arguments[0]} succeeds")
    return time.perf_counter() - started, peak
