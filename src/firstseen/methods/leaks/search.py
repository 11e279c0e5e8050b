"""The search: each document's stream passes the table, and its hits are then weighed.

A hit is a seed that a document shares with a field. Those of one field are chained in the
document's order, so nothing is sorted, and the time is linear in the document.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import float64, int64, types, uint8, uint32

from firstseen.corpus.buffers import lengths_of
from firstseen.methods.leaks import table
from firstseen.methods.leaks.rule import MOST_LETTERS_BETWEEN, NEARBY_STRINGS, SLACK_BYTES, Rule
from firstseen.methods.leaks.stream import (
    ALPHABET,
    MOST_GROWTH,
    PADDING,
    WORD_START,
    Alphabet,
    bounds_of,
    first_above,
    locate,
    spell_string,
)
from firstseen.methods.leaks.table import WINDOW, Fields, Seeds, home_of, passes
from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    SLICES,
    find_byte,
    load_word,
    signed,
    unsigned,
)
from firstseen.methods.sketch.kernels.utf8 import starts_character
from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Bytes, Ints
from firstseen.runtime.jit import expect, helper, kernel, stage, trailing_zeros, writes
from firstseen.runtime.workspace import Room, Workspace

#: The columns of a hit. Hits are numbered from 1, so that 0 can end a chain.
_FIELD, _PLACE, _POSITION, _NEXT = range(4)
#: A find is a row, a field, a scope, the words covered (0 for all), a start and an end.
_FIND_COLUMNS = 6
#: What `_Space.counts` counts: the document's row and letters, and the hits and finds so far.
_ROW, _LENGTH, _HITS, _FINDS = range(4)
_USUAL_HITS, _USUAL_FINDS, _SIFTED_LETTERS = 1 << 16, 1 << 15, 1 << 12


class _Limits(NamedTuple):
    seed_bytes: int
    min_words: int
    min_share: float
    longest_prompt: int


class _Space(NamedTuple):
    """The buffers of one batch. Hits and finds beyond theirs are only counted."""

    letters: Bytes
    picking: Bytes  # three rows, for `_pick`
    finds: Ints
    hits: Array
    passed: Array  # two rows: the picks, and the positions that pass the filters
    counts: Ints
    adjoined: Ints  # the fields that adjoin so far
    string_starts: Array  # of the document's strings that have letters, and then its length
    last_hits: Array  # of each field; 0 between documents
    settled: Array  # for each field, one more than the last row that was seen to hold it whole
    seed_counts: Array  # how often the stretch holds the seed at each place of the field weighed
    cover_counts: Array  # how many of those seeds cover each place


_LIMITS = types.NamedTuple((int64, int64, float64, int64), _Limits)
_LISTS, _TABLES = [writes(int64)] * 2, [writes(uint32, 2)] * 2
_SPACE = types.NamedTuple(
    (writes(uint8), writes(uint8, 2), writes(int64, 2), *_TABLES, *_LISTS, *[writes(uint32)] * 5),
    _Space,
)


class Search:
    """A table, opened. Threads may share it."""

    def __init__(self, path: Path, rule: Rule, room: Room) -> None:
        arrays, self._room = arrayfile.Mapped(path), room
        self._alphabet = Alphabet(*(arrays[name] for name in Alphabet._fields))
        self._fields = Fields(*(arrays[name] for name in Fields._fields))
        self._seeds = Seeds(*(arrays[name] for name in Seeds._fields))
        starts, prompts = self._fields.starts, self._seeds.prompts
        longest_prompt = int((starts[prompts[:, 1]] - starts[prompts[:, 0]]).max(initial=0))
        self._limits = _Limits(rule.seed_bytes, rule.min_words, rule.min_share, longest_prompt)
        self._longest_field = int(np.diff(starts).max(initial=0))

    def finds(self, texts: pa.Array, most_rows: int) -> Iterator[tuple[int, dict[str, Array]]]:
        """The finds in a few consecutive texts at a time, after the number of those texts.

        A find has a `row` among those texts, and a `field`, `scope`, `share`, `start` and `end`.
        """
        workspace, fields = Workspace(self._room), len(self._fields.words)
        longest = int(lengths_of(texts).max(initial=0))
        space = _Space(
            workspace.array(MOST_GROWTH * longest + PADDING, np.uint8),
            np.zeros((3, _SIFTED_LETTERS + 2 * BLOCK_BYTES), np.uint8),
            np.empty((_USUAL_FINDS, _FIND_COLUMNS), np.int64),
            np.empty((_USUAL_HITS, 4), np.uint32),
            np.empty((2, _SIFTED_LETTERS + WINDOW), np.uint32),
            np.zeros(4, np.int64),
            np.empty(min(self._limits.min_words, fields), np.int64),
            workspace.array(longest // 2 + 2, np.uint32),
            *np.zeros((2, fields), np.uint32),
            *np.zeros((2, self._longest_field), np.uint32),
        )
        sides = self._alphabet, self._fields, self._seeds
        while True:
            rows, count = _search(
                slices_of(texts[:most_rows]).read_only(), *sides, self._limits, space
            )
            if rows:
                yield rows, self._described(texts, space.finds[:count])
            if rows == len(texts):
                return
            # The next text starts afresh, with more room if it needs that.
            texts, space.settled[:], space.last_hits[:] = texts[rows:], 0, 0
            hits, finds = space.counts[[_HITS, _FINDS]].tolist()
            if hits >= len(space.hits):
                space = space._replace(hits=workspace.array(4 * hits + 4, np.uint32).reshape(-1, 4))
            elif not rows:
                space = space._replace(finds=np.empty((2 * finds, _FIND_COLUMNS), np.int64))

    def _described(self, texts: pa.Array, finds: Ints) -> dict[str, Array]:
        rows, fields, scopes, covered = finds[:, :4].T.copy()
        counted, shares = self._seeds.counted_words[fields], np.ones(len(rows))
        np.divide(covered, counted, out=shares, where=covered > 0)
        starts, ends = bounds_of(texts, rows, finds[:, 4:], self._alphabet).T
        found = {"row": rows, "field": fields, "scope": scopes, "share": shares}
        return found | {"start": starts, "end": ends}


@helper
def _add_find(space: _Space, field: int, scope: int, covered: int, start: int, end: int) -> None:
    number = space.counts[_FINDS]
    space.counts[_FINDS] += 1
    if number < len(space.finds):
        for column, value in enumerate((space.counts[_ROW], field, scope, covered, start, end)):
            space.finds[number, column] = value


@helper
def _holds(space: _Space, position: int, fields: Fields, place: int, length: int) -> bool:
    """Whether the document has, at a position, the `length` bytes that start at a place."""
    if position < 0 or position + length > space.counts[_LENGTH]:
        return False
    for offset in range(0, length, 8):
        ours = load_word(space.letters, position + offset)
        if (ours ^ load_word(fields.letters, place + offset)) & table.first_bytes(length - offset):
            return False
    return True


@helper
def _has_all_fields(fields: Fields, space: _Space, item: int, first: int, end: int) -> bool:
    """Whether each field of an item equals one of some consecutive strings."""
    for field in range(fields.first_fields[item], fields.first_fields[item + 1]):
        place, length = fields.starts[field], fields.starts[field + 1] - fields.starts[field]
        is_there = length == 0
        for string in range(first, end):
            start = signed(space.string_starts[string])
            if space.string_starts[string + 1] == start + length:
                is_there = is_there or _holds(space, start, fields, place, length)
        if not is_there:
            return False
    return True


@stage
def _find_prompts(fields: Fields, seeds: Seeds, longest: int, space: _Space, strings: int) -> None:
    """Find the fields and items that are all of a string, and last those that are the document."""
    for string in range(strings + (strings > 1)):
        start = signed(space.string_starts[string % strings])
        end = signed(space.string_starts[min(string + 1, strings)])
        key = table.prompt_key(space.letters, start, end)
        if end - start > longest or not passes(seeds.bit_filter, key):
            continue
        near = max(string - NEARBY_STRINGS, 0), min(string + NEARBY_STRINGS + 1, strings)
        number = first_above(seeds.prompt_keys, signed(key)) - 1
        while number >= 0 and seeds.prompt_keys[number] == signed(key):
            field, after, scope = seeds.prompts[number]
            place, length = fields.starts[field], fields.starts[after] - fields.starts[field]
            item, number = fields.items[field], number - 1
            if length != end - start or not _holds(space, start, fields, place, length):
                continue
            is_all = after - field == fields.first_fields[item + 1] - fields.first_fields[item]
            if scope == table.ONE_FIELD or is_all or _has_all_fields(fields, space, item, *near):
                _add_find(space, field, scope, signed(0), start, end)


@helper
def _neighbour(fields: Fields, space: _Space, taken: int, edge: int, step: int) -> tuple[int, int]:
    """The item's nearest other field after `edge` (step 1) or before (-1), and its far edge.

    Of several that are equally near, it is the longest. Without any, it is -1.
    """
    item, best, longest = fields.items[space.adjoined[0]], -1, 0
    for _ in range(MOST_LETTERS_BETWEEN + 1):
        for field in range(fields.first_fields[item], fields.first_fields[item + 1]):
            place, length = fields.starts[field], fields.starts[field + 1] - fields.starts[field]
            start = edge if step > 0 else edge - length
            is_there = length > longest and _holds(space, start, fields, place, length)
            if is_there and field not in space.adjoined[:taken]:
                best, longest = field, length
        if best >= 0:
            break
        edge += step
        while 0 < edge < space.counts[_LENGTH] and not starts_character(space.letters[edge]):
            edge += step
    return best, edge + step * longest


@stage
def _find_whole(fields: Fields, min_words: int, space: _Space, original: int, start: int) -> None:
    """A field is whole at `start`. If it is too short, those that adjoin it count too."""
    stamp = space.counts[_ROW] + 1
    end = start + fields.starts[original + 1] - fields.starts[original]
    if fields.words[original] >= min_words:
        _add_find(space, original, signed(table.ALL_COPIES), signed(0), start, end)
        space.settled[original] = stamp
        return
    for field in fields.copies[fields.first_copies[original] : fields.first_copies[original + 1]]:
        if space.settled[field] == stamp:
            continue
        space.adjoined[0], taken, words, first, last = field, 1, fields.words[field], start, end
        for step in (1, -1):
            while words < min_words:
                other, edge = _neighbour(fields, space, taken, last if step > 0 else first, step)
                if other < 0:
                    break
                space.adjoined[taken], words = other, words + fields.words[other]
                taken, first, last = taken + 1, min(first, edge), max(last, edge)
        if words >= min_words:
            _add_find(space, field, signed(table.JOINED), signed(0), first, last)
            space.settled[field] = stamp


@stage
def _pick(letters: Bytes, count: int, ranks: Bytes, lowest: Bytes, is_pick: Bytes) -> None:
    """Mark the picks of `count` seeds. These plain loops compile to vector instructions.

    `lowest[WINDOW + n]` gets the lowest rank in the window of seed `n`, between zeros.
    """
    for position in range(count + WINDOW):
        ranks[unsigned(position)] = table.rank_at(letters, position)
    for position in range(count):
        rank = ranks[unsigned(position)]
        for offset in range(1, WINDOW):
            rank = min(rank, ranks[unsigned(position + offset)])
        lowest[unsigned(WINDOW + position)] = rank
    lowest[WINDOW + count : 2 * WINDOW + count] = 0
    # No window's lowest rank is above any of its own, so a pick equals the highest of those near.
    for position in range(count + WINDOW):
        rank = lowest[unsigned(position + 1)]
        for offset in range(2, WINDOW + 1):
            rank = max(rank, lowest[unsigned(position + offset)])
        is_pick[unsigned(position)] = rank == ranks[unsigned(position)]
    is_pick[count + WINDOW : count + WINDOW + BLOCK_BYTES] = 0


@stage
def _sift(letters: Bytes, count: int, size: int, seeds: Seeds, space: _Space) -> int:
    """List those of the first `count` positions that pass both filters, and give their number."""
    ranks, lowest, is_pick = space.picking[0], space.picking[1], space.picking[2]
    picks, passed, picked, kept, done = space.passed[0], space.passed[1], 0, 0, 0
    _pick(letters, count, ranks, lowest, is_pick)
    for block in range(0, count + WINDOW, BLOCK_BYTES):
        bits = find_byte(is_pick, block, np.uint8(1))
        while bits:
            picks[unsigned(picked)], picked = block + trailing_zeros(bits), picked + 1
            bits &= bits - unsigned(1)
    likely = 0
    for pick in picks[:picked]:
        # Few pass, so the processor runs ahead and fetches many words of the filter at once.
        if passes(seeds.pick_filter, table.pick_key(letters, signed(pick), size)):
            picks[likely], likely = pick, likely + 1
    for pick in picks[:likely]:
        for position in range(max(signed(pick) - WINDOW + 1, done), min(signed(pick) + 1, count)):
            if passes(seeds.bit_filter, table.quick_key(letters, position, size)):
                passed[kept], kept = position, kept + 1
        done = signed(pick) + 1
    return kept


@stage
def _list_hits(fields: Fields, seeds: Seeds, limits: _Limits, space: _Space) -> None:
    """Chain the document's hits, and find the fields that it holds whole."""
    size, mask, hits = limits.seed_bytes, table.place_mask(fields), space.hits
    stamp, end = space.counts[_ROW] + 1, space.counts[_LENGTH] - size + 1
    for first in range(0, end, _SIFTED_LETTERS):
        count = min(_SIFTED_LETTERS, end - first)
        for number in range(_sift(space.letters[first:], count, size, seeds, space)):
            position = first + signed(space.passed[1, number])
            key = table.hash_of(space.letters, position, size)
            bucket = signed(home_of(key, seeds.buckets.size - 1))
            for seed in seeds.seeds[seeds.buckets[bucket] : seeds.buckets[bucket + 1]]:
                place = signed(seed & mask)
                if seed | mask != key | mask or not _holds(space, position, fields, place, size):
                    continue
                field = table.field_at(fields, place)
                if space.settled[field] == stamp and fields.words[field] >= limits.min_words:
                    continue
                if fields.marks[place] & table.ANCHOR:
                    home, after = fields.starts[field], fields.starts[field + 1]
                    if _holds(space, position - place + home, fields, home, after - home):
                        _find_whole(fields, limits.min_words, space, field, position - place + home)
                if fields.marks[place] & table.SEED:
                    space.counts[_HITS] = hit = space.counts[_HITS] + 1
                    if hit < len(hits):
                        hits[hit, _FIELD], hits[hit, _PLACE] = field, place
                        hits[hit, _POSITION], hits[hit, _NEXT] = position, 0
                        hits[space.last_hits[field], _NEXT], space.last_hits[field] = hit, hit


