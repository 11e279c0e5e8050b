"""The scan: each document's n-grams stream past the table, and its hits are then weighed.

A hit is an n-gram that a document shares with a pattern. Those of one pattern are chained in the
document's order, so nothing is sorted, and the time is linear in the document.
"""

from __future__ import annotations

from typing import NamedTuple

from numba import float64, int64, types, uint32, uint64

from firstseen.methods.leaks.kernels.slots import (
    HASH,
    PLACE,
    TEMPLATE,
    filter_bits,
    home_of,
    next_slot,
    offset_of,
    pattern_of,
)
from firstseen.methods.leaks.rule import SLACK_WORDS
from firstseen.methods.sketch.kernels.machine import SLICES, signed, unsigned
from firstseen.methods.sketch.kernels.shingling import (
    RULES,
    SHINGLING,
    SHINGLING_SPACE,
    ShinglingSpace,
    shingle_chunk,
    text_start,
)
from firstseen.methods.sketch.rules import Rules, Shingling
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Array, Bytes, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, writes

#: The columns of a hit. Hits are numbered from 1, so that 0 can end a chain.
_PATTERN, _OFFSET, _POSITION, _NEXT = range(4)
HIT_COLUMNS = 4
#: A find is a row, a pattern, the words covered, and the document's first and last of them.
FIND_COLUMNS = 5


class Lookup(NamedTuple):
    """What the scan needs of the table. The last three have an entry for each pattern."""

    bit_filter: Words
    slots: Ints
    words: Ints
    counted_words: Ints
    min_shares: Array


class ScanSpace(NamedTuple):
    """One task's buffers. The last three are zero between documents."""

    hits: Array
    finds: Ints
    last_hits: Array  # of each pattern
    ngram_counts: Array  # how often the stretch holds each n-gram of the pattern being weighed
    word_counts: Array  # how many of those n-grams cover each of its words


_LOOKUP = types.NamedTuple(
    (reads(uint64), reads(int64, 2), reads(int64), reads(int64), reads(float64)), Lookup
)
_SCAN_SPACE = types.NamedTuple(
    (writes(uint32, 2), writes(int64, 2), writes(uint32), writes(uint32), writes(uint32)), ScanSpace
)


@stage
def _sift(hashes: Words, count: int, bit_filter: Words, passed: Array) -> int:
    """List the indexes of the n-grams that pass the filter, and return their number."""
    kept = 0
    for index in range(count):
        ngram = hashes[unsigned(index)]
        bits = filter_bits(ngram)
        # Write every index, and step past only those that pass: no branch to mispredict.
        passed[unsigned(kept)] = index
        kept += bit_filter[unsigned(home_of(ngram, bit_filter.size))] & bits == bits
    return kept


@helper
def _add_hits(ngram: int, position: int, slots: Ints, scan: ScanSpace, count: int) -> int:
    """Chain a hit to each pattern that has the n-gram. Hits beyond the buffer are only counted."""
    hits, last_hits = scan.hits, scan.last_hits
    slot = home_of(ngram, len(slots))
    while slots[slot, PLACE]:
        place = slots[slot, PLACE]
        if slots[slot, HASH] == ngram and not place & TEMPLATE:
            count += 1
            if count < len(hits):
                pattern = pattern_of(place)
                hits[count, _PATTERN], hits[count, _OFFSET] = pattern, offset_of(place)
                hits[count, _POSITION], hits[count, _NEXT] = position, 0
                hits[last_hits[pattern], _NEXT] = count
                last_hits[pattern] = count
        slot = next_slot(slots, slot)
    return count


