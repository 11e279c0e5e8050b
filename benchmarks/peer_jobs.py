"""Other tools' whole jobs: `python -m benchmarks.peer_jobs rensa|datatrove FILE... OUTPUT`."""

from __future__ import annotations

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

WORDS, BANDS, ROWS = 5, 16, 8
WORKERS = len(os.sched_getaffinity(0))


def with_rensa(files: list[str], output: Path) -> None:
    """Sign files side by side, and then keep each document that has no candidate."""
    from rensa import RMinHashLSH

    output.mkdir()
    seen, number = RMinHashLSH(0.75, BANDS * ROWS, BANDS), 0
    with ProcessPoolExecutor(WORKERS) as pool:
        for part, (file, signatures) in enumerate(
            zip(files, pool.map(_signed, files), strict=True)
        ):
            keep = []
            for signature in signatures:
                keep.append(not seen.query(signature))
                seen.insert(number := number + 1, signature)
            kept = pq.ParquetFile(file).read().filter(keep)
            pq.write_table(kept, output / f"{part}.parquet", compression="zstd")


def _signed(file: str) -> list[Any]:
    from rensa import RMinHash

    signatures = []
    for text in pq.ParquetFile(file).read(["text"])["text"].to_pylist():
        words = text.lower().split()
        starts = range(max(len(words) - WORDS, 0) + 1)
        signatures.append(RMinHash(BANDS * ROWS, 42))
        signatures[-1].update([" ".join(words[at : at + WORDS]) for at in starts])
    return signatures


def with_datatrove(files: list[str], output: Path) -> None:
    """Its four stages, with its own text cleaning and English tokenizer."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.writers import ParquetWriter

    root, work = os.path.commonpath(files), output.with_name("work")
    work.mkdir()
    (work / "paths").write_text("".join(f"{os.path.relpath(file, root)}\n" for file in files))
    signatures, buckets, removed = (
        str(work / name) for name in ("signatures", "buckets", "removed")
    )
    config = minhash.MinhashConfig(n_grams=WORDS, num_buckets=BANDS, hashes_per_bucket=ROWS)
    reader, writer = (
        ParquetReader(root, paths_file=str(work / "paths")),
        ParquetWriter(str(output), compression="zstd"),
    )
    stages = [
        ([reader, minhash.MinhashDedupSignature(signatures, config=config)], len(files)),
        ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], BANDS),
        ([minhash.MinhashDedupCluster(buckets, removed, config=config)], 1),
        ([reader, minhash.MinhashDedupFilter(removed), writer], len(files)),
    ]
    for number, (pipeline, tasks) in enumerate(stages):
        logs = str(work / f"logs-{number}")
        LocalPipelineExecutor(pipeline, tasks=tasks, workers=WORKERS, logging_dir=logs).run()


if __name__ == "__main__":
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    peer, *inputs, folder = sys.argv[1:]
    {"rensa": with_rensa, "datatrove": with_datatrove}[peer](inputs, Path(folder))
