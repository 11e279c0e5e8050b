"""Rewriting a Parquet file without some of its rows and lines."""

from __future__ import annotations

import io
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.corpus.files import Rewriting
from firstseen.corpus.model import Sink
from firstseen.corpus.parquet.layout import (
    int96_unit,
    with_annotations,
    writer_options,
    written_metadata,
)
from firstseen.corpus.parquet.scanning import opened, scan
from firstseen.corpus.table_files import TableEditor, decoding
from firstseen.corpus.texts.arrow_types import decoded_bytes, string_dictionaries, working_schema

_GROUP_BYTES = 32 << 20
_MAX_GROUP_ROWS = 1 << 20
#: Each column of each held batch takes memory besides its data.
_MAX_HELD_ARRAYS = 1 << 16
#: Pages are joined before they reach Python, as each write there takes the GIL.
_WRITE_BYTES = 4 << 20


def rewrite(rewriting: Rewriting) -> None:
    """Write the edited rows, stored as the file stores them."""
    url, shelf = rewriting.source.url, rewriting.shelf
    with ExitStack() as stack:
        file = stack.enter_context(opened(url, whole=True))
        if int96_unit(url, file) == "ns":
            stack.close()
            file = stack.enter_context(opened(url, "ns"))
            shelf = None  # What is on it was read in microseconds.

        def tables(names: list[str] | None) -> Generator[pa.Table, None, None]:
            groups, size = range(file.num_row_groups), rewriting.reading.batch_bytes
            return scan(url, file, groups, names, size, None if names else shelf, rewriting.scratch)

        footer = file.metadata
        editor = TableEditor(rewriting, "Parquet", file.schema_arrow, footer.num_rows, tables)
        with decoding(url, "Parquet"):
            schema = editor.schema_of(working_schema(file.schema_arrow))
            options, metadata = writer_options(footer, schema), written_metadata(file, editor)
        tail = io.BytesIO()
        with _writer(rewriting.sink, tail, schema, options) as writer:
            # Row groups are encoded on this thread alone, as the footer needs their places.
            row_groups = _RowGroups(writer)
            editor.run(row_groups.add)
            row_groups.flush()
            if metadata:
                writer.add_key_value_metadata(metadata)
        rewriting.sink.write(with_annotations(tail.getvalue(), footer))


class _Outlet(io.RawIOBase):
    """Stands between Arrow and a sink that Arrow must not close."""

    def __init__(self, sink: Sink) -> None:
        self.sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.sink.write(data)
        return len(data)


@contextmanager
def _writer(
    sink: Sink, tail: Sink, schema: pa.Schema, options: dict[str, Any]
) -> Iterator[pq.ParquetWriter]:
    """A writer whose footer goes to `tail`, so a failed write never looks like a whole file."""
    outlet = _Outlet(sink)
    with (
        pa.output_stream(outlet, buffer_size=_WRITE_BYTES) as stream,
        pq.ParquetWriter(stream, schema, **options) as writer,
    ):
        try:
            yield writer
            stream.flush()
        finally:
            outlet.sink = tail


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
            is_full = self._bytes >= _GROUP_BYTES or self._rows >= _MAX_GROUP_ROWS
            if is_full or len(self._held) * batch.num_columns >= _MAX_HELD_ARRAYS:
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