@stage
def _list_hits(
    text: Bytes,
    shingling: Shingling,
    rules: Rules,
    space: ShinglingSpace,
    lookup: Lookup,
    scan: ScanSpace,
) -> int:
    """Chain a document's hits, and return their number."""
    hashes, passed = space.hashes, space.edges  # The edges of a chunk's words are done with.
    cursor, position, count = text_start(), 0, signed(0)
    while cursor.position < text.size:
        cursor, ngrams = shingle_chunk(text, cursor, shingling, rules, space)
        if cursor.seen_tokens < shingling.size:
            continue  # A text that is too short has a shingle, but no n-gram.
        for number in range(_sift(hashes, ngrams, lookup.bit_filter, passed)):
            index = signed(passed[number])
            count = _add_hits(signed(hashes[index]), position + index, lookup.slots, scan, count)
        position += ngrams
    return count


@helper
def _count(scan: ScanSpace, hit: int, size: int, step: int) -> int:
    """Take a hit into the stretch (step 1) or out (-1). Returns the change in words covered."""
    offset, change = signed(scan.hits[hit, _OFFSET]), 0
    was_held = scan.ngram_counts[offset] > 0
    scan.ngram_counts[offset] += step
    if was_held != (scan.ngram_counts[offset] > 0):
        for word in range(offset, offset + size):
            change -= scan.word_counts[word] > 0
            scan.word_counts[word] += step
            change += scan.word_counts[word] > 0
    return change


@stage
def _best_stretch(scan: ScanSpace, first_hit: int, size: int, longest: int) -> tuple[int, int, int]:
    """Slide along a chain. Returns the most words covered, and where that first happens."""
    hits = scan.hits
    oldest, newest, covered, best = first_hit, first_hit, 0, (0, 0, 0)
    while newest:
        covered += _count(scan, newest, size, signed(1))
        end = signed(hits[newest, _POSITION]) + size
        # A hit also leaves when a later one has its n-gram, which keeps the stretch tight.
        while (
            end - signed(hits[oldest, _POSITION]) > longest
            or scan.ngram_counts[hits[oldest, _OFFSET]] > 1
        ):
            covered += _count(scan, oldest, size, signed(-1))
            oldest = signed(hits[oldest, _NEXT])
        if covered > best[0]:
            best = covered, signed(hits[oldest, _POSITION]), end - 1
        newest = signed(hits[newest, _NEXT])
    while oldest:
        _count(scan, oldest, size, signed(-1))
        oldest = signed(hits[oldest, _NEXT])
    return best


@kernel(SLICES, int64, SHINGLING, RULES, SHINGLING_SPACE, _LOOKUP, _SCAN_SPACE, int64)
def scan_texts(
    texts: Slices,
    first_row: int,
    shingling: Shingling,
    rules: Rules,
    space: ShinglingSpace,
    lookup: Lookup,
    scan: ScanSpace,
    min_words: int,
) -> tuple[int, int, int]:
    """Scan texts from `first_row` on, until they end or a buffer is full.

    Returns the next row to scan, the number of finds, and the hits that this row needs room for.
    `scan.finds` must have room for a find of every pattern.
    """
    data, starts, ends = texts
    hits, finds, found = scan.hits, scan.finds, 0
    for row in range(first_row, starts.size):
        if found + lookup.words.size > len(finds):
            return row, found, 0
        count = _list_hits(data[starts[row] : ends[row]], shingling, rules, space, lookup, scan)
        if count >= len(hits):
            scan.last_hits[:] = 0
            return row, found, count + 1
        for hit in range(1, count + 1):
            pattern = signed(hits[hit, _PATTERN])
            if not scan.last_hits[pattern]:
                continue  # An earlier hit began this chain.
            scan.last_hits[pattern] = 0
            longest = 2 * lookup.words[pattern] + SLACK_WORDS
            covered, first, last = _best_stretch(scan, hit, shingling.size, longest)
            share = covered / lookup.counted_words[pattern]
            if covered >= min_words and share >= lookup.min_shares[pattern]:
                for column, value in enumerate((row, pattern, covered, first, last)):
                    finds[found, column] = value
                found += 1
    return starts.size, found, 0
