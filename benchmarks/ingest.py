"""Whole ingests, release by release into one new index, beside a copy of the same files.

An ingest reads, sketches, screens, writes the kept rows, syncs its output and index, and compacts.
The copy has PyArrow read each file whole and write all of its rows with the same codec, a file per
thread, release by release. The plain copy does not sync; the other syncs each file and its folder.
Inputs are in the page cache. Speeds are in MB of text, whatever the format. "Large shards" are one
release of four files, each all of prose with a letter changed.
"""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.corpora import Releases
from benchmarks.harness import Bench, Contender, Row, Timing, require, sync
from firstseen import Settings
from firstseen.runtime.budget import usable_cpus

COPY, INGEST, JSONL = "PyArrow copy", "`ingest`", "`ingest`, plain JSONL"
SHARDS = "large shards"
ROWS_PER_GROUP = 500


def run(bench: Bench) -> None:
    """Measure formats and methods, and then workers."""
    workers = usable_cpus()
    inputs = {name: corpora.releases_of(bench, name) for name in corpora.NAMES}
    with bench.scratch() as folder:
        inputs[SHARDS] = [as_large_files(inputs["prose"], folder, bench.size(4, 2))]
        rows = [row for entry in inputs.items() for row in _beside_copy(bench, *entry, workers)]
        bench.report("ingest", f"Ingests on {workers} threads, with Parquet unless noted", rows)
        bench.report("workers", "Two workers against one", _workers(bench, inputs))


def _beside_copy(bench: Bench, name: str, releases: Releases, workers: int) -> list[Row]:
    size = sum(corpora.megabytes(corpora.read(files)["text"]) for files in releases)
    with bench.scratch() as inputs:
        contenders = {
            COPY: partial(copy, releases, workers, False),
            f"{COPY}, synced": partial(copy, releases, workers, True),
            INGEST: _ingesting(releases, workers),
        }
        if name != SHARDS:
            contenders[JSONL] = _ingesting(_as_jsonl(releases, inputs), workers)
            for method in ("exact", "paragraph"):
                contenders[f"`--method {method}`"] = _ingesting(releases, workers, method)
        times = bench.race(contenders)
    if JSONL in times:
        _require_same(times[INGEST], times[JSONL])
    return [
        {
            "Corpus": name,
            "Work": work,
            "Seconds": timing.seconds,
            "CPU seconds": timing.cpu_seconds,
            "MB/s": size / timing.seconds,
            "Times the copy's time": timing.seconds / times[COPY].seconds,
            "% of Parquet's MB/s": (
                100 * times[INGEST].seconds / timing.seconds if work == JSONL else None
            ),
        }
        for work, timing in times.items()
    ]


def _workers(bench: Bench, inputs: dict[str, Releases]) -> list[Row]:
    releases, rows = inputs["prose"], []
    with bench.scratch() as folder:
        file = folder / "whole.parquet"
        table = corpora.read(corpora.files_of(releases), ["id", "text", "source"])
        pq.write_table(table, file, ROWS_PER_GROUP, compression="zstd")
        layouts = {
            "prose": releases,
            f"prose as one file of {pq.read_metadata(file).num_row_groups} row groups": [[file]],
            SHARDS: inputs[SHARDS],
        }
        for layout, files in layouts.items():
            one, two = bench.race({str(n): _ingesting(files, n) for n in (1, 2)}).values()
            _require_same(one, two)
            rows.append(
                {
                    "Input": layout,
                    "Seconds, 1 worker": one.seconds,
                    "CPUs busy, 1 worker": one.cpu_seconds / one.seconds,
                    "Seconds, 2 workers": two.seconds,
                    "Times as fast": one.seconds / two.seconds,
                }
            )
    return rows


def _ingesting(releases: Releases, workers: int, method: str = "fuzzy") -> Contender:
    def ingest(folder: Path) -> list[tuple[int, int, int]]:
        settings = Settings.preset(method=method)
        datasets = corpora.ingest_all(releases, settings, folder, workers=workers).status().datasets
        return [(d.kept, d.removed_within, d.removed_cross) for d in datasets]

    return ingest


def _require_same(first: Timing, second: Timing) -> None:
    require(first.result == second.result, "formats and workers change no release's figures")


def copy(releases: Releases, workers: int, synced: bool, folder: Path) -> None:
    """Have PyArrow read and rewrite the files, with their own codec."""

    def copy_file(source: Path, target: Path) -> None:
        with pq.ParquetFile(source) as file:
            codec = file.metadata.row_group(0).column(0).compression
            pq.write_table(file.read(use_threads=False), target, compression=codec)
        if synced:
            sync(target)

    with ThreadPoolExecutor(workers) as pool:
        for number, files in enumerate(releases):
            (output := folder / str(number)).mkdir()
            list(pool.map(copy_file, files, [output / file.name for file in files]))
            if synced:
                sync(output)


def as_large_files(releases: Releases, folder: Path, count: int) -> list[Path]:
    """Shards of a usual size. Each has its own letter for `e`, so they do not repeat each other."""
    table = corpora.read(corpora.files_of(releases), ["id", "text"])
    paths = [folder / f"{number}.parquet" for number in range(count)]
    for path, letter in zip(paths, "eqxz", strict=False):
        texts = pc.replace_substring(table["text"], "e", letter)
        pq.write_table(table.set_column(1, "text", texts), path, 10_000, compression="zstd")
        sync(path)
    return paths


def _as_jsonl(releases: Releases, folder: Path) -> Releases:
    """The same records in the same files, as UTF-8."""

    def converted(file: Path) -> Path:
        path = folder / file.parent.name / f"{file.stem}.jsonl"
        path.parent.mkdir(exist_ok=True)
        with path.open("w", encoding="utf-8") as lines:
            for record in pq.ParquetFile(file).read().to_pylist():
                lines.write(json.dumps(record, ensure_ascii=False) + "\n")
        sync(path)  # Or it would be written out during the timed runs.
        return path

    return [[converted(file) for file in files] for files in releases]
