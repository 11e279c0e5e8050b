"""From a text to the hashes of its shingles, one chunk at a time.

Each word or character becomes a 64-bit token. A shingle's hash is a polynomial in its tokens, so
the next one follows from the last in constant time, whatever the size of a shingle.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np
from numba import int64, typeof, uint8, uint64
from numpy.typing import NDArray

from firstseen.methods.sketch.kernels.cleaning import (
    FOLDED_BYTES,
    CleaningSpace,
    cleaning_space,
    fold_chunk,
    squeeze,
    tidy,
)
from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    LANES,
    SLICES,
    Word,
    find_byte,
    folded_product,
    load_word,
    mix,
    signed,
    store_word,
    unsigned,
)
from firstseen.methods.sketch.kernels.utf8 import decode, skip_characters
from firstseen.methods.sketch.rules import MARIN, RULES_LAYOUT, SPACE, VERBATIM, Rules, Shingling
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bytes, Ints, Words
from firstseen.runtime.jit import count_ones, helper, kernel, reads, stage, trailing_zeros, writes

_BASE = unsigned(0xD1342543DE82EF95)
# Digits of pi. No valid UTF-8 cancels either one, which would make a product in `_absorb` zero.
_LEFT_SALT = unsigned(0xC0AC29B7C97C50DD)
_RIGHT_SALT = unsigned(0x3F84D5B5B5470917)
_SPACES = unsigned(0x2020202020202020)
_STRIDE_BYTES = 16
# Row n masks the first n bytes of two words.
_KEEP = np.frombuffer(
    b"".join((b"\xff" * n).ljust(_STRIDE_BYTES, b"\0") for n in range(_STRIDE_BYTES + 1)), np.uint64
).reshape(-1, 2)

LONGEST_SHINGLE = 1024  # the most tokens that the buffers can carry from chunk to chunk
_MOST_TOKENS = FOLDED_BYTES + LONGEST_SHINGLE + LANES


class ShinglingSpace(NamedTuple):
    """The buffers that shingling works in."""

    cleaning: CleaningSpace
    edges: NDArray[np.uint32]  # where words start and end, in turn
    tokens: Words
    hashes: Words
    rounds: Words  # these three are for signing, with an entry per hash
    picked_slots: Words
    offers: Words
    table: NDArray[np.uint32]  # for `drop_repeats`


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.space = ShinglingSpace(
            cleaning_space(),
            np.empty(FOLDED_BYTES, np.uint32),
            np.empty(_MOST_TOKENS, np.uint64),
            np.empty(_MOST_TOKENS, np.uint64),
            np.empty(_MOST_TOKENS, np.uint64),
            np.empty(_MOST_TOKENS, np.uint64),
            np.empty(_MOST_TOKENS, np.uint64),
            np.empty(2 << _MOST_TOKENS.bit_length(), np.uint32),
        )


_PER_THREAD = _PerThread()


def shingling_space() -> ShinglingSpace:
    """This thread's buffers. They allow for the worst case; ordinary text touches a tenth."""
    return _PER_THREAD.space


#: The types of `Rules`, `Shingling` and `ShinglingSpace` in a kernel's signature.
RULES = typeof(RULES_LAYOUT)
SHINGLING = typeof(Shingling(VERBATIM, False, 0, 0))
SHINGLING_SPACE = typeof(shingling_space())


class Cursor(NamedTuple):
    """How far shingling has come in a text, and what the next chunk inherits."""

    position: int
    carried_bytes: int  # at the front of `folded`: a held space, or the end of an unfinished word
    word_hash: Word  # of the earlier part of that word
    carried_tokens: int  # at the front of `tokens`
    seen_tokens: int


@helper
def text_start() -> Cursor:
    """The cursor before a text's first chunk."""
    return Cursor(0, 0, unsigned(0), 0, 0)


@stage
def find_edges(folded: Bytes, size: int, edges: NDArray[np.uint32]) -> int:
    """List where each word starts and ends. Spaces are added after the text, so all words end."""
    for offset in range(0, BLOCK_BYTES, 8):
        store_word(folded, size + offset, _SPACES)
    count = 0
    after_space = unsigned(1)
    for block in range(0, size + 1, BLOCK_BYTES):
        spaces = find_byte(folded, block, SPACE)
        changes = spaces ^ (spaces << unsigned(1) | after_space)
        after_space = spaces >> unsigned(63)
        cursor = count
        count += count_ones(changes)
        # Eight at a time, needed or not: surplus entries cost less than a mispredicted loop exit.
        while cursor < count:
            for lane in range(8):
                edges[unsigned(cursor + lane)] = block + trailing_zeros(changes)
                changes &= changes - unsigned(1)
            cursor += 8
    return count >> 1


