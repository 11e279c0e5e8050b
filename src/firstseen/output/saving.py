"""Result files: where they may go, and putting them there whole."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.corpus.locations import entry_at
from firstseen.datasets import removal_log
from firstseen.datasets.records import load_sources
from firstseen.errors import OutputError
from firstseen.operations.request import location
from firstseen.output.guard import lies_in, real
from firstseen.store.snapshot import Snapshot

TABLE_SUFFIXES = (".parquet", ".jsonl")
_LINES_AT_ONCE = 1 << 14


def destination(snapshot: Snapshot, output: str, suffixes: tuple[str, ...], overwrite: bool) -> str:
    """The url for a result. Not even `overwrite` allows one that the index or a dataset needs."""
    url = location(output)
    if not url.lower().endswith(suffixes):
        raise OutputError(f"{output}: give a file name that ends in {' or '.join(suffixes)}")
    if harm := _harm(snapshot, url):
        raise OutputError(f"{url} is {harm}; choose another place")
    if not corpus.is_local(url):
        corpus.file_system(url, writing=True)
    elif os.path.isdir(url):
        raise OutputError(f"{url} is a folder; give the name of a file")
    else:
        holder = next(parent for parent in Path(url).parents if parent.exists())
        if not holder.is_dir() or not os.access(holder, os.W_OK):
            raise OutputError(f"{holder} is not a writable folder; choose another place")
    if not overwrite and entry_at(url):
        raise OutputError(f"{url} exists; choose another name, or give --overwrite")
    return url


@contextmanager
def staged(url: str) -> Iterator[Path]:
    """A file to write, which appears at `url` only if the block succeeds."""
    with tempfile.TemporaryDirectory(prefix="firstseen-") as scratch:
        path = Path(scratch) / "result"
        yield path
        removal_log.publish(path, url)


def save_table(rows: pa.RecordBatchReader, url: str) -> None:
    """Write Parquet or JSONL, as the suffix says."""
    with staged(url) as path, open(path, "wb") as file:
        if url.lower().endswith(".parquet"):
            with pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
                for batch in rows:
                    writer.write_batch(batch)
        else:
            encoder = msgspec.json.Encoder()
            for batch in rows:
                for first in range(0, len(batch), _LINES_AT_ONCE):
                    file.write(encoder.encode_lines(batch.slice(first, _LINES_AT_ONCE).to_pylist()))


def _harm(snapshot: Snapshot, url: str) -> str | None:
    if lies_in(url, str(snapshot.root)):
        return "inside the index"
    target = real(url)
    for dataset in snapshot.manifest.datasets:
        if dataset.output and lies_in(url, dataset.output):
            return f"inside the output of dataset {dataset.tag!r}"
        if dataset.removal_log and real(dataset.removal_log) == target:
            return f"the removal log of dataset {dataset.tag!r}"
        for file in load_sources(snapshot, dataset).files:
            if real(corpus.join(dataset.source_root or "", file.path)) == target:
                return f"an input of dataset {dataset.tag!r}"
    return None
