"""What the default preset removes, against exact Jaccard similarity (J) of the same shingles.

Each corpus is ingested release by release, under each rule and without verification. A document's
J is that with the most similar *kept* document before it.

"Drift" is made up: 300 pages of 400 words in 24 releases. Each time, a page loses its first 0, 8,
16 or 24 words, and gains as many at its end.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks import corpora
from benchmarks.harness import Bench, Row, require
from benchmarks.jaccard import best_earlier
from firstseen import Settings
from firstseen.methods.sketch.stages import shingle_hashes
from firstseen.runtime.arrays import Bools

FLOOR = 0.6
RANGES = {"J ≥ 0.9": (0.9, np.inf), "0.8 to 0.9": (0.8, 0.9), "0.7 to 0.8": (0.7, 0.8)}


VARIANTS = {
    "`kept`": Settings(whole=True),
    "`seen`": Settings(rule="seen", whole=True),
    "`--no-verify`": Settings.preset(verify=False),
}


def run(bench: Bench) -> None:
    """Judge each variant on each corpus."""
    with bench.scratch() as folder:
        inputs = {name: corpora.releases_of(bench, name) for name in corpora.NAMES}
        inputs["drift"] = _drifting(folder, bench.size(300, 20))
        rows = [row for name, releases in inputs.items() for row in _rows(bench, name, releases)]
    title = "Removals, by exact similarity (J) to the closest earlier document that is kept"
    bench.report("accuracy", title, rows)


def _rows(bench: Bench, name: str, releases: corpora.Releases) -> Iterator[Row]:
    table = corpora.read(corpora.files_of(releases))
    require(len(table["id"].unique()) == len(table), "ids name documents")
    offsets, hashes = shingle_hashes(table["text"], Settings())
    for variant, settings in VARIANTS.items():
        with bench.scratch() as folder:
            corpora.ingest_all(releases, settings, folder)
            kept_ids = corpora.read(corpora.outputs_in(folder), ["id"])["id"]
        kept = pc.is_in(table["id"], kept_ids.combine_chunks()).to_numpy()
        similarity = best_earlier(offsets, hashes, kept, FLOOR)
        yield {"Corpus": name, "Rule": variant} | _judged(~kept, similarity)


def _drifting(folder: Path, pages: int, words: int = 400, releases: int = 24) -> corpora.Releases:
    chance = np.random.default_rng(0)
    streams = chance.integers(10**9, size=(pages, words + 24 * releases)).astype(str)
    starts, files = np.zeros(pages, int), []
    for release in range(releases):
        texts = [
            " ".join(stream[at : at + words]) for stream, at in zip(streams, starts, strict=True)
        ]
        ids = [f"{release}/{page}" for page in range(pages)]
        files.append([folder / f"{release:02}.parquet"])
        pq.write_table(pa.table({"id": ids, "text": texts}), files[-1][0])
        starts += 8 * chance.integers(4, size=pages)
    return files


def _judged(removed: Bools, similarity: NDArray[np.float64]) -> Row:
    row: Row = {
        "Removed": int(removed.sum()),
        f"Of those, J < {FLOOR}": _share(similarity[removed] < FLOOR),
    }
    for label, (low, high) in RANGES.items():
        row[f"Removed at {label}"] = _share(removed[(low <= similarity) & (similarity < high)])
    return row


def _share(flags: Bools) -> str:
    return f"{flags.mean():.2%} ({flags.sum():,} of {len(flags):,})" if len(flags) else "none"
