"""Arrow text columns, and the plain arrays that the kernels see of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from firstseen.errors import InputError
from firstseen.runtime.arrays import Array, Bytes, Ints

Texts: TypeAlias = "pa.Array | pa.ChunkedArray | Iterable[str | None]"

_OFFSET_TYPES: dict[int, type] = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
# Every kind of table, frame or stream of batches has one of these attributes, and no column has.
_TABLE_ATTRIBUTES = ("columns", "column_names", "schema")


class Slices(NamedTuple):
    """Byte strings in one buffer: number i is `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints

    def read_only(self) -> Slices:
        """Read-only views of the same arrays, which is how kernels take them."""
        views: list[Array] = [np.frombuffer(part.data.toreadonly(), part.dtype) for part in self]
        return Slices(*views)


def slices_of(texts: pa.Array) -> Slices:
    """The values of a string or binary array, without copying them. A null is empty."""
    offset_type = _OFFSET_TYPES.get(texts.type.id)
    if offset_type is None:
        raise TypeError(f"expected a string or binary array, not {texts.type}")
    if len(texts) == 0:
        return Slices(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))
    _, offset_buffer, data = texts.buffers()
    stored: Array = np.frombuffer(offset_buffer, offset_type, texts.offset + len(texts) + 1)
    offsets = stored[texts.offset :].astype(np.int64)
    starts, ends = offsets[:-1], offsets[1:]
    if texts.null_count:
        # Arrow lets a null cover bytes.
        ends = np.where(texts.is_valid().to_numpy(zero_copy_only=False), ends, starts)
    return Slices(np.frombuffer(data or b"", np.uint8), starts, ends)


def validity_of(array: pa.Array | None) -> pa.Buffer | None:
    """The bitmap that makes a new array null wherever this one is, if it has nulls."""
    return array.is_valid().buffers()[1] if array is not None and array.null_count else None


def string_array(data: Bytes, offsets: Ints, like: pa.Array | None = None) -> pa.Array:
    """UTF-8 as a large_string array, null wherever `like` is."""
    buffers = [validity_of(like), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def text_chunks(texts: Texts) -> list[pa.Array]:
    """A caller's texts as one or more string or large_string arrays."""
    kind = type(texts)
    if any(hasattr(kind, name) for name in _TABLE_ATTRIBUTES):
        raise InputError(
            f"texts must be one column, not {kind.__name__}, which is a whole table; "
            'pass its column of text, such as table["text"]'
        )
    if isinstance(texts, pa.Array):
        return [_as_strings(texts)]
    if hasattr(kind, "__arrow_c_stream__"):
        # A series that Arrow cannot take, such as one of mixed values, is read like a list below.
        with suppress(pa.ArrowException, UnicodeEncodeError):
            column = texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array(texts)
            return [_as_strings(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]]
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(
            f"texts must be a list of strings or an Arrow string column, not {kind.__name__}"
        )
    return [_from_python(list(texts))]


def _as_strings(texts: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(texts.type):
        return _as_strings(texts.dictionary).cast(pa.large_string()).take(texts.indices)
    if texts.type in (pa.string(), pa.large_string()):
        return texts
    if texts.type in (pa.string_view(), pa.null()):
        return texts.cast(pa.large_string())
    if pa.types.is_floating(texts.type) and texts.null_count == len(texts):
        return pa.nulls(len(texts), pa.large_string())  # pandas gives an empty column this type
    raise InputError(f"texts must be strings, not {texts.type}; cast the column first")


def _from_python(texts: list[Any]) -> pa.Array:
    if not set(map(type, texts)) <= {str, type(None)}:
        for row, text in enumerate(texts):
            if _is_missing(text):
                texts[row] = None
            elif not isinstance(text, str):
                raise InputError(f"text {row} must be a str or None, not {type(text).__name__}")
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:
        return pa.array([text and _without_surrogates(text) for text in texts], pa.large_string())


def _is_missing(value: object) -> bool:
    """Whether it is None, or one of the values that pandas puts in its place: NaN and NA."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"


def _without_surrogates(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
