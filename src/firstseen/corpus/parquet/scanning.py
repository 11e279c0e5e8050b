"""Streaming the rows of a Parquet file in bounded memory."""

from __future__ import annotations

import io
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.corpus.locations import is_local, reaching
from firstseen.corpus.model import MAX_BATCH_ROWS, MAX_DEPTH, ColumnError
from firstseen.corpus.parquet.steps import (
    STEP_BYTES,
    Step,
    bands_of,
    may_be_wide,
    steps,
    wide_steps,
)
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.stored import StoredFile
from firstseen.corpus.table_files import decoding
from firstseen.errors import InputError

TOO_DEEP = f"the columns nest more than {MAX_DEPTH} deep; flatten or drop them"
#: From version 26, PyArrow stops at 100 levels unless told otherwise. To it, a list is two levels.
DEPTH_OPTION = {"schema_depth_limit": 2 * MAX_DEPTH} if pa.cpp_version_info.major >= 26 else {}

_COLUMN_BUFFER_BYTES = 256 << 10
#: An encrypted file with a readable footer has a signature of this size after it.
_SIGNATURE_BYTES = 28
_ENCRYPTED = "the file is encrypted, and firstseen takes no keys; decrypt it first"


@contextmanager
def opened(url: str, int96_unit: str = "us", *, whole: bool = False) -> Iterator[pq.ParquetFile]:
    """A Parquet file set up for streaming. In microseconds, INT96 reaches the year 9999.

    Args:
        whole: All columns will be looked at. Asked about one that is encrypted, PyArrow would
            abort the process, so such a file is refused here.
    """
    with reaching(url):
        stored = pa.OSFile(url) if is_local(url) else StoredFile(url, scattered=True)
    with stored:
        with decoding(url, "Parquet"), _naming_refusals():
            # Without both of the first two options, Arrow loads whole column chunks.
            file = pq.ParquetFile(
                stored,
                pre_buffer=False,
                buffer_size=_COLUMN_BUFFER_BYTES,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
                **DEPTH_OPTION,
            )
            if _is_encrypted(stored, file.metadata):
                if whole:
                    raise InputError(f"{url}: {_ENCRYPTED}")
            elif isinstance(stored, StoredFile):
                stored.expect(_column_chunks(file.metadata), file.metadata.num_columns)
        yield file


@contextmanager
def _naming_refusals() -> Iterator[None]:
    """Keep a sound file that Arrow will not read from passing for a damaged one."""
    try:
        yield
    except (pa.ArrowException, OSError) as cause:
        if "decrypt" in str(cause).lower():
            raise ColumnError(_ENCRYPTED) from cause
        if "schema too deeply nested" in str(cause):
            raise ColumnError(TOO_DEEP) from cause
        raise


def _column_chunks(footer: pq.FileMetaData) -> Iterator[range]:
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            yield range(start, start + chunk.total_compressed_size)


def _is_encrypted(stored: pa.OSFile | StoredFile, footer: pq.FileMetaData) -> bool:
    """Whether a file has encrypted columns, although its footer could be read."""
    stored.seek(-8, io.SEEK_END)
    footer_bytes = int.from_bytes(stored.read(4), "little")
    return bool(footer_bytes == footer.serialized_size + _SIGNATURE_BYTES)


def scan(
    url: str,
    file: pq.ParquetFile,
    groups: range,
    names: Sequence[str] | None,
    table_bytes: int,
    shelf: Shelf | None = None,
    scratch: Path | None = None,
) -> Generator[pa.Table, None, None]:
    """The named columns (None for all) of some row groups, in tables of about `table_bytes`.

    The tables have `working_type`s, and where they end depends on the data alone. A scan of some
    columns leaves whole row groups on the `shelf`, and a scan of all columns takes them from it.
    A scan of all columns passes wide row groups through a file in `scratch`.
    """
    every_leaf = range(file.metadata.num_columns)
    leaves = leaves_in(file, names)

    def steps_in(group: int) -> Iterable[Step]:
        footer = file.metadata.row_group(group)
        if names is None and len(bands := bands_of(file, group)) > 1:
            return wide_steps(file, group, bands, scratch)
        if shelf and names is None and (shelved := shelf.take((url, group))):
            return shelved  # type: ignore[no-any-return]
        if shelf and names and (shelved := shelf.peek((url, group))):
            return _shelving(iter(shelved), names, Shelf(), None)  # With no room, it only selects.
        if shelf and names and shelf.has_room(footer.total_byte_size) and not may_be_wide(footer):
            return _shelving(steps(file, group, every_leaf, STEP_BYTES), names, shelf, (url, group))
        return steps(file, group, leaves, min(table_bytes, STEP_BYTES))

    held: list[pa.RecordBatch] = []
    size = rows = 0
    with decoding(url, "Parquet"), _naming_refusals():
        for group in groups:
            for step, step_size in steps_in(group):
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


def leaves_in(file: pq.ParquetFile, names: Sequence[str] | None) -> list[int]:
    """The leaf columns at or below some dotted paths, or all for None."""
    wanted = set(names or ())
    return [
        leaf
        for leaf, path in enumerate(file.reader.column_paths)
        if names is None or not wanted.isdisjoint(accumulate(path, "{}.{}".format))
    ]


def _shelving(
    whole: Iterator[Step], names: Sequence[str], shelf: Shelf, key: Hashable
) -> Iterator[Step]:
    """The top-level columns that `names` lie in. The whole steps are shelved, if they all fit."""
    kept: list[Step] | None = []
    wanted = None
    for step, size in whole:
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


def _table(held: list[pa.RecordBatch]) -> pa.Table:
    """Move the held batches into a table."""
    table = pa.Table.from_batches(held)
    held.clear()
    return table
