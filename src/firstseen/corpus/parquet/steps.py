"""Decoding one row group in small batches, however its bytes are spread over rows and columns."""

from __future__ import annotations

import mmap
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen.corpus.texts.arrow_types import decoded_bytes, string_dictionaries, working_schema
from firstseen.errors import OutputError

#: Arrow decodes a number of rows, whatever their size. A step aims at this many bytes.
STEP_BYTES = 2 << 20
_FIRST_STEP_ROWS = 4
_MAX_STEP_ROWS = 4096
_STEP_GROWTH = 16
_SMALL_DICTIONARY_BYTES = 64 << 10

#: While a column has this many bytes to come, and its rows are this many times smaller than those
#: bytes imply, large values lie somewhere ahead. Steps then have `_WARY_STEP_ROWS` rows.
_LURKING_BYTES, _LURKING_RATIO = 64 << 20, 16
_WARY_STEP_ROWS = 32

#: For each column, Arrow holds stored bytes, a page and a dictionary, each of about this size.
_BUFFERS_PER_COLUMN, _BUFFER_BYTES = 3, 768 << 10
#: A row group whose buffers exceed the first is wide, and is decoded in bands of the second.
_WIDE_BYTES, _BAND_BYTES = 128 << 20, 32 << 20
#: Each step costs some time for each column, so those of a wide row group are larger.
_WIDE_STEP_BYTES = 8 << 20

#: A batch, and its `decoded_bytes`.
Step: TypeAlias = "tuple[pa.RecordBatch, int]"


