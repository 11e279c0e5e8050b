"""Streaming the rows of an Arrow file. A local one is mapped, and its data is not copied."""

from __future__ import annotations

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.arrow.outline import Outline, decoding, outline_of
from firstseen.corpus.locations import is_local, reaching
from firstseen.corpus.model import MAX_BATCH_ROWS
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile
from firstseen.corpus.texts.arrow_types import string_dictionaries, working_schema, working_type

_BYTES_OF_STRING = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}


def scan(
    source: Source, rows: range, columns: list[int], table_bytes: int
) -> Generator[pa.Table, None, None]:
    """Some columns (all, if none is listed) of some rows, in tables of about `table_bytes`.

    The tables have `working_type`s, and where they end depends on the data alone.
    """
    held: list[pa.RecordBatch] = []
    size = count = 0
    with _opened(source.url) as (file, release_pages), decoding(source.url):
        for batch in _batches(file, outline_of(source), rows, columns):
            for step, step_size in _steps(batch, table_bytes):
                if held and (size + step_size > table_bytes or count + len(step) > MAX_BATCH_ROWS):
                    yield pa.Table.from_batches(held)
                    release_pages()
                    held, size, count = [], 0, 0
                held.append(step)
                size += step_size
                count += len(step)
        if held:
            yield pa.Table.from_batches(held)


@contextmanager
def _opened(url: str) -> Iterator[tuple[pa.NativeFile, Callable[[], None]]]:
    """A file, and a function after which the pages read so far no longer count as our memory."""
    if not is_local(url):
        with StoredFile(url, scattered=True) as stored:
            yield pa.PythonFile(stored, mode="r"), lambda: None
        return
    with reaching(url), open(url, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    # The mapping ends with the last array that points into it.
    yield pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)


def _batches(
    file: pa.NativeFile, outline: Outline, rows: range, columns: list[int]
) -> Iterator[pa.RecordBatch]:
    """The parts of record batches that hold some rows, checked and with all their buffers."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    opener = pa.ipc.open_stream if outline.is_stream else pa.ipc.open_file
    reader = opener(file, options=options)

    def batch_at(number: int) -> pa.RecordBatch:
        if not outline.is_stream:
            return reader.get_batch(number)
        file.seek(outline.offsets[number])
        return reader.read_next_batch()

    first = bisect_right(outline.first_rows, rows.start) - 1
    for number in outline.bring_dictionaries:
        if number < first:
            batch_at(number)  # The reader keeps the dictionaries.
    sound_types = [_without_strings(kind) for kind in reader.schema.types]
    for number in range(first, bisect_left(outline.first_rows, rows.stop)):
        batch, before = batch_at(number), outline.first_rows[number]
        batch.validate()
        part = batch[max(0, rows.start - before) : rows.stop - before]
        # Arrow trusts a file's offsets, and a damaged one would crash the process. Invalid UTF-8
        # is left for later, as it spoils only its own record.
        for values, kind in zip(part.columns, sound_types, strict=True):
            values.view(kind).validate(full=True)
        if len(part):
            yield part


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


def _steps(batch: pa.RecordBatch, step_bytes: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Slices of `working_type`s, with their sizes. Only a single row exceeds `step_bytes`."""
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
    size: int = batch.nbytes - batch[:0].nbytes  # Every slice counts whole dictionaries.
    for values in map(batch.column, string_dictionaries(batch.schema)):
        words = values.dictionary.cast(working_type(values.type.value_type))
        lengths = pc.binary_length(words).take(values.indices)
        size += pc.sum(lengths, min_count=0).as_py()
    return size
