"""`band_keys` on the lines of prose, beside the same call at an older commit, on one thread.

Each side is a process of its own, which reports the median of its calls. The two take turns.
"""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import firstseen
from benchmarks import corpora
from benchmarks.harness import Bench, require
from benchmarks.startup import RELEASED, unpack

_SCRIPT = """
import statistics, sys, timeit
import pyarrow.parquet as pq, xxhash
from firstseen import band_keys
texts = pq.read_table(sys.argv[1])["text"]
digest = xxhash.xxh3_64_hexdigest(band_keys(texts).tobytes())
print(statistics.median(timeit.repeat(lambda: band_keys(texts), number=1, repeat=5)), digest)
"""


def run(bench: Bench) -> None:
    """Time both sources on lines of 50 to 200 bytes."""
    texts = corpora.read(corpora.releases_of(bench, "prose")[0])["text"]
    lines = pc.list_flatten(pc.split_pattern(texts, "\n"))
    lines = lines.filter((pc.binary_length(lines).to_numpy() - 50).astype("uint32") <= 150)
    with bench.scratch() as folder:
        pq.write_table(pa.table({"text": lines}), folder / "lines.parquet")
        unpack(RELEASED, folder / "older")
        sources = folder / "older/src", Path(firstseen.__file__).parents[1]
        runs = [[_timed(source, folder) for source in sources] for _ in range(bench.repeats(3))]
    require(len({digest for run in runs for _, digest in run}) == 1, "the keys are the same")
    older, now = (median(seconds for seconds, _ in side) for side in zip(*runs, strict=True))
    size = corpora.megabytes(lines)
    row = {
        "Bytes per line": 1e6 * size / len(lines),
        f"MB/s at {RELEASED}": size / older,
        "MB/s now": size / now,
        "Times as fast": older / now,
    }
    bench.report("short-texts", "`band_keys` on short texts", [row])


def _timed(source: Path, folder: Path) -> tuple[float, str]:
    command = [sys.executable, "-c", _SCRIPT, folder / "lines.parquet"]
    environment = os.environ | {"PYTHONPATH": str(source)}
    seconds, digest = subprocess.check_output(command, env=environment, text=True).split()
    return float(seconds), digest
