"""Many nested values at a time, the same way whether they lie in JSON or in Arrow arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import binary_over, joined, offsets_from, offsets_of
from firstseen.corpus.model import MAX_DEPTH, ColumnError
from firstseen.corpus.texts import kernels
from firstseen.corpus.texts.arrow_types import decoded, holds_strings, is_utf8, kind_of_type
from firstseen.corpus.texts.kernels import (
    ABSENT,
    BOOLEAN,
    BYTES,
    END,
    FLOAT,
    INTEGER,
    KEY,
    KIND,
    LIST,
    NULL,
    OBJECT,
    OTHER,
    PARENT,
    ROW,
    START,
    STORE,
    STRING,
)
from firstseen.runtime.arrays import Array, Bools, Ints

#: What a message to the user calls each kind of value.
NOUNS = dict.fromkeys((INTEGER, FLOAT, OTHER), "a number") | {
    NULL: "null",
    BOOLEAN: "a boolean",
    STRING: "a string",
    LIST: "an array",
    OBJECT: "an object",
}
#: The key of a list's item.
_NO_KEY = -1


@dataclass
class _Shared:
    """What all the values of one batch have in common."""

    stores: list[pa.Buffer | pa.Array] = field(default_factory=list)
    #: Every key met so far, with its number.
    keys: dict[str, int] = field(default_factory=dict)
    problems: dict[int, ColumnError] = field(default_factory=dict)


class Values:
    """Some values from a batch of records. A value is taken apart only when that is asked for.

    Each has a node. It lies from `START` to `END` in a buffer of JSON, or at `START` in an Arrow
    array, and `STORE` numbers that buffer or array. `ROW` is its record. Among `children`, `PARENT`
    numbers the value that holds it, and `KEY` its name there.
    """

    def __init__(self, nodes: Ints, shared: _Shared) -> None:
        self.nodes = nodes
        self._shared = shared

    @classmethod
    def of_json(cls, data: pa.Buffer, spans: Ints) -> Values:
        """A record for each (start, end). One that is not JSON has a negative kind."""
        records = cls(_nodes(np.arange(len(spans))), _Shared([data]))
        records.nodes[:, START], records.nodes[:, END] = spans.T
        records.children = records._scanned(data)
        return records

    @classmethod
    def of_arrow(cls, array: pa.Array, problems: dict[int, ColumnError]) -> Values:
        """A value for each record, whose faults are noted in `problems`."""
        return cls(_nodes([]), _Shared(problems=problems))._in_array(array, np.arange(len(array)))

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, is_wanted: Bools) -> Values:
        return self if is_wanted.all() else self._of(self.nodes.compress(is_wanted, axis=0))

    @property
    def problems(self) -> dict[int, ColumnError]:
        """The first fault of each bad record in the batch."""
        return self._shared.problems

    @property
    def parents(self) -> Ints:
        """Which value holds each of these children."""
        return self.nodes[:, PARENT]

    @cached_property
    def _kinds(self) -> Array:
        return self.nodes[:, KIND].astype(np.int8)

    @cached_property
    def _keys(self) -> Array:
        return self.nodes[:, KEY].astype(np.int32)

    @property
    def are_present(self) -> Bools:
        """Which are there, if only as a null."""
        return self._kinds > ABSENT

    @property
    def are_filled(self) -> Bools:
        """Which are neither absent nor null."""
        return self._kinds > NULL

    def are(self, *kinds: int) -> Bools:
        """Which are of these kinds."""
        return _among(self._kinds, kinds)

    def are_named(self, names: Iterable[str]) -> Bools:
        """Which children have one of these keys."""
        keys = self._shared.keys
        return _among(self._keys, [keys[name] for name in names if name in keys])

    def keys(self) -> pa.Array:
        """The keys of members, as a dictionary array."""
        names = pa.array(list(self._shared.keys), pa.large_binary())
        return pa.DictionaryArray.from_arrays(self.nodes[:, KEY], names)

    def refuse(self, cause: ColumnError) -> None:
        """Note that the records of these values are bad."""
        for row in np.unique(self.nodes[:, ROW]).tolist():
            self.problems.setdefault(row, cause)

    @cached_property
    def children(self) -> Values:
        """The items of the lists and the members of the objects, in order."""
        return self.children_from(ABSENT)

    def children_from(self, least: int) -> Values:
        """The children, which may lack those of a kind lower than `least`."""
        if "children" in vars(self):
            return self.children
        found, is_nested = [], self.are(LIST, OBJECT)
        for store, is_here in self._by_store(is_nested):
            here = self[is_here]
            is_json = isinstance(store, pa.Buffer)
            for some in [here._scanned(store, least)] if is_json else here._unnested(store, least):
                some.nodes[:, PARENT] = np.flatnonzero(is_here)[some.parents]
                found.append(some)
        return self.by_parent(found)

    def by_parent(self, groups: Sequence[Values]) -> Values:
        """Groups of children as one, in the order of their parents."""
        if len(groups) == 1:
            return groups[0]
        nodes = np.concatenate([_nodes([]), *(group.nodes for group in groups)])
        return self._of(nodes.take(np.argsort(nodes[:, PARENT], kind="stable"), axis=0))

    def under(self, parents: Ints) -> Values:
        """The same values, as children of other parents."""
        nodes = self.nodes.copy()
        nodes[:, PARENT] = parents
        return self._of(nodes)

    def sorted(self, first: Sequence[str] = ()) -> Values:
        """These children with the keys `first` ahead, and other keys in their own order.

        Of an object's members with the same key, only the last stays. Items keep their order.
        """
        keys = self._shared.keys
        names = [name for name in first if name in keys] + sorted(keys.keys() - set(first))
        ranks = np.zeros(len(keys) + 1, np.int64)
        ranks[[keys[name] for name in names]] = np.arange(len(names))
        places = self.parents * len(ranks) + ranks[self.nodes[:, KEY]]
        order = np.argsort(places, kind="stable")
        is_last = (np.diff(places[order], append=-1) != 0) | (self.nodes[order, KEY] == _NO_KEY)
        return self._of(self.nodes.take(order[is_last], axis=0))

    def member(self, name: str, *, in_any_case: bool = False) -> Values:
        """Each object's last member of this name. It is `ABSENT` for any other value.

        With `in_any_case`, an object that lacks it may have one member that is spelt otherwise.
        """
        children = self.children
        named = children[children.are_named([name])]
        if np.array_equal(named.parents, np.arange(len(self))):
            return named
        nodes = _nodes(self.nodes[:, ROW])
        if in_any_case:
            spellings = {key for key in self._shared.keys if key.casefold() == name.casefold()}
            alike = children[children.are_named(spellings)]
            alike = alike[np.bincount(alike.parents)[alike.parents] == 1]
            nodes[alike.parents] = alike.nodes
        nodes[named.parents] = named.nodes
        return self._of(nodes)

    def replaced(self, is_replaced: Bools, others: Values) -> Values:
        """These values with others in some places, which take over the parents and keys."""
        nodes = self.nodes.copy()
        nodes[is_replaced, :ROW] = others.nodes[:, :ROW]
        return self._of(nodes)

    def parsed(self, max_depth: int = MAX_DEPTH) -> Values:
        """The values that these strings spell. One that is not JSON has a negative kind."""
        texts = self.texts()
        values, offsets = self._of(self.nodes.copy()), offsets_of(texts)
        values.nodes[:, START], values.nodes[:, END] = offsets[:-1], offsets[1:]
        values.nodes[:, STORE] = len(self._shared.stores)
        self._shared.stores.append(data := texts.buffers()[2] or pa.py_buffer(b""))
        # Asking for children that JSON cannot have leaves just the check.
        values._scanned(data, BYTES, max_depth)
        return values

    def texts(self, *, may_be_binary: bool = False) -> pa.Array:
        """The texts of strings, and the spellings of integers and booleans, as `large_binary`.

        A string that is not UTF-8 is null, and its record bad. With `may_be_binary`, that is no
        fault in a value of the kind `BYTES`.
        """
        found = []
        for store, is_here in self._by_store(np.ones(len(self), np.bool_)):
            here = self[is_here]
            if isinstance(store, pa.Buffer):
                found.append((is_here, _decoded(store, here.nodes[:, START : END + 1])))
                continue
            texts = here._taken(store)
            texts = texts if here.are(BYTES)[0] else texts.cast(pa.large_string())
            texts = texts.cast(pa.large_binary())
            if not (is_sound := is_utf8(texts)).all():
                texts = pc.if_else(is_sound, texts, None)
                is_fault = ~is_sound & ~(here.are(BYTES) & may_be_binary)
                here[is_fault].refuse(ColumnError("the text is not valid UTF-8"))
            found.append((is_here, texts))
        return merged(len(self), found)

    def stored(self) -> Iterator[tuple[Bools, pa.Array | list[bytes]]]:
        """Some at a time, which values they are, and their Arrow array or the JSON of each."""
        for store, is_here in self._by_store(np.ones(len(self), np.bool_)):
            if isinstance(store, pa.Buffer):
                data, spans = memoryview(store), self.nodes[is_here, START : END + 1].tolist()
                yield is_here, [bytes(data[start:end]) for start, end in spans]
            else:
                yield is_here, self[is_here]._taken(store)

    def are_in_json(self) -> Bools:
        """Which lie in JSON, where no schema has said what they are."""
        is_json = np.array([isinstance(store, pa.Buffer) for store in self._shared.stores])
        return is_json[self.nodes[:, STORE]]

    def _of(self, nodes: Ints) -> Values:
        return Values(nodes, self._shared)

    def _by_store(self, is_wanted: Bools) -> Iterator[tuple[pa.Buffer | pa.Array, Bools]]:
        numbers = self.nodes[:, STORE]
        for number in np.flatnonzero(np.bincount(numbers[is_wanted])):
            yield self._shared.stores[number], is_wanted & (numbers == number)

    def _key_numbers(self, names: pa.Array) -> Ints:
        keys, coded = self._shared.keys, names.dictionary_encode()
        distinct = (name.decode(errors="replace") for name in coded.dictionary.to_pylist())
        numbers = np.array([keys.setdefault(name, len(keys)) for name in distinct], np.int64)
        return numbers.take(np.asarray(coded.indices))

    def _scanned(self, store: pa.Buffer, least: int = ABSENT, depth: int = MAX_DEPTH) -> Values:
        """The children of values in JSON. This also sets the kinds of the values themselves."""
        data, closers = np.frombuffer(store, np.uint8), np.empty(depth, np.uint8)
        size = int((self.nodes[:, END] - self.nodes[:, START]).sum())
        count = min(8 * len(self) + size // 64, size // 2)  # A guess that seldom falls short.
        while True:
            nodes, keys = np.empty((count, KEY + 1), np.int64), np.empty((count, 2), np.int64)
            if (count := kernels.scan(data, self.nodes, closers, least, nodes, keys)) <= len(nodes):
                break
        nodes, keys = nodes[:count], keys[:count]
        is_member = keys[:, 1] > 0
        numbers = self._key_numbers(_decoded(store, keys)) if is_member.any() else _NO_KEY
        nodes[:, KEY] = np.where(is_member, numbers, _NO_KEY)
        return self._of(nodes)

    def _taken(self, store: pa.Array) -> pa.Array:
        places = self.nodes[:, START]
        return store if np.array_equal(places, np.arange(len(store))) else store.take(places)

    def _unnested(self, store: pa.Array, least: int) -> Iterator[Values]:
        """The children of values in an Arrow array. A struct's null fields are not members."""
        rows, keys = self.nodes[:, ROW], self._shared.keys
        if pa.types.is_struct(store.type):
            for number, inner in enumerate(store.type):
                array = store.field(number)
                if array.null_count < len(array) and (least < STRING or holds_strings(inner.type)):
                    members = self._in_array(array, rows, self.nodes[:, START])
                    members.nodes[:, KEY] = keys.setdefault(inner.name, len(keys))
                    yield members[members.are_filled]
            return
        lists = self._taken(store)
        if is_map := pa.types.is_map(lists.type):
            lists = lists.cast(
                pa.large_list(pa.struct([lists.type.key_field, lists.type.item_field]))
            )
        parents = np.arange(len(self)).repeat(np.asarray(pc.list_value_length(lists)))
        items = lists.flatten()
        children = self._in_array(items.field(1) if is_map else items, rows[parents])
        children.nodes[:, PARENT] = parents
        if is_map:
            names = decoded(items.field(0)).cast(pa.large_string(), safe=False)
            children.nodes[:, KEY] = self._key_numbers(names.cast(pa.large_binary()))
        yield children

    def _in_array(self, array: pa.Array, rows: Ints, places: Ints | None = None) -> Values:
        """The values at some places of an array, by default all. Each is the only child of one."""
        is_json, array = isinstance(array.type, pa.JsonType), decoded(array)
        values = self._of(_nodes(rows))
        values.nodes[:, START] = places = np.arange(len(array)) if places is None else places
        is_valid = np.asarray(array.is_valid())[places]
        values.nodes[:, KIND] = np.where(is_valid, kind_of_type(array.type), NULL)
        values.nodes[:, STORE] = len(self._shared.stores)
        self._shared.stores.append(array)
        if not is_json:
            return values
        parsed = values[is_valid].parsed()
        is_valid[is_valid] = is_parsed = parsed.nodes[:, KIND] >= 0
        return values.replaced(is_valid, parsed[is_parsed])


