"""The hash table of n-grams, and the bit filter in front of it.

A slot is two int64s: an n-gram's hash, and its place in a pattern, which is 0 in an empty slot.
An n-gram has a slot for each pattern that holds it, somewhere between its home and the next empty
slot. The hashes are uniform, so their bits serve as they are.

    bits 32-63  one more than the pattern's number
    bits  3-31  the number of the pattern's word at which the n-gram starts
    bit      2  the n-gram is a template
    bits   0-1  the kind of the pattern's parts
"""

from __future__ import annotations

from numba import boolean, int64, uint64

from firstseen.methods.leaks.rule import LONE, MOST_SHARERS
from firstseen.methods.sketch.kernels.machine import signed, unsigned
from firstseen.runtime.arrays import Bools, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, writes

HASH, PLACE = 0, 1
KIND, TEMPLATE = 3, 4
#: So many slots are fetched from memory side by side.
_LOOKAHEAD = 32


@helper
def home_of(ngram: int, size: int) -> int:
    """An index below `size`, from a hash's top 32 bits."""
    return signed((unsigned(ngram) >> unsigned(32)) * unsigned(size) >> unsigned(32))


@helper
def filter_bits(ngram: int) -> int:
    """The three bits that stand for an n-gram in its word of the filter."""
    one, bits = unsigned(1), signed(ngram)
    return (
        one << unsigned(bits >> 8 & 63)
        | one << unsigned(bits >> 14 & 63)
        | one << unsigned(bits >> 20 & 63)
    )


@helper
def next_slot(slots: Ints, slot: int) -> int:
    """The table is a ring."""
    return slot + 1 if slot + 1 < len(slots) else 0


@helper
def pattern_of(place: int) -> int:
    """The number of a place's pattern."""
    return (place >> 32) - 1


@helper
def offset_of(place: int) -> int:
    """The number of the word at which a place's n-gram starts."""
    return (place & 0xFFFFFFFF) >> 3


@helper
def _insert(slots: Ints, ngram: int, place: int) -> None:
    """Add a place, unless its pattern has the n-gram already or it is known to be a template."""
    slot, sharers = home_of(ngram, len(slots)), 0
    while slots[slot, PLACE]:
        other = slots[slot, PLACE]
        if slots[slot, HASH] == ngram:
            sharers += other & KIND == place & KIND
            if sharers > MOST_SHARERS or pattern_of(other) == pattern_of(place):
                return
        slot = next_slot(slots, slot)
    slots[slot, HASH], slots[slot, PLACE] = ngram, place


@kernel(writes(int64, 2), reads(uint64), reads(int64), int64, int64)
def add_patterns(slots: Ints, ngrams: Words, counts: Ints, first_pattern: int, kind: int) -> int:
    """Add consecutive patterns, each with `counts[i]` of the n-grams. The result means nothing."""
    index, touched = 0, 0
    for number in range(counts.size):
        for offset in range(counts[number]):
            if index % _LOOKAHEAD == 0:
                # These loads do not wait for each other. Returning their sum keeps them in.
                for coming in range(index, min(index + _LOOKAHEAD, ngrams.size)):
                    touched += slots[home_of(ngrams[coming], len(slots)), PLACE]
            place = (first_pattern + number + 1) << 32 | offset << 3 | kind
            _insert(slots, signed(ngrams[index]), place)
            index += 1
    return touched


@helper
def _is_template(slots: Ints, ngram: int, kind: int) -> bool:
    """Other kinds repeat the words of lone parts, so each makes a template only of its own."""
    slot, lone, alike = home_of(ngram, len(slots)), 0, 0
    while slots[slot, PLACE]:
        place = slots[slot, PLACE]
        if slots[slot, HASH] == ngram:
            lone += place & KIND == LONE
            alike += place & KIND == kind
        slot = next_slot(slots, slot)
    return max(lone, alike) > MOST_SHARERS


@kernel(writes(int64, 2), reads(int64), int64, writes(uint64), writes(boolean), writes(int64))
def finish_table(
    slots: Ints,
    first_ngrams: Ints,
    size: int,
    bit_filter: Words,
    is_counted: Bools,
    counted_words: Ints,
) -> None:
    """Mark the templates, put the other n-grams in the filter, and count the words they cover."""
    for slot in range(len(slots)):
        ngram, place = slots[slot, HASH], slots[slot, PLACE]
        if not place:
            continue
        if _is_template(slots, ngram, place & KIND):
            slots[slot, PLACE] = place | TEMPLATE
        else:
            bit_filter[home_of(ngram, bit_filter.size)] |= filter_bits(ngram)
            is_counted[first_ngrams[pattern_of(place)] + offset_of(place)] = True
    for pattern in range(counted_words.size):
        words, previous = 0, -size
        for index in range(first_ngrams[pattern], first_ngrams[pattern + 1]):
            if is_counted[index]:
                words += min(index - previous, size)
                previous = index
        counted_words[pattern] = words
