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
    squeeze,
    stretch_end,
)
from firstseen.methods.sketch.kernels.utf8 import starts_character
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Array, Bools, Bytes, Ints
from firstseen.runtime.jit import count_ones, helper, kernel, reads, stage, writes

#: The columns of a passage's row, in bytes: what is hashed, and what is cut from its text.
START, END, SPAN_START, SPAN_END = range(4)
#: The ways to list passages. The last two hash a squeezed copy of the text, which has one space for
#: each run of white space. The last also takes no notice of where lines end.
AS_IT_IS, BY_LINES, BY_SENTENCES = range(3)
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
    text: Bytes,
    way: int,
    min_chars: int,
    kinds: Bytes,
    cursor: Ints,
    stop: int,
    squeezed: Bytes,
    rows: Ints,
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
    # The piece `text[start:end]` is hashed as `hashed[first:last]`.
    hashed, last = text if way == AS_IT_IS else squeezed, start if way == AS_IT_IS else 0
    while start < text.size:
        first = start if way == AS_IT_IS else squeeze(text, end, start, kinds, squeezed, last)
        chars += _count_characters(hashed, last, first)
        if start >= long_end:
            end = stretch_end(text, start, kinds, way != BY_SENTENCES)
            long_end = end if end - start > LONG_STRETCH_BYTES and way != BY_SENTENCES else 0
        if start < long_end:
            end = part_end(text, start, long_end, kinds)
        last = end if way == AS_IT_IS else squeeze(text, start, end, kinds, squeezed, first)
        if not is_past_stop and (opened == closed or _is_chosen(hashed, first, last, sure_bytes)):
            if opened + 1 >= len(rows):
                return NO_ROOM
            rows[opened, START], rows[opened, SPAN_START] = first, span_start
            rows[opened, END] = chars
            # The first passage past `stop` is the next window's. It is followed only to learn
            # whether the text is long enough for it, and so whether there is a next window.
            is_past_stop = span_start >= stop
            cursor[1] = long_end
            opened += 1
        chars += _count_characters(hashed, first, last)
        start, span_start = skip_white(text, end, kinds)
        while closed < opened and chars - rows[closed, END] >= min_chars:
            rows[closed, END], rows[closed, SPAN_END] = last, span_start
            closed += 1
        if is_past_stop and closed == opened:
            cursor[0] = rows[closed - 1, SPAN_START]
            return closed - 1
    if closed and rows[closed - 1, END] < last:
        # One more passage covers the last pieces, which are too short for one of their own.
        rows[closed, START], rows[closed, END] = rows[closed - 1, START], last
        rows[closed, SPAN_START], rows[closed, SPAN_END] = rows[closed - 1, SPAN_START], text.size
        closed += 1
    return closed


@kernel(
    SLICES,
    int64,
    int64,
    reads(uint8),
    writes(int64, 2),
    int64,
    writes(uint8),
    writes(int64, 2),
    writes(int64),
)
def list_passages(
    texts: Slices,
    way: int,
    min_chars: int,
    kinds: Bytes,
    cursors: Ints,
    stop: int,
    squeezed: Bytes,
    rows: Ints,
    counts: Ints,
) -> int:
    """`_list_passages` for each text and its cursor. Returns the number of rows, or `NO_ROOM`.

    `squeezed` needs as many bytes as the texts have. `START` and `END` count from its beginning,
    or from that of the texts' data. `counts` gets each text's number of rows.
    """
    data, starts, ends = texts
    total = size = 0
    for document in range(starts.size):
        text, cursor = data[starts[document] : ends[document]], cursors[document]
        room, found = squeezed[size : size + text.size], rows[total:]
        count = _list_passages(text, way, min_chars, kinds, cursor, stop, room, found)
        if count == NO_ROOM:
            return NO_ROOM
        origin = starts[document] if way == AS_IT_IS else size
        for row in range(count):
            found[row, START] += origin
            found[row, END] += origin
        counts[document], total, size = count, total + count, size + text.size
    return total


@kernel(SLICES, reads(uint8), writes(boolean))
def find_filled(texts: Slices, kinds: Bytes, is_filled: Bools) -> None:
    """Find which texts have something besides white space."""
    data, starts, ends = texts
    for document in range(starts.size):
        text = data[starts[document] : ends[document]]
        is_filled[document] = skip_white(text, signed(0), kinds)[0] < text.size


@kernel(
    reads(uint8), reads(int64), reads(int64), reads(uint32, 2), writes(int64, 2), writes(uint32, 2)
)
def count_characters(
    data: Bytes, origins: Ints, first_rows: Ints, spans: Array, counted: Ints, char_spans: Array
) -> None:
    """Fill `char_spans`, going on from each text's `counted`, which is left at its last start."""
    for text, origin in enumerate(origins):
        for side in (1, 0):  # Starts ascend, and ends nearly do, so each takes about one walk.
            at, characters = counted[text, 0], counted[text, 1]
            for row in range(first_rows[text], first_rows[text + 1]):
                while at < spans[row, side]:
                    characters += data[origin + at] & 0xC0 != 0x80  # It is no continuation byte.
                    at += 1
                while at > spans[row, side]:
                    at -= 1
                    characters -= data[origin + at] & 0xC0 != 0x80
                char_spans[row, side] = characters
        counted[text, 0], counted[text, 1] = at, characters
