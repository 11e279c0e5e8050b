"""How many of an index's files are mapped or open at once, in a large ingest on many workers.

Linux allows a process 65,530 mappings. The counts are sampled from /proc.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, require, require_linux
from firstseen import Index, Settings

BANDS, WORKERS = 17, 64


def run(bench: Bench) -> None:
    """Ingest bare keys, of which a tenth are copies."""
    require_linux("mappings")
    documents = bench.size(16_000_000, 300_000)
    distinct = documents - documents // 10
    keys = np.random.default_rng(0).integers(0, 1 << 64, (documents, BANDS), np.uint64)
    keys[distinct:] = keys[: documents - distinct]
    most_mapped = most_open = 0
    with bench.scratch() as folder, ThreadPoolExecutor(1) as thread:
        index = Index.create(folder / "index", Settings.for_keys(bands=BANDS))
        ingest = thread.submit(index.ingest_keys, keys, "a", workers=WORKERS, memory="8GiB")
        while wait([ingest], 0.01).not_done:
            most_mapped = max(most_mapped, Path("/proc/self/maps").read_text().count(str(folder)))
            most_open = max(most_open, _open_below(folder))
        require(ingest.result().kept == distinct, "just the copies go")
    row = {"Documents": documents, "Most mappings": most_mapped, "Most open files": most_open}
    bench.report("mappings", f"`ingest_keys` with {BANDS} bands on {WORKERS} workers", [row])


def _open_below(folder: Path) -> int:
    count = 0
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            count += os.readlink(f"/proc/self/fd/{name}").startswith(str(folder))
    return count
