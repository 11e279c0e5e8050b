"""Kernels that take JSON apart. They accept exactly what Python's `json` accepts.

A **node** is a row of integers that says what one value is, and where it lies.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import (
    helper,
    intrinsic,
    kernel,
    reads,
    stage,
    trailing_zeros,
    word_at,
    writes,
)

#: The columns of a table of nodes. `Values` says what they hold.
KIND, START, END, STORE, ROW, PARENT, KEY = range(7)
#: The kinds of node. `BYTES` and `OTHER`, such as a date, come only from Arrow.
ABSENT, NULL, BOOLEAN, INTEGER, FLOAT, STRING, LIST, OBJECT, BYTES, OTHER = range(10)
INVALID, TOO_DEEP = -1, -2

_TAB, _LF, _CR, _SPACE = b"\t\n\r "
_QUOTE, _BACKSLASH, _COLON, _COMMA, _PLUS, _MINUS, _POINT, _ZERO, _NINE = b'"\\:,+-.09'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_SMALL_E, _SMALL_U = b"eu"
_LOWER_CASE_BIT = 0x20
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
#: What each byte stands for after a backslash, or 0 if it may not come there.
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_DIGITS = np.full(256, -1, np.int64)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_LOW_BITS = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)


@intrinsic
def _put_word(_: Any, address: Any, word: Any) -> Any:
    """Store a uint64 at a memory address, aligned or not."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=1)

    return types.void(types.uint64, types.uint64), generate


@helper
def past_blanks(data: Bytes, at: int, end: int) -> int:
    """The first position from `at` that is not JSON's white space, or `end`."""
    while at < end and data[np.uint64(at)] <= _SPACE and data[at] in (_SPACE, _TAB, _CR, _LF):
        at += 1
    return at


@helper
def holds(data: Bytes, at: int, end: int, word: Bytes) -> bool:
    """Whether `word` comes at `at`."""
    same = 0
    while same < len(word) and at + same < end and data[at + same] == word[same]:
        same += 1
    return same == len(word)


@helper
def _bytes_below(word: np.uint64, limit: int) -> np.uint64:
    """A word whose lowest set bit lies in the first of 8 bytes that is less than `limit`."""
    # Subtracting sets a clear high bit only in such a byte, or in a later one by the borrow.
    return (word - np.uint64(limit) * _LOW_BITS) & ~word & _HIGH_BITS


@helper
def _past_plain(data: Bytes, at: int, end: int) -> int:
    """The first quote, backslash or control character from `at`, or `end`."""
    address = np.uint64(data.ctypes.data)
    while at + 8 <= end:
        word = word_at(address + np.uint64(at))
        quotes = _bytes_below(word ^ np.uint64(_QUOTE) * _LOW_BITS, 1)
        backslashes = _bytes_below(word ^ np.uint64(_BACKSLASH) * _LOW_BITS, 1)
        found = quotes | backslashes | _bytes_below(word, _SPACE)
        if found:
            return at + (trailing_zeros(found) >> 3)  # type: ignore[no-any-return]
        at += 8
    while at < end and data[at] >= _SPACE and data[at] != _QUOTE and data[at] != _BACKSLASH:
        at += 1
    return at


@helper
def _code_unit(data: Bytes, at: int, end: int) -> int:
    """The number in the escape `\\uXXXX` at `at`, or a negative one if there is no such."""
    if at + 6 > end or data[at] != _BACKSLASH or data[at + 1] != _SMALL_U:
        return -1
    code = 0
    for index in range(at + 2, at + 6):
        code = code << 4 | _DIGITS[data[np.uint64(index)]]  # Once negative, it stays so.
    return code


