"""Rewriting an Arrow stream or file as one of the same kind, codec, schema and metadata."""

from __future__ import annotations

import io
from collections.abc import Generator
from functools import partial

import pyarrow as pa

from firstseen.corpus.arrow.outline import decoding, outline_of
from firstseen.corpus.arrow.scanning import scan
from firstseen.corpus.model import Edit, Editor, Means, Sink
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile
from firstseen.corpus.tables.editing import edited, edited_schema
from firstseen.runtime.crew import Job, spread


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the edited rows to `sink`."""
    outline = outline_of(source)
    total, no_rows = outline.first_rows[-1], edit(0, 0)
    with decoding(source.url):
        schema = edited_schema(outline.schema, no_rows)

    def apply(table: pa.Table, change: Edit, seen: int) -> tuple[pa.Table, int]:
        with decoding(source.url):
            table = edited(table, change, reading)
            return table if table.schema == schema else table.cast(schema), seen

    def jobs() -> Generator[Job[tuple[pa.Table, int]], None, None]:
        seen = 0
        for table in scan(source, range(total), [], reading.batch_bytes):
            change = edit(seen, len(table))
            seen += len(table)
            size = table.get_total_buffer_size() + change.nbytes
            yield Job(size, partial(apply, table, change, seen))

    # Arrow writes each buffer by itself, so a table's are joined before they go to the sink.
    pending = io.BytesIO()
    writer = _writer(source, pending, schema)
    with spread(jobs()) as tables:
        for table, done in tables:
            for batch in filter(len, table.to_batches()):
                writer.write_batch(batch)
            sink.write(pending.getvalue())
            pending.seek(0)
            pending.truncate()
            yield done, source.size * done // total
    writer.close()
    sink.write(pending.getvalue())


def _writer(source: Source, target: io.BytesIO, schema: pa.Schema) -> pa.RecordBatchStreamWriter:
    outline = outline_of(source)
    options = pa.ipc.IpcWriteOptions(
        compression=outline.codec, use_threads=False, emit_dictionary_deltas=outline.has_deltas
    )
    if outline.is_stream:
        return pa.ipc.new_stream(target, schema, options=options)
    with StoredFile(source.url, scattered=True) as file, decoding(source.url):
        # Older versions of PyArrow neither read nor write the footer's own metadata.
        metadata = getattr(pa.ipc.open_file(file), "metadata", None)
    if metadata:
        return pa.ipc.new_file(target, schema, options=options, metadata=metadata)
    return pa.ipc.new_file(target, schema, options=options)
