"""Single result files, which appear whole or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.errors import OutputError
from firstseen.pipeline.output.folders import DRAFT, folder_at
from firstseen.pipeline.output.guard import Guard
from firstseen.runtime.tasks import windows

TABLE_SUFFIXES = (".parquet", ".jsonl")
_COPY_BYTES = 8 << 20


def check_result(guard: Guard, url: str, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """Refuse a result file with the wrong suffix, or one that the guard does not allow."""
    if not url.lower().endswith(suffixes):
        raise OutputError(f"{url}: give a file name that ends in {' or '.join(suffixes)}")
    guard.check_file(url, "the file", may_replace=overwrite)


def publish_file(path: Path, url: str) -> None:
    """Copy a finished local file to its place, whole or not at all."""
    parent, _, name = url.rpartition("/")
    folder, draft = folder_at(parent or "/"), f"{DRAFT}-{name}"
    folder.create()
    try:
        with open(path, "rb") as source, folder.writing(draft) as sink:
            shutil.copyfileobj(source, sink, _COPY_BYTES)
        folder.move({draft: name})
    finally:
        folder.remove([draft])


@contextmanager
def staged(url: str) -> Iterator[Path]:
    """A file to write, which appears at `url` only if the block succeeds."""
    with tempfile.TemporaryDirectory(prefix="firstseen-") as scratch:
        path = Path(scratch) / "result"
        yield path
        publish_file(path, url)


def as_records(rows: pa.RecordBatchReader) -> Iterator[list[dict[str, Any]]]:
    """A table's rows as dictionaries, few enough at a time to hold in memory."""
    return (batch[part].to_pylist() for batch in rows for part in windows(len(batch), 1024))


def save_table(rows: pa.RecordBatchReader, url: str) -> None:
    """Write Parquet or JSONL, as the suffix says."""
    with staged(url) as path, open(path, "wb") as file:
        if url.lower().endswith(".parquet"):
            with pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
                for batch in rows:
                    writer.write_batch(batch)
        else:
            encoder = msgspec.json.Encoder()
            for records in as_records(rows):
                file.write(encoder.encode_lines(records))
