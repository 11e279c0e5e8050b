"""The rules that make texts of a batch's values: strings, lists and chats."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen.corpus.buffers import concatenated, lengths_of
from firstseen.corpus.model import Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.texts import form
from firstseen.corpus.texts.form import (
    EXTRA_KEYS,
    NEXT_FIELD,
    ROLE_KEYS,
    WORD_KEYS,
    filled,
    listed,
    only,
)
from firstseen.corpus.texts.kernels import BYTES, KIND, LIST, OBJECT, STRING
from firstseen.corpus.texts.values import NOUNS, Values, merged
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bools, Ints

_NO_ROLE = -1
_MAX_ROLES_SEEN = 20


class NotPlainError(ColumnError):
    """Mode `plain` met text that has a structure."""

    def __init__(self, name: str, found: str) -> None:
        super().__init__(
            f"paragraph cutting needs one plain string column, and {name!r} is {found}; "
            "name another with --text-column"
        )


class Found(NamedTuple):
    """What one column gives for each record, as `large_binary`: its text, and that in fields."""

    text: pa.Array
    system: pa.Array
    user: pa.Array
    rest: pa.Array

    @classmethod
    def of(cls, text: pa.Array) -> Found:
        """For a text that has no turns, or whose fields are not wanted."""
        nothing = pa.nulls(len(text), pa.large_binary())
        return cls(text, nothing, nothing, text)


#: The name of a column, and how to take its text with the finder that it is given.
Find: TypeAlias = tuple[str, Callable[["ColumnTexts"], Found]]


def with_texts(
    batch: Batch, reading: Reading, finds: Sequence[Find], bad_rows: Collection[int]
) -> Batch:
    """Give a batch the texts and fields of its columns. Finding them may add to `bad_rows`."""
    newest = replace(reading, whole_messages=True, every_field=True)
    finders, texts, fields = [], [], list[pa.Array]()
    for name, find in finds:
        finders.append(finder := ColumnTexts(name, reading))
        texts.append((found := find(finder)).text)
        if reading.with_fields and finder.has_chats and reading != newest:
            found = find(ColumnTexts(name, newest))
        fields += found[1:]

    def finished(values: pa.Array) -> pa.Array:
        if bad_rows:
            values = pc.if_else(np.isin(np.arange(len(values)), list(bad_rows)), None, values)
        return values if reading.mode in ("exact", "strings") else values.view(pa.large_string())

    if reading.with_fields and (len(finders) > 1 or any(finder.has_chats for finder in finders)):
        batch = batch._replace(fields=tuple(finished(filled(field)) for field in fields))
    absent = {finder.name for finder in finders if not finder.is_present}
    return batch._replace(
        texts=finished(_record_texts(texts or [batch.texts.view(pa.large_binary())], reading)),
        absent=batch.absent | absent.intersection(reading.text_columns),
        roles=frozenset(role for finder in finders for role in finder.roles_seen()),
    )


def check_roles(reading: Reading, found: Collection[str], where: str) -> None:
    """Refuse `roles` that leave out what the user says, given a dataset's `Batch.roles`.

    Chats that ask different things would then be taken for copies.
    """
    chosen = {form.role_named(role, reading.every_field) for role in reading.roles or ()}
    if not chosen or not found or "user" in chosen.intersection(found):
        return
    # The user may go by another name. An index from before `every_field` may want answers alone.
    is_meant = chosen <= set(found) and not ("user" in found and reading.every_field)
    if not is_meant:
        raise InputError(
            f"{where}: --roles {','.join(reading.roles or ())} selects none of the user's turns; "
            f"the roles found are {', '.join(map(repr, sorted(found)))}; name the user's among them"
        )


def _record_texts(columns: Sequence[pa.Array], reading: Reading) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    has_text = form.have_text(columns)
    if reading.mode == "exact":
        columns = [column.fill_null(b"") for column in columns]
    mark = b"\n" if reading.mode == "joined" else NEXT_FIELD
    return _side_by_side([only(column, has_text) for column in columns], mark)


def _side_by_side(columns: Sequence[pa.Array], mark: bytes) -> pa.Array:
    """In each row, the texts that are not null, with a mark between them. Null if all are."""
    columns = [each for each in columns if each.null_count < len(each)] or columns[:1]
    marks = pa.array([b"", mark], pa.large_binary())
    parts, has_any = [], np.zeros(len(columns[0]), np.bool_)
    for column in columns:
        is_valid = np.asarray(column.is_valid())
        parts += [marks.take((has_any & is_valid).view(np.int8)), column]
        has_any |= is_valid
    return only(pc.binary_join_element_wise(*parts[1:], marks[0], null_handling="replace"), has_any)


class _Turns(NamedTuple):
    """The items of some lists."""

    parents: Ints
    texts: pa.Array
    #: As `ColumnTexts` numbers them.
    roles: Ints

    def where(self, is_wanted: Bools) -> _Turns:
        if is_wanted.all():
            return self
        return _Turns(self.parents[is_wanted], self.texts.filter(is_wanted), self.roles[is_wanted])


class ColumnTexts:
    """Takes the text of the column `name` from one batch. Faults go to `Values.problems`."""

    def __init__(self, name: str, reading: Reading) -> None:
        self.name = name
        self._reading = reading
        self._is_exact = reading.mode == "exact"
        self._message_keys = WORD_KEYS + EXTRA_KEYS if reading.whole_messages else WORD_KEYS
        self._roles = {role: number for number, role in enumerate(form.USUAL_ROLES)}
        self._roles_seen: set[str] = set()
        #: Whether any record has the column, even as a null.
        self.is_present = False
        self.has_chats = False

    def roles_seen(self) -> set[str]:
        """`Batch.roles`."""
        if self._reading.roles is None:
            return set()
        chosen = self._roles_seen.intersection(["user", *self._chosen_roles()])
        return chosen.union(sorted(self._roles_seen)[:_MAX_ROLES_SEEN])

    def at(self, values: Values, steps: Sequence[str]) -> Found:
        """The text at a path, which may pass through lists."""
        is_list, count = values.are(LIST), len(values)
        if self._reading.mode == "plain":
            values[is_list].refuse(NotPlainError(self.name, "an array"))
        if not steps:
            return self._column(values)
        found = self.at(values.member(steps[0], in_any_case=True), steps[1:])
        if not is_list.any():
            return found
        items = values.children[is_list[values.children.parents]]
        in_lists = (self._join(texts, items.parents, count) for texts in self.at(items, steps))
        return Found(*map(pc.coalesce, found, in_lists))

    def _column(self, values: Values) -> Found:
        self.is_present |= bool(values.are_present.any())
        if self._reading.mode == "strings":
            return Found.of(self._strings(values))
        is_string, is_chat = values.are(STRING, BYTES), values.are(LIST, OBJECT)
        is_chat &= self._reading.mode != "plain"
        self._refuse(values[values.are_filled & ~is_string & ~is_chat], "is")
        strings = Found.of(merged(len(values), [(is_string, values[is_string].texts())]))
        if not is_chat.any():
            return strings
        self.has_chats = True
        chats = self._chats(values)
        return Found(*map(pc.coalesce, strings, chats)) if is_string.any() else chats

    def _strings(self, values: Values) -> pa.Array:
        """All strings at any depth. In a column that nobody named, bytes need not be text."""
        is_string, is_nested = values.are(STRING, BYTES), values.are(LIST, OBJECT)
        texts = values[is_string].texts(may_be_binary=self._reading.takes_every_column)
        groups = [(is_string, texts)]
        if nested := values[is_nested]:
            children = nested.children_from(STRING)
            children = children[children.are(STRING, BYTES, LIST, OBJECT)]
            texts = listed(self._strings(children), children.parents, len(nested), NEXT_FIELD)
            groups.append((is_nested, texts))
        texts = merged(len(values), groups)
        return filled(texts)

    def _chats(self, values: Values) -> Found:
        """The texts of the lists among some values. A lone message is a list of one."""
        is_object, count = values.are(OBJECT), len(values)
        lists, places = values[values.are(LIST)], np.flatnonzero(values.are(LIST))
        lone = values[is_object].under(np.flatnonzero(is_object))
        items = values.by_parent([lists.children.under(places[lists.children.parents]), lone])
        self._refuse_other_objects(values, items)
        turns = self._turns(items)
        is_system, is_user = self._are(turns, form.SYSTEM_ROLES), self._are(turns, ["user"])
        text = self._text_of(turns, count, skips_system=self._reading.skips_system)
        if not self._reading.with_fields:
            return Found.of(text)
        fields = (turns.where(each) for each in (is_system, is_user, ~is_system & ~is_user))
        return Found(text, *(self._join(field.texts, field.parents, count) for field in fields))

    def _refuse_other_objects(self, values: Values, items: Values) -> None:
        """Refuse a value that holds objects and no message, as it would have no text."""
        is_other = items.are(OBJECT) & items.are_in_json()
        is_other[items.children.parents[items.children.are_named(self._message_keys)]] = False
        has_only_others = np.zeros(len(values), np.bool_)
        has_only_others[items.parents] = True
        has_only_others[items.parents[~is_other]] = False
        self._refuse(values[has_only_others & values.are(OBJECT)], "is")
        cause = (
            f"field {self.name!r} holds objects with no content, value or text "
            f"(name their text as --text-column {self.name}.FIELD)"
        )
        values[has_only_others].refuse(ColumnError(cause))

    def _turns(self, items: Values) -> _Turns:
        """The items whose role is chosen. Replies come after the items of their list."""
        levels: list[_Turns] = []
        while not levels or len(items):
            roles = self._roles_of(items)
            texts, replies = self._items(items)
            levels.append(_Turns(items.parents, texts, roles))
            items = replies.under(items.parents[replies.parents])
        turns = levels[0]
        if len(levels) > 1:
            parents, roles = (np.concatenate([level[n] for level in levels]) for n in (0, 2))
            texts = pa.concat_arrays([level.texts for level in levels])
            order = np.argsort(parents, kind="stable")
            turns = _Turns(parents[order], texts.take(order), roles[order])
        if self._reading.roles is None:
            return turns
        # What has no role, such as a part of a message, always counts.
        return turns.where(self._are(turns, self._chosen_roles()) | (turns.roles == _NO_ROLE))

    def _text_of(self, turns: _Turns, count: int, *, skips_system: bool) -> pa.Array:
        if skips_system and self._reading.roles is None:
            turns = turns.where(~self._are(turns, form.SYSTEM_ROLES))
        texts = turns.texts
        if self._is_exact and self._reading.whole_messages:
            places = np.arange(len(texts)) - turns.parents.searchsorted(turns.parents)
            is_unusual = (turns.roles != _NO_ROLE) & (turns.roles != places % 2)
            if (is_named := is_unusual & (lengths_of(texts) > 0)).any():
                names = pa.array(list(self._roles), pa.large_binary())
                roles = names.take(pa.array(turns.roles, mask=~is_named))
                texts = _side_by_side([roles, texts], NEXT_FIELD)
        return self._join(texts, turns.parents, count)

    def _words(self, values: Values) -> pa.Array:
        """The texts of the strings and lists among some values."""
        is_string, is_list = values.are(STRING, BYTES), values.are(LIST)
        groups = [(is_string, values[is_string].texts())]
        if lists := values[is_list]:
            # Only the outermost turns make fields, so here a system turn would be lost.
            skips_system = self._reading.skips_system and not self._reading.every_field
            turns = self._turns(lists.children)
            groups.append((is_list, self._text_of(turns, len(lists), skips_system=skips_system)))
        return merged(len(values), groups)

    def _items(self, items: Values) -> tuple[pa.Array, Values]:
        """The texts of strings, lists and messages, and the replies to those."""
        self._refuse(items[items.are_filled & ~items.are(STRING, BYTES, LIST, OBJECT)], "holds")
        members, texts = items.children, self._words(items)
        is_extra, has_words = members.are_named(EXTRA_KEYS), ~items.are(OBJECT)
        for key in WORD_KEYS:
            if not (has_key := members.are_named([key])).any():
                continue
            words = items.member(key)
            are_words = words.are(STRING, BYTES, LIST)
            is_spare = np.asarray(texts.is_valid()) & self._reading.every_field
            is_extra |= has_key & (is_spare | ~are_words)[members.parents]
            has_words |= are_words
            is_first = texts.null_count == len(texts)
            texts = self._words(words) if is_first else pc.coalesce(texts, self._words(words))
        is_other = ~members.are_named(ROLE_KEYS + WORD_KEYS + EXTRA_KEYS)
        is_other &= items.are(OBJECT)[members.parents]
        if not (self._reading.whole_messages and (is_extra | is_other).any()):
            return texts, items.by_parent([])
        return self._with_extras(texts, members[is_extra], members[is_other], has_words)

    def _with_extras(
        self, words: pa.Array, extras: Values, others: Values, has_words: Bools
    ) -> tuple[pa.Array, Values]:
        """The texts of messages, given their words and their further members, and their replies."""
        count, replies = len(words), others.by_parent([])
        tails = [self._extras(extras.sorted(WORD_KEYS + EXTRA_KEYS), count)]
        is_message = has_words | np.asarray(tails[0].is_valid())
        # An object of some other kind, such as a file, counts whole.
        if whole := others[~is_message[others.parents]]:
            texts = form.object_texts(whole, count)
            tails.append(concatenated(NEXT_FIELD, texts) if self._is_exact else texts)
        if self._reading.every_field:
            others = others[is_message[others.parents] & ~others.are_named(form.BOOKKEEPING_KEYS)]
            others = others.sorted()
            is_thread = others.are_named(["replies"]) & others.are(LIST)
            tails.append(self._extras(others[~is_thread], count))
            threads = others[is_thread]
            replies = threads.children.under(threads.parents[threads.children.parents])
        if replies and self._is_exact and self._reading.roles is None:
            # With the order of the turns, these counts tell the shape of the tree.
            counts = np.bincount(replies.parents, minlength=count)
            digits = pa.array(counts, mask=counts == 0).cast(pa.large_string())
            tails.append(concatenated(b"replies" + NEXT_FIELD, digits.cast(pa.large_binary())))
        has_tail = form.have_text(tails)
        if not has_tail.any():
            return words, replies
        if self._is_exact:
            words = only(words.fill_null(b""), has_tail | np.asarray(words.is_valid()))
            return _side_by_side([words, *tails], NEXT_FIELD), replies
        words = only(words, ~has_tail | (lengths_of(words) > 0))
        return _side_by_side([words, *tails], b"\n"), replies

    def _extras(self, members: Values, count: int) -> pa.Array:
        """For each of `count` messages, the texts of these members; null if they say nothing."""
        if not members:
            return pa.nulls(count, pa.large_binary())
        texts = form.extra_texts(members)
        if self._is_exact:
            texts = concatenated(members.keys().dictionary_decode(), NEXT_FIELD, texts)
        texts = listed(texts, members.parents, count, NEXT_FIELD if self._is_exact else b"\n")
        return filled(texts)

    def _roles_of(self, items: Values) -> Ints:
        roles = np.full(len(items), _NO_ROLE)
        for key in ROLE_KEYS:
            if not items.children.are_named([key]).any():
                continue
            values = items.member(key)
            is_role = values.are(STRING, BYTES) & (roles == _NO_ROLE)
            coded = values[is_role].texts().fill_null(b"").dictionary_encode()
            names = [self._role_named(name.decode()) for name in coded.dictionary.to_pylist()]
            numbers = [self._roles.setdefault(name, len(self._roles)) for name in names]
            roles[is_role] = np.array(numbers, np.int64)[np.asarray(coded.indices)]
            self._roles_seen.update(names)
        return roles

    def _role_named(self, name: str) -> str:
        return form.role_named(name, self._reading.every_field)

    def _chosen_roles(self) -> list[str]:
        return list(map(self._role_named, self._reading.roles or ()))

    def _are(self, turns: _Turns, roles: Sequence[str]) -> Bools:
        return np.isin(turns.roles, [self._roles[role] for role in roles if role in self._roles])

    def _join(self, texts: pa.Array, parents: Ints, count: int) -> pa.Array:
        """For each of `count` lists, the text of its items. Null if they are all null or empty."""
        has_text = np.bincount(parents[lengths_of(texts) > 0], minlength=count) > 0
        if not self._is_exact:
            mark = NEXT_FIELD if self._reading.mode == "strings" else b"\n"
            return only(listed(only(texts, has_text[parents]), parents, count, mark), has_text)
        inside = listed(texts.fill_null(b""), parents, count, form.NEXT_ITEM)
        return concatenated(form.LIST_START, only(inside, has_text), form.LIST_END)

    def _refuse(self, values: Values, verb: str) -> None:
        for kind in np.unique(values.nodes[:, KIND]).tolist():
            cause = f"field {self.name!r} {verb} {NOUNS[kind]}, not text"
            values[values.are(kind)].refuse(ColumnError(cause))