@helper
def _count(fields: Fields, space: _Space, hit: int, size: int, step: int) -> int:
    """Take a hit into the stretch (step 1) or out (-1). Returns the change in words covered."""
    place, change = signed(space.hits[hit, _PLACE]), 0
    first = place - fields.starts[space.hits[hit, _FIELD]]
    was_held = space.seed_counts[first] > 0
    space.seed_counts[first] += step
    if was_held != (space.seed_counts[first] > 0):
        for offset in range(size):
            if fields.marks[place + offset] & WORD_START:
                change -= space.cover_counts[first + offset] > 0
                space.cover_counts[first + offset] += step
                change += space.cover_counts[first + offset] > 0
    return change


@stage
def _weigh(fields: Fields, seeds: Seeds, limits: _Limits, space: _Space, first_hit: int) -> None:
    """Slide a stretch along a field's hits, and see if the most words that it covers are enough."""
    hits, size, field = space.hits, limits.seed_bytes, signed(space.hits[first_hit, _FIELD])
    home, after = fields.starts[field], fields.starts[field + 1]
    longest = 2 * (after - home) + SLACK_BYTES
    oldest, newest, covered, most, start, last_hit = first_hit, first_hit, 0, 0, 0, 0
    while newest:
        covered += _count(fields, space, newest, size, signed(1))
        # A hit also leaves when a later one has its seed, which keeps the stretch tight.
        while (
            signed(hits[newest, _POSITION]) + size - signed(hits[oldest, _POSITION]) > longest
            or space.seed_counts[hits[oldest, _PLACE] - home] > 1
        ):
            covered += _count(fields, space, oldest, size, signed(-1))
            oldest = signed(hits[oldest, _NEXT])
        if covered > most:
            most, start, last_hit = covered, signed(hits[oldest, _POSITION]), newest
        newest = signed(hits[newest, _NEXT])
    while oldest:
        _count(fields, space, oldest, size, signed(-1))
        oldest = signed(hits[oldest, _NEXT])
    if most >= limits.min_words and most / seeds.counted_words[field] >= limits.min_share:
        # A seed ends anywhere in a word, so the match goes on for as long as the letters agree.
        end, place = signed(hits[last_hit, _POSITION]), signed(hits[last_hit, _PLACE])
        while place < after and _holds(space, end, fields, place, signed(1)):
            end, place = end + 1, place + 1
        _add_find(space, field, signed(table.ALL_COPIES), most, start, end)