def steps(
    file: pq.ParquetFile,
    group: int,
    leaves: Sequence[int],
    step_bytes: int,
    bands: int = 1,
    *,
    trims: bool = True,
) -> Iterator[Step]:
    """Some leaf columns of a row group. Arrow cannot read nested dictionaries across row groups.

    The footer's average misleads where a dictionary holds long values, and the last step misleads
    where short rows come before long ones. So steps start small and obey both.

    Args:
        bands: Into how many like these the row group's columns are divided.
        trims: A large dictionary is cut down to the values that its step uses.
    """
    footer = file.metadata.row_group(group)
    stored_bytes = max(1, footer.total_byte_size // bands)
    most = min(_MAX_STEP_ROWS, step_bytes * footer.num_rows // stored_bytes)
    seen, first_rows = 0, max(1, min(most, _FIRST_STEP_ROWS))
    for step in file.reader.iter_batches(first_rows, [group], leaves, use_threads=False):
        if not seen:
            schema = working_schema(step.schema)
            has_views, dictionaries = schema != step.schema, string_dictionaries(schema)
            to_come = _large_columns(file, footer, leaves)
        seen += len(step)
        if has_views:
            step = step.cast(schema)
        size = decoded_bytes(step, dictionaries)
        for index in dictionaries if trims else ():
            step = step.set_column(index, schema.field(index), _trimmed(step.column(index)))
        rows = min(step_bytes * len(step) // max(1, size), _STEP_GROWTH * len(step))
        for name in to_come:
            passed = step.column(schema.get_all_field_indices(name)[-1]).nbytes
            to_come[name] -= passed
            expected = to_come[name] * len(step) // max(1, footer.num_rows - seen)
            is_light = len(step) >= _WARY_STEP_ROWS and passed * _LURKING_RATIO < expected
            if is_light and to_come[name] > _LURKING_BYTES:
                rows = min(rows, _WARY_STEP_ROWS)
        file.reader.set_batch_size(max(1, min(most, rows)))
        yield step, size
    if seen != footer.num_rows:
        raise OSError(f"row group {group} has {seen} rows of {footer.num_rows}")


def may_be_wide(footer: pq.RowGroupMetaData) -> bool:
    """Whether a row group could be wide, going by its totals."""
    held: int = min(footer.total_byte_size, footer.num_columns * _BUFFER_BYTES)
    return _BUFFERS_PER_COLUMN * held > _WIDE_BYTES


def bands_of(file: pq.ParquetFile, group: int) -> list[list[int]]:
    """The leaves of whole top-level columns, in as many bands as must be decoded in turn."""
    footer, paths = file.metadata.row_group(group), file.reader.column_paths
    leaves = list(range(len(paths)))
    if not may_be_wide(footer):
        return [leaves]
    sizes = [footer.column(leaf).total_uncompressed_size for leaf in leaves]
    needs = _BUFFERS_PER_COLUMN * np.minimum(sizes, _BUFFER_BYTES)
    if needs.sum() <= _WIDE_BYTES:
        return [leaves]
    bands: list[list[int]] = [[]]
    for _, column in groupby(leaves, lambda leaf: paths[leaf][0]):
        if needs[bands[-1]].sum() >= _BAND_BYTES:
            bands.append([])
        bands[-1] += column
    return bands


def wide_steps(
    file: pq.ParquetFile, group: int, bands: list[list[int]], scratch: Path | None
) -> Iterator[Step]:
    """All columns of a wide row group, by way of a mapped file with an Arrow stream per band."""
    with _writing_in(scratch):
        spool = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
    with spool:
        decoded = (steps(file, group, band, STEP_BYTES, len(bands)) for band in bands)
        starts = [_append(spool, band, scratch) for band in decoded]
        mapped = pa.py_buffer(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ))
    streams = [pa.ipc.open_stream(mapped[start:]) for start in starts]
    schema = pa.schema(field for stream in streams for field in stream.schema)
    dictionaries = string_dictionaries(schema)
    # The rows of each band's current batch that have not been given yet.
    parts = [stream.read_next_batch() for stream in streams]
    rows, left = _FIRST_STEP_ROWS, file.metadata.row_group(group).num_rows
    while left:
        parts = [p if len(p) else s.read_next_batch() for p, s in zip(parts, streams, strict=True)]
        rows = min(rows, *map(len, parts))
        # A copy, as a slice would be counted at the size of its whole batch.
        columns = [column for part in parts for column in part.take(np.arange(rows)).columns]
        step = pa.RecordBatch.from_arrays(columns, schema=schema)
        size = decoded_bytes(step, dictionaries)
        yield step, size
        parts, left = [part[rows:] for part in parts], left - rows
        rows = max(1, _WIDE_STEP_BYTES * rows // max(1, size))


def _append(spool: IO[bytes], band: Iterable[Step], scratch: Path | None) -> int:
    """Add a stream to a file, and return where it starts."""
    start, writer = spool.tell(), None
    for step, _ in band:
        with _writing_in(scratch):
            writer = writer or pa.ipc.new_stream(spool, step.schema)
            writer.write_batch(step)
            spool.flush()
    return start


@contextmanager
def _writing_in(scratch: Path | None) -> Iterator[None]:
    """Keep a full disk from passing for a damaged input."""
    try:
        yield
    except OSError as cause:
        raise OutputError(
            f"{scratch or tempfile.gettempdir()}: cannot hold a decoded row group of a wide "
            f"Parquet file ({cause}); make room there"
        ) from cause


def _large_columns(
    file: pq.ParquetFile, footer: pq.RowGroupMetaData, leaves: Sequence[int]
) -> dict[str, int]:
    """The bytes of each top-level column that has more than `_LURKING_BYTES` in a row group."""
    sizes, paths = Counter[str](), file.reader.column_paths
    if footer.total_byte_size > _LURKING_BYTES:
        for leaf in leaves:
            sizes[paths[leaf][0]] += footer.column(leaf).total_uncompressed_size
    return {name: size for name, size in sizes.items() if size > _LURKING_BYTES}


def _trimmed(values: pa.DictionaryArray) -> pa.DictionaryArray:
    """Each step comes with a copy of the whole dictionary. Of a large one, keep what it uses."""
    if values.type.ordered or values.dictionary.nbytes <= _SMALL_DICTIONARY_BYTES:
        return values
    used = pc.unique(values.indices).drop_null()
    indices = pc.index_in(values.indices, used).cast(values.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, values.dictionary.take(used))
