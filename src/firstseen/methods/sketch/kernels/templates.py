"""Holding cleaned texts against a template.

A table has a power of two of entries, at least half of them 0, which marks a free one. Any other
is a hash whose lowest `LEVEL_BITS` have given way to its level.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import boolean, float64, int64, typeof, types, uint64
from numpy.typing import NDArray

from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    GOLDEN,
    LANES,
    SLICES,
    Word,
    mix,
    signed,
    unsigned,
)
from firstseen.methods.sketch.kernels.shingling import (
    SHINGLING_SPACE,
    ShinglingSpace,
    drop_repeats,
    find_edges,
    hash_words,
    roll,
)
from firstseen.methods.sketch.kernels.signing import (
    NO_OFFER,
    add_shingles,
    hash_bands,
    pack_fingerprint,
)
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Array, Bools, Bytes, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, writes

#: A run of uncovered words is a slot if it has this many words of letters...
_LONG_SLOT = 8
#: ...or this many, and most of the text's uncovered ones.
_SHORT_SLOT = 2
#: In own text of up to this many words, a number is the point: `the square root of 144`.
_FEW_WORDS = 15
#: A shingle more than this many levels below a text's median has under half as many holders.
_RARER_LEVELS = 1
LEVEL_BITS = 4
_LEVELS = 1 << LEVEL_BITS
_SHINGLES_AT_ONCE = 4096
_ZERO, _NINE, _SMALL_A, _SMALL_Z = b"09az"


class WordSpace(NamedTuple):
    """Buffers for one whole text."""

    text: Bytes
    edges: NDArray[np.uint32]  # where words start and end, in turn
    tokens: Words
    hashes: Words
    levels: Bytes  # of each shingle in the template
    table: NDArray[np.uint32]  # for `drop_repeats`


def word_space(texts: Slices) -> WordSpace:
    """Buffers for the longest of some cleaned texts."""
    size = int((texts.ends - texts.starts).max(initial=0)) + 2 * BLOCK_BYTES
    words = size // 2 + LANES
    tokens, hashes = np.empty((2, words), np.uint64)
    table = np.empty(2 << words.bit_length(), np.uint32)
    text, levels = np.empty((2, size), np.uint8)
    return WordSpace(text, np.empty(size, np.uint32), tokens, hashes, levels, table)


_WORD_SPACE = typeof(word_space(Slices(*np.empty((3, 0), np.int64))))


@helper
def _place_of(table: Words, value: Word) -> int:
    """Where a value is in a table, or else the free entry where it belongs."""
    last, value = table.size - 1, value >> unsigned(LEVEL_BITS)
    place = signed(value * GOLDEN >> unsigned(32)) & last
    while table[unsigned(place)] and table[unsigned(place)] >> unsigned(LEVEL_BITS) != value:
        place = (place + 1) & last
    return place


@helper
def _level(table: Words, value: Word) -> int:
    """A value's level in a table, or 0 if it is not there."""
    return signed(table[unsigned(_place_of(table, value))]) & (_LEVELS - 1)


@kernel(reads(uint64), writes(uint64))
def fill_table(values: Words, table: Words) -> None:
    """Put values in an empty table."""
    for value in values:
        table[_place_of(table, value)] = value


@kernel(reads(uint64, 2), int64, reads(uint64), writes(boolean))
def mark_holders(keys: Words, bands: int, table: Words, holds: Bools) -> None:
    """Say of each row of keys whether the table has one of its first `bands`."""
    for row in range(len(keys)):
        found = False
        for band in range(bands):
            found |= _level(table, keys[row, band]) > 0
        holds[row] = found


@stage
def _shingle(text: Bytes, size: int, space: WordSpace) -> tuple[int, int]:
    """Fill the buffers from a cleaned text. Returns the number of its words and its shingles."""
    copy = space.text
    for index in range(unsigned(text.size)):
        copy[index] = text[index]
    words = find_edges(copy, text.size, space.edges)
    hash_words(copy, space.edges, unsigned(0), space.tokens[:words])
    return words, roll(space.tokens, words, min(size, words), space.hashes) if words else 0


@kernel(SLICES, int64, _WORD_SPACE, writes(uint64))
def list_distinct(texts: Slices, size: int, space: WordSpace, found: Words) -> int:
    """Write the distinct shingles of each text, end to end, and return their number."""
    data, starts, ends = texts
    total = 0
    for row in range(starts.size):
        _, shingles = _shingle(data[starts[row] : ends[row]], size, space)
        for index in range(drop_repeats(space.hashes, shingles, space.table)):
            found[total] = space.hashes[index]
            total += 1
    return total


