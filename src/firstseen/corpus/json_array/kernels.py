"""A kernel that finds the elements of a JSON array. Parsing them is left to `corpus.jsonl`."""

from __future__ import annotations

from numba import types

from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, writes

#: Why a search ended: it needs more data or more room, or met the closing bracket, or a fault.
MORE, CLOSED, BROKEN = range(3)

_LF, _SPACE, _QUOTE, _BACKSLASH, _COMMA = b'\n "\\,'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_BLANKS = tuple(b" \t\r\n")


@helper
def _next_filled(data: Bytes, at: int) -> int:
    while at < len(data) and data[at] in _BLANKS:
        at += 1
    return at


@helper
def _past_element(data: Bytes, at: int, lines: Bytes) -> int:
    """The end of the value at `at`, or -1 if the data ends first."""
    size, depth = len(data), 0
    while at < size:
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < size and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
        elif depth == 0 and (byte in (_COMMA, _CLOSE_OBJECT, _CLOSE_ARRAY) or byte in _BLANKS):
            return at
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if depth == 0:
                return at + 1
        elif byte == _LF:
            lines[at] = _SPACE
        at += 1
    return -1


@kernel(reads(types.uint8), types.boolean, writes(types.int64, 2), writes(types.uint8))
def find_elements(data: Bytes, is_first: bool, bounds: Ints, lines: Bytes) -> tuple[int, int, int]:
    """Fill `bounds` (n, 2) with the start and end of each whole element.

    `data` starts after the opening bracket if `is_first`, and otherwise after an element. `lines`
    is a copy of it, which is made into JSON Lines. Returns the count, why it ended, and where.
    """
    at = 0
    for count in range(len(bounds)):
        at = _next_filled(data, at)
        if at < len(data) and data[at] == _CLOSE_ARRAY:
            return count, CLOSED, at
        if at < len(data) and (count or not is_first):
            if data[at] != _COMMA:
                return count, BROKEN, at
            lines[at] = _LF
            at = _next_filled(data, at + 1)
        end = _past_element(data, at, lines)
        if end <= at:
            return count, BROKEN if end == at else MORE, at
        bounds[count, 0], bounds[count, 1] = at, end
        at = end
    return len(bounds), MORE, at
