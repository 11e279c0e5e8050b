"""`ingest_keys` beside datasketch's LSHBloom and its resident LSH table, each on one thread.

Each takes the releases in turn, once. datasketch has no batch lookup, so each document is looked
up and then inserted. It starts from ready MinHash objects of 128 slots and cuts the bands itself;
`ingest_keys` starts from 64 bits of each band. The table is never saved, and its size is what
`tracemalloc` counts in a separate pass. The Bloom filters are mapped files, synced after each
release and sized for the first quarter of the stream; their bytes are per document of that quarter.
"""

from __future__ import annotations

import importlib.util
import tracemalloc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from datasketch import LeanMinHash, MinHashLSH, MinHashLSHBloom

from benchmarks import stream
from benchmarks.harness import Bench, Row, log, require, timed
from firstseen import Index, Settings
from firstseen.runtime.arrays import Bools, Words

SLOTS, BANDS, RELEASES = 128, 16, 4
WORDS = SLOTS // 2  # A slot has 32 bits.
FALSE_POSITIVES_PER_FILTER = 1e-5
OURS, TABLE, BLOOM = "`ingest_keys`", "datasketch `MinHashLSH`", "datasketch `MinHashLSHBloom`"


def run(bench: Bench) -> None:
    """Compare speed, size and false removals."""
    each = bench.size(25_000, 1_000)
    with bench.scratch() as folder:
        rows = _compared(folder, each)
    title = (
        f"{RELEASES} releases of {each:,} documents on one thread. The Bloom filters have room "
        f"for the first, at {FALSE_POSITIVES_PER_FILTER:g} false positives each"
    )
    bench.report("lsh", title, rows)


def _compared(folder: Path, each: int) -> list[Row]:
    index, table = Index.create(folder / "index", Settings.for_keys(BANDS)), _new_table()
    bloom = _new_bloom(folder / "bloom", int(stream.is_new(0, each).sum()))
    seconds = dict.fromkeys([OURS, TABLE, BLOOM] if bloom else [OURS, TABLE], 0.0)
    false_removals: dict[str, Row] = {name: {} for name in seconds}
    for number in range(RELEASES):
        start = number * each
        signatures, is_new = stream.keys(start, each, WORDS), stream.is_new(start, each)
        keys, minhashes = signatures[:, :: WORDS // BANDS].copy(), _minhashes(signatures)
        taken, report = timed(index.ingest_keys, keys, str(number), workers=1)
        outcomes = {OURS: (taken, report.keep), TABLE: timed(_tabled, table, minhashes, start)}
        if bloom:
            outcomes[BLOOM] = timed(_filtered, bloom, minhashes)
        for name, (taken, keep) in outcomes.items():
            require(not keep[~is_new].any(), f"{name} removes every repeat")
            require(name == BLOOM or keep[is_new].all(), f"{name} keeps every new document")
            seconds[name] += taken
            share = 100 * float(np.mean(~keep[is_new]))
            false_removals[name][f"% falsely removed, release {number + 1}"] = share

    sizes = {
        OURS: index.status().bytes_per_document,
        TABLE: _table_bytes(_minhashes(stream.keys(0, each, WORDS))) / each,
        BLOOM: sum(file.stat().st_size for file in folder.glob("bloom/*")) / each,
    }
    return [
        {
            "Index": name,
            "Documents/s": RELEASES * each / taken,
            "Bytes per document": sizes[name],
            **false_removals[name],
        }
        for name, taken in seconds.items()
    ]


def _minhashes(signatures: Words) -> list[Any]:
    rows = signatures.view(np.uint32)
    return [LeanMinHash(seed=1, hashvalues=row, scheme="affine32") for row in rows]


def _new_table() -> Any:
    return MinHashLSH(num_perm=SLOTS, params=(BANDS, SLOTS // BANDS))


def _new_bloom(folder: Path, capacity: int) -> Any:
    if not importlib.util.find_spec("pybloomfilter"):
        log("LSHBloom is left out: it needs `pip install 'datasketch[bloom]'`, and a C compiler")
        return None
    return MinHashLSHBloom(
        num_perm=SLOTS,
        params=(BANDS, SLOTS // BANDS),
        n=capacity,
        fp=FALSE_POSITIVES_PER_FILTER,
        save_dir=str(folder),
    )


def _tabled(table: Any, minhashes: Sequence[Any], start: int) -> Bools:
    keep = []
    for position, minhash in enumerate(minhashes, start):
        keep.append(not table.query(minhash))
        table.insert(position, minhash, check_duplication=False)
    return np.array(keep)


def _filtered(bloom: Any, minhashes: Sequence[Any]) -> Bools:
    keep = []
    for minhash in minhashes:
        keep.append(not bloom.query(minhash))
        bloom.insert(minhash)
    bloom.sync()
    return np.array(keep)


def _table_bytes(minhashes: Sequence[Any]) -> int:
    tracemalloc.start()
    try:
        table = _new_table()
        for position, minhash in enumerate(minhashes):
            table.insert(position, minhash)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
