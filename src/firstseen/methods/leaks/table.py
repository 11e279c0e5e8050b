"""The table of the benchmarks' fields and seeds: one mapped file, which every worker shares.

Fields and items are numbered through all the benchmarks. Fields with the same stream are
**copies**, and only the first, their **original**, has seeds. So an item that is listed many times
costs no more, and makes no template. A **place** is a position in all the streams, end to end.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64, types, uint8, uint32, uint64

from firstseen.corpus.buffers import offsets_from
from firstseen.methods.leaks.rule import MOST_SHARERS, Rule
from firstseen.methods.leaks.stream import (
    MOST_GROWTH,
    PADDING,
    WORD_START,
    alphabet,
    first_above,
    read_only,
    spell_with_words,
)
from firstseen.methods.sketch.kernels.machine import load_word, mix, signed, unsigned
from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Bools, Bytes, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, writes
from firstseen.runtime.tasks import advance
from firstseen.runtime.workspace import Room, Workspace

#: Marks beside `WORD_START`: a seed that counts; the seed by which its field is found whole.
SEED, ANCHOR = 2, 4
#: A seed is first looked for by its **pick**, one of its first so many places that its letters
#: choose. Most overlapping seeds choose alike, so a document is probed at one letter in four.
WINDOW = 8
#: How far an item can be checked: not at all, only as a whole prompt, or inside any document.
UNCHECKABLE, WHOLE_ONLY, CHECKED = range(3)
#: A filter with 3 bits for each of so many keys in a word lets about 1 in 50 others pass.
_KEYS_PER_FILTER_WORD = 6
_SEEDS_PER_BUCKET = 2
#: So much of a prompt, and its length, make its key.
_PROMPT_KEY_BYTES = 64
_FACTORS = tuple(map(unsigned, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)))


class Fields(NamedTuple):
    """The benchmarks' side of a comparison."""

    letters: Bytes
    marks: Bytes  # one for each letter
    starts: Ints  # each field's first place, and then the end. One that is left out is empty
    words: Ints  # of each field
    items: Ints  # of each field
    first_fields: Ints  # of each item, and then the total
    copies: Ints  # all fields, in the order of their originals
    first_copies: Ints  # where each field's are in `copies`. Only an original has any


class Seeds(NamedTuple):
    """From a document's letters to places and fields."""

    pick_filter: Words
    bit_filter: Words  # of seeds and prompts
    seeds: Words  # sorted: a seed's hash, with its place in the bits of `place_mask`
    buckets: Array  # the first seed of each `home_of`, and then the total
    counted_words: Ints  # of each original
    prompt_keys: Ints  # sorted
    #: For each of those: its first field, the one after its last, and its scope. An item is here
    #: with all its fields, and with its longest, which leads to the others.
    prompts: Ints


#: The scope of a find: a field and all its copies, that field alone, or several of its item's.
ALL_COPIES, ONE_FIELD, JOINED = range(3)
_INTS = reads(int64)
FIELDS = types.NamedTuple((reads(uint8), reads(uint8), *[_INTS] * 6), Fields)
SEEDS = types.NamedTuple(
    (*[reads(uint64)] * 3, reads(uint32), _INTS, _INTS, reads(int64, 2)), Seeds
)


def build_table(
    path: Path, texts: pa.Array, first_fields: Ints, first_items: Ints, rule: Rule, room: Room
) -> None:
    """Save the arrays of `Alphabet`, `Fields` and `Seeds`, and each item's `checks`.

    Args:
        texts: Those of all fields.
        first_fields, first_items: Where each item and each benchmark starts, and the last ends.
    """
    workspace, slices = Workspace(room), slices_of(texts)
    sizes = slices.ends - slices.starts
    letters, marks = (
        workspace.array(MOST_GROWTH * int(sizes.sum()) + PADDING, np.uint8) for _ in range(2)
    )
    fields, originals = _spelt(slices, first_fields, letters, marks)
    # A long field of signs alone cannot be looked for, so its item is never called clean.
    is_unseen = (fields.words == 0) & (sizes >= rule.seed_bytes)
    sharers, is_left_out = _sharing(fields, originals, first_items)
    if is_left_out.any():
        slices = slices._replace(ends=np.where(is_left_out, slices.starts, slices.ends))
        fields, originals = _spelt(slices, first_fields, letters, marks)

    prompts, checks = _prompts_and_checks(fields, sharers, rule)
    checks[fields.items[is_unseen]] = UNCHECKABLE
    seeds = _seeds_of(fields, marks, prompts, rule, workspace)
    arrays = alphabet()._asdict() | fields._asdict() | seeds._asdict()
    arrayfile.save(path, arrays | {"checks": checks})


