"""Arrow IPC streams and files. Feather is another name for the second.

A local one is mapped, and its data is not copied. A piece's `start` and `stop` count rows.
"""

from __future__ import annotations

import functools
import io
import mmap
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.files import Rewriting
from firstseen.corpus.locations import is_local, reaching
from firstseen.corpus.model import MAX_BATCH_ROWS, Batch, ColumnError, Piece
from firstseen.corpus.reading import BATCH_BYTES, Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile
from firstseen.corpus.table_files import Scan, TableEditor, changes_anyway, decoding, with_shares
from firstseen.corpus.tables.batches import batch_of, check_schema, paths_to_read, steps_of
from firstseen.corpus.texts.arrow_types import (
    python_values,
    string_dictionaries,
    working_schema,
    working_type,
)

_FILE_MAGIC, _OLD_FEATHER_MAGIC = b"ARROW1", b"FEA1"
#: PyArrow does not tell the codec. A compressed buffer starts with its size in eight bytes, of
#: which the last are zero, and then has its codec's magic number.
_COMPRESSED = re.compile(rb"\0\0\0(?:(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lz4>\x04\x22\x4d\x18))")
_HEAD_BYTES = 1 << 20
#: Every piece passes the record batches before it.
_MAX_PIECES = 64
_BYTES_OF_STRING = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}


class Outline(NamedTuple):
    """What a file is like. `metadata` is that of its footer."""

    is_stream: bool
    schema: pa.Schema
    metadata: dict[bytes, bytes] | None
    codec: str | None
    rows: int


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the schema, and cut the file into equal ranges of rows if passing rows is free."""
    outline = outline_of(source)
    if not (rows := outline.rows):
        return [Piece(source, source.size)]
    with decoding(source.url, "Arrow"):
        check_schema(working_schema(outline.schema), reading, source.url)
        if reading.mode == "plain":
            _check_cuttable(outline, reading.text_columns[0])
    is_mapped = is_local(source.url) and not outline.codec
    count = max(1, min(source.size // piece_bytes, rows, _MAX_PIECES)) if is_mapped else 1
    return [
        Piece(source, source.size * stop // rows - source.size * start // rows, start, stop, start)
        for start, stop in pairwise(rows * number // count for number in range(count + 1))
    ]


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """From the first of the rows to the last."""
    return {Piece(source, 0, rows[0], rows[-1] + 1, rows[0]): list(rows)} if len(rows) else {}


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece."""
    source, rows, first_row = piece.source, range(piece.start, piece.stop), piece.first_row
    if not rows:
        return
    schema = outline_of(source).schema
    with decoding(source.url, "Arrow"):
        check_schema(working_schema(schema), reading, source.url)
        names = [steps[0] for steps in paths_to_read(schema, reading)]
        tables = _scan(source, rows, batch_bytes, names)
        for table, share in with_shares(tables, len(rows), piece.size):
            yield batch_of(table, schema, reading, first_row)._replace(stored_bytes=share)
            first_row += len(table)


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """Each row as a dictionary."""
    with decoding(source.url, "Arrow"):
        for table in _scanner(source)(None):
            yield from python_values(table)


def must_rewrite(source: Source) -> bool:
    """Whether a file changes even though it loses nothing."""
    outline = outline_of(source)
    return changes_anyway(source, outline.schema, outline.rows, _scanner(source))


def rewrite(rewriting: Rewriting) -> None:
    """Write a stream or a file of the same kind, codec, schema and metadata."""
    outline, sink = outline_of(rewriting.source), rewriting.sink
    scan = _scanner(rewriting.source, rewriting.reading.batch_bytes)
    editor = TableEditor(rewriting, "Arrow", outline.schema, outline.rows, scan)
    schema = editor.schema_of(outline.schema)
    # Arrow writes each buffer by itself, so a table's are joined before they go to the sink.
    pending = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression=outline.codec, use_threads=False)
    start = pa.ipc.new_stream if outline.is_stream else pa.ipc.new_file
    footer = {"metadata": outline.metadata} if outline.metadata else {}
    writer = start(pending, schema, options=options, **footer)

    def write(table: pa.Table) -> None:
        for batch in filter(len, table.to_batches()):
            copy = pa.record_batch(list(map(_compact, batch.columns)), batch.schema)
            writer.write_batch(copy if copy.schema == schema else copy.cast(schema))
        sink.write(pending.getvalue())
        pending.seek(0)
        pending.truncate()

    editor.run(write)
    writer.close()
    sink.write(pending.getvalue())


@functools.lru_cache(maxsize=16)
def outline_of(source: Source) -> Outline:
    """The outline, which every piece of a file needs."""
    with _opened(source.url) as (file, release_pages), decoding(source.url, "Arrow"):
        head = file.read(_HEAD_BYTES)
        if head.startswith(_OLD_FEATHER_MAGIC):
            raise ColumnError("this is Feather version 1; save it again as version 2")
        is_stream, codec = not head.startswith(_FILE_MAGIC), _COMPRESSED.search(head)
        reader, _ = _reader(file, is_stream, [])
        # Rows are counted by decoding one column, and a narrow one is cheapest.
        kinds = reader.schema.types
        narrow = [index for index, kind in enumerate(kinds) if pa.types.is_primitive(kind)]
        rows = 0
        for batch in _reader(file, is_stream, narrow[:1] or [0][: len(kinds)])[1]:
            rows += len(batch)
            release_pages()
        if is_stream and file.read(1):
            raise ColumnError("more data follows the end of the stream; save each on its own")
        # Older versions of PyArrow neither read nor write the footer's own metadata.
        metadata = getattr(reader, "metadata", None)
        return Outline(is_stream, reader.schema, metadata, codec and codec.lastgroup, rows)


