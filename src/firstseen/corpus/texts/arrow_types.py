"""Finding one's way among Arrow's types and nested arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.texts.kernels import BOOLEAN, BYTES, INTEGER, LIST, OBJECT, OTHER, STRING
from firstseen.runtime.arrays import Bools


def is_string(kind: pa.DataType) -> bool:
    """Whether a type holds strings or bytes of any length."""
    return kind in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
        pa.binary_view(),
    )


def is_list(kind: pa.DataType) -> bool:
    """Whether a type is any of Arrow's lists. A map is not."""
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    views = pa.ListViewType | pa.LargeListViewType
    return isinstance(kind, lists | views) and not pa.types.is_map(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of what `decoded` gives."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def kind_of_type(kind: pa.DataType) -> int:
    """The kind of node that the values of a plain type have."""
    if is_string(kind):
        return STRING if kind in (pa.string(), pa.large_string(), pa.string_view()) else BYTES
    if pa.types.is_struct(kind) or pa.types.is_map(kind):
        return OBJECT
    if pa.types.is_integer(kind):
        return INTEGER
    return LIST if is_list(kind) else BOOLEAN if pa.types.is_boolean(kind) else OTHER


def holds_strings(kind: pa.DataType) -> bool:
    """Whether there can be a string anywhere in a value of this type."""
    kind = plain_type(kind)
    return is_string(kind) or any(holds_strings(kind.field(n).type) for n in range(kind.num_fields))


def is_utf8(values: pa.Array) -> Bools:
    """Which values of a `large_binary` array are null or valid UTF-8."""
    from firstseen.corpus.texts.utf8 import check_utf8  # It loads Numba.

    try:
        check_utf8(values)
    except pa.ArrowInvalid:
        values.validate(full=True)  # If this fails too, it is the offsets that are damaged.
        texts = values.fill_null(b"").to_pylist()
        return np.array([text.decode(errors="ignore").encode() == text for text in texts])
    return np.ones(len(values), np.bool_)


def decoded(values: pa.Array) -> pa.Array:
    """The values themselves, without an extension type or a dictionary around them."""
    if isinstance(values, pa.ExtensionArray):
        return decoded(values.storage)
    if pa.types.is_dictionary(values.type):
        return decoded(values.dictionary).take(values.indices)
    return values


def member(values: pa.Array, name: str) -> pa.Array | None:
    """A struct's field or a map's item, null where the parent is; None if there is no such."""
    values = decoded(values)
    if pa.types.is_struct(values.type) and (indexes := values.type.get_all_field_indices(name)):
        last = indexes[-1]
        return pc.struct_field(values, [last]) if values.null_count else values.field(last)
    if pa.types.is_map(values.type) and is_string(values.type.key_type):
        return pc.map_lookup(values, pa.scalar(name, values.type.key_type), "last")
    return None


def value_at(records: pa.Array, steps: Sequence[str]) -> pa.Array | None:
    """The values at a path through structs and maps; None if there is no such path."""
    for step in steps:
        records = member(records, step)
        if records is None:
            return None
    return decoded(records)


def python_values(values: pa.Array) -> list[Any]:
    """The values as `json` would give them, with dictionaries for maps."""
    return values.to_pylist(maps_as_pydicts="lossy")  # type: ignore[no-any-return]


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
