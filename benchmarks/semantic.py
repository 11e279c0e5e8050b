"""The semantic method on given vectors: its memory, and its kept rows beside a plain loop's.

Made-up vectors lie in steps along arcs, so that matches form chains and the order decides which
rows stay. The command reads each vector repeated to a usual length, which changes no cosine. The
plain loop reads it once.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, require, require_linux
from benchmarks.memory import FIXED_BYTES, SMALL, measured
from firstseen.runtime.arrays import Array
from firstseen.runtime.budget import parse_size

THRESHOLD = 0.9
_WIDTH = 32
#: Rows one or two steps apart match, and rows three apart do not.
_STEP_RADIANS, _STEPS = 0.2, 6


def run(bench: Bench) -> None:
    """Measure each size once."""
    require_linux("anonymous memory")
    rows = []
    sizes = bench.size([(20_000, 8_000, 384), (200_000, 5_000, 128)], [(3_000, 1_000, 64)])
    for count, arcs, width in sizes:
        vectors = along_arcs(count, arcs)
        with bench.scratch() as folder:
            source = write(folder / "rows.parquet", np.tile(vectors, width // _WIDTH))
            options = f"--method semantic --embedding-column vector --threshold {THRESHOLD}".split()
            seconds, peak = measured(
                "dedup", source, "--output", folder / "clean", "--memory", SMALL, *options
            )
            kept = pq.read_table(folder / "clean" / source.name, columns=["id"])["id"].to_pylist()
        require(kept == plain_loop(vectors), "the rows of the plain loop are kept")
        rows.append(
            {
                "Rows": count,
                "Length of a vector": width,
                "Kept, as by the plain loop": len(kept),
                "MB": peak / 1e6,
                "Bound, MB": (parse_size(SMALL) + FIXED_BYTES) / 1e6,
                "Seconds": seconds,
            }
        )
    bench.report("semantic", f"`dedup --method semantic --memory {SMALL}`", rows)


def along_arcs(count: int, arcs: int, width: int = _WIDTH) -> Array:
    """Vectors of length 1."""
    random = np.random.default_rng(0)
    planes = np.linalg.qr(random.normal(size=(arcs, width, 2))).Q[random.integers(arcs, size=count)]
    angles = _STEP_RADIANS * random.integers(_STEPS, size=(count, 1))
    return (planes[..., 0] * np.cos(angles) + planes[..., 1] * np.sin(angles)).astype(np.float32)


def write(path: Path, vectors: Array) -> Path:
    """A Parquet file of `id`, `text` and `vector`."""
    ids = pa.array(np.arange(len(vectors)))
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    pq.write_table(pa.table({"id": ids, "text": ids.cast(pa.string()), "vector": column}), path)
    return path


def plain_loop(vectors: Array, threshold: float = THRESHOLD) -> list[int]:
    """The rows that no earlier kept one matches. The vectors have length 1."""
    kept, rows = np.empty_like(vectors), []
    for row, vector in enumerate(vectors):
        if (kept[: len(rows)] @ vector).max(initial=-1) < threshold:
            kept[len(rows)] = vector
            rows.append(row)
    return rows
