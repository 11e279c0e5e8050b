"""Taking the values of removed rows out of dictionary columns, which a filter leaves whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from firstseen.corpus.texts.arrow_types import is_list, is_string, working_type
from firstseen.runtime.arrays import Bools, Ints

#: A column's name, and then the number of the child at each level below it.
_Place = tuple[str | int, ...]

#: A column's first dictionary is counted, and this many if they are small. With any other, a
#: batch keeps just the values that it uses itself.
_MOST_DICTIONARIES, _SMALL_BYTES = 64, 256 << 10
#: Polars lists an Enum's values once more in its field's metadata, each as `LENGTH;VALUE`.
_ENUM_VALUES = b"_PL_ENUM_VALUES2"


def has_dictionary(kind: pa.DataType) -> bool:
    """Whether a type is a dictionary, or holds one at any depth."""
    if isinstance(kind, pa.BaseExtensionType):
        return has_dictionary(kind.storage_type)
    children = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(has_dictionary, children))


def without_removed_values(before: pa.Table, after: pa.Table) -> pa.Table:
    """`after`, which an edit has left of `before`, with `Categories` trimmed."""
    categories = Categories()
    categories.count(before, after)
    after = categories.trimmed(after)
    for index, field in enumerate(categories.trimmed_schema(after.schema)):
        if has_dictionary(field.type):
            # A nested field's metadata is part of its array's type, and a cast would ignore it.
            chunks = [chunk.view(field.type) for chunk in after.column(index).chunks]
            after = after.set_column(index, field, pa.chunked_array(chunks, field.type))
    return after


class Categories:
    """Learns by `count` which values of dictionaries stay, and then takes the others out.

    A value stays if a kept row has it. In an ordered dictionary, which declares a scale, so does
    a value that no row had. Values keep their order, and equal dictionaries stay equal.

    Args:
        shares_scales: Other files have the same ordered dictionaries, so those stay whole.
    """

    def __init__(self, *, shares_scales: bool = False) -> None:
        self._shares_scales = shares_scales
        self._known = defaultdict[_Place, list[_Dictionary]](list)
        self._has_unknown = False

    def count(self, before: pa.Table, after: pa.Table) -> None:
        """Take note of some rows, and of what an edit leaves of them."""

        def note(values: pa.DictionaryArray, place: _Place, is_kept: bool) -> pa.Array:
            known = self._find(values, place)
            is_small = values.dictionary.get_total_buffer_size() <= _SMALL_BYTES
            most = _MOST_DICTIONARIES if is_small else 1
            if known is None and len(self._known[place]) < most:
                self._known[place].append(known := _Dictionary(values))
            if known is None:
                self._has_unknown = True
            else:
                (known.is_kept if is_kept else known.was_used)[_codes(values)] = True
            return values

        _with_dictionaries(before, lambda values, place: note(values, place, False))
        _with_dictionaries(after, lambda values, place: note(values, place, True))

    @property
    def are_all_used(self) -> bool:
        """Whether `trimmed` is sure to take nothing out."""
        dictionaries = (each for of_place in self._known.values() for each in of_place)
        return not self._has_unknown and all(each.stays.all() for each in dictionaries)

    def trimmed(self, after: pa.Table) -> pa.Table:
        """Kept rows, in batches of any size, once all rows have been counted."""
        return _with_dictionaries(after, self._trim)

    def trimmed_schema(self, schema: pa.Schema) -> pa.Schema:
        """A schema whose metadata lists no value that is taken out."""
        fields = [self._trim_field(field, (field.name,)) for field in schema]
        return pa.schema(fields, schema.metadata)

    def _find(self, values: pa.DictionaryArray, place: _Place) -> _Dictionary | None:
        dictionary = values.dictionary
        return next((each for each in self._known[place] if each.values.equals(dictionary)), None)

    def _trim(self, values: pa.DictionaryArray, place: _Place) -> pa.Array:
        if values.type.ordered and self._shares_scales:
            return values
        known, codes = self._find(values, place), _codes(values)
        if known is None or not known.stays[codes].all():
            known = _Dictionary(values)
            known.was_used[:], known.is_kept[codes] = True, True
        if known.stays.all():
            return values
        new_codes, left = known.shortened
        indices = new_codes.take(values.indices).cast(values.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, left, ordered=values.type.ordered)

    def _trim_field(self, field: pa.Field, place: _Place) -> pa.Field:
        kind, metadata = field.type, field.metadata or {}
        if _ENUM_VALUES in metadata and not self._shares_scales:
            known = self._known[place]
            gone = {value for each in known for value in each.strings(each.is_lost)}
            gone -= {value for each in known for value in each.strings(each.is_kept)}
            return field.with_metadata(
                metadata | {_ENUM_VALUES: _enum_without(metadata[_ENUM_VALUES], gone)}
            )
        inner = [self._trim_field(kind.field(n), (*place, n)) for n in range(kind.num_fields)]
        # These are the nested types that Polars writes.
        if pa.types.is_struct(kind):
            return field.with_type(pa.struct(inner))
        if pa.types.is_large_list(kind):
            return field.with_type(pa.large_list(inner[0]))
        if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
            return field.with_type(pa.list_(inner[0], getattr(kind, "list_size", -1)))
        return field


class _Dictionary:
    """The values of a dictionary, with flags for those that any row and any kept row have."""

    def __init__(self, array: pa.DictionaryArray) -> None:
        self.values = array.dictionary
        self._is_ordered = array.type.ordered
        self.was_used = np.zeros(len(self.values), np.bool_)
        self.is_kept = np.zeros(len(self.values), np.bool_)

    @property
    def is_lost(self) -> Bools:
        return self.was_used & ~self.is_kept

    @cached_property
    def stays(self) -> Bools:
        return ~self.is_lost if self._is_ordered else self.is_kept

    @cached_property
    def shortened(self) -> tuple[pa.Array, pa.Array]:
        """The new code of each value, and the values that stay."""
        left = self._where(self.stays).cast(self.values.type)
        return pa.array(np.cumsum(self.stays) - 1), left

    def strings(self, flags: Bools) -> list[bytes]:
        is_text = is_string(self.values.type)
        return self._where(flags).cast(pa.large_binary()).to_pylist() if is_text else []

    def _where(self, flags: Bools) -> pa.Array:
        return self.values.cast(working_type(self.values.type)).filter(flags)


def _codes(values: pa.DictionaryArray) -> Ints:
    return np.asarray(values.indices.drop_null(), np.int64)


def _enum_without(listed: bytes, gone: set[bytes]) -> bytes:
    left = []
    while listed:
        length, _, rest = listed.partition(b";")
        value, listed = rest[: int(length)], rest[int(length) :]
        if value not in gone:
            left.append(b"%d;%s" % (len(value), value))
    return b"".join(left)


def _with_dictionaries(table: pa.Table, change: Callable[[pa.Array, _Place], pa.Array]) -> pa.Table:
    """A table with `change` applied to each dictionary array, at any depth."""

    def changed(values: pa.Array, place: _Place) -> pa.Array:
        kind = values.type
        if pa.types.is_dictionary(kind):
            return change(values, place)
        if isinstance(kind, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(kind, changed(values.storage, place))
        if not has_dictionary(kind):
            return values
        # The children of a slice still hold the rows around it. Those of a copy do not.
        values = pa.concat_arrays([values])
        has_items = is_list(kind) or pa.types.is_map(kind)
        children = [values.values] if has_items else map(values.field, range(kind.num_fields))
        inner = [changed(child, (*place, number)) for number, child in enumerate(children)]
        own = values.buffers()[: kind.num_buffers]
        return pa.Array.from_buffers(kind, len(values), own, children=inner)

    for index, field in enumerate(table.schema):
        if has_dictionary(field.type):
            chunks = [changed(chunk, (field.name,)) for chunk in table.column(index).chunks]
            table = table.set_column(index, field, pa.chunked_array(chunks, field.type))
    return table
