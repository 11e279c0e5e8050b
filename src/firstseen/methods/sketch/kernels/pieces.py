"""Where the pieces of a text end: at line feeds, at sentence ends, and within long stretches."""

from __future__ import annotations

from functools import cache

import numpy as np

from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    byte_finder,
    load_word,
    mix,
    signed,
    unsigned,
)
from firstseen.methods.sketch.kernels.utf8 import decode, starts_character
from firstseen.methods.sketch.rules import LAST_CODE_POINT, WHITE_SPACE, expand, unicode_tables
from firstseen.runtime.arrays import Bytes
from firstseen.runtime.jit import helper, stage, trailing_zeros

#: A stretch of more bytes than this, without a line feed or a sentence end, is divided.
LONG_STRETCH_BYTES = 1024
_LEAST_PART_BYTES, _FULL_PART_BYTES = 32, 512
_LONGEST_WORD_BYTES = 64
_MOST_CLOSERS = 3

_LINE_FEED, _SPACE = 0x0A, 0x20
_STOPS = ".!?"  # these end a sentence only before white space
_FIRM_STOPS = "。｡！？؟۔।॥։።។။"
_CLOSERS = "\"')]’”»」』）"
_OTHER, _WHITE, _STOP, _FIRM_STOP, _CLOSER, _UNSPACED, _MARK = range(7)

_find_first_bytes = byte_finder({stop.encode()[0] for stop in "\n" + _STOPS + _FIRM_STOPS})


@cache
def character_kinds() -> Bytes:
    """The kind of each code point."""
    tables = unicode_tables()
    kinds = np.zeros(LAST_CODE_POINT + 1, np.uint8)
    kinds[expand(tables["unspaced"])] = _UNSPACED
    kinds[[point for point, _ in tables["combining_classes"]]] = _MARK
    kinds[list(WHITE_SPACE)] = _WHITE
    for kind, characters in ((_STOP, _STOPS), (_FIRM_STOP, _FIRM_STOPS), (_CLOSER, _CLOSERS)):
        kinds[list(map(ord, characters))] = kind
    return kinds


@helper
def _kind_at(text: Bytes, position: int, kinds: Bytes) -> tuple[int, int]:
    """The kind of a character and the position after it. The end of the text is white space."""
    if position >= text.size:
        return _WHITE, position
    point, after = decode(text, position)
    return signed(kinds[unsigned(point)]), after


@helper
def skip_white(text: Bytes, position: int, kinds: Bytes) -> tuple[int, int]:
    """Where the white space at `position` ends, and where the spans on its two sides meet.

    They meet after its last line feed, so that indentation stays with its line, or else at its end.
    """
    line_start = -1
    while position < text.size:
        point, after = decode(text, position)
        if kinds[unsigned(point)] != _WHITE:
            return position, line_start if line_start >= 0 else position
        if point == _LINE_FEED:
            line_start = after
        position = after
    return position, position


@stage
def squeeze(text: Bytes, start: int, end: int, kinds: Bytes, squeezed: Bytes, size: int) -> int:
    """Add `text[start:end]` to `squeezed[:size]`, with one space for each run of white space."""
    was_white = False
    while start < end:
        point, after = signed(text[unsigned(start)]), start + 1
        if point >= 0x80:
            point, after = decode(text, start)
        is_white = kinds[unsigned(point)] == _WHITE
        # A surplus space is written too, and then written over. That saves a branch.
        squeezed[unsigned(size)] = _SPACE if is_white else text[unsigned(start)]
        size += not (is_white & was_white)
        if point >= 0x80 and not is_white:
            for position in range(start + 1, min(after, end)):
                squeezed[unsigned(size)] = text[unsigned(position)]
                size += 1
        start, was_white = after, is_white
    return size


@helper
def _before_white(text: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """Where `text[start:end]` ends without its final white space. It must not start with any."""
    for position in range(end - 1, start, -1):
        if starts_character(text[unsigned(position)]):
            if kinds[unsigned(decode(text, position)[0])] != _WHITE:
                break
            end = position
    return end


@stage
def stretch_end(text: Bytes, start: int, kinds: Bytes, ends_at_lines: bool) -> int:
    """Where the sentence or line that begins at `start` ends, without its white space."""
    position = start
    while position < text.size:
        if position + BLOCK_BYTES <= text.size:
            # Skip to the next byte that could start a line feed or a stop.
            found = _find_first_bytes(text, position)
            position += trailing_zeros(found)
            if not found:
                continue
        if ends_at_lines and text[unsigned(position)] == _LINE_FEED:
            break
        if not starts_character(text[unsigned(position)]):
            position += 1
            continue
        kind, position = _kind_at(text, position, kinds)
        if kind in (_STOP, _FIRM_STOP):
            end = position
            following, after = _kind_at(text, end, kinds)
            for _ in range(_MOST_CLOSERS):
                if following == _CLOSER:
                    end = after
                    following, after = _kind_at(text, end, kinds)
            if following == _WHITE or (kind == _FIRM_STOP and following not in (_STOP, _FIRM_STOP)):
                return end
    return _before_white(text, start, position, kinds)


@stage
def part_end(text: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """Where the part of a long stretch that begins at `start` ends. The stretch ends at `end`.

    The 8 bytes before a place decide, so two copies of a passage soon pick the same places.
    """
    position, word_start, before = start, start, _WHITE
    while position < end:
        kind, after = _kind_at(text, position, kinds)
        if before in (_WHITE, _UNSPACED):
            word_start = position
        is_break = kind == _WHITE or before == _UNSPACED
        is_break |= position - word_start > _LONGEST_WORD_BYTES
        if (
            is_break
            and before != _WHITE
            and kind != _MARK
            and position - start >= _LEAST_PART_BYTES
        ):
            # One place in 16 is picked between words, and one in 32 between characters.
            mask = unsigned(15 if kind == _WHITE else 31)
            if (
                position - start >= _FULL_PART_BYTES
                or not mix(load_word(text, position - 8)) & mask
            ):
                return position
        position, before = after, kind
    return end