@helper
def unescaped(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point of the valid escape at `at`, and its end. A lone surrogate gives U+FFFD."""
    code = _code_unit(data, at, end)
    if code < 0:
        return np.int64(_UNESCAPED[data[at + 1]]), at + 2  # type: ignore[return-value]
    if not 0xD800 <= code < 0xE000:
        return code, at + 6
    low = _code_unit(data, at + 6, end)
    if code < 0xDC00 <= low < 0xE000:
        return 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00, at + 12
    return 0xFFFD, at + 6


@stage
def _past_string(data: Bytes, at: int, end: int) -> int:
    """The end of the string that starts at `at`, or -1 if no valid one does."""
    if at >= end or data[at] != _QUOTE:
        return -1
    at += 1
    while at < end:
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            return at + 1
        if byte < _SPACE:
            break
        if byte != _BACKSLASH:
            at = _past_plain(data, at, end)
        elif at + 1 < end and _UNESCAPED[data[np.uint64(at + 1)]]:
            at += 2
        elif _code_unit(data, at, end) >= 0:
            at += 6
        else:
            break
    return -1


@helper
def _past_digits(data: Bytes, at: int, end: int) -> int:
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at


@stage
def _number_or_word(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The kind and the end of a value that starts with neither a quote nor a bracket."""
    first = start + (data[start] == _MINUS)
    at = _past_digits(data, first, end)
    if at == first:
        for word, kind in (_NULL, NULL), (_TRUE, BOOLEAN), (_FALSE, BOOLEAN), (_NAN, FLOAT):
            if holds(data, start, end, word):
                return kind, start + len(word)
        return FLOAT if holds(data, first, end, _INFINITY) else INVALID, first + len(_INFINITY)
    is_valid = data[first] != _ZERO or at == first + 1
    # An integer has just one spelling, so -0 is not one.
    kind = FLOAT if data[first] == _ZERO and first > start else INTEGER
    if at < end and data[at] == _POINT:
        first = at + 1
        kind, at = FLOAT, _past_digits(data, first, end)
        is_valid &= at > first
    if at + 1 < end and data[at] | _LOWER_CASE_BIT == _SMALL_E:
        first = at + 1 + (data[at + 1] in (_PLUS, _MINUS))
        kind, at = FLOAT, _past_digits(data, first, end)
        is_valid &= at > first
    return kind if is_valid else INVALID, at


@stage
def _scan_one(
    data: Bytes, at: int, end: int, closers: Bytes, least: int, found: Ints, keys: Ints, count: int
) -> tuple[int, int]:
    """The kind of the value from `at` to `end`, and the new `count` of what `scan` has found."""
    depth = key_start = key_end = child_start = child_kind = 0
    is_complete = False  # Whether a value of this `kind` ends at `at`. If not, one must start.
    kind = INVALID
    while True:
        if is_complete and depth == 1 and child_kind >= least:
            if count < len(found):
                found[count, KIND], found[count, START], found[count, END] = (
                    child_kind,
                    child_start,
                    at,
                )
                keys[count, 0], keys[count, 1] = key_start, key_end
            count += 1
        at = past_blanks(data, at, end)
        if at == end or (is_complete and depth == 0):
            return kind if is_complete and depth == 0 and at == end else INVALID, count
        if is_complete:
            if data[at] == closers[depth - 1]:
                kind, depth = LIST if data[at] == _CLOSE_ARRAY else OBJECT, depth - 1
            elif data[at] == _COMMA:
                is_complete = False
            else:
                return INVALID, count
            at += 1
            continue

        if depth and closers[depth - 1] == _CLOSE_OBJECT:
            past_key = _past_string(data, at, end)
            if depth == 1:
                key_start, key_end = at, past_key
            at = end if past_key < 0 else past_blanks(data, past_key, end)
            has_colon = at < end and data[at] == _COLON
            at = past_blanks(data, at + 1, end)
            if at >= end or not has_colon:
                return INVALID, count
        start, level, is_complete = at, depth, True
        if data[at] == _QUOTE:
            kind, at = STRING, _past_string(data, at, end)
        elif data[at] not in (_OPEN_ARRAY, _OPEN_OBJECT):
            kind, at = _number_or_word(data, at, end)
        elif depth == len(closers):
            return TOO_DEEP, count
        else:
            kind = LIST if data[at] == _OPEN_ARRAY else OBJECT
            closers[depth] = _CLOSE_ARRAY if kind == LIST else _CLOSE_OBJECT
            at = past_blanks(data, at + 1, end)
            is_complete = at < end and data[at] == closers[depth]
            at, depth = at + is_complete, depth + (not is_complete)
        if kind == INVALID or at < 0:
            return INVALID, count
        if level == 1:
            child_kind, child_start = kind, start


@kernel(
    reads(types.uint8),
    writes(types.int64, 2),
    writes(types.uint8),
    types.int64,
    writes(types.int64, 2),
    writes(types.int64, 2),
)
def scan(data: Bytes, nodes: Ints, closers: Bytes, least: int, found: Ints, keys: Ints) -> int:
    """Check the JSON of each node, set its kind, and find its children: its items or members.

    Returns how many children there are, even if `found` has no room for them all.

    Args:
        closers: Room for the brackets that are still to close. Its length limits the depth.
        least: Children of a lower kind are left out.
        found: The children's nodes, but for `KEY`.
        keys: The start and end of each child's key. Both are 0 for an item.
    """
    count = types.int64(0)  # For a bare 0, Numba would compile `_scan_one` a second time.
    for number in range(len(nodes)):
        start, end = nodes[number, START], nodes[number, END]
        kind, reached = _scan_one(data, start, end, closers, least, found, keys, count)
        nodes[number, KIND] = kind
        if kind >= 0:
            for child in range(count, min(reached, len(found))):
                found[child, STORE], found[child, ROW] = nodes[number, STORE], nodes[number, ROW]
                found[child, PARENT] = number
            count = reached
    return int(count)


@helper
def _decode_one(data: Bytes, at: int, end: int, text: Bytes, size: int) -> int:
    source, target = np.uint64(data.ctypes.data), np.uint64(text.ctypes.data)
    while at < end:
        if data[np.uint64(at)] == _BACKSLASH:
            code, at = unescaped(data, at, end)
            # In UTF-8, the first byte tells how many more follow, and each of those holds six bits.
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            text[np.uint64(size)] = (0xFF80 >> more) & 0xFF | code >> 6 * more if more else code
            for index in range(1, more + 1):
                text[np.uint64(size + index)] = 0x80 | (code >> 6 * (more - index)) & 0x3F
            size += 1 + more
        elif at + 8 <= len(data):
            # All 8 bytes are copied. Those from a backslash or the end on are later written over.
            word = word_at(source + np.uint64(at))
            _put_word(target + np.uint64(size), word)
            backslashes = _bytes_below(word ^ np.uint64(_BACKSLASH) * _LOW_BITS, 1)
            if backslashes or at + 8 > end:
                count = min(trailing_zeros(backslashes) >> 3, end - at)
                at, size = at + count, size + count
            else:
                at, size = at + 8, size + 8
        else:
            text[size] = data[at]
            at, size = at + 1, size + 1
    return size


@stage
def _decode_all(data: Bytes, spans: Ints, text: Bytes, offsets: Ints) -> None:
    for number in range(len(spans)):
        start, end = spans[number, 0], spans[number, 1]
        quotes = int(start < end and data[start] == _QUOTE)
        offsets[number + 1] = _decode_one(data, start + quotes, end - quotes, text, offsets[number])


@kernel(reads(types.uint8), reads(types.int64, 2), writes(types.uint8), writes(types.int64))
def decode(data: Bytes, spans: Ints, text: Bytes, offsets: Ints) -> None:
    """Write the text of the valid string, or the spelling of the number or word, in each span.

    `text` needs 8 bytes more than the spans have. `offsets` gets the end of each, after a first 0.
    """
    _decode_all(data, spans, text, offsets)
