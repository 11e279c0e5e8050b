"""From Arrow columns to one text per row.

`jsonl.values` applies the same rules to Python values, and the two must agree.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.arrays import Ints
from firstseen.corpus.buffers import lengths_of, offsets_from
from firstseen.corpus.model import ColumnError
from firstseen.corpus.reading import Mode

#: Where a chat message keeps its words: OpenAI's form, ShareGPT's, and a part of a content list.
MESSAGE_KEYS = ("content", "value", "text")

# Mode `exact` marks structure with bytes that UTF-8 never holds.
LIST_START, LIST_END, NEXT_ITEM, NEXT_FIELD = b"\xfc", b"\xfd", b"\xfe", b"\xff"


class NotPlainError(ColumnError):
    """Mode `plain` met text that has a structure."""

    def __init__(self, name: str, found: str) -> None:
        super().__init__(
            f"paragraph cutting needs one plain string column, and {name!r} is {found}; "
            "name another with --text-column"
        )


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


def join_fields(fields: Sequence[pa.Array], mode: Mode) -> pa.Array:
    """The texts of a batch, from the results of `text_at` for each text column."""
    texts = fields[0]
    if len(fields) > 1:
        by_row = np.arange(len(fields) * len(texts)).reshape(len(fields), -1).T.ravel()
        offsets = np.arange(len(texts) + 1) * len(fields)
        texts = _join(pa.concat_arrays(fields).take(by_row), offsets, NEXT_FIELD, mode)
    return texts if mode == "exact" else texts.view(pa.large_string())


def text_at(
    values: pa.Array, steps: Sequence[str], name: str, mode: Mode, in_list: bool = False
) -> pa.Array | None:
    """The `large_binary` text at a path, which may pass through lists; None if there is no such.

    Raises:
        ColumnError: The path leads to something other than text.
        pyarrow.ArrowInvalid: A string is not UTF-8.
    """
    kind = values.type
    if pa.types.is_null(kind):
        return values.cast(pa.large_binary())
    if mode == "plain" and (is_list(kind) or pa.types.is_map(kind)):
        raise NotPlainError(name, str(kind))
    if is_list(kind):
        items = text_at(decoded(values.flatten()), steps, name, mode, in_list=True)
        return None if items is None else _join_items(values, items, mode)
    if steps:
        inner = member(values, steps[0])
        return None if inner is None else text_at(inner, steps[1:], name, mode)
    if is_string(kind):
        data = values.cast(pa.large_binary())
        data.view(pa.large_string()).validate(full=True)
        return data
    if in_list and (contents := _message_contents(values, name, mode)):
        return pc.coalesce(*contents)
    found = f"a list of {kind}" if in_list else str(kind)
    raise ColumnError(f"column {name!r} is {found}, not text; name another with --text-column")


def _message_contents(messages: pa.Array, name: str, mode: Mode) -> list[pa.Array]:
    candidates = (member(messages, key) for key in MESSAGE_KEYS)
    contents = [
        values
        for values in candidates
        if values is not None
        and (is_string(values.type) or is_list(values.type) or pa.types.is_null(values.type))
    ]
    filled = [values for values in contents if values.null_count < len(values)] or contents[:1]
    return [text_at(values, (), name, mode) for values in filled]


def _join_items(lists: pa.Array, items: pa.Array, mode: Mode) -> pa.Array:
    offsets = offsets_from(np.asarray(pc.list_value_length(lists).fill_null(0)))
    joined = _join(items, offsets, NEXT_ITEM, mode)
    if mode != "exact":
        return joined
    return pc.binary_join_element_wise(_bytes(LIST_START), joined, _bytes(LIST_END), _bytes(b""))


def _join(parts: pa.Array, offsets: Ints, mark: bytes, mode: Mode) -> pa.Array:
    """Join the parts between each pair of offsets. Null where they are all null or empty."""
    empty = np.diff(offsets_from(lengths_of(parts))[offsets]) == 0
    if parts.null_count and mode == "exact":
        parts = parts.fill_null(b"")
    elif parts.null_count:
        offsets = offsets_from(np.asarray(parts.is_valid()))[offsets]
        parts = parts.drop_null()
    lists = pa.LargeListArray.from_arrays(offsets, parts, mask=pa.array(empty))
    return pc.binary_join(lists, _bytes(mark if mode == "exact" else b"\n"))


def _bytes(value: bytes) -> pa.Scalar:
    return pa.scalar(value, pa.large_binary())
