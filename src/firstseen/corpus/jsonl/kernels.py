"""Kernels that find the records of JSON Lines and JSON arrays, and copy them with edits."""

from __future__ import annotations

import numpy as np
from numba import types

from firstseen.corpus.texts.kernels import holds, past_blanks, unescaped
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, trailing_zeros, word_at, writes

#: The columns of a table of records. BODY is the first byte that is not blank, END is past the LF.
START, BODY, END, LINE = range(4)
#: Why a search of an array ended: it needs more data or room, or met the bracket, or a fault.
MORE, CLOSED, BROKEN = range(3)

_LF, _QUOTE, _BACKSLASH, _COMMA = b'\n"\\,'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_BLANKS = tuple(b" \t\r\n")
_BYTE_ORDER_MARK = np.frombuffer("\ufeff".encode(), np.uint8)
_LOW_BITS = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)


@helper
def _find(data: Bytes, byte: int, at: int, end: int) -> int:
    """The first position of `byte` from `at`, or `end`."""
    address = np.uint64(data.ctypes.data)
    repeated = np.uint64(byte) * _LOW_BITS
    while at + 8 <= end:
        word = word_at(address + np.uint64(at)) ^ repeated
        # Subtracting 1 sets a clear high bit only in a zero byte, or above one by the borrow.
        zeros = (word - _LOW_BITS) & ~word & _HIGH_BITS
        if zeros:
            return at + (trailing_zeros(zeros) >> 3)  # type: ignore[no-any-return]
        at += 8
    while at < end and data[at] != byte:
        at += 1
    return at


@helper
def _closing_quote(data: Bytes, opening: int, end: int) -> int:
    """Where the string that starts at `opening` closes, or `end`."""
    at = opening
    while True:
        at = _find(data, _QUOTE, at + 1, end)
        # A quote is escaped by an odd number of backslashes. The opening quote stops the count.
        backslashes = 0
        while data[at - 1 - backslashes] == _BACKSLASH:
            backslashes += 1
        if at == end or backslashes % 2 == 0:
            return at


@kernel(reads(types.uint8), types.int64, types.int64, types.boolean, writes(types.int64, 2))
def find_records(
    data: Bytes, at: int, line: int, is_last: bool, records: Ints
) -> tuple[int, int, int]:
    """Fill `records` (n, 4) with the lines from `at` that are not blank. `line` numbers the first.

    A line without an LF counts only if `is_last`. Returns the count, and `at` and `line` to go on.
    """
    count = 0
    while at < len(data) and count < len(records):
        end = _find(data, _LF, at, len(data))
        if end == len(data) and not is_last:
            break
        end = min(end + 1, len(data))
        # Files that were joined with `cat` have a byte-order mark on later lines too.
        body = at + len(_BYTE_ORDER_MARK) * holds(data, at, end, _BYTE_ORDER_MARK)
        body = past_blanks(data, body, end)
        if body < end:
            records[count, START] = at
            records[count, BODY] = body
            records[count, END] = end
            records[count, LINE] = line
            count += 1
        at = end
        line += 1
    return count, at, line


@helper
def _past_element(data: Bytes, at: int) -> int:
    """The end of the value at `at`, or -1 if the data ends first."""
    size, depth = len(data), 0
    while at < size:
        byte = data[at]
        if byte == _QUOTE:
            at = _closing_quote(data, at, size)
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
        elif depth == 0 and (byte in (_COMMA, _CLOSE_OBJECT, _CLOSE_ARRAY) or byte in _BLANKS):
            return at
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if depth == 0:
                return at + 1
        at += 1
    return -1


@kernel(reads(types.uint8), types.boolean, writes(types.int64, 2))
def find_elements(data: Bytes, has_comma: bool, bounds: Ints) -> tuple[int, int, int]:
    """Fill `bounds` (n, 2) with the start and end of each whole element.

    `data` starts after an element if `has_comma`, and otherwise after the opening bracket.
    Returns the count, why the search ended, and where.
    """
    at = 0
    for count in range(len(bounds)):
        at = past_blanks(data, at, len(data))
        if at < len(data) and data[at] == _CLOSE_ARRAY:
            return count, CLOSED, at
        if at < len(data) and (count or has_comma):
            if data[at] != _COMMA:
                return count, BROKEN, at
            at = past_blanks(data, at + 1, len(data))
        end = _past_element(data, at)
        if end <= at:
            return count, BROKEN if end == at else MORE, at
        bounds[count, 0], bounds[count, 1] = at, end
        at = end
    return len(bounds), MORE, at


@helper
def _advance(data: Bytes, at: int, end: int, count: int) -> int:
    """The position in a string after `count` more bytes of its decoded text."""
    while count > 0 and at < end:
        # Up to the next escape, stored and decoded bytes are the same.
        escape = _find(data, _BACKSLASH, at, min(end, at + count))
        count -= escape - at
        at = escape
        if count > 0 and at < end:
            code, at = unescaped(data, at, end)
            # A lone surrogate takes three bytes, as does the U+FFFD that is read for it.
            count -= 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    return at


@helper
def _last_filled(data: Bytes, start: int, end: int) -> int:
    """The last position before `end` that is not blank, or `start`."""
    at = max(start, end - 1)
    while at > start and data[at] in _BLANKS:
        at -= 1
    return at


@helper
def _copy(data: Bytes, start: int, end: int, kept: Bytes, size: int) -> int:
    source, target = data[start:end], kept[size : size + end - start]
    for index in range(len(source)):
        target[index] = source[index]
    return size + len(source)


@kernel(
    reads(types.uint8),
    reads(types.int64, 2),
    reads(types.int64),
    reads(types.int64, 2),
    reads(types.uint8),
    reads(types.int64),
    writes(types.uint8),
)
def copy_edited(
    data: Bytes, records: Ints, quotes: Ints, cuts: Ints, members: Bytes, offsets: Ints, kept: Bytes
) -> int:
    """Copy some records into `kept`, without `cuts` and with more `members`. Returns the size.

    Args:
        quotes: The opening quote of the text of each record that has cuts.
        cuts: Sorted (record, start, end) in the decoded text.
        members, offsets: Those of each record lie between two offsets, and start with a comma.
    """
    size = cut = 0
    for row in range(len(records)):
        copied_to, end = records[row, START], records[row, END]
        at, passed = quotes[row] + 1, 0  # `passed` counts the decoded bytes before `at`.
        text_end = _closing_quote(data, quotes[row], end) if quotes[row] >= 0 else at
        while cut < len(cuts) and cuts[cut, 0] == row:
            start = _advance(data, at, text_end, cuts[cut, 1] - passed)
            size = _copy(data, copied_to, start, kept, size)
            copied_to = at = _advance(data, start, text_end, cuts[cut, 2] - cuts[cut, 1])
            passed, cut = cuts[cut, 2], cut + 1
        if offsets[row] < offsets[row + 1]:
            last = _last_filled(data, copied_to, _last_filled(data, copied_to, end))
            size = _copy(data, copied_to, last + 1, kept, size)
            is_empty = data[last] == _OPEN_OBJECT
            size = _copy(members, offsets[row] + is_empty, offsets[row + 1], kept, size)
            copied_to = last + 1
        size = _copy(data, copied_to, end, kept, size)
    return size
