"""Finding the passages of texts: the runs of pieces that are long enough to match."""

from __future__ import annotations

from numba import boolean, int64, uint8, uint32

from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    GOLDEN,
    SLICES,
    byte_finder,
    load_word,
    mix,
    signed,
    unsigned,
)
from firstseen.methods.sketch.kernels.pieces import (
    LONG_STRETCH_BYTES,
    part_end,
    skip_white,
    stretch_end,
)
from firstseen.methods.sketch.kernels.utf8 import starts_character
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Array, Bools, Bytes, Ints
from firstseen.runtime.jit import count_ones, helper, kernel, reads, stage, writes

#: The columns of a passage's row, in bytes of its text: what is hashed, and what is cut.
START, END, SPAN_START, SPAN_END = range(4)
#: Returned in place of a number of rows when there are more than fit.
NO_ROOM = -1
# A piece of `min_chars // _SURE_FRACTION` bytes always opens a passage.
_SURE_FRACTION = 16

_find_continuations = byte_finder(range(0x80, 0xC0))


@helper
def _count_characters(text: Bytes, start: int, end: int) -> int:
    """The code points of `text[start:end]`: its bytes, less those that continue a character."""
    count = end - start
    while start < end and start + BLOCK_BYTES <= text.size:
        # The shift drops the bits of bytes past the end.
        surplus_bytes = max(0, start + BLOCK_BYTES - end)
        count -= count_ones(_find_continuations(text, start) << unsigned(surplus_bytes))
        start += BLOCK_BYTES
    for position in range(start, end):
        count -= not starts_character(text[unsigned(position)])
    return count


@helper
def _is_chosen(text: Bytes, start: int, end: int, sure_bytes: int) -> bool:
    """Whether a piece opens a passage for its own sake. Its chance grows with its length."""
    if end - start >= sure_bytes:
        return True
    piece_hash = GOLDEN
    for position in range(start, end, 8):
        size, word = min(8, end - position), unsigned(0)
        if position + 8 <= text.size:
            word = load_word(text, position) & unsigned(-1) >> unsigned(64 - 8 * size)
        else:
            for lane in range(size):
                word |= unsigned(text[position + lane]) << unsigned(8 * lane)
        piece_hash = mix(piece_hash ^ word)
    return piece_hash % unsigned(sure_bytes) < unsigned(end - start)


@stage
def _list_passages(
    text: Bytes, min_chars: int, kinds: Bytes, cursor: Ints, stop: int, rows: Ints
) -> int:
    """Write a row for each passage that opens between the cursor and `stop`. Returns their number.

    The cursor is where a piece's span starts, and where its long stretch ends if that has begun.
    It moves on to the next passage that opens, or to the end of the text.
    """
    span_start, long_end = cursor[0], cursor[1]
    cursor[0] = text.size
    start, _ = skip_white(text, span_start, kinds)
    # rows[closed:opened] wait for their ends. Until then END counts the characters before them.
    opened, closed, chars, end = 0, 0, 0, start
    sure_bytes, is_past_stop = min_chars // _SURE_FRACTION, False
    while start < text.size:
        chars += _count_characters(text, end, start)
        if start >= long_end:
            end = stretch_end(text, start, kinds)
            long_end = end if end - start > LONG_STRETCH_BYTES else 0
        if start < long_end:
            end = part_end(text, start, long_end, kinds)
        if not is_past_stop and (opened == closed or _is_chosen(text, start, end, sure_bytes)):
            if opened + 1 >= len(rows):
                return NO_ROOM
            rows[opened, START], rows[opened, SPAN_START] = start, span_start
            rows[opened, END] = chars
            # The first passage past `stop` is the next window's. It is followed only to learn
            # whether the text is long enough for it, and so whether there is a next window.
            is_past_stop = span_start >= stop
            cursor[1] = long_end
            opened += 1
        chars += _count_characters(text, start, end)
        start, span_start = skip_white(text, end, kinds)
        while closed < opened and chars - rows[closed, END] >= min_chars:
            rows[closed, END], rows[closed, SPAN_END] = end, span_start
            closed += 1
        if is_past_stop and closed == opened:
            cursor[0] = rows[closed - 1, SPAN_START]
            return closed - 1
    if closed and rows[closed - 1, END] < end:
        # One more passage covers the last pieces, which are too short for one of their own.
        rows[closed, START], rows[closed, END] = rows[closed - 1, START], end
        rows[closed, SPAN_START], rows[closed, SPAN_END] = rows[closed - 1, SPAN_START], text.size
        closed += 1
    return closed


@kernel(reads(uint8), int64, reads(uint8), writes(int64), int64, writes(int64, 2))
def list_window(
    text: Bytes, min_chars: int, kinds: Bytes, cursor: Ints, stop: int, rows: Ints
) -> int:
    """`_list_passages` for a part of one text."""
    return _list_passages(text, min_chars, kinds, cursor, stop, rows)


@kernel(
    SLICES, int64, reads(uint8), writes(int64), writes(int64, 2), writes(int64), writes(boolean)
)
def list_passages(
    texts: Slices,
    min_chars: int,
    kinds: Bytes,
    cursor: Ints,
    rows: Ints,
    first_rows: Ints,
    spared: Bools,
) -> int:
    """Write the rows of whole texts, and return their number or `NO_ROOM`. `cursor` is scratch.

    `first_rows` gets each text's first row and then the total. `spared` gets whether the text is
    not blank, but too short for a passage.
    """
    data, starts, ends = texts
    total = first_rows[0] = 0
    for document in range(starts.size):
        text = data[starts[document] : ends[document]]
        cursor[0], cursor[1] = 0, 0
        count = _list_passages(text, min_chars, kinds, cursor, text.size, rows[total:])
        if count == NO_ROOM:
            return NO_ROOM
        spared[document] = count == 0 and skip_white(text, signed(0), kinds)[0] < text.size
        total += count
        first_rows[document + 1] = total
    return total


@kernel(
    reads(uint8), reads(int64), reads(int64), reads(uint32, 2), writes(int64, 2), writes(uint32, 2)
)
def count_characters(
    data: Bytes, origins: Ints, first_rows: Ints, spans: Array, counted: Ints, char_spans: Array
) -> None:
    """Fill `char_spans`, going on from each text's `counted`, which is left at its last start."""
    for text, origin in enumerate(origins):
        for side in (1, 0):  # Ends ascend as starts do, so each takes one walk.
            at, characters = counted[text, 0], counted[text, 1]
            for row in range(first_rows[text], first_rows[text + 1]):
                while at < spans[row, side]:
                    characters += data[origin + at] & 0xC0 != 0x80  # It is no continuation byte.
                    at += 1
                char_spans[row, side] = characters
        counted[text, 0], counted[text, 1] = at, characters
