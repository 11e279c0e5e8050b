"""The texts in Arrow columns, many rows at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import concatenated, lengths_of, offsets_from
from firstseen.corpus.model import ColumnError
from firstseen.corpus.reading import Mode, Reading
from firstseen.corpus.texts import form
from firstseen.corpus.texts.arrow_types import decoded, is_list, is_string, member, python_values
from firstseen.corpus.texts.form import EXTRA_KEYS, NEXT_FIELD, WORD_KEYS, NotPlainError
from firstseen.corpus.texts.utf8 import check_utf8
from firstseen.corpus.texts.values import ValueTexts
from firstseen.runtime.arrays import Bools, Ints


class UnsureError(Exception):
    """Arrow's columns have lost something that the result depends on."""


def join_fields(fields: Sequence[pa.Array], mode: Mode) -> pa.Array:
    """The texts of a batch, from those of each text column."""
    texts = fields[0]
    if len(fields) > 1:
        by_row = np.arange(len(fields) * len(texts)).reshape(len(fields), -1).T.ravel()
        offsets = np.arange(len(texts) + 1) * len(fields)
        texts = _join(pa.concat_arrays(fields).take(by_row), offsets, NEXT_FIELD, mode)
    return texts if mode == "exact" else texts.view(pa.large_string())


class ColumnTexts:
    """Takes the text of the column `name` from Arrow arrays.

    With `is_partial`, objects have only the fields that a parser was asked for, and a field that
    is absent looks null. Where that could matter, `UnsureError` is raised.
    """

    def __init__(self, name: str, reading: Reading, *, is_partial: bool = False) -> None:
        self._name = name
        self._reading = reading
        self._is_partial = is_partial
        #: Whether no text so far has depended on the options for chats.
        self.is_plain = True

    def at(self, values: pa.Array, steps: Sequence[str]) -> pa.Array | None:
        """The `large_binary` text at a path, which may pass through lists; None if there is none.

        Raises:
            ColumnError: The path leads to something other than text.
            pyarrow.ArrowInvalid, UnicodeDecodeError: A string is not UTF-8.
        """
        kind = values.type
        if self._reading.mode == "plain" and (is_list(kind) or pa.types.is_map(kind)):
            raise NotPlainError(self._name, str(kind))
        if steps and is_list(kind):
            items = self.at(decoded(values.flatten()), steps)
            return None if items is None else self._join_items(items, _offsets(values))
        if steps and not pa.types.is_null(kind):
            inner = member(values, steps[0])
            return None if inner is None else self.at(inner, steps[1:])
        if self._reading.mode != "plain" and self._is_message(values):
            offsets = np.arange(len(values) + 1)
            values = pa.LargeListArray.from_arrays(offsets, values, mask=values.is_null())
        if is_list(values.type):
            self._check_items(values)
        elif not _can_be_words(values):
            raise self._not_text(str(kind))
        return self._words(values)

    def _is_message(self, values: pa.Array) -> bool:
        if self._reading.whole_messages:
            return bool(_members(values, WORD_KEYS + EXTRA_KEYS))
        return any(map(_can_be_words, _members(values, WORD_KEYS)))

    def _check_items(self, lists: pa.Array) -> None:
        """Refuse objects that are not messages, as their text would be lost silently."""
        items = decoded(lists.flatten())
        if _can_be_words(items):
            return
        if not self._is_message(items):
            raise self._not_text(f"a list of {items.type}")
        if self._is_partial:
            offsets = _offsets(lists)
            if np.any((np.diff(offsets) > 0) & ~_any_in_each(_has_words(items), offsets)):
                raise UnsureError

    def _words(self, values: pa.Array) -> pa.Array:
        """The text of strings, or of lists."""
        if is_list(values.type):
            return self._lists(values)
        data = values.cast(pa.large_binary())
        check_utf8(data)
        return data

    def _lists(self, lists: pa.Array) -> pa.Array:
        items, offsets = decoded(lists.flatten()), _offsets(lists)
        if _can_be_words(items):
            return self._join_items(self._words(items), offsets)
        is_object = pa.types.is_struct(items.type) or pa.types.is_map(items.type)
        if not (is_object if self._reading.whole_messages else self._is_message(items)):
            raise self._not_text(f"a list of {items.type}")
        if self._reading.whole_messages and (says_more := _says_more(items)).any():
            return self._some_one_by_one(lists, _any_in_each(says_more, offsets))
        return self._chats(items, offsets)

    def _some_one_by_one(self, lists: pa.Array, is_odd: Bools) -> pa.Array:
        if self._is_partial:
            raise UnsureError
        one_by_one = ValueTexts(self._name, self._reading)
        odd = [one_by_one.of_list(items) for items in python_values(lists.filter(is_odd))]
        self.is_plain &= one_by_one.is_plain
        ordinary = self._lists(lists.filter(~is_odd))
        rows = np.concatenate([np.flatnonzero(~is_odd), np.flatnonzero(is_odd)])
        return pa.concat_arrays([ordinary, pa.array(odd, pa.large_binary())]).take(np.argsort(rows))

    def _chats(self, messages: pa.Array, offsets: Ints) -> pa.Array:
        """The text of lists of messages that say nothing but their words."""
        roles = _roles(messages) if form.heeds_roles(self._reading) else None
        if roles is not None:
            names = roles.unique().to_pylist()
            if unwanted := [name for name in names if not form.is_compared(name, self._reading)]:
                stays = ~np.asarray(pc.is_in(roles, pa.array(unwanted, roles.type)))
                messages, roles = messages.filter(stays), roles.filter(stays)
                offsets, self.is_plain = offsets_from(stays)[offsets], False
        filled = [v for v in _members(messages, WORD_KEYS) if v.null_count < len(v)]
        choices = [self._words(values) for values in filled if _can_be_words(values)]
        texts = pc.coalesce(*choices) if choices else pa.nulls(len(messages), pa.large_binary())
        if roles is not None and form.writes_roles(self._reading):
            turns = np.arange(len(texts)) - np.repeat(offsets[:-1], np.diff(offsets))
            usual = pa.array(form.USUAL_ROLES, roles.type).take(turns % 2)
            is_unusual = np.asarray(pc.not_equal(roles, usual).fill_null(False))
            if (is_named := is_unusual & (lengths_of(texts) > 0)).any():
                with_roles = concatenated(roles.cast(pa.large_binary()), NEXT_FIELD, texts)
                texts, self.is_plain = pc.if_else(is_named, with_roles, texts), False
        return self._join_items(texts, offsets)

    def _join_items(self, items: pa.Array, offsets: Ints) -> pa.Array:
        mode = self._reading.mode
        joined = _join(items, offsets, form.NEXT_ITEM, mode)
        return concatenated(form.LIST_START, joined, form.LIST_END) if mode == "exact" else joined

    def _not_text(self, found: str) -> ColumnError:
        return ColumnError(
            f"column {self._name!r} is {found}, not text; name another with --text-column"
        )


