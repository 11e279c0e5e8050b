"""Cleaning, one chunk at a time.

Folding replaces each character by its entry. Squeezing then drops deleted characters and repeated
spaces. They are apart because folding ASCII keeps every byte in place, and so goes a block at a
time, and because word shingles need no squeezing unless something was deleted.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    ascii_folder,
    copy_block,
    find_byte,
    load_word,
    signed,
    store_word,
    unsigned,
)
from firstseen.methods.sketch.kernels.nfc import NOT_BOUNDARY, PIECE_CHARS, normalise
from firstseen.methods.sketch.kernels.utf8 import decode, encode, skip_characters, starts_character
from firstseen.methods.sketch.rules import (
    CASE_IGNORABLE,
    CASED,
    CLASS_SHIFT,
    CODE,
    DEFAULT,
    DELETED,
    LENGTH_SHIFT,
    LONGEST_DECOMPOSITION,
    MARIN,
    PUFFER,
    SIGMA,
    SPACE,
    UNSTABLE,
    VERBATIM,
    Rules,
    deletions,
    separators,
)
from firstseen.runtime.arrays import Bytes, Ints, Words
from firstseen.runtime.jit import helper, stage, trailing_zeros

CHUNK_BYTES = 16384
# NFC and folding can each triple a text. The rest is room for carried bytes and wide stores.
_NORMAL_BYTES = 3 * CHUNK_BYTES + 2 * BLOCK_BYTES
FOLDED_BYTES = 3 * _NORMAL_BYTES + 4 * BLOCK_BYTES

_NEEDS_CONTEXT = NOT_BOUNDARY | unsigned(SIGMA)
_FINAL_SIGMA = ord("ς")
_NOT_NORMAL = -1

_fold_default, _fold_puffer, _fold_marin = (
    ascii_folder({SPACE: separators(cleaning), DELETED: deletions(cleaning)})
    for cleaning in (DEFAULT, PUFFER, MARIN)
)


class CleaningSpace(NamedTuple):
    """The buffers that cleaning works in."""

    piece: Ints
    normal: Bytes
    folded: Bytes


def cleaning_space() -> CleaningSpace:
    """Buffers for one thread."""
    return CleaningSpace(
        np.empty(PIECE_CHARS * LONGEST_DECOMPOSITION, np.int64),
        np.empty(_NORMAL_BYTES, np.uint8),
        np.empty(FOLDED_BYTES, np.uint8),
    )


@helper
def _chunk_end(text: Bytes, start: int, entries: Words) -> int:
    """Where the chunk that begins at `start` ends: between characters, and between NFC pieces."""
    if start + CHUNK_BYTES >= text.size:
        return text.size
    for end in range(start + CHUNK_BYTES, start, -1):
        if starts_character(text[end]) and not entries[decode(text, end)[0]] & NOT_BOUNDARY:
            return end
    # Nothing but combining marks: stop after a whole number of pieces of `PIECE_CHARS`.
    return skip_characters(text, start, start + CHUNK_BYTES, CHUNK_BYTES // 4)


@helper
def _meets_cased(text: Bytes, position: int, step: int, entries: Words) -> bool:
    """Whether the nearest character in one direction that is not case-ignorable is cased."""
    position += step
    while 0 <= position < text.size:
        if starts_character(text[position]):
            entry = entries[decode(text, position)[0]]
            if not entry & unsigned(CASE_IGNORABLE):
                return bool(entry & unsigned(CASED))
        position += step
    return False


@helper
def _fold_plain(
    text: Bytes, start: int, stop: int, entries: Words, target: Bytes, size: int
) -> tuple[int, int]:
    """Fold characters one by one, up to two ASCII ones in a row or one that needs care.

    A lone ASCII byte, such as a space between Russian words, is not worth a block.
    """
    while start < stop:
        point, after = decode(text, start)
        entry = entries[unsigned(point)]
        length = signed(entry) >> LENGTH_SHIFT & 7
        if entry & _NEEDS_CONTEXT or not length:
            break
        # This writes all 8 bytes of the entry. The next character overwrites the surplus.
        store_word(target, size, entry)
        size += length
        start = after
        # The mask has the high bits of the next two bytes.
        if start + BLOCK_BYTES <= text.size and not load_word(text, start) & unsigned(0x8080):
            break
    return start, size


@stage
def _fold_run(
    text: Bytes, start: int, stop: int, cleaning: int, entries: Words, target: Bytes, size: int
) -> tuple[int, int]:
    """Fold up to the first character that needs care. Returns its position and the new size."""
    while True:
        while start < stop and start + BLOCK_BYTES <= text.size:
            if cleaning == DEFAULT:
                others = _fold_default(text, start, target, size)
            elif cleaning == PUFFER:
                others = _fold_puffer(text, start, target, size)
            else:
                others = _fold_marin(text, start, target, size)
            # A branch is faster here than adding `length` always: the processor can run ahead.
            if others or start + BLOCK_BYTES > stop:
                length = min(trailing_zeros(others), stop - start)
                start += length
                size += length
                break
            start += BLOCK_BYTES
            size += BLOCK_BYTES
        reached, size = _fold_plain(text, start, stop, entries, target, size)
        if reached == start:
            return start, size
        start = reached


@helper
def _fold(
    text: Bytes, start: int, stop: int, rules: Rules, target: Bytes, size: int, is_normal: bool
) -> int:
    """Append the folded `text[start:stop]` to `target[:size]`. Returns the new size.

    Unless `is_normal`, it also runs Unicode's quick check for NFC, and gives up with `_NOT_NORMAL`.
    """
    entries = rules.entries
    last_class, last_mark_end = 0, -1
    while True:
        here, size = _fold_run(text, start, stop, rules.cleaning, entries, target, size)
        if here >= stop:
            return size
        point, start = decode(text, here)
        entry = entries[point]
        if entry & unsigned(SIGMA):
            follows_letter = _meets_cased(text, here, signed(-1), entries)
            if follows_letter and not _meets_cased(text, here, signed(1), entries):
                entry = entries[_FINAL_SIGMA]
        elif entry & NOT_BOUNDARY and not is_normal:
            combining_class = signed(entry >> unsigned(CLASS_SHIFT))
            is_misplaced = here == last_mark_end and combining_class < last_class
            if is_misplaced or entry & unsigned(UNSTABLE):
                return _NOT_NORMAL
            last_class, last_mark_end = combining_class, start
        length = signed(entry) >> LENGTH_SHIFT & 7
        store_word(target, size, entry)
        size = size + length if length else encode(point, target, size)


@stage
def fold_chunk(
    text: Bytes, start: int, rules: Rules, space: CleaningSpace, size: int
) -> tuple[int, int]:
    """Append the next chunk, folded, to `space.folded[:size]`. Returns its end and the new size."""
    end = _chunk_end(text, start, rules.entries)
    folded = space.folded
    if rules.cleaning in (VERBATIM, CODE):
        whole_blocks = (end - start) & -BLOCK_BYTES
        for offset in range(0, whole_blocks, BLOCK_BYTES):
            copy_block(text, start + offset, folded, size + offset)
        for offset in range(whole_blocks, end - start):
            folded[unsigned(size + offset)] = text[unsigned(start + offset)]
        return end, size + end - start
    # Most chunks are in NFC already. The others come round a second time, normalised.
    source, stop, is_normal = text, end, False
    while True:
        new_size = _fold(source, start, stop, rules, folded, size, is_normal)
        if new_size != _NOT_NORMAL:
            return end, new_size
        stop = normalise(text, start, end, rules, space.piece, space.normal)
        source, start, is_normal = space.normal[:stop], signed(0), True


@stage
def squeeze(folded: Bytes, size: int, trims_start: bool) -> int:
    """Drop deleted characters and repeated spaces, in place. Returns the new size."""
    # Padding makes the last block a whole one.
    for offset in range(BLOCK_BYTES):
        folded[unsigned(size + offset)] = DELETED
    kept = 0
    after_space = unsigned(trims_start)
    for block in range(0, size, BLOCK_BYTES):
        spaces, deleted = find_byte(folded, block, SPACE), find_byte(folded, block, DELETED)
        # Mark the byte after each space. The sum moves that mark past any deleted characters.
        repeated = spaces & ((spaces << unsigned(1) | after_space) + deleted)
        stays = ~(repeated | deleted)
        if ~deleted:
            # The last byte not deleted is a space if `spaces` has a higher bit than the rest.
            after_space = unsigned(spaces > ~(spaces | deleted))
        for group in range(0, BLOCK_BYTES, 8):
            word = load_word(folded, block + group)
            for lane in range(8):
                # Write every byte, and step past only those that stay: no branch to mispredict.
                folded[unsigned(kept)] = word >> unsigned(8 * lane)
                kept += signed(stays >> unsigned(lane)) & 1
            stays >>= unsigned(8)
    return kept


@helper
def tidy(folded: Bytes, size: int, is_first: bool) -> tuple[int, int]:
    """Squeeze a chunk. Returns its size, and 1 if a final space was held back, otherwise 0.

    The caller puts that space before the next chunk, so the text as a whole never ends with one.
    `is_first` says that the earlier chunks came to nothing.
    """
    size = squeeze(folded, size, is_first)
    held = signed(size > 0 and folded[size - 1] == SPACE)
    return size - held, held
