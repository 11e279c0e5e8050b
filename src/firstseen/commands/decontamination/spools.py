"""Arrow tables in scratch files, which are written as a stream and read by mapping."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from firstseen.pipeline.output.folders import Sink
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of


def write(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
    """Write a file that gets its name only once it is whole. Returns its digest."""
    draft = draft_of(path)
    try:
        with disk.Writer(draft, create=True) as file:
            sink = Sink(file.write_at)
            with pa.ipc.new_stream(sink, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        disk.rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    return sink.digest.hexdigest()


def read(path: Path) -> pa.Table:
    """The table in a file, with a chunk for each batch that was written."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_stream(file.read_buffer()).read_all()