@helper
def _has_digit(word: int, space: WordSpace) -> bool:
    found = False
    for at in range(space.edges[2 * word], space.edges[2 * word + 1]):
        found |= _ZERO <= space.text[at] <= _NINE
    return found


@helper
def _is_of_letters(word: int, space: WordSpace, date_words: Words) -> bool:
    """Whether a word starts with a letter, has no digit, and is no part of a date."""
    first = space.text[space.edges[2 * word]]
    is_letter = first >= 0x80 or _SMALL_A <= first | 0x20 <= _SMALL_Z
    return is_letter and not _has_digit(word, space) and not _level(date_words, space.tokens[word])


@stage
def _cover(
    words: int, shingles: int, least_level: int, date_words: Words, space: WordSpace
) -> tuple[int, bool, Word]:
    """How many words the shingles from some level up cover, and whether the rest leave a slot.

    If those are few, this also gives a hash of their numbers, and otherwise 0.
    """
    numbers = unsigned(0)
    uncovered = covered_until = letters = letters_in_run = most_in_run = 0
    for word in range(words):
        if word < shingles and space.levels[unsigned(word)] >= least_level:
            covered_until = word + words - shingles + 1
        if word < covered_until:
            letters_in_run = 0
            continue
        uncovered += 1
        if uncovered <= _FEW_WORDS and _has_digit(word, space):
            numbers = mix(numbers ^ space.tokens[word])
        if most_in_run < _LONG_SLOT and _is_of_letters(word, space, date_words):
            letters, letters_in_run = letters + 1, letters_in_run + 1
            most_in_run = max(most_in_run, letters_in_run)
    is_main_run = most_in_run >= _SHORT_SLOT and 2 * most_in_run > letters
    has_slot = most_in_run >= _LONG_SLOT or is_main_run
    return words - uncovered, has_slot, numbers if uncovered <= _FEW_WORDS else unsigned(0)


@stage
def _median_level(levels: Bytes) -> int:
    for level in range(_LEVELS - 1, 0, -1):
        reaching = 0
        for index in range(unsigned(levels.size)):
            reaching += levels[index] >= level
        if 2 * reaching >= levels.size:
            return level
    return 0


@kernel(
    SLICES,
    int64,
    types.UniTuple(reads(uint64), 2),
    uint64,
    types.Tuple((_WORD_SPACE, SHINGLING_SPACE, writes(uint64))),
    writes(float64),
    writes(uint64),
    writes(uint64, 2),
    writes(uint64, 2),
)
def sign_own(
    texts: Slices,
    size: int,
    tables: tuple[Words, Words],
    seed: Word,
    buffers: tuple[WordSpace, ShinglingSpace, Words],
    shares: Array,
    families: Words,
    keys: Words,
    fingerprints: Words,
) -> None:
    """Sign the own text of each text that has a slot. `tables` has the template and date words.

    `shares` gets the share of its shingles that are its own. That is 0 if it has no slot, and NaN
    if the template covers less than half of its words.
    """
    (data, starts, ends), (space, signing, signature) = texts, buffers
    template, date_words = tables
    for row in range(starts.size):
        words, shingles = _shingle(data[starts[row] : ends[row]], size, space)
        for index in range(shingles):
            space.levels[index] = _level(template, space.hashes[index])
        least_level = signed(1)
        covered, has_slot, numbers = _cover(words, shingles, least_level, date_words, space)
        shares[row] = 0 if 0 < words <= 2 * covered else np.nan
        if shares[row] == 0 and not has_slot:
            # A slot may be filled with a phrase that is itself common, but far less than the rest.
            least_level = max(_median_level(space.levels[:shingles]) - _RARER_LEVELS, least_level)
            _, has_slot, numbers = _cover(words, shingles, least_level, date_words, space)
        if shares[row] != 0 or not has_slot:
            continue
        salt = mix((seed ^ numbers) + GOLDEN)
        own, families[row], signature[:] = 0, NO_OFFER, NO_OFFER
        for index in range(shingles):
            if space.levels[index] >= least_level:
                families[row] = min(families[row], space.hashes[index])
            else:
                signing.hashes[own % _SHINGLES_AT_ONCE] = space.hashes[index]
                own += 1
                if own % _SHINGLES_AT_ONCE == 0:
                    add_shingles(signed(_SHINGLES_AT_ONCE), salt, signing, signature)
        if own % _SHINGLES_AT_ONCE:
            add_shingles(own % _SHINGLES_AT_ONCE, salt, signing, signature)
        shares[row] = own / shingles
        hash_bands(signature, signed(1), keys[row])
        pack_fingerprint(signature, fingerprints[row])
