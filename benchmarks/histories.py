"""Whether a history of many datasets makes each of them dearer.

Each dataset is 20 short texts in one file, with an output. Some repeat earlier datasets' texts.
`refresh` follows the withdrawal of the first, and is timed once for each length of history.
`lookup` is of one text, on an `Index` that has been used before, and on a new one.
"""

from __future__ import annotations

from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import stream
from benchmarks.harness import Bench, require, timed
from firstseen import Index

DOCUMENTS = 20


def run(bench: Bench) -> None:
    """Measure both operations at both lengths."""
    short, long = bench.size((100, 1000), (5, 20))
    with bench.scratch() as folder:
        _measured(folder / "warm-up", 3)
        few, many = (_measured(folder / str(count), count) for count in (short, long))
    rows = [
        {
            "Work": work,
            f"ms at {short:,} datasets": 1000 * few[work],
            f"ms at {long:,}": 1000 * many[work],
            "Ratio": many[work] / few[work],
        }
        for work in few
    ]
    bench.report("histories", "Long histories", rows)


def _measured(folder: Path, datasets: int) -> dict[str, float]:
    folder.mkdir()
    index = Index(folder / "index")
    for number in range(datasets):
        source = folder / f"{number}.parquet"
        pq.write_table(pa.table({"text": stream.texts(number * DOCUMENTS, DOCUMENTS)}), source)
        index.ingest(source, str(number), output=folder / "clean" / str(number))
    text = stream.texts(DOCUMENTS, 1)
    require(index.lookup(text)["seen"][0].as_py(), "the text is found")
    seconds = {
        "`lookup`": median(timed(index.lookup, text)[0] for _ in range(51)),
        "`lookup`, new `Index`": median(timed(Index(index.path).lookup, text)[0] for _ in range(5)),
    }
    index.withdraw("0")
    seconds["`refresh`"], report = timed(index.refresh)
    require(len(report.datasets) == datasets - 1 and not report.stale, "all are refreshed")
    return seconds
