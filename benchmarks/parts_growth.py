"""Rows with one instruction of 2,000 words and 10 words of their own: results, time and memory.

More than half of such rows have the very same signature. One in a hundred is a copy of another.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, require, require_linux
from benchmarks.memory import FIXED_BYTES, SMALL, measured
from benchmarks.parts import made_up_texts
from firstseen.runtime.budget import parse_size

_ROWS_PER_GROUP = 500


def run(bench: Bench) -> None:
    """Run `dedup` once at each size. The first run only warms up."""
    require_linux("anonymous memory")
    rows = []
    for count in bench.size((1_000, 10_000, 30_000, 100_000), (500, 1_000)):
        with bench.scratch() as folder:
            is_copy = _write(folder / "rows.parquet", count)
            command = "dedup", folder / "rows.parquet", "--output", folder / "clean"
            seconds, peak = measured(*command, "--memory", SMALL, "--quiet")
            kept = pq.read_table(folder / "clean" / "rows.parquet", columns=["id"])["id"].to_numpy()
        require(not is_copy[kept].any(), "every copy goes")
        rows.append(
            {
                "Rows": count,
                "Copies, all removed": int(is_copy.sum()),
                "Others lost": int((~is_copy).sum()) - len(kept),
                "Seconds": seconds,
                "Microseconds per row": 1e6 * seconds / count,
                "MB": peak / 1e6,
                "Bound, MB": (parse_size(SMALL) + FIXED_BYTES) / 1e6,
            }
        )
    bench.report("growth", f"`dedup --memory {SMALL}` on rows of one long template", rows[1:])


def _write(path: Path, count: int) -> np.ndarray:
    """Write the rows, and say which of them are copies."""
    (instruction,), own = made_up_texts(1, 2_000, seed=1), made_up_texts(count, 10)
    is_copy = np.arange(count) % 100 == 99
    for row in np.flatnonzero(is_copy):
        own[row] = own[np.random.default_rng(row).integers(row)]
    schema = pa.schema({"id": pa.int64(), "text": pa.string()})
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        for first in range(0, count, _ROWS_PER_GROUP):
            texts = [instruction + words for words in own[first : first + _ROWS_PER_GROUP]]
            writer.write_table(pa.table([np.arange(first, first + len(texts)), texts], schema))
    return is_copy