def merged(count: int, groups: Sequence[tuple[Bools, pa.Array]]) -> pa.Array:
    """So many texts, from groups that each fill the places of their flags. The others are null."""
    groups = [(places, texts) for places, texts in groups if texts.null_count < len(texts)]
    if not groups:
        return pa.nulls(count, pa.large_binary())
    places, texts = groups[0]
    if len(texts) == count:
        return texts
    if len(groups) == 1:  # The bytes can stay where they are.
        is_valid = places.copy()
        is_valid[places] = texts.is_valid()
        offsets = offsets_of(texts)[offsets_from(places)]
        buffers = [pa.array(is_valid).buffers()[1], pa.py_buffer(offsets), texts.buffers()[2]]
        return pa.Array.from_buffers(pa.large_binary(), count, buffers)
    order = np.full(count, -1)
    filled = np.concatenate([np.flatnonzero(places) for places, _ in groups])
    order[filled] = np.arange(len(filled))
    return joined([texts for _, texts in groups]).take(pa.array(order, mask=order < 0))


def _nodes(rows: Ints | Sequence[int]) -> Ints:
    """An absent value in each of some records."""
    nodes = np.zeros((len(rows), KEY + 1), np.int64)
    nodes[:, ROW], nodes[:, PARENT], nodes[:, KEY] = rows, np.arange(len(rows)), _NO_KEY
    return nodes


def _among(numbers: Array, wanted: Sequence[int]) -> Bools:
    # For a few wanted numbers, this is several times as fast as `np.isin`.
    is_among = np.zeros(len(numbers), np.bool_)
    for number in wanted:
        is_among |= numbers == number
    return is_among


def _decoded(data: pa.Buffer, spans: Ints) -> pa.Array:
    spans, offsets = np.ascontiguousarray(spans), np.zeros(len(spans) + 1, np.int64)
    text = pa.allocate_buffer(int((spans[:, 1] - spans[:, 0]).sum()) + 8)
    kernels.decode(np.frombuffer(data, np.uint8), spans, np.frombuffer(text, np.uint8), offsets)
    return binary_over(text[: offsets[-1]], offsets)
