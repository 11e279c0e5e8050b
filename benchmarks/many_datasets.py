"""Whether a recipe's first run takes time in proportion to its datasets.

Each dataset is 20 short texts in one file. Some repeat earlier datasets' texts.
"""

from __future__ import annotations

import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import firstseen
from benchmarks import stream
from benchmarks.harness import Bench, require, timed

DOCUMENTS = 20


def run(bench: Bench) -> None:
    """Time a short recipe before and after a long one."""
    few, many = bench.size((60, 600), (3, 30))
    with bench.scratch() as folder:
        _timed(folder / "warm-up", 6)
        before, long, after = (_timed(folder / str(n), c) for n, c in enumerate([few, many, few]))
    rows = [
        {
            "Time": kind,
            f"Seconds for {few}": (short := (before[kind] + after[kind]) / 2),
            f"Seconds for {many}": long[kind],
            "Ratio": long[kind] / short,
        }
        for kind in long
    ]
    bench.report("many-datasets", "A recipe of tiny datasets", rows)


def _timed(folder: Path, datasets: int) -> dict[str, float]:
    folder.mkdir()
    lines = ['output = "clean"', "[[steps]]", 'method = "fuzzy"']
    for number in range(datasets):
        texts = stream.texts(number * DOCUMENTS, DOCUMENTS)
        pq.write_table(pa.table({"text": texts}), folder / f"{number}.parquet")
        lines += ["[[datasets]]", f'tag = "d{number}"', f'inputs = "{number}.parquet"']
    (folder / "recipe.toml").write_text("\n".join(lines))
    started = time.process_time()
    seconds, _ = timed(firstseen.run, folder / "recipe.toml")
    require(len(list(folder.glob("clean/*/*.parquet"))) == datasets, "each dataset has an output")
    return {"Elapsed": seconds, "CPU": time.process_time() - started}
