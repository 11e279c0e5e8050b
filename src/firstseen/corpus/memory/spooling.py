"""Streams as tables. A stream can be read only once, and may be larger than memory."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa

#: A stream of up to this size stays in memory.
_HELD_BYTES = 32 << 20


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch], scratch: Path | None) -> pa.Table:
    """All of a stream. A large one is mapped from a file without a name, which goes with it."""
    batches, held, size = iter(batches), [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size > _HELD_BYTES:
            with tempfile.NamedTemporaryFile(prefix="firstseen-", dir=scratch) as file:
                save(schema, chain(held, batches), file.name)
                return mapped(file.name)
    return pa.Table.from_batches(held, schema)


def save(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: str) -> None:
    """Write Arrow's stream format, in which each batch may have dictionaries of its own."""
    with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def mapped(path: str) -> pa.Table:
    """What `save` wrote, without reading it into memory."""
    with pa.memory_map(path) as file:
        return pa.ipc.open_stream(file).read_all()
