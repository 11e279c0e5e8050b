"""What a whole ingest costs at an object store, counted by an S3 server on this machine.

Input and output are both on the store. These are counts, so they do not depend on the machine.
"""

from __future__ import annotations

import io
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Row, require
from firstseen import Index
from tests.s3_server import S3Server

_TEXT_BYTES = 1000


def run(bench: Bench) -> None:
    """Count for each kind of input, with room for copies in the scratch folder and without."""
    rows = bench.size(16_000, 2_000)
    texts = _texts(rows, seed=0)
    wide = {"text": texts} | {f"column {n}": _texts(rows, n + 1, 100) for n in range(20)}
    small = {f"{n}.jsonl": _jsonl([text]) for n, text in enumerate(texts[: bench.size(100, 20)])}
    releases = {
        "JSON Lines": {"a.jsonl": _jsonl(texts)},
        "Parquet": {"a.parquet": _parquet({"text": texts}, rows // 8)},
        "Parquet, 21 columns, 64 KiB pages": {"a.parquet": _parquet(wide, rows // 2)},
        "Small files": small,
    }
    table = []
    with S3Server().running() as server:
        for name, files in releases.items():
            with bench.scratch() as folder:
                table.append({"Input": name, "Scratch": "ample", **_counts(server, files, folder)})
                full = shutil.disk_usage(folder)._replace(free=0)
            with bench.scratch() as folder, mock.patch("shutil.disk_usage", return_value=full):
                table.append({"Input": name, "Scratch": "none", **_counts(server, files, folder)})
    bench.report("stores", "An ingest from S3 to S3, with a budget of 128 MiB", table)


def _counts(server: S3Server, files: Mapping[str, bytes], folder: Path) -> Row:
    bucket = server.new_bucket()
    for name, data in files.items():
        bucket.put(f"in/{name}", data)
    server.requests.clear()
    report = Index.create(folder / "index").ingest(
        f"{bucket.url}/in",
        "release",
        output=f"{bucket.url}/out",
        workers=2,
        memory="128MiB",
    )
    require(report.kept == report.documents > 0, "all of the distinct documents are kept")
    size = sum(map(len, files.values()))
    return {
        "Files": len(files),
        "MB": size / 1e6,
        "Fetches of each byte": server.fetched_bytes("/in/") / size,
        "Requests per file": len(server.requests) / len(files),
    }


def _texts(count: int, seed: int, size: int = _TEXT_BYTES) -> list[str]:
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz     ", np.uint8)
    rows = np.random.default_rng(seed).choice(letters, (count, size))
    return [row.tobytes().decode() for row in rows]


def _jsonl(texts: list[str]) -> bytes:
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def _parquet(columns: Mapping[str, list[str]], group_rows: int) -> bytes:
    sink = io.BytesIO()
    pq.write_table(
        pa.table(columns),
        sink,
        row_group_size=group_rows,
        data_page_size=64 << 10,
        write_batch_size=32,
        use_dictionary=False,
    )
    return sink.getvalue()