@helper
def _absorb(word_hash: Word, folded: Bytes, start: int, length: int) -> Word:
    """Add up to 16 bytes of a word to its hash. No word has a space, so padding is unambiguous."""
    left = (load_word(folded, start) ^ _SPACES) & _KEEP[unsigned(length), 0]
    right = (load_word(folded, start + 8) ^ _SPACES) & _KEEP[unsigned(length), 1]
    return unsigned(folded_product(left ^ _LEFT_SALT, right ^ _RIGHT_SALT ^ word_hash))


@helper
def _absorb_all_but_last(word_hash: Word, folded: Bytes, start: int, end: int) -> tuple[Word, int]:
    """Add strides of a word to its hash until at most one is left. Also returns where that is."""
    while end - start > _STRIDE_BYTES:
        word_hash = _absorb(word_hash, folded, start, signed(_STRIDE_BYTES))
        start += _STRIDE_BYTES
    return word_hash, start


@stage
def hash_words(folded: Bytes, edges: NDArray[np.uint32], word_hash: Word, tokens: Words) -> None:
    """Fill `tokens` with the hashes of words. The first goes on from `word_hash`."""
    for word in range(tokens.size):
        start, end = signed(edges[unsigned(2 * word)]), signed(edges[unsigned(2 * word + 1)])
        word_hash, start = _absorb_all_but_last(word_hash, folded, start, end)
        tokens[unsigned(word)] = _absorb(word_hash, folded, start, end - start)
        word_hash = unsigned(0)


@helper
def _word_tokens(
    space: ShinglingSpace, size: int, is_last: bool, word_hash: Word, count: int
) -> tuple[int, int, Word]:
    """Append a token per word. Returns their new count, and the bytes and hash to carry."""
    folded, edges = space.cleaning.folded, space.edges
    is_unfinished = not is_last and size > 0 and folded[size - 1] != SPACE
    words = find_edges(folded, size, edges) - is_unfinished
    hash_words(folded, edges, word_hash, space.tokens[count : count + words])
    if words:
        word_hash = unsigned(0)
    start = signed(edges[2 * words]) if is_unfinished else size
    word_hash, start = _absorb_all_but_last(word_hash, folded, start, size)
    for offset in range(size - start):
        folded[offset] = folded[start + offset]
    return count + words, size - start, word_hash


@stage
def _char_tokens(folded: Bytes, size: int, tokens: Words, count: int) -> int:
    """Append a token per character: its code point plus one, so that a leading NUL counts."""
    position = signed(0)
    while position < size:
        if position + 8 <= size and not load_word(folded, position) & unsigned(0x8080808080808080):
            for lane in range(8):
                tokens[unsigned(count + lane)] = folded[unsigned(position + lane)] + unsigned(1)
            position += 8
            count += 8
        else:
            point, position = decode(folded, position)
            tokens[unsigned(count)] = point + 1
            count += 1
    return count


@stage
def roll(tokens: Words, count: int, size: int, hashes: Words) -> int:
    """Hash each run of `size` tokens. Returns the number of runs."""
    runs = count - size + 1
    # A hash depends on the one before it, so the two halves of the runs are hashed at once to keep
    # the processor busy. If the number is odd, both halves hash the middle run.
    middle = runs >> 1
    early, late, leaving_weight = unsigned(0), unsigned(0), unsigned(1)
    for index in range(size - 1):
        early = (early + tokens[unsigned(index)]) * _BASE
        late = (late + tokens[unsigned(middle + index)]) * _BASE
        leaving_weight *= _BASE
    for first in range(runs - middle):
        second = first + middle
        early += tokens[unsigned(first + size - 1)]
        late += tokens[unsigned(second + size - 1)]
        hashes[unsigned(first)], hashes[unsigned(second)] = early, late
        early = (early - tokens[unsigned(first)] * leaving_weight) * _BASE
        late = (late - tokens[unsigned(second)] * leaving_weight) * _BASE
    return runs


