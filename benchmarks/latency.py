"""Whether cost follows the work in hand and not the size of the index, and start-up times.

- A small release is ingested into two indexes of ten releases each, which are in the page cache.
  Each round brings new keys, and withdraws them once the clock has stopped.
- Copies of one page go from Parquet to Parquet with the default preset, and all but one is removed.
- Each of an index's ten datasets is withdrawn lazily in turn, oldest first. The syncs are made,
  and their time is counted apart.
- Commands run as new processes, with the kernels already compiled.
"""

from __future__ import annotations

import os
import subprocess
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora, stream
from benchmarks.harness import COMMAND, Bench, require, timed
from firstseen import Index, Settings

RELEASES, SMALL_RELEASE = 10, 1000
#: A hundred million documents take 1.7 GB at 2 bands, and 13 GB at 16.
HISTORY_BANDS = 2


def run(bench: Bench) -> None:
    """Make the four measurements."""
    for measure in (_history, _copies, _withdrawals, _processes):
        measure(bench)


def _history(bench: Bench) -> None:
    sizes = bench.size((1_000_000, 100_000_000), (10_000, 1_000_000))
    times: dict[tuple[int, bool], list[float]] = defaultdict(list)
    with bench.scratch() as folder:
        indexes = {n: stream.indexed(folder / str(n), n, RELEASES, HISTORY_BANDS) for n in sizes}
        for number in range(1 + bench.repeats(15)):
            for size, index in indexes.items():
                for dry_run in (True, False):
                    start = size + (2 * number + dry_run) * SMALL_RELEASE
                    keys = stream.keys(start, SMALL_RELEASE, HISTORY_BANDS)
                    seconds, report = timed(index.ingest_keys, keys, "small", dry_run=dry_run)
                    require(report.removed_cross, "the small release meets the history")
                    times[size, dry_run].append(seconds)
                index.withdraw("small")
    rows = []
    for work, dry_run in (("`ingest_keys`, synced", False), ("the same as a dry run", True)):
        few, many = (1000 * median(times[size, dry_run][1:]) for size in sizes)
        rows.append(
            {
                "Work": work,
                f"ms against {sizes[0]:,}": few,
                f"ms against {sizes[1]:,}": many,
                "Ratio": many / few,
            }
        )
    title = f"{SMALL_RELEASE:,} documents against a history, at {HISTORY_BANDS} bands"
    bench.report("history", title, rows)


def _copies(bench: Bench) -> None:
    def ingest(file: Path, folder: Path) -> None:
        require(corpora.ingest_all([[file]], Settings(), folder).status().kept == 1, "one stays")

    sizes, page = bench.size((80_000, 800_000), (2_000, 20_000)), stream.texts(0, 4).to_pylist()
    text = "\n".join(page)
    with bench.scratch() as folder:
        files = {size: folder / f"{size}.parquet" for size in sizes}
        for size, file in files.items():
            pq.write_table(pa.table({"text": pa.repeat(text, size)}), file, 10_000)
        times = bench.race({str(size): partial(ingest, file) for size, file in files.items()}, 3)
    least = times[str(sizes[0])].seconds
    rows = [
        {"Copies": int(size), "Seconds": timing.seconds, "Ratio": timing.seconds / least}
        for size, timing in times.items()
    ]
    bench.report("copies", f"Ingesting copies of one page of {len(text)} bytes", rows)


def _withdrawals(bench: Bench) -> None:
    sizes = bench.size((10_000, 10_000_000), (10_000, 100_000))
    times: dict[int, list[tuple[float, float]]] = defaultdict(list)
    with bench.scratch() as folder:
        _withdraw(stream.indexed(folder / "warm-up", 10, 1, 16), "0")
        indexes = {size: stream.indexed(folder / str(size), size, RELEASES, 16) for size in sizes}
        for number in range(RELEASES):
            for size, index in indexes.items():
                times[size].append(_withdraw(index, str(number)))
    rows = [
        {
            "Documents": size,
            "Median ms, syncs aside": 1000 * median(whole - syncs for whole, syncs in runs),
            "Longest ms, syncs aside": 1000 * max(whole - syncs for whole, syncs in runs),
            "Median ms with syncs": 1000 * median(whole for whole, _ in runs),
        }
        for size, runs in times.items()
    ]
    bench.report("withdraw", "`Index.withdraw(lazy=True)`, at 16 bands", rows)


def _withdraw(index: Index, tag: str) -> tuple[float, float]:
    """The seconds in all, and those spent in syncs."""
    syncs, fsync = [], os.fsync
    with mock.patch("os.fsync", lambda descriptor: syncs.append(timed(fsync, descriptor)[0])):
        seconds, _ = timed(index.withdraw, tag, lazy=True)
    return seconds, sum(syncs)


def _processes(bench: Bench) -> None:
    def call(*arguments: str | Path) -> None:
        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)

    with bench.scratch() as inputs:
        release = stream.write_release(inputs / "release", 0, SMALL_RELEASE)
        index = stream.indexed(inputs / "index", 10_000, RELEASES, 16)
        ingest = "ingest", release, "--dataset", "small"
        times = bench.race(
            {
                "`--help`": lambda _: call("--help"),
                f"`status`, {RELEASES} datasets": lambda _: call("status", "--index", index.path),
                f"`ingest`, {SMALL_RELEASE:,} documents": lambda folder: call(
                    *ingest, "--index", folder / "index", "--output", folder / "clean"
                ),
            }
        )
    rows = [{"Command": name, "Seconds": timing.seconds} for name, timing in times.items()]
    bench.report("processes", "Commands, from the start of the process to its end", rows)
