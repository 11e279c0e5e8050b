"""Kernels that find their way in JSON Lines text. Parsing values is left to the libraries."""

from __future__ import annotations

import numpy as np
from numba import types

from firstseen.runtime.arrays import Bools, Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, trailing_zeros, word_at, writes

#: The columns of a table of records. BODY is the first byte that is not blank, END is past the LF.
START, BODY, END, LINE = range(4)

_TAB, _LF, _CR, _SPACE = b"\t\n\r "
_QUOTE, _BACKSLASH, _COLON, _MINUS, _COMMA = b'"\\:-,'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_CAPITAL_I, _CAPITAL_N, _SMALL_U = b"INu"
_INFINITY = np.frombuffer(b"Infinity", np.uint8)
_NAN = np.frombuffer(b"NaN", np.uint8)
_BYTE_ORDER_MARK = np.frombuffer("\ufeff".encode(), np.uint8)
#: What the byte after a backslash stands for.
_UNESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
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
def _is_blank(byte: int) -> bool:
    return byte in (_SPACE, _TAB, _CR, _LF)


@helper
def _past_blanks(data: Bytes, at: int, end: int) -> int:
    while at < end and _is_blank(data[at]):
        at += 1
    return at


@helper
def _last_filled(data: Bytes, start: int, end: int) -> int:
    """The last position before `end` that is not blank, or `start`."""
    at = max(start, end - 1)
    while at > start and _is_blank(data[at]):
        at -= 1
    return at


@helper
def _holds(data: Bytes, at: int, end: int, word: Bytes) -> bool:
    same = 0
    while same < len(word) and at + same < end and data[at + same] == word[same]:
        same += 1
    return same == len(word)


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


@helper
def _is_python_constant(data: Bytes, at: int, end: int) -> bool:
    """Whether the word at `at` is NaN or Infinity as `json` takes them. Arrow takes more."""
    if _holds(data, at, end, _INFINITY):
        after = at + len(_INFINITY)
    elif _holds(data, at, end, _NAN) and data[at - 1] != _MINUS:
        after = at + len(_NAN)
    else:
        return False
    after = _past_blanks(data, after, end)
    return after < end and data[after] in (_COMMA, _CLOSE_OBJECT, _CLOSE_ARRAY)


@helper
def _hexadecimal(data: Bytes, at: int) -> int:
    value = 0
    for index in range(at, at + 4):
        # Letters have bit 6 set, and their low four bits count from 1.
        value = value * 16 + (data[index] & 15) + 9 * (data[index] >> 6)
    return value


