"""Finding one's way among Arrow's types and nested arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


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


def decoded(values: pa.Array) -> pa.Array:
    """The values themselves, without an extension type or a dictionary around them."""
    if isinstance(values, pa.ExtensionArray):
        return decoded(values.storage)
    if pa.types.is_dictionary(values.type):
        return decoded(values.dictionary).take(values.indices)
    return values


def member(values: pa.Array, name: str) -> pa.Array | None:
    """A struct's field or a map's item, null where the parent is; None if there is no such."""
    if pa.types.is_struct(values.type) and (indexes := values.type.get_all_field_indices(name)):
        last = indexes[-1]
        return decoded(pc.struct_field(values, [last]) if values.null_count else values.field(last))
    if pa.types.is_map(values.type) and is_string(values.type.key_type):
        return decoded(pc.map_lookup(values, pa.scalar(name, values.type.key_type), "last"))
    return None


def value_at(records: pa.Array, steps: Sequence[str]) -> pa.Array | None:
    """The values at a path through structs and maps; None if there is no such path."""
    for step in steps:
        records = member(records, step)
        if records is None:
            return None
    return records


def python_values(values: pa.Array) -> list[Any]:
    """The values as `json` would give them, with dictionaries for maps."""
    return values.to_pylist(maps_as_pydicts="lossy")  # type: ignore[no-any-return]
