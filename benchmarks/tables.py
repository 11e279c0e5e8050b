"""`find_duplicates` on tables in memory, beside `band_keys`, which only hashes their texts."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import corpora
from benchmarks.harness import Bench, require
from firstseen import band_keys, dedup, find_duplicates

_SHORT_TEXTS = 1000
_SHORT_CHARS = 100


def run(bench: Bench) -> None:
    """Time all of the prose, and then a few short texts in a warm process."""
    files = corpora.files_of(corpora.releases_of(bench, "prose"))
    table = corpora.read(files)
    timings = bench.race(
        {
            "`band_keys`, one thread": lambda _: band_keys(table["text"]).size,
            "`find_duplicates`, one worker": lambda _: find_duplicates(table, workers=1).keep.sum(),
            "`find_duplicates`": lambda _: find_duplicates(table).keep.sum(),
        }
    )
    hashing, *finding = timings.values()
    with bench.scratch() as folder:
        kept = dedup(files, output=folder / "clean").kept
    require(all(timing.result == kept for timing in finding), "a table keeps what its files do")
    rows = [
        {
            "Work": name,
            "Seconds": timing.seconds,
            "CPU seconds": timing.cpu_seconds,
            "MB/s": corpora.megabytes(table["text"]) / timing.seconds,
            "Time over `band_keys`": timing.seconds / hashing.seconds,
        }
        for name, timing in timings.items()
    ]
    bench.report("prose", f"An Arrow table of {len(table):,} documents of prose", rows)

    texts = pc.utf8_slice_codeunits(table["text"][:_SHORT_TEXTS], 0, _SHORT_CHARS)
    kinds = {"An Arrow table": pa.table({"text": texts}), "A list of strings": texts.to_pylist()}
    timings = bench.race(
        {name: lambda _, data=data: find_duplicates(data).kept for name, data in kinds.items()}, 21
    )
    rows = [
        {"Data": name, "ms": 1000 * timing.seconds, "CPU ms": 1000 * timing.cpu_seconds}
        for name, timing in timings.items()
    ]
    bench.report("short", f"{len(texts):,} texts of up to {_SHORT_CHARS} characters", rows)
