"""What comparing parts costs, against `--whole`: time, and the size of the index.

Each contender ingests its releases in this process, with outputs, so no start-up hides the cost.
The made-up documents have no template, and every tenth is a near copy.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import Bench
from firstseen import Settings


def run(bench: Bench) -> None:
    """Race the default and `whole` on each kind of data."""
    rows, scale = [], bench.size(1, 100)
    with bench.scratch() as folder:
        inputs = {
            "25 words, no template": _plain(folder / "short.parquet", 400_000 // scale, 25),
            "400 words, no template": _plain(folder / "long.parquet", 60_000 // scale, 400),
            "prose": corpora.releases_of(bench, "prose"),
        }
        for name, releases in inputs.items():
            contenders = {kind: partial(_ingest, releases, kind) for kind in ("parts", "whole")}
            parts, whole = bench.race(contenders).values()
            rows.append(
                {
                    "Data": name,
                    "Seconds": parts.seconds,
                    "With `--whole`": whole.seconds,
                    "More time, %": 100 * (parts.seconds / whole.seconds - 1),
                    "More CPU time, %": 100 * (parts.cpu_seconds / whole.cpu_seconds - 1),
                    "Larger index, %": 100 * (parts.result / whole.result - 1),
                }
            )
    bench.report("cost", "The cost of comparing parts", rows)


def made_up_texts(count: int, words: int, seed: int = 0) -> list[str]:
    """Texts of random words of letters."""
    chance = np.random.default_rng(seed)
    letters = chance.integers(ord("a"), ord("z") + 1, (30_000, 6), np.uint8)
    vocabulary = np.column_stack([letters, np.full(len(letters), ord(" "), np.uint8)])
    drawn = vocabulary[chance.integers(len(vocabulary), size=(count, words))]
    return [text.tobytes().decode() for text in drawn]


def _plain(path: Path, count: int, words: int) -> corpora.Releases:
    texts = made_up_texts(count, words)
    texts[1::10] = [f"{text}more" for text in texts[::10]]
    pq.write_table(pa.table({"text": texts}), path, row_group_size=count // 16)
    return [[path]]


def _ingest(releases: corpora.Releases, kind: str, folder: Path) -> int:
    index = corpora.ingest_all(releases, Settings(whole=kind == "whole"), folder)
    return sum(path.stat().st_size for path in index.path.rglob("*") if path.is_file())
