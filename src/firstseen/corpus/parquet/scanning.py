"""Streaming the rows of a Parquet file in bounded memory."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen.corpus.locations import is_local, reaching
from firstseen.corpus.model import MAX_BATCH_ROWS, MAX_DEPTH, ColumnError
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.stored import StoredFile
from firstseen.corpus.tables.types import is_list, is_string
from firstseen.errors import InputError

TOO_DEEP = f"the columns nest more than {MAX_DEPTH} deep; flatten or drop them"
#: From version 26, PyArrow stops at 100 levels unless told otherwise. To it, a list is two levels.
DEPTH_OPTION = {"schema_depth_limit": 2 * MAX_DEPTH} if pa.cpp_version_info.major >= 26 else {}

_COLUMN_BUFFER_BYTES = 256 << 10
#: Arrow decodes a number of rows, whatever their size. A step aims at this many bytes.
_STEP_BYTES = 2 << 20
_FIRST_STEP_ROWS = 4
_MAX_STEP_ROWS = 4096
_STEP_GROWTH = 16
_SMALL_DICTIONARY_BYTES = 64 << 10

#: A batch, and its `decoded_bytes`.
_Step: TypeAlias = "tuple[pa.RecordBatch, int]"


@contextmanager
def decoding(url: str) -> Iterator[None]:
    """Report what Arrow or a column's check finds wrong with a file as an `InputError`."""
    try:
        yield
    except ColumnError as cause:
        raise InputError(f"{url}: {cause}") from None
    except MemoryError:
        raise
    except pa.ArrowNotImplementedError as cause:
        raise InputError(f"{url}: PyArrow does not support this Parquet file: {cause}") from cause
    except (pa.ArrowException, OSError, UnicodeDecodeError) as cause:
        if "schema too deeply nested" in str(cause):
            raise InputError(f"{url}: {TOO_DEEP}") from cause
        raise InputError(
            f"{url}: truncated, damaged or not Parquet ({' '.join(str(cause).split())}); "
            "fetch or write the file again"
        ) from cause


