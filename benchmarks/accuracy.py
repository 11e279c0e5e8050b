"""What the default preset removes, against exact Jaccard similarity (J) of the same shingles.

Each corpus is ingested release by release, with and without verification. A document's J is that
with the most similar document before it, kept or not.
"""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from benchmarks import corpora
from benchmarks.harness import Bench, Row, require
from benchmarks.jaccard import best_earlier
from firstseen import Settings
from firstseen.arrays import Bools
from firstseen.sketch import shingle_hashes

FLOOR = 0.6
RANGES = {"J ≥ 0.9": (0.9, np.inf), "0.8 to 0.9": (0.8, 0.9), "0.7 to 0.8": (0.7, 0.8)}


def run(bench: Bench) -> None:
    """Judge both variants on both corpora."""
    rows = []
    for name in corpora.NAMES:
        releases = corpora.releases_of(bench, name)
        table = corpora.read(corpora.files_of(releases))
        require(len(table["id"].unique()) == len(table), "ids name documents")
        similarity = best_earlier(*shingle_hashes(table["text"], Settings()), FLOOR)
        for verify in (True, False):
            with bench.scratch() as folder:
                corpora.ingest_all(releases, Settings.preset(verify=verify), folder)
                kept = corpora.read(corpora.outputs_in(folder), ["id"])["id"]
            removed = ~pc.is_in(table["id"], kept.combine_chunks()).to_numpy()
            label = {"Corpus": name, "Verification": "on" if verify else "off"}
            rows.append(label | _judged(removed, similarity))
    title = "Removals, by exact similarity (J) to the closest earlier document"
    bench.report("accuracy", title, rows)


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
