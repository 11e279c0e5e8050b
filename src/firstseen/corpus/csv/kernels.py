"""Kernels that find where rows and fields lie."""

from __future__ import annotations

import numpy as np
from numba import types

from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, trailing_zeros, word_at, writes

#: The columns of a table of rows. STOP is past the last field, and END past the line's end.
#: MISQUOTED is 1 if a field starts with a quote but does not end with the one that closes it.
START, STOP, END, FIELDS, MISQUOTED = range(5)
#: The columns of a table of fields. A field that IS_QUOTED has its quotes inside its range.
FIRST, PAST, IS_QUOTED = range(3)

_QUOTE, _CR, _SPACE = b'"\r '
_UNKNOWN, _NOT_QUOTED = -1, -2
_EVERY_BYTE = np.uint64(0x0101010101010101)
_SIGNS = np.uint64(0x8080808080808080)


@helper
def _find_either(data: Bytes, one: int, other: int, at: int, end: int) -> int:
    """The first position of one of two bytes from `at`, or `end`."""
    ones, others = np.uint64(one) * _EVERY_BYTE, np.uint64(other) * _EVERY_BYTE
    while at + 8 <= end:
        word = word_at(np.uint64(data.ctypes.data) + np.uint64(at))
        left, right = word ^ ones, word ^ others
        # A match is now a zero byte: the lowest whose clear sign bit is set by subtracting 1.
        hits = ((left - _EVERY_BYTE) & ~left | (right - _EVERY_BYTE) & ~right) & _SIGNS
        if hits:
            return at + trailing_zeros(hits) // 8  # type: ignore[no-any-return]
        at += 8
    while at < end and data[at] != one and data[at] != other:
        at += 1
    return at


@helper
def _past_quoted(data: Bytes, opening: int, delimiter: int, line_end: int, is_last: bool) -> int:
    """The delimiter or line end after a quoted field, `_NOT_QUOTED`, or `_UNKNOWN` as yet."""
    size = len(data)
    at = _find_either(data, _QUOTE, _QUOTE, opening + 1, size)
    while at + 1 < size and data[at + 1] == _QUOTE:
        at = _find_either(data, _QUOTE, _QUOTE, at + 2, size)
    if at == size:
        return _NOT_QUOTED if is_last else _UNKNOWN
    after = at + 1
    if after < size and data[after] == delimiter:
        return after
    while after < size and data[after] == _CR and line_end != _CR:
        after += 1
    if after == size:
        return size if is_last else _UNKNOWN
    return after if data[after] == line_end else _NOT_QUOTED


@kernel(
    reads(types.uint8),
    types.int64,
    types.int64,
    types.boolean,
    types.boolean,
    reads(types.int64),
    writes(types.int64, 2),
    writes(types.int64, 3),
)
def find_rows(
    data: Bytes,
    delimiter: int,
    line_end: int,
    has_quoting: bool,
    is_last: bool,
    slots: Ints,
    rows: Ints,
    fields: Ints,
) -> tuple[int, int]:
    """Fill `rows` (n, 5) with the whole rows that are not blank. Returns their count and their end.

    The range of column `c` goes to `fields[slots[c], row]`, unless that slot is negative. A
    misquoted field is taken as it stands, so that a stray quote never swallows the rows after it.
    """
    size, count, start = len(data), 0, 0
    while start < size and count < len(rows):
        at, column, misquoted = start, 0, 0
        while True:
            first, past = at, _NOT_QUOTED
            if has_quoting and at < size and data[at] == _QUOTE:
                past = _past_quoted(data, at, delimiter, line_end, is_last)
                misquoted |= past == _NOT_QUOTED
            is_quoted = past >= 0
            if past == _NOT_QUOTED:
                past = _find_either(data, delimiter, line_end, at, size)
            if past == _UNKNOWN or (past == size and not is_last):
                return count, start
            at = min(past + 1, size)
            ends_row = past == size or data[past] == line_end
            while ends_row and past > first and data[past - 1] == _CR:
                past -= 1
            if column < len(slots) and slots[column] >= 0:
                fields[slots[column], count, FIRST] = first
                fields[slots[column], count, PAST] = past
                fields[slots[column], count, IS_QUOTED] = is_quoted
            column += 1
            if ends_row:
                break
        # Spaces alone are a text in a table of one column, and otherwise a blank line.
        filled, may_be_blank = start, len(slots) != 1 or delimiter == line_end
        while may_be_blank and column == 1 and filled < past and data[filled] == _SPACE:
            filled += 1
        if filled < past:
            rows[count, START], rows[count, STOP], rows[count, END] = start, past, at
            rows[count, FIELDS], rows[count, MISQUOTED] = column, misquoted
            count += 1
        start = at
    return count, start


@kernel(reads(types.uint8), reads(types.int64, 2), writes(types.uint8), writes(types.int64))
def unquote(data: Bytes, fields: Ints, texts: Bytes, offsets: Ints) -> None:
    """Put the text of each field into `texts`, and its end into the next of `offsets`."""
    size = 0
    for row in range(len(fields)):
        quotes = fields[row, IS_QUOTED]
        at, past = fields[row, FIRST] + quotes, fields[row, PAST] - quotes
        while at < past:
            # Up to and with the first of two quotes. The second is passed.
            stop = min(_find_either(data, _QUOTE, _QUOTE, at, past) + 1, past) if quotes else past
            stretch, target = data[at:stop], texts[size:]
            for index in range(len(stretch)):
                target[index] = stretch[index]
            size, at = size + len(stretch), stop + 1
        offsets[row + 1] = size