def _members(objects: pa.Array, keys: Sequence[str]) -> list[pa.Array]:
    return [values for key in keys if (values := member(objects, key)) is not None]


def _can_be_words(values: pa.Array) -> bool:
    return is_string(values.type) or is_list(values.type) or pa.types.is_null(values.type)


def _has_words(messages: pa.Array) -> Bools:
    found = np.zeros(len(messages), np.bool_)
    for values in filter(_can_be_words, _members(messages, WORD_KEYS)):
        found |= np.asarray(values.is_valid())
    return found


def _says_more(messages: pa.Array) -> Bools:
    """Which messages may hold something besides their words."""
    found: Bools = np.asarray(messages.is_valid()) & ~_has_words(messages)
    not_words = [values for values in _members(messages, WORD_KEYS) if not _can_be_words(values)]
    for values in not_words + _members(messages, EXTRA_KEYS):
        if values.null_count == len(values):
            continue
        if is_list(values.type):
            found |= np.diff(_offsets(values)) > 0
        elif is_string(values.type):
            found |= lengths_of(values) > 0
        else:
            found |= np.asarray(values.is_valid())
    return found


def _roles(messages: pa.Array) -> pa.Array | None:
    """Each message's role under its one name; None if they have no field for it."""
    fields = [values for values in _members(messages, form.ROLE_KEYS) if is_string(values.type)]
    if not fields:
        return None
    roles = pc.coalesce(*(values.cast(pa.large_string()) for values in fields)).dictionary_encode()
    names = pa.array(map(form.role_named, roles.dictionary.to_pylist()), pa.large_string())
    return names.take(roles.indices)


def _offsets(lists: pa.Array) -> Ints:
    """Where each list starts among the flattened items, and where the last ends."""
    return offsets_from(np.asarray(pc.list_value_length(lists).fill_null(0)))


def _any_in_each(flags: Bools, offsets: Ints) -> Bools:
    """Whether any flag is set between each pair of offsets."""
    return np.diff(offsets_from(flags)[offsets]) > 0


def _join(parts: pa.Array, offsets: Ints, mark: bytes, mode: Mode) -> pa.Array:
    """Join the parts between each pair of offsets. Null where they are all null or empty."""
    empty = np.diff(offsets_from(lengths_of(parts))[offsets]) == 0
    if parts.null_count and mode == "exact":
        parts = parts.fill_null(b"")
    elif parts.null_count:
        offsets = offsets_from(np.asarray(parts.is_valid()))[offsets]
        parts = parts.drop_null()
    lists = pa.LargeListArray.from_arrays(offsets, parts, mask=pa.array(empty))
    return pc.binary_join(lists, pa.scalar(mark if mode == "exact" else b"\n", pa.large_binary()))
