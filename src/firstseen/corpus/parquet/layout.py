"""How a Parquet file is stored, so that its rewrite can be stored the same way."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen.corpus.model import Edit
from firstseen.corpus.parquet.logical import (
    logical_types,
    time_options,
    variant_columns,
    with_spatial_types,
)
from firstseen.corpus.parquet.scanning import DEPTH_OPTION, scan
from firstseen.corpus.reading import BATCH_BYTES
from firstseen.corpus.tables.editing import edited_schema
from firstseen.corpus.texts.arrow_types import decoded, is_list, working_schema

#: Values this long gain nothing from a dictionary, and their statistics only swell the footer.
_LONG_VALUE_BYTES = 512
_PAGE_BYTES = 1 << 20
_VALUES_PER_PAGE_CHECK = 1024
#: PyArrow reports Hadoop's framing of LZ4 as unknown, and writes only the raw one.
_WRITER_CODECS = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4"}
_MOST_MICROSECONDS_AS_NANOSECONDS = (2**63 - 1) // 1000 - 1
_ARROW_SCHEMA = b"ARROW:schema"
#: Spark and Avro prefer their own copy of the schema, and would not see a column that it lacks.
_OTHER_SCHEMAS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
)


def int96_unit(url: str, file: pq.ParquetFile) -> str:
    """Nanoseconds if they can hold every INT96 timestamp (years 1678 to 2261), else microseconds.

    Args:
        file: Opened with microseconds.
    """
    names = [leaf.path for leaf in file.schema if leaf.physical_type == "INT96"]
    if not names:
        return "us"
    # A map cannot be read without its keys.
    wholes = sorted({name.partition(".key_value.")[0] for name in names})
    for table in scan(url, file, range(file.num_row_groups), wholes, BATCH_BYTES):
        for times in _timestamps([chunk for column in table.columns for chunk in column.chunks]):
            farthest = pc.max(pc.abs(times.cast(pa.int64()))).as_py() or 0
            if farthest > _MOST_MICROSECONDS_AS_NANOSECONDS:
                return "us"
    return "ns"


def writer_options(footer: pq.FileMetaData, schema: pa.Schema) -> dict[str, Any]:
    """Options for `ParquetWriter` that keep each column's codec and physical type.

    The caller adds `written_metadata`, which holds the Arrow schema if the file has one.
    """
    options = _type_options(footer)
    groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    groups = [group for group in groups if group.num_rows]
    if not groups:
        return options
    codecs: dict[str, str] = {}
    short, longest = [], 1
    for index, path in enumerate(leaf.path for leaf in _written(schema, options).schema):
        if index >= footer.num_columns:  # An appended column.
            codecs[path] = next(iter(codecs.values()))
            short.append(path)
            continue
        chunks = [group.column(index) for group in groups]
        codecs[path] = _WRITER_CODECS.get(chunks[0].compression, chunks[0].compression)
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        average = size // max(1, sum(chunk.num_values for chunk in chunks))
        longest = max(longest, average)
        if average < _LONG_VALUE_BYTES:
            short.append(path)
    return options | {
        "compression": codecs,
        "use_dictionary": short,
        "write_statistics": short,
        # The writer looks at a page's size only after this many values.
        "write_batch_size": max(1, min(_VALUES_PER_PAGE_CHECK, _PAGE_BYTES // longest)),
    }


def written_schema(file: pq.ParquetFile) -> pa.Schema:
    """The schema that a file's rewrite is given."""
    return with_spatial_types(file.metadata, working_schema(file.schema_arrow))


def written_metadata(footer: pq.FileMetaData, change: Edit) -> dict[bytes, bytes]:
    """The footer's keys and values for a file's rewrite."""
    metadata: dict[bytes, bytes] = footer.metadata or {}
    if change.appended is None:
        return metadata
    metadata = {key: value for key, value in metadata.items() if key not in _OTHER_SCHEMAS}
    if _ARROW_SCHEMA in metadata:
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[_ARROW_SCHEMA])))
        metadata[_ARROW_SCHEMA] = base64.b64encode(edited_schema(stored, change).serialize())
    return metadata


def lost_types(url: str, file: pq.ParquetFile) -> tuple[str, ...]:
    """A warning for each column whose logical type would not be in the file's rewrite."""
    footer = file.metadata
    lost = dict.fromkeys(variant_columns(footer), "VARIANT")
    if any(kinds := logical_types(footer)):
        written = logical_types(_written(written_schema(file), _type_options(footer)))
        for leaf, before, after in zip(footer.schema, kinds, written, strict=True):
            if before and before != after:
                lost[leaf.path] = "UTC TIME" if before["Type"] == "Time" else before["Type"].upper()
    return tuple(
        f"{url}: column {name!r} keeps its values in the output, "
        f"but PyArrow cannot write its {kind} type as it is"
        for name, kind in lost.items()
    )


def _type_options(footer: pq.FileMetaData) -> dict[str, Any]:
    physical = {leaf.physical_type for leaf in footer.schema}
    logical = {(leaf.logical_type.type, leaf.physical_type) for leaf in footer.schema}
    return time_options(footer) | {
        "store_schema": False,
        # Keeps the names of list items as they were read.
        "use_compliant_nested_type": False,
        # This option is for all timestamps or none.
        "use_deprecated_int96_timestamps": (
            "INT96" in physical and ("TIMESTAMP", "INT64") not in logical
        ),
        "store_decimal_as_integer": bool(logical & {("DECIMAL", "INT32"), ("DECIMAL", "INT64")}),
    }


def _written(schema: pa.Schema, options: dict[str, Any]) -> pq.FileMetaData:
    """The footer of a file with no rows. Its names for the levels of lists are the writer's own."""
    empty = pa.BufferOutputStream()
    pq.ParquetWriter(empty, schema, **options).close()
    return pq.ParquetFile(pa.BufferReader(empty.getvalue()), **DEPTH_OPTION).metadata


def _timestamps(arrays: list[pa.Array]) -> Iterator[pa.Array]:
    for values in map(decoded, arrays):
        if values.type == pa.timestamp("us", getattr(values.type, "tz", None)):
            yield values
        elif pa.types.is_struct(values.type):
            yield from _timestamps(values.flatten())
        elif is_list(values.type) or pa.types.is_map(values.type):
            yield from _timestamps([values.values])