def _spelt(texts: Slices, first_fields: Ints, letters: Bytes, marks: Bytes) -> tuple[Fields, Ints]:
    """The fields, and each one's original."""
    count = len(texts.starts)
    starts, (words, digests) = np.zeros(count + 1, np.int64), np.empty((2, count), np.int64)
    spell_with_words(texts.read_only(), alphabet(), letters, marks, starts)
    letters, marks = letters[: starts[-1] + PADDING], marks[: starts[-1] + PADDING]
    letters[-PADDING:] = marks[-PADDING:] = 0
    _measure(letters, marks, starts, words, digests)
    advance()
    _, firsts, numbers = np.unique(digests, return_index=True, return_inverse=True)
    originals = firsts[numbers]
    items = np.repeat(np.arange(len(first_fields) - 1), np.diff(first_fields))
    copies = np.argsort(originals, kind="stable")
    first_copies = offsets_from(np.bincount(originals, minlength=count))
    arrays = letters, marks, starts, words, items, first_fields, copies, first_copies
    return Fields(*read_only(*arrays)), originals


def _sharing(fields: Fields, originals: Ints, first_items: Ints) -> tuple[Ints, Bools]:
    """How many items of its benchmark have each field, and whether it is left out for that."""
    items, count = fields.items, len(originals)
    benchmarks = np.searchsorted(first_items, items, "right") - 1
    _, groups = np.unique(benchmarks * count + originals, return_inverse=True)
    _, once_an_item = np.unique(items * count + originals, return_index=True)
    sharers = np.bincount(groups[once_an_item])[groups]
    is_common = (sharers > MOST_SHARERS) & (2 * sharers > np.diff(first_items)[benchmarks])
    has_other = np.isin(items, items[~is_common & (fields.words > 0)])
    return sharers, is_common & has_other


def _prompts_and_checks(fields: Fields, sharers: Ints, rule: Rule) -> tuple[Ints, Ints]:
    """What is too short for seeds and is looked for as a whole; how far each item is checked."""
    first_fields, lengths = fields.first_fields, np.diff(fields.starts)

    def in_items(values: Array) -> Ints:
        return np.diff(offsets_from(values)[first_fields])

    has_seed, is_own = lengths >= rule.seed_bytes, sharers <= MOST_SHARERS
    is_long = has_seed & (fields.words >= rule.min_words)
    has_long, is_prompt = in_items(is_long) > 0, in_items(fields.words) >= rule.prompt_words
    # A copy seldom shows a label such as the subject, so an item must do without its words.
    has_enough = in_items(fields.words * is_own) >= rule.min_words
    is_checked = has_long | (has_enough & (in_items(has_seed & is_own) > 0))

    lone = np.flatnonzero(~is_long & is_own & (fields.words >= rule.prompt_words))
    short = np.flatnonzero(is_prompt & ~has_long)
    longest = np.lexsort((-lengths, fields.items))[first_fields[short]]
    firsts = np.concatenate([lone, longest, first_fields[short]])
    ends = np.concatenate([lone + 1, longest + 1, first_fields[short + 1]])
    scopes = np.repeat([ONE_FIELD, JOINED], [len(lone), 2 * len(short)])
    checks = np.select([is_checked, is_prompt], [CHECKED, WHOLE_ONLY], UNCHECKABLE)
    return np.column_stack([firsts, ends, scopes]), checks