def _compact(values: pa.Array) -> pa.Array:
    """A copy without the bytes of removed rows.

    Arrow would pad a slice with the bytes that follow it, and write all the values of a list view.
    """
    if "list_view<" in str(values.type):
        return pa.array(values.to_pylist(), values.type)
    return pa.concat_arrays([values])


@contextmanager
def _opened(url: str) -> Iterator[tuple[pa.NativeFile, Callable[[], None]]]:
    """A file, and a function after which the pages read so far stop counting as our memory."""
    with StoredFile(url, scattered=True) as stored:
        if not (is_local(url) and stored.size):
            yield pa.PythonFile(stored, mode="r"), lambda: None
            return
    with reaching(url), open(url, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    # The mapping ends with the last array that points into it.
    yield pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)


def _reader(
    file: pa.NativeFile, is_stream: bool, columns: list[int]
) -> tuple[Any, Iterator[pa.RecordBatch]]:
    """A reader of some columns (all, if none is listed), and its record batches."""
    file.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    if is_stream:
        reader = pa.ipc.open_stream(file, options=options)
        return reader, iter(reader)
    reader = pa.ipc.open_file(file, options=options)
    return reader, map(reader.get_batch, range(reader.num_record_batches))


def _scanner(source: Source, table_bytes: int = BATCH_BYTES) -> Scan:
    return functools.partial(_scan, source, range(outline_of(source).rows), table_bytes)


def _scan(
    source: Source, rows: range, table_bytes: int, names: list[str] | None
) -> Generator[pa.Table, None, None]:
    """The named columns (None for all) of some rows, in tables of about `table_bytes`.

    The tables have `working_type`s, and where they end depends on the data alone.
    """
    outline = outline_of(source)
    columns = [index for index, name in enumerate(outline.schema.names) if name in (names or ())]
    held: list[pa.RecordBatch] = []
    size = count = before = 0
    with _opened(source.url) as (file, release_pages), decoding(source.url, "Arrow"):
        for batch in _reader(file, outline.is_stream, columns)[1]:
            batch.validate()
            part = batch[max(0, rows.start - before) : rows.stop - before]
            for step, step_size in _steps(part, table_bytes) if len(part) else ():
                if held and (size + step_size > table_bytes or count + len(step) > MAX_BATCH_ROWS):
                    yield pa.Table.from_batches(held)
                    release_pages()
                    held, size, count = [], 0, 0
                held.append(step)
                size += step_size
                count += len(step)
            if (before := before + len(batch)) >= rows.stop:
                break
        if held:
            yield pa.Table.from_batches(held)


def _steps(batch: pa.RecordBatch, step_bytes: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Slices of `working_type`s, with their sizes. Only a single row exceeds `step_bytes`."""
    # Arrow trusts a file's offsets, and a damaged one would crash the process. Invalid UTF-8 is
    # left for later, as it spoils only its own record.
    for values in batch.columns:
        values.view(_without_strings(values.type)).validate(full=True)
    schema = working_schema(batch.schema)
    if schema == batch.schema:
        yield from _halves(batch, step_bytes)
        return
    # Views are copied to be measured, so the average has to do for a first cut.
    rows = max(1, step_bytes * len(batch) // max(1, batch.get_total_buffer_size()))
    for first in range(0, len(batch), rows):
        yield from _halves(batch[first : first + rows].cast(schema), step_bytes)


def _halves(batch: pa.RecordBatch, step_bytes: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    if len(batch) <= MAX_BATCH_ROWS:
        size = _decoded_bytes(batch)
        if size <= step_bytes or len(batch) == 1:
            yield batch, size
            return
    yield from _halves(batch[: len(batch) // 2], step_bytes)
    yield from _halves(batch[len(batch) // 2 :], step_bytes)


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    """The bytes of a slice's own rows, with its dictionaries spelt out."""
    size: int = pa.ipc.get_record_batch_size(batch)
    for values in map(batch.column, string_dictionaries(batch.schema)):
        words = values.dictionary.cast(working_type(values.type.value_type))
        lengths = pc.binary_length(words).take(values.indices)
        size += pc.sum(lengths, min_count=0).as_py()
    return size


def _without_strings(kind: pa.DataType) -> pa.DataType:
    """A type of the same layout, with bytes for strings."""
    if isinstance(kind, pa.BaseExtensionType):
        return _without_strings(kind.storage_type)
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _without_strings(field.type)) for field in kind)
    if pa.types.is_list(kind):
        return pa.list_(_without_strings(kind.value_type))
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_strings(kind.value_type))
    return _BYTES_OF_STRING.get(kind, kind)


def _check_cuttable(outline: Outline, name: str) -> None:
    """Cut texts need new dictionaries, and only a stream can replace one."""
    kind = pa.struct(outline.schema)
    for step in steps_of(name, outline.schema):
        if pa.types.is_struct(kind):
            kind = kind.field(kind.get_all_field_indices(step)[-1]).type
    if pa.types.is_dictionary(kind) and not outline.is_stream:
        raise ColumnError(
            f"{name!r} is dictionary-encoded, and this format cannot hold its texts once they "
            "are cut; save the column as plain strings"
        )
