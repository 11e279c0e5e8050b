"""Rewriting a Parquet file without some of its rows and lines."""

from __future__ import annotations

import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.arrays import Ints
from firstseen.corpus.buffers import gather, offsets_from, offsets_of
from firstseen.corpus.model import Edit, Editor, OnBytes, Sink
from firstseen.corpus.parquet.layout import int96_unit, writer_options
from firstseen.corpus.parquet.reading import steps_of
from firstseen.corpus.parquet.scanning import (
    decoded_bytes,
    decoding,
    opened,
    scan,
    string_dictionaries,
    working_schema,
)
from firstseen.corpus.prefetch import prefetched
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.texts import decoded

_GROUP_BYTES = 32 << 20
_MAX_GROUP_ROWS = 1 << 20
#: Pages are joined before they reach Python, as each write there takes the GIL.
_WRITE_BYTES = 4 << 20
_LF = 10


def rewrite_parquet(
    source: Source,
    sink: Sink,
    edit: Editor,
    columns: Reading,
    read_ahead: bool,
    on_bytes: OnBytes,
    shelf: Shelf | None,
) -> int:
    """Write the edited rows to `sink`, and return how many were read."""
    url = source.url
    with ExitStack() as stack:
        file = stack.enter_context(opened(url))
        if int96_unit(url, file) == "ns":
            stack.close()
            file = stack.enter_context(opened(url, "ns"))
            shelf = None  # What is on it was read in microseconds.
        with decoding(url):
            footer, schema = file.metadata, working_schema(file.schema_arrow)
            options = writer_options(footer, schema)
        groups = _RowGroups(stack.enter_context(_writer(sink, schema, options, footer.metadata)))
        path = steps_of(columns.text_columns[0], schema)

        def edited_tables() -> Generator[tuple[pa.Table, int], None, None]:
            seen, everything = 0, range(footer.num_row_groups)
            for table in scan(url, file, everything, None, columns.batch_bytes, shelf):
                change = edit(seen, len(table))
                seen += len(table)
                with decoding(url):
                    table = _edited(table, change, path)
                yield table, seen

        done = reported = 0
        # A row group is encoded in one go, so the reader needs room for all of the next.
        ahead = _GROUP_BYTES // columns.batch_bytes if read_ahead else 0
        for table, done in stack.enter_context(prefetched(edited_tables(), ahead)):
            groups.add(table)
            reached = source.size * done // max(done, footer.num_rows)
            on_bytes(reached - reported)
            reported = reached
        groups.flush()
    if reported < source.size:
        on_bytes(source.size - reported)
    return done


class _Outlet(io.RawIOBase):
    """Stands between Arrow and a sink that Arrow must not close."""

    def __init__(self, sink: Sink) -> None:
        self.sink: Sink | None = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.sink is not None:
            self.sink.write(data)
        return len(data)


@contextmanager
def _writer(
    sink: Sink, schema: pa.Schema, options: dict[str, Any], metadata: dict[bytes, bytes] | None
) -> Iterator[pq.ParquetWriter]:
    outlet = _Outlet(sink)
    with (
        pa.output_stream(outlet, buffer_size=_WRITE_BYTES) as stream,
        pq.ParquetWriter(stream, schema, **options) as writer,
    ):
        try:
            yield writer
            if metadata:
                writer.add_key_value_metadata(metadata)
        except BaseException:
            # A footer would make the part that was written look like a whole file.
            outlet.sink = None
            raise


class _RowGroups:
    """Collects rows, and writes them a row group at a time."""

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._held: list[pa.RecordBatch] = []
        self._bytes = self._rows = 0
        self._dictionaries = string_dictionaries(writer.schema)
        # Merging dictionaries could overflow narrow indices, or lose the order of categories.
        self._unmergeable = [
            index
            for index, kind in enumerate(writer.schema.types)
            if pa.types.is_dictionary(kind) and (kind.ordered or kind.index_type.bit_width < 32)
        ]
        self._categories: dict[int, pa.Array] = {}

    def add(self, table: pa.Table) -> None:
        """Take rows, and write a row group whenever there are enough."""
        for batch in filter(len, table.to_batches()):
            if not all(self._admits(index, batch.column(index)) for index in self._unmergeable):
                self.flush()
                self._categories = {i: batch.column(i).dictionary for i in self._unmergeable}
            self._held.append(batch)
            self._bytes += decoded_bytes(batch, self._dictionaries)
            self._rows += len(batch)
            if self._bytes >= _GROUP_BYTES or self._rows >= _MAX_GROUP_ROWS:
                self.flush()

    def flush(self) -> None:
        """Write the rows that are held, if any."""
        if self._held:
            self._writer.write_table(pa.Table.from_batches(self._held), self._rows)
        self._held, self._categories = [], {}
        self._bytes = self._rows = 0

    def _admits(self, index: int, values: pa.DictionaryArray) -> bool:
        """Count in a batch's categories, unless this row group cannot have them as well."""
        known = self._categories.setdefault(index, values.dictionary)
        if known.equals(values.dictionary):
            return True
        self._categories[index] = pa.concat_arrays([known, values.dictionary]).unique()
        most = 2 ** (values.type.bit_width - 1) - 1
        return not values.type.ordered and len(self._categories[index]) <= most


def _edited(table: pa.Table, change: Edit, steps: Sequence[str]) -> pa.Table:
    if change.cuts is not None and len(change.cuts):
        index = table.schema.get_all_field_indices(steps[0])[-1]
        chunks, first = [], 0
        for chunk in table.column(index).chunks:
            start, stop = np.searchsorted(change.cuts[:, 0], [first, first + len(chunk)])
            cuts = change.cuts[start:stop] - np.array([first, 0, 0], np.int64)
            chunks.append(_cut_at(chunk, steps[1:], cuts) if len(cuts) else chunk)
            first += len(chunk)
        table = table.set_column(index, table.field(index), pa.chunked_array(chunks))
    return table if change.keep.all() else table.filter(pa.array(change.keep))


def _cut_at(values: pa.Array, steps: Sequence[str], cuts: Ints) -> pa.Array:
    """Cut the strings at a path through structs, keeping every type."""
    if isinstance(values, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(values.type, _cut_at(values.storage, steps, cuts))
    if steps:
        members = [values.field(index) for index in range(values.type.num_fields)]
        index = values.type.get_all_field_indices(steps[0])[-1]
        members[index] = _cut_at(members[index], steps[1:], cuts)
        return pa.StructArray.from_arrays(members, fields=list(values.type), mask=values.is_null())
    plain = decoded(values)
    shorter = _cut(plain.cast(pa.large_binary()), cuts)
    # Unchecked, as a bad record is still among the rows.
    return shorter.cast(plain.type, safe=False).cast(values.type)


def _cut(texts: pa.Array, cuts: Ints) -> pa.Array:
    offsets, data = offsets_of(texts), texts.buffers()[2]
    rows = cuts[:, 0]
    spans = cuts[:, 1:] + offsets[rows, None]
    inside = np.flatnonzero(spans[:, 1] < offsets[rows + 1])
    spans[inside, 1] += np.frombuffer(data, np.uint8)[spans[inside, 1]] == _LF
    left = gather(data, np.concatenate([offsets[:1], spans.ravel(), offsets[-1:]]))
    cut_before = offsets_from(spans[:, 1] - spans[:, 0])
    moved = offsets - offsets[0] - cut_before[np.searchsorted(rows, np.arange(len(offsets)))]
    buffers = [texts.is_valid().buffers()[1], pa.py_buffer(moved), left]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)