def _seeds_of(
    fields: Fields, marks: Bytes, prompts: Ints, rule: Rule, workspace: Workspace
) -> Seeds:
    size, seeds = rule.seed_bytes, workspace.array(int(fields.words.sum()), np.uint64)
    seeds = seeds[: _list_seeds(fields, size, seeds, marks)]
    seeds.sort()
    advance()
    counted_words = np.empty(len(fields.words), np.int64)
    kept = _choose_seeds(fields, size, rule.min_words, seeds, marks, counted_words)
    advance()
    filter_words = (kept + len(prompts)) // _KEYS_PER_FILTER_WORD + 1
    filters = workspace.array(2 * filter_words, np.uint64).reshape(2, -1)
    buckets = workspace.array(kept // _SEEDS_PER_BUCKET + 2, np.uint32)
    keys = np.empty(len(prompts), np.int64)
    _index(fields, size, seeds[:kept], prompts, keys, filters, buckets)
    order = np.argsort(keys, kind="stable")
    return Seeds(
        filters[0], filters[1], seeds[:kept], buckets, counted_words, keys[order], prompts[order]
    )


@helper
def first_bytes(count: int) -> int:
    """A mask for up to `count` bytes of a word."""
    return (
        ~unsigned(0) if count >= 8 else (unsigned(1) << unsigned(8 * max(count, 0))) - unsigned(1)
    )


@helper
def hash_of(letters: Bytes, start: int, length: int) -> int:
    """A good hash of some letters."""
    digest = unsigned(length)
    for offset in range(0, length, 8):
        digest = mix(digest ^ load_word(letters, start + offset) & first_bytes(length - offset))
    return digest


@helper
def prompt_key(letters: Bytes, start: int, end: int) -> int:
    """The key of a whole prompt, in a time that does not grow with it."""
    return mix(hash_of(letters, start, min(end - start, _PROMPT_KEY_BYTES)) + unsigned(end - start))


@helper
def rank_at(letters: Bytes, position: int) -> int:
    """A byte that follows from two letters. Of a seed's first `WINDOW`, the lowest is its pick."""
    at = unsigned(position)
    return signed(167 * letters[at] + 59 * letters[at + unsigned(1)]) & 0xFF


@helper
def quick_key(letters: Bytes, start: int, length: int) -> int:
    """A hash of up to 24 of some letters, which is good enough for a filter."""
    key = unsigned(0)
    for word in range(3):
        key += (load_word(letters, start + 8 * word) & first_bytes(length - 8 * word)) * _FACTORS[
            word
        ]
    return key


@helper
def pick_key(letters: Bytes, pick: int, size: int) -> int:
    """That of the letters which a seed has from its pick on, wherever that is in the window."""
    return quick_key(letters, pick, min(size - WINDOW + 1, 16))


@helper
def home_of(key: int, size: int) -> int:
    """An index below `size`, from a hash's top 32 bits. It keeps their order."""
    return (key >> unsigned(32)) * unsigned(size) >> unsigned(32)


@helper
def _filter_bits(key: int) -> int:
    """The three bits that stand for a key in its word of the filter."""
    one, last = unsigned(1), unsigned(63)
    return (
        one << (key >> unsigned(20) & last)
        | one << (key >> unsigned(26) & last)
        | one << (key >> unsigned(32) & last)
    )


@helper
def _allow(bit_filter: Words, key: int) -> None:
    bit_filter[home_of(key, bit_filter.size)] |= _filter_bits(key)


@helper
def passes(bit_filter: Words, key: int) -> bool:
    """Whether a filter may hold a key."""
    bits = _filter_bits(key)
    return bool(bit_filter[home_of(key, bit_filter.size)] & bits == bits)


@helper
def place_mask(fields: Fields) -> int:
    """The low bits of a seed that hold its place. A hash never has less than the top 32."""
    mask = 1
    while mask < fields.letters.size:
        mask = 2 * mask + 1
    return unsigned(mask)


@helper
def field_at(fields: Fields, place: int) -> int:
    """The field that a place lies in."""
    return first_above(fields.starts, place) - 1


@kernel(reads(uint8), reads(uint8), _INTS, writes(int64), writes(int64))
def _measure(letters: Bytes, marks: Bytes, starts: Ints, words: Ints, digests: Ints) -> None:
    for field in range(words.size):
        start, end, count = starts[field], starts[field + 1], 0
        for place in range(start, end):
            count += marks[unsigned(place)] & WORD_START
        words[field], digests[field] = count, signed(hash_of(letters, start, end - start))


@kernel(FIELDS, int64, writes(uint64), writes(uint8))
def _list_seeds(fields: Fields, size: int, seeds: Words, marks: Bytes) -> int:
    """List and mark the seed at each word of each original, and return their number."""
    count, mask, letters = 0, place_mask(fields), fields.letters
    for field in range(fields.words.size):
        if fields.first_copies[field] < fields.first_copies[field + 1]:
            for place in range(fields.starts[field], fields.starts[field + 1] - size + 1):
                if marks[place] & WORD_START:
                    seeds[count] = hash_of(letters, place, size) & ~mask | unsigned(place)
                    marks[place] |= SEED
                    count += 1
    return count


@helper
def _has_many_items(fields: Fields, originals: Ints, items: Ints) -> bool:
    """Whether more than `MOST_SHARERS` items have these fields. `items` is room for so many."""
    count = 0
    for field in originals:
        for copy in fields.copies[fields.first_copies[field] : fields.first_copies[field + 1]]:
            if fields.items[copy] not in items[:count]:
                if count == MOST_SHARERS:
                    return True
                items[count] = fields.items[copy]
                count += 1
    return False


@stage
def _unmark_shared(fields: Fields, seeds: Words, marks: Bytes, space: Ints) -> None:
    """Take the mark from seeds that a field repeats, and from templates.

    `space[0]` gets the place of each field's rarest template, and `space[1]` its number of sharers.
    """
    mask, end = place_mask(fields), 0
    rarest, fewest, sharers, places, items = space[0], space[1], space[2], space[3], space[4]
    while end < seeds.size:
        first, held = end, 0
        while end < seeds.size and seeds[end] | mask == seeds[first] | mask:
            end += 1
        # Equal seeds follow each other by place, so a field's first comes first.
        for index in range(first, end if end - first > 1 else first):
            place = signed(seeds[index] & mask)
            field = field_at(fields, place)
            if held and sharers[held - 1] == field:
                marks[place] = WORD_START
            else:
                sharers[held], places[held], held = field, place, held + 1
        if held > MOST_SHARERS and _has_many_items(fields, sharers[:held], items):
            for number in range(held):
                field, marks[places[number]] = sharers[number], WORD_START
                if not fewest[field] or held < fewest[field]:
                    fewest[field], rarest[field] = held, places[number]


@kernel(FIELDS, int64, int64, writes(uint64), writes(uint8), writes(int64))
def _choose_seeds(
    fields: Fields, size: int, min_words: int, seeds: Words, marks: Bytes, counted_words: Ints
) -> int:
    """Keep the sorted seeds that are anchors, or count towards enough words. Gives their number."""
    mask, starts, kept = place_mask(fields), fields.starts, 0
    space = np.zeros((5, counted_words.size + MOST_SHARERS), np.int64)
    _unmark_shared(fields, seeds, marks, space)
    for field in range(counted_words.size):
        # A field's anchor is its last seed that counts, or else its rarest template.
        counted, last = 0, -size
        for place in range(starts[field], starts[field + 1]):
            last = place if marks[place] & SEED else last
            counted += marks[place] & WORD_START & (place < last + size)
        for place in range(starts[field], starts[field + 1] if counted < min_words else 0):
            marks[place] &= WORD_START
        if counted or space[1, field]:
            marks[last if counted else space[0, field]] |= ANCHOR
        counted_words[field] = counted
    for seed in seeds:
        if marks[seed & mask] & (SEED | ANCHOR):
            seeds[kept], kept = seed, kept + 1
    return kept


@kernel(
    FIELDS, int64, reads(uint64), reads(int64, 2), writes(int64), writes(uint64, 2), writes(uint32)
)
def _index(
    fields: Fields,
    size: int,
    seeds: Words,
    prompts: Ints,
    prompt_keys: Ints,
    filters: Words,
    buckets: Array,
) -> None:
    """Fill the last three."""
    letters, filters[:], buckets[:] = fields.letters, 0, 0
    pick_filter, bit_filter = filters[0], filters[1]
    for place, mark in enumerate(fields.marks):
        if mark & (SEED | ANCHOR):
            lowest = 1 << 16  # A rank and then its offset, so that one minimum gives both.
            for offset in range(WINDOW):
                lowest = min(lowest, rank_at(letters, place + offset) << 8 | offset)
            _allow(pick_filter, pick_key(letters, place + (lowest & 0xFF), size))
            _allow(bit_filter, quick_key(letters, place, size))
    for seed in seeds:
        buckets[signed(home_of(seed, buckets.size - 1)) + 1] += 1
    for bucket in range(1, buckets.size):
        buckets[bucket] += buckets[bucket - 1]
    for number in range(len(prompts)):
        start, end = fields.starts[prompts[number, 0]], fields.starts[prompts[number, 1]]
        key = prompt_key(fields.letters, start, end)
        _allow(bit_filter, key)
        prompt_keys[number] = signed(key)


KERNELS = spell_with_words, _measure, _list_seeds, _choose_seeds, _index
