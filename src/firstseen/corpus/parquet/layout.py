"""How a Parquet file is stored, so that its rewrite can be stored the same way."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen.corpus.parquet.scanning import DEPTH_OPTION, scan
from firstseen.corpus.reading import BATCH_BYTES
from firstseen.corpus.table_files import TableEditor
from firstseen.corpus.texts.arrow_types import decoded, is_list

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
#: The values of these logical types have no order. UNKNOWN is any that PyArrow has no name for.
_UNORDERED = ("INTERVAL", "GEOMETRY", "GEOGRAPHY", "UNKNOWN")

#: A struct in Thrift's compact protocol: by each field's number, its wire type and its bytes.
_Struct = dict[int, tuple[int, bytes]]
_BYTE, _VARINTS, _BINARY, _STRUCT = 3, (4, 5, 6), 8, 12
#: The fields of a `SchemaElement`, as parquet.thrift numbers them.
_TYPE, _LENGTH, _CHILDREN, _LOGICAL_TYPE = 1, 2, 5, 10
_ANNOTATIONS = {6, 7, 8, _LOGICAL_TYPE}
#: How two logical types start: fields 7 and 16. PyArrow writes TIME, but drops its flag for UTC.
_TIME, _VARIANT = bytes([7 << 4 | _STRUCT]), bytes([_STRUCT, 2 * 16])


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
    short, unordered, longest = [], [], 1
    for index, path in enumerate(leaf.path for leaf in _written(schema, options).schema):
        if index >= footer.num_columns:  # An appended column.
            codecs[path] = next(iter(codecs.values()))
            short.append(path)
            continue
        if footer.schema.column(index).logical_type.type in _UNORDERED:
            unordered.append(path)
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
        "write_statistics": [path for path in short if path not in unordered],
        # The writer looks at a page's size only after this many values.
        "write_batch_size": max(1, min(_VALUES_PER_PAGE_CHECK, _PAGE_BYTES // longest)),
    }


def written_metadata(file: pq.ParquetFile, editor: TableEditor) -> dict[bytes, bytes]:
    """The footer's keys and values for a file's rewrite."""
    metadata: dict[bytes, bytes] = file.metadata.metadata or {}
    before = file.schema_arrow
    after = editor.schema_of(before)
    if after.equals(before, check_metadata=True):
        return metadata
    left_out = _OTHER_SCHEMAS if len(after) > len(before) else ()
    metadata = {k: v for k, v in (metadata | (after.metadata or {})).items() if k not in left_out}
    if _ARROW_SCHEMA in metadata:
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[_ARROW_SCHEMA])))
        metadata[_ARROW_SCHEMA] = base64.b64encode(editor.schema_of(stored).serialize())
    return metadata


def with_annotations(tail: bytes, original: pq.FileMetaData) -> bytes:
    """The end of a rewritten file, with the logical types of its `original` put back.

    PyArrow reads VARIANT, INTERVAL, GEOMETRY, ENUM and others as their plain values, and cannot
    write them. They are only annotations of the schema, which is the start of the footer.
    """
    saved = io.BytesIO()
    original.write_metadata_file(saved)
    before, (after, start, end) = _schema_in(saved.getvalue())[0], _schema_in(tail)
    for (old_group, old), (group, leaf) in zip(_leaves(before), _leaves(after), strict=False):
        is_stored_alike = all(old.get(field) == leaf.get(field) for field in (_TYPE, _LENGTH))
        if is_stored_alike and (_is_a(old, _TIME) or not leaf.keys() & _ANNOTATIONS):
            leaf.update({field: old[field] for field in old.keys() & _ANNOTATIONS})
        if _is_a(old_group, _VARIANT):
            group[_LOGICAL_TYPE] = old_group[_LOGICAL_TYPE]
    schema = b"".join(map(_encoded, after))
    footer_bytes = int.from_bytes(tail[-8:-4], "little") + len(schema) - (end - start)
    return tail[:start] + schema + tail[end:-8] + footer_bytes.to_bytes(4, "little") + tail[-4:]


def _type_options(footer: pq.FileMetaData) -> dict[str, Any]:
    physical = {leaf.physical_type for leaf in footer.schema}
    logical = {(leaf.logical_type.type, leaf.physical_type) for leaf in footer.schema}
    return {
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


def _schema_in(tail: bytes) -> tuple[list[_Struct], int, int]:
    """The elements of the schema in the end of a file, and where they start and end."""
    data = io.BytesIO(tail)
    # Past the header of the footer's first field, which is its version.
    data.seek(-7 - int.from_bytes(tail[-8:-4], "little"), io.SEEK_END)
    _varint(data)
    count = data.read(2)[1] >> 4  # The header of the next field, and that of its list.
    count = _varint(data) if count == 15 else count
    start = data.tell()
    return [_struct(data) for _ in range(count)], start, data.tell()


def _leaves(elements: list[_Struct]) -> Iterator[tuple[_Struct, _Struct]]:
    """Each leaf, after the element before it. For a group's first leaf, that is the group."""
    for before, element in pairwise(elements):
        if _TYPE in element and element.get(_CHILDREN, (0, b"\0"))[1] == b"\0":
            yield before, element


def _is_a(element: _Struct, logical_type: bytes) -> bool:
    return element.get(_LOGICAL_TYPE, (0, b""))[1].startswith(logical_type)


def _struct(data: io.BytesIO) -> _Struct:
    """Read a struct that has no lists."""
    fields, number = {}, 0
    while header := data.read(1)[0]:
        # The high bits step from the last field's number. If they are 0, it follows, doubled.
        number = number + (header >> 4) if header >> 4 else _varint(data) // 2
        kind, start = header & 15, data.tell()
        if kind == _STRUCT:
            _struct(data)
        elif kind in _VARINTS:
            _varint(data)
        elif kind in (_BYTE, _BINARY):
            data.read(_varint(data) if kind == _BINARY else 1)
        fields[number] = kind, data.getvalue()[start : data.tell()]
    return fields


def _varint(data: io.BytesIO) -> int:
    byte = data.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * _varint(data)


def _encoded(element: _Struct) -> bytes:
    steps = pairwise([0, *sorted(element)])
    fields = (bytes([n - before << 4 | element[n][0]]) + element[n][1] for before, n in steps)
    return b"".join(fields) + b"\0"
