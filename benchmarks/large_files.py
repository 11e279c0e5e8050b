"""One large file, ingested by two workers and by one, in three formats.

The file is all of prose three times, with a letter changed each time. Inputs are in the page
cache. Outputs are synced, and must be the same size with either number of workers.
"""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import Bench, Row, require, sync
from firstseen import Index

ENDINGS = ("jsonl", "jsonl.zst", "parquet")
ROWS_PER_GROUP = 10_000


def run(bench: Bench) -> None:
    """Measure each format."""
    prose = corpora.read(corpora.files_of(corpora.releases_of(bench, "prose")))
    table = pa.concat_tables(
        prose.set_column(1, "text", pc.replace_substring(prose["text"], "e", letter))
        for letter in bench.size("eqx", "e")
    )
    rows = []
    for ending in ENDINGS:
        with bench.scratch() as folder:
            rows.append(_row(bench, _write(table, folder / f"large.{ending}")))
    title = f"One file of {corpora.megabytes(table['text']):.0f} MB of text, two workers and one"
    bench.report("large-files", title, rows)


def _row(bench: Bench, path: Path) -> Row:
    one, two = bench.race({str(n): partial(_ingest, path, n) for n in (1, 2)}).values()
    require(one.result == two.result, "the workers do not change the output's size")
    return {
        "Format": f"`{''.join(path.suffixes)}`",
        "MB stored": path.stat().st_size / 1e6,
        "Seconds, 1 worker": one.seconds,
        "Seconds, 2 workers": two.seconds,
        "CPUs busy, 2 workers": two.cpu_seconds / two.seconds,
        "Times as fast": one.seconds / two.seconds,
    }


def _ingest(path: Path, workers: int, folder: Path) -> int:
    """Gives the size of the output, as reading it would count towards the time."""
    Index(folder / "index").ingest(path, "large", output=folder / "clean", workers=workers)
    return (folder / "clean" / path.name).stat().st_size


def _write(table: pa.Table, path: Path) -> Path:
    if path.suffix == ".parquet":
        pq.write_table(table, path, ROWS_PER_GROUP, compression="zstd")
    else:
        with pa.output_stream(path) as stream:  # It takes the codec from the name.
            for batch in table.to_batches(ROWS_PER_GROUP):
                lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in batch.to_pylist())
                stream.write("".join(lines).encode())
    sync(path)  # Or it would be written out during the timed runs.
    return path