@helper
def _character(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `at` in a string, and the position after it."""
    first = int(data[at])
    if first == _BACKSLASH and at + 6 <= end and data[at + 1] == _SMALL_U:
        code = _hexadecimal(data, at + 2)
        paired = at + 12 <= end and data[at + 6] == _BACKSLASH and data[at + 7] == _SMALL_U
        if paired and 0xD800 <= code < 0xDC00:
            low = _hexadecimal(data, at + 8)
            if 0xDC00 <= low < 0xE000:
                return 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00, at + 12
        return code, at + 6
    if first == _BACKSLASH and at + 2 <= end:
        return np.int64(_UNESCAPED[data[at + 1]]), at + 2  # type: ignore[return-value]
    size = 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)
    code = first & (0x7F >> size if size > 1 else 0x7F)
    for index in range(at + 1, min(at + size, end)):
        code = code << 6 | data[index] & 0x3F
    return code, min(at + size, end)


@helper
def _spells(data: Bytes, at: int, end: int, name: Ints) -> bool:
    """Whether the inside of a string is the code points `name`, however it is escaped."""
    for wanted in name:
        if at >= end:
            return False
        code, at = _character(data, at, end)
        if code != wanted:
            return False
    return at == end


@helper
def _advance(data: Bytes, at: int, end: int, count: int) -> int:
    """The position in a string after `count` more bytes of its decoded text."""
    while count > 0 and at < end:
        # Up to the next escape, stored and decoded bytes are the same.
        escape = _find(data, _BACKSLASH, at, min(end, at + count))
        count -= escape - at
        at = escape
        if count > 0 and at < end:
            code, at = _character(data, at, end)
            # A lone surrogate takes three bytes, as does the U+FFFD that is read for it.
            count -= 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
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
        body = at + len(_BYTE_ORDER_MARK) * _holds(data, at, end, _BYTE_ORDER_MARK)
        body = _past_blanks(data, body, end)
        if body < end:
            records[count, START] = at
            records[count, BODY] = body
            records[count, END] = end
            records[count, LINE] = line
            count += 1
        at = end
        line += 1
    return count, at, line


@kernel(reads(types.uint8), reads(types.int64, 2), writes(types.int64), writes(types.boolean))
def outline_records(data: Bytes, records: Ints, depths: Ints, ordinary: Bools) -> None:
    """Find how deep each record nests, and whether it is ordinary.

    An ordinary record is one pair of braces, with no constant in it that only Arrow takes. Arrow
    ignores line ends, but of ordinary records it makes one row each or fails.
    """
    for row in range(len(records)):
        at, end = records[row, BODY], records[row, END]
        plain = data[at] == _OPEN_OBJECT
        depth = deepest = 0
        while at < end:
            byte = data[at]
            if byte == _QUOTE:
                at = _closing_quote(data, at, end)
            elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
                depth += 1
                deepest = max(deepest, depth)
            elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
                depth -= 1
                if depth == 0 and plain:
                    plain = _past_blanks(data, at + 1, end) == end
            elif plain and byte in (_CAPITAL_I, _CAPITAL_N):
                plain = _is_python_constant(data, at, end)
                at += 2 * plain  # Past the second N of NaN.
            at += 1
        depths[row] = deepest
        ordinary[row] = plain and depth == 0


@kernel(reads(types.uint8), types.int64, types.int64)
def string_end(data: Bytes, opening: int, end: int) -> int:
    """The quote that closes a string in an ordinary record."""
    return _closing_quote(data, opening, end)


@kernel(reads(types.uint8), writes(types.int64), reads(types.int64), reads(types.int64))
def enter_members(data: Bytes, positions: Ints, ends: Ints, name: Ints) -> None:
    """Move each position from an object to the value of its last member called `name`, or to -1.

    `name` is code points. `ends` are the ends of the lines. A position of -1 stays.
    """
    for row in range(len(positions)):
        at, end = positions[row], ends[row]
        positions[row] = -1
        if at < 0 or data[at] != _OPEN_OBJECT:
            continue
        depth = 1
        at += 1
        while at < end and depth:
            byte = data[at]
            if byte == _QUOTE:
                opening, at = at, _closing_quote(data, at, end)
                colon = _past_blanks(data, at + 1, end)
                is_key = depth == 1 and colon < end and data[colon] == _COLON
                if is_key and _spells(data, opening + 1, at, name):
                    value = _past_blanks(data, colon + 1, end)
                    positions[row] = value if value < end else -1
            elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
                depth += 1
            elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
                depth -= 1
            at += 1


@helper
def _copy(data: Bytes, start: int, end: int, kept: Bytes, size: int) -> int:
    source, target = data[start:end], kept[size : size + end - start]
    for index in range(len(source)):
        target[index] = source[index]
    return size + len(source)


@kernel(
    reads(types.uint8),
    reads(types.int64, 2),
    reads(types.boolean),
    reads(types.int64),
    reads(types.int64, 2),
    writes(types.uint8),
)
def copy_without_cuts(
    data: Bytes, records: Ints, keep: Bools, strings: Ints, cuts: Ints, kept: Bytes
) -> int:
    """Copy the records to `keep` into `kept`, without their `cuts`, and return the size.

    `cuts` are sorted (row, start, end) in the decoded text.
    `strings` has the opening quote of the text of each kept row that has any.
    """
    size = cut = 0
    for row in range(len(records)):
        first_cut = cut
        while cut < len(cuts) and cuts[cut, 0] == row:
            cut += 1
        if not keep[row]:
            continue
        copied_to = records[row, START]
        if first_cut < cut:
            at, end = strings[row] + 1, _closing_quote(data, strings[row], records[row, END])
            passed = 0  # The decoded bytes before `at`.
            for index in range(first_cut, cut):
                start = _advance(data, at, end, cuts[index, 1] - passed)
                at = _advance(data, start, end, cuts[index, 2] - cuts[index, 1])
                passed = cuts[index, 2]
                size = _copy(data, copied_to, start, kept, size)
                copied_to = at
        size = _copy(data, copied_to, records[row, END], kept, size)
    return size


@kernel(reads(types.uint8), reads(types.uint8), reads(types.int64), writes(types.uint8))
def append_members(lines: Bytes, members: Bytes, offsets: Ints, longer: Bytes) -> int:
    """Copy `lines`, each an object, into `longer` with more members, and return the size.

    Those of each line lie between two `offsets` in `members`, and start with a comma.
    """
    size = start = 0
    for row in range(len(offsets) - 1):
        end = min(_find(lines, _LF, start, len(lines)) + 1, len(lines))
        brace = _last_filled(lines, start, end)
        is_empty = lines[_last_filled(lines, start, brace)] == _OPEN_OBJECT
        size = _copy(lines, start, brace, longer, size)
        size = _copy(members, offsets[row] + is_empty, offsets[row + 1], longer, size)
        size = _copy(lines, brace, end, longer, size)
        start = end
    return size