@stage
def _search_text(
    text: Bytes, spelling: Alphabet, fields: Fields, seeds: Seeds, limits: _Limits, space: _Space
) -> bool:
    """Add one document's finds. Gives whether the buffers had room."""
    counts, position, strings = space.counts, 0, 0
    counts[_LENGTH] = counts[_HITS] = space.string_starts[0] = 0
    while position < text.size:
        start = counts[_LENGTH]
        end, counts[_LENGTH] = spell_string(text, position, spelling, space.letters, start)
        position, strings = end + 1, strings + (counts[_LENGTH] > start)
        space.string_starts[strings] = counts[_LENGTH]
    _find_prompts(fields, seeds, limits.longest_prompt, space, strings)
    _list_hits(fields, seeds, limits, space)
    if counts[_HITS] >= len(space.hits):
        return False
    for hit in range(1, counts[_HITS] + 1):
        field = space.hits[hit, _FIELD]
        if space.last_hits[field] and space.settled[field] != counts[_ROW] + 1:
            _weigh(fields, seeds, limits, space, hit)
        space.last_hits[field] = 0  # Its chain began with this hit, and is done.
    return bool(counts[_FINDS] <= len(space.finds))


@kernel(SLICES, ALPHABET, table.FIELDS, table.SEEDS, _LIMITS, _SPACE)
def _search(
    texts: Slices, spelling: Alphabet, fields: Fields, seeds: Seeds, limits: _Limits, space: _Space
) -> tuple[int, int]:
    """Search texts until they end or a buffer is full. Gives the texts done, and their finds."""
    space.counts[_FINDS] = 0
    for row in range(texts.starts.size):
        text, found = texts.data[texts.starts[row] : texts.ends[row]], space.counts[_FINDS]
        space.counts[_ROW] = row
        if not _search_text(text, spelling, fields, seeds, limits, space):
            return row, found
    return texts.starts.size, space.counts[_FINDS]


def expect_kernels() -> None:
    """Have a first run compile those of the search while it builds the table."""
    expect(_search, *table.KERNELS, locate)
