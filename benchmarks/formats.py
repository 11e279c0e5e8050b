"""Whole runs of `dedup` on the same prose in each format, and the memory that CSV takes.

Speeds are in MB of text. For memory, one CSV file of the prose and one of ten times as many rows go
through the command line under the same budget, each in a process of its own.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import Bench, require, require_linux
from benchmarks.memory import SMALL, measured
from firstseen import dedup

#: Enough prose for the smaller file to fill the budget.
_MEMORY_TEXT_MB = 200


def _write_lines(table: pa.Table, path: Path) -> None:
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())
    path.write_text("".join(lines), "utf-8")


def _write_array(table: pa.Table, path: Path) -> None:
    path.write_text(json.dumps(table.to_pylist(), ensure_ascii=False, indent=2), "utf-8")


_FORMATS: dict[str, tuple[str, Callable[[pa.Table, Path], Any]]] = {
    "Parquet, Snappy": (".parquet", pq.write_table),
    "Arrow, LZ4": (".feather", pyarrow.feather.write_feather),
    "CSV": (".csv", pyarrow.csv.write_csv),
    "JSON Lines": (".jsonl", _write_lines),
    "JSON array": (".json", _write_array),
}


def run(bench: Bench) -> None:
    """Time each format, and then measure two sizes of CSV."""
    files = corpora.files_of(corpora.releases_of(bench, "prose"))
    _speeds(bench, files)
    _memory(bench, files)


def _speeds(bench: Bench, files: list[Path]) -> None:
    megabytes = 0.0
    with bench.scratch() as inputs:
        for number, file in enumerate(files):
            table = corpora.read([file])
            megabytes += corpora.megabytes(table["text"])
            for name, (suffix, write) in _FORMATS.items():
                (inputs / name).mkdir(exist_ok=True)
                write(table, inputs / name / f"{number:04}{suffix}")
        timings = bench.race(
            {
                name: lambda folder, name=name: dedup(inputs / name, output=folder / "clean").kept
                for name in _FORMATS
            }
        )
    parquet, *others = timings.values()
    require(all(each.result == parquet.result for each in others), "all formats keep as many")
    rows = [
        {
            "Format": name,
            "Seconds": timing.seconds,
            "CPU seconds": timing.cpu_seconds,
            "MB/s": megabytes / timing.seconds,
            "Speed over Parquet": parquet.seconds / timing.seconds,
        }
        for name, timing in timings.items()
    ]
    bench.report("speed", f"`dedup` of {megabytes:,.0f} MB of prose in {len(files)} files", rows)


def _memory(bench: Bench, files: list[Path]) -> None:
    require_linux("anonymous memory")
    table = corpora.read(files)
    share = bench.size(_MEMORY_TEXT_MB, 2) / corpora.megabytes(table["text"])
    table, rows = table.slice(0, int(share * len(table))), []
    for times in (1, 10):
        with bench.scratch() as folder:
            path = folder / "prose.csv"
            with pyarrow.csv.CSVWriter(path, table.schema) as writer:
                for turn in range(times):
                    # Other letters make other documents, so the output grows with the input.
                    texts = pc.replace_substring(table["text"], "e", "eabcdfghij"[turn])
                    writer.write_table(table.set_column(1, table.field(1), texts))
            seconds, peak = measured("dedup", path, "--output", folder / "out", "--memory", SMALL)
            size = path.stat().st_size
        rows.append({"MB of CSV": size / 1e6, "Peak MB": peak / 1e6, "Seconds": seconds})
    bench.report("memory", f"Peak anonymous resident memory for one file, under {SMALL}", rows)
