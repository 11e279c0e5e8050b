"""Commands beside the least that other tools would do with the same Parquet files.

`decontaminate` and `filter` find nothing to remove, and race a copy through PyArrow, as `ingest`
describes it. `dedup --method exact` races Polars' `unique`, from zstd Parquet to zstd Parquet.
Only firstseen syncs its output. Each corpus is taken as one release.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import firstseen
from benchmarks import corpora
from benchmarks.harness import Bench, Row, Timing, require
from benchmarks.ingest import copy
from firstseen.runtime.budget import usable_cpus

#: A benchmark of which no corpus has an item.
ABSENT_ITEMS = {
    "quiz": {"question": [" ".join(f"q{n}x{word}z" for word in range(30)) for n in range(1000)]}
}


def run(bench: Bench) -> None:
    """Run both races on each corpus."""
    untouched, exact = [], []
    for name in corpora.NAMES:
        releases = corpora.releases_of(bench, name)
        files = corpora.files_of(releases)
        contenders = {
            "PyArrow copy": partial(copy, releases, usable_cpus(), False),
            "`decontaminate`": partial(_decontaminate, files),
            "`filter`": partial(_filter, files),
        }
        untouched += _rows(name, bench.race(contenders, 3))
        contenders = {"Polars": partial(_unique, files), "`dedup`": partial(_dedup, files)}
        times = bench.race(contenders, 3)
        require(times["Polars"].result == times["`dedup`"].result, "both keep as many rows")
        exact += _rows(name, times)
    bench.report("untouched", "With nothing to remove, beside a copy", untouched)
    bench.report("exact", "`dedup --method exact` beside Polars' `unique`", exact)


def _rows(corpus: str, times: dict[str, Timing]) -> list[Row]:
    first = next(iter(times.values()))
    return [
        {
            "Corpus": corpus,
            "Work": work,
            "Seconds": timing.seconds,
            "CPU seconds": timing.cpu_seconds,
            "Times the first's time": timing.seconds / first.seconds,
            "Times its CPU time": timing.cpu_seconds / first.cpu_seconds,
        }
        for work, timing in times.items()
    ]


def _decontaminate(files: list[Path], folder: Path) -> None:
    report = firstseen.decontaminate(files, ABSENT_ITEMS, output=folder / "out")
    require(report.removed == 0, "nothing is removed")


def _filter(files: list[Path], folder: Path) -> None:
    report = firstseen.filter(files, block={"id": ["absent"]}, output=folder / "out")
    require(report.removed == 0, "nothing is removed")


def _dedup(files: list[Path], folder: Path) -> int:
    return firstseen.dedup(files, output=folder / "out", method="exact").kept


def _unique(files: list[Path], folder: Path) -> int:
    """Like firstseen, it keeps each text's first row, and the rows' order."""
    import polars as pl

    rows = pl.scan_parquet(files).unique("text", keep="first", maintain_order=True)
    rows.sink_parquet(folder / "out.parquet", compression="zstd")
    return pl.scan_parquet(folder / "out.parquet").select(pl.len()).collect().item()