@stage
def shingle_chunk(
    text: Bytes, cursor: Cursor, shingling: Shingling, rules: Rules, space: ShinglingSpace
) -> tuple[Cursor, int]:
    """Put the next chunk's shingle hashes in `space.hashes`. Returns the cursor and their count."""
    words, shingle_size = shingling.words, shingling.size
    folded, tokens = space.cleaning.folded, space.tokens
    position, size = fold_chunk(text, cursor.position, rules, space.cleaning, cursor.carried_bytes)
    is_last = position == text.size
    carried_bytes, word_hash = 0, cursor.word_hash
    if words:
        if rules.cleaning == MARIN:
            size = squeeze(folded, size, cursor.seen_tokens == 0)
        count, carried_bytes, word_hash = _word_tokens(
            space, size, is_last, word_hash, cursor.carried_tokens
        )
    else:
        if rules.cleaning != VERBATIM:
            size, carried_bytes = tidy(folded, size, cursor.seen_tokens == 0)
        count = _char_tokens(folded, size, tokens, cursor.carried_tokens)
        folded[0] = SPACE  # the next chunk keeps it only if `tidy` held one back
    seen_tokens = cursor.seen_tokens + count - cursor.carried_tokens
    if is_last and 0 < seen_tokens < shingle_size:
        shingle_size = seen_tokens  # a text shorter than one shingle is one shingle
    shingles = roll(tokens, count, shingle_size, space.hashes) if count >= shingle_size else 0
    for index in range(count - shingles):
        tokens[index] = tokens[shingles + index]
    return Cursor(position, carried_bytes, word_hash, count - shingles, seen_tokens), shingles


@stage
def drop_repeats(hashes: Words, count: int, table: NDArray[np.uint32]) -> int:
    """Keep the first of each value in `hashes[:count]`, in place. Returns how many are left."""
    buckets = 2
    while buckets < 2 * count:
        buckets *= 2
    for bucket in range(buckets):
        table[unsigned(bucket)] = 0
    kept = 0
    for index in range(count):
        value = hashes[unsigned(index)]
        bucket = signed(mix(value)) & (buckets - 1)
        # A bucket holds one more than the index of a kept hash, or 0.
        while table[bucket] and hashes[table[bucket] - 1] != value:
            bucket = (bucket + 1) & (buckets - 1)
        if not table[bucket]:
            hashes[kept] = value
            kept += 1
            table[bucket] = kept
    return kept


@kernel(SLICES, RULES, typeof(cleaning_space()), writes(uint8), writes(int64))
def write_cleaned(
    texts: Slices, rules: Rules, space: CleaningSpace, cleaned: Bytes, offsets: Ints
) -> None:
    """Write the cleaned texts end to end, and their offsets.

    The offsets are right even if `cleaned` proves too short, so the caller can try again.
    """
    data, starts, ends = texts
    folded = space.folded
    total = offsets[0] = 0
    for document in range(starts.size):
        text = data[starts[document] : ends[document]]
        position, held = signed(0), signed(0)
        while position < text.size:
            folded[0] = SPACE  # overwritten, unless `tidy` held a space back
            position, size = fold_chunk(text, position, rules, space, held)
            size, held = tidy(folded, size, total == offsets[document])
            for index in range(min(size, cleaned.size - total)):
                cleaned[unsigned(total + index)] = folded[unsigned(index)]
            total += size
        offsets[document + 1] = total


@kernel(reads(uint8), SHINGLING, RULES, SHINGLING_SPACE, writes(uint64))
def list_shingles(
    text: Bytes, shingling: Shingling, rules: Rules, space: ShinglingSpace, found: Words
) -> int:
    """Write a text's shingle hashes, each once per chunk that has it, and return their number.

    The number is right even if `found` proves too short, so the caller can try again.
    """
    if text.size > shingling.cap_chars:
        text = text[: skip_characters(text, 0, text.size, shingling.cap_chars)]
    hashes = space.hashes
    total = 0
    cursor = text_start()
    while cursor.position < text.size:
        cursor, count = shingle_chunk(text, cursor, shingling, rules, space)
        count = drop_repeats(hashes, count, space.table)
        for index in range(min(count, found.size - total)):
            found[unsigned(total + index)] = hashes[unsigned(index)]
        total += count
    return total