@contextmanager
def opened(url: str, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    """A Parquet file set up for streaming. In microseconds, INT96 reaches the year 9999."""
    with reaching(url):
        stored = pa.OSFile(url) if is_local(url) else StoredFile(url, scattered=True)
    with stored:
        with decoding(url):
            # Without both of the first two options, Arrow loads whole column chunks.
            file = pq.ParquetFile(
                stored,
                pre_buffer=False,
                buffer_size=_COLUMN_BUFFER_BYTES,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
                **DEPTH_OPTION,
            )
            if isinstance(stored, StoredFile):
                stored.expect(_column_chunks(file.metadata), file.metadata.num_columns)
        yield file


def _column_chunks(footer: pq.FileMetaData) -> Iterator[range]:
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            yield range(start, start + chunk.total_compressed_size)


def scan(
    url: str,
    file: pq.ParquetFile,
    groups: range,
    names: Sequence[str] | None,
    table_bytes: int,
    shelf: Shelf | None = None,
) -> Generator[pa.Table, None, None]:
    """The named columns (None for all) of some row groups, in tables of about `table_bytes`.

    The tables have `working_type`s, and where they end depends on the data alone. A scan of some
    columns leaves whole row groups on the `shelf`, and a scan of all columns takes them from it.
    """
    held: list[pa.RecordBatch] = []
    size = rows = 0
    with decoding(url):
        for group in groups:
            steps: Iterable[_Step] = _steps(file, group, names, min(table_bytes, _STEP_BYTES))
            if shelf and names is None:
                steps = shelf.take((url, group)) or steps
            elif shelf and names and shelf.has_room(file.metadata.row_group(group).total_byte_size):
                steps = _shelving(
                    _steps(file, group, None, _STEP_BYTES), names, shelf, (url, group)
                )
            for step, step_size in steps:
                if rows + len(step) > MAX_BATCH_ROWS:
                    yield _table(held)
                    size = rows = 0
                held.append(step)
                size += step_size
                rows += len(step)
                if size >= table_bytes:
                    yield _table(held)
                    size = rows = 0
        if held:
            yield _table(held)


def working_schema(schema: pa.Schema) -> pa.Schema:
    """A schema with `working_type`s."""
    return pa.schema(map(_working_field, schema), schema.metadata)


def working_type(kind: pa.DataType) -> pa.DataType:
    """A type without string views, which Arrow cannot filter. Parquet stores both alike."""
    if kind in (pa.string_view(), pa.binary_view()):
        return pa.large_string() if kind == pa.string_view() else pa.large_binary()
    if isinstance(kind, pa.BaseExtensionType):
        storage = working_type(kind.storage_type)
        if storage == kind.storage_type:
            return kind
        return pa.json_(storage) if isinstance(kind, pa.JsonType) else storage
    if pa.types.is_struct(kind):
        return pa.struct(map(_working_field, kind))
    if pa.types.is_map(kind):
        key, item = _working_field(kind.key_field), _working_field(kind.item_field)
        unchanged = (key, item) == (kind.key_field, kind.item_field)
        return kind if unchanged else pa.map_(key, item, kind.keys_sorted)
    if is_list(kind) and (item := _working_field(kind.value_field)) != kind.value_field:
        return pa.large_list(item)
    return kind


def string_dictionaries(schema: pa.Schema) -> list[int]:
    """The indexes of the columns that are dictionaries of strings."""
    return [
        index
        for index, kind in enumerate(schema.types)
        if pa.types.is_dictionary(kind) and is_string(kind.value_type)
    ]


def decoded_bytes(batch: pa.RecordBatch, dictionaries: Sequence[int]) -> int:
    """About how many bytes a batch takes once its `string_dictionaries` are spelt out."""
    size: int = batch.get_total_buffer_size()
    for values in map(batch.column, dictionaries):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        size += pc.sum(lengths, min_count=0).as_py() - values.dictionary.get_total_buffer_size()
    return size


def _working_field(field: pa.Field) -> pa.Field:
    return field.with_type(working_type(field.type))


def _steps(
    file: pq.ParquetFile, group: int, names: Sequence[str] | None, step_bytes: int
) -> Iterator[_Step]:
    """A row group in small batches. Arrow cannot read nested dictionaries across row groups.

    The footer's average misleads where a dictionary holds long values, and the last step misleads
    where short rows come before long ones. So steps start small and obey both.
    """
    footer = file.metadata.row_group(group)
    most = min(_MAX_STEP_ROWS, step_bytes * footer.num_rows // max(1, footer.total_byte_size))
    seen, first_rows = 0, max(1, min(most, _FIRST_STEP_ROWS))
    for step in file.iter_batches(first_rows, [group], names, use_threads=False):
        if not seen:
            schema = working_schema(step.schema)
            has_views, dictionaries = schema != step.schema, string_dictionaries(schema)
        seen += len(step)
        if has_views:
            step = step.cast(schema)
        size = decoded_bytes(step, dictionaries)
        for index in dictionaries:
            step = step.set_column(index, schema.field(index), _trimmed(step.column(index)))
        rows = min(step_bytes * len(step) // max(1, size), _STEP_GROWTH * len(step))
        file.reader.set_batch_size(max(1, min(most, rows)))
        yield step, size
    if seen != footer.num_rows:
        raise OSError(f"row group {group} has {seen} rows of {footer.num_rows}")


def _shelving(
    steps: Iterator[_Step], names: Sequence[str], shelf: Shelf, key: Hashable
) -> Iterator[_Step]:
    """The top-level columns that `names` lie in. The whole steps are shelved, if they all fit."""
    kept: list[_Step] | None = []
    wanted = None
    for step, size in steps:
        if wanted is None:
            tops = enumerate(step.schema.names)
            wanted = [
                n for n, top in tops if any(f"{name}.".startswith(f"{top}.") for name in names)
            ]
        if kept is not None and shelf.reserve(size):
            kept.append((step, size))
        else:
            kept = None
        yield step.select(wanted), size
    shelf.put(key, kept)


def _trimmed(values: pa.DictionaryArray) -> pa.DictionaryArray:
    """Each step comes with a copy of the whole dictionary. Of a large one, keep what it uses."""
    if values.type.ordered or values.dictionary.nbytes <= _SMALL_DICTIONARY_BYTES:
        return values
    used = pc.unique(values.indices).drop_null()
    indices = pc.index_in(values.indices, used).cast(values.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, values.dictionary.take(used))


def _table(held: list[pa.RecordBatch]) -> pa.Table:
    """Move the held batches into a table."""
    table = pa.Table.from_batches(held)
    held.clear()
    return table
