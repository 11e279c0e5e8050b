"""Kernels that give URLs one spelling, and that look hashes up in a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import int64, uint8, uint64

from firstseen.runtime.arrays import Bytes, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, writes

_SLASH, _QUESTION, _HASH, _AT, _COLON, _DOT, _PERCENT, _AND, _EQUALS, _SPACE = b"/?#@:.%&= "
#: A letter in lower case has this bit.
_LOWER = 32
#: Parameters that say only where a click came from, each between two `&`. Any `utm_` one is too.
_TRACKING = np.frombuffer(
    b"&gclid&dclid&gbraid&wbraid&gclsrc&srsltid&fbclid&msclkid&twclid&ttclid&yclid&igshid"
    b"&mc_cid&mc_eid&_ga&_gl&_hsenc&_hsmi&mkt_tok&",
    np.uint8,
)
_UTM, _PORTS, _HEX = (
    np.frombuffer(b, np.uint8) for b in (b"utm_", b":443:80", b"0123456789ABCDEF")
)
#: An escape of one of these means something else than the sign itself.
_RESERVED = np.frombuffer(b"/?#&=%+;", np.uint8)


@helper
def _find(data: Bytes, start: int, end: int, byte: int) -> Any:
    """Where a byte first is from `start`, or `end`."""
    while start < end and data[start] != byte:
        start += 1
    return start


@helper
def _lowered(byte: int) -> Any:
    return byte | _LOWER if ord("A") <= byte <= ord("Z") else byte


@helper
def _equals(data: Bytes, start: int, end: int, word: Bytes, word_start: int, word_end: int) -> Any:
    same = end - start == word_end - word_start
    for at in range(end - start):
        same = same and _lowered(data[start + at]) == word[word_start + at]
    return same


@helper
def _is_tracking(data: Bytes, start: int, end: int) -> Any:
    """Whether the parameter from `start` to `end` is."""
    end = _find(data, start, end, _EQUALS)
    found, first = _equals(data, start, min(start + 4, end), _UTM, 0, 4), 1
    while first < _TRACKING.size:
        last = _find(_TRACKING, first, _TRACKING.size, _AND)
        found, first = found or _equals(data, start, end, _TRACKING, first, last), last + 1
    return found


@helper
def _digit(byte: int) -> Any:
    """The value of a hexadecimal digit, or 16."""
    return _find(_HEX, 0, 16, byte - _LOWER if byte >= ord("a") else byte)


@helper
def _unescaped(data: Bytes, start: int, end: int, out: Bytes, size: int) -> Any:
    """Add bytes to `out` with their escapes decoded, but for reserved signs. Gives the new size."""
    while start < end:
        is_escape = data[start] == _PERCENT and start + 2 < end
        high, low = (_digit(data[start + 1]), _digit(data[start + 2])) if is_escape else (16, 16)
        if high == 16 or low == 16:
            out[size], size, start = data[start], size + 1, start + 1
        elif _find(_RESERVED, 0, _RESERVED.size, 16 * high + low) == _RESERVED.size:
            out[size], size, start = 16 * high + low, size + 1, start + 3
        else:
            out[size], out[size + 1], out[size + 2] = _PERCENT, _HEX[high], _HEX[low]
            size, start = size + 3, start + 3
    return size


@kernel(reads(uint8), reads(int64), reads(int64), writes(uint8), writes(int64, 2))
def spell_urls(data: Bytes, starts: Ints, ends: Ints, out: Bytes, bounds: Ints) -> None:
    """Write each URL in its one spelling, which is never longer.

    A row of `bounds` says where in `out` it starts, where its host ends, and where it ends.
    """
    size = 0
    for row in range(starts.size):
        start, last_end = starts[row], ends[row]
        while start < last_end and data[start] <= _SPACE:
            start += 1
        while start < last_end and data[last_end - 1] <= _SPACE:
            last_end -= 1
        end = _find(data, start, last_end, _HASH)
        query = _find(data, start, end, _QUESTION)
        path = _find(data, start, query, _SLASH)
        if (
            path + 1 < query
            and data[path + 1] == _SLASH
            and (path == start or data[path - 1] == _COLON)
        ):
            start, path = path + 2, _find(data, path + 2, query, _SLASH)  # That was a scheme.
        while _find(data, start, path, _AT) < path:  # A user and a password.
            start = _find(data, start, path, _AT) + 1
        port = path
        while port > start and ord("0") <= data[port - 1] <= ord("9"):
            port -= 1
        port = port - 1 if port > start and data[port - 1] == _COLON else path

        bounds[row, 0] = size
        for at in range(start, port - (port > start and data[port - 1] == _DOT)):
            out[size] = _lowered(data[at])
            size += 1
        bounds[row, 1] = size
        is_usual = _equals(data, port, path, _PORTS, 0, 4) or _equals(
            data, port, path, _PORTS, 4, 7
        )
        path_end = query
        while path_end > path and data[path_end - 1] == _SLASH:
            path_end -= 1
        size = _unescaped(data, path if is_usual else port, path_end, out, size)
        separator, first = _QUESTION, query + 1
        while first < end:
            last = _find(data, first, end, _AND)
            if first < last and not _is_tracking(data, first, last):
                out[size], separator = separator, _AND
                size = _unescaped(data, first, last, out, size + 1)
            first = last + 1
        # A fragment such as `#!/alice` or `#/alice` names a page of its own.
        if end + 2 < last_end and (data[end + 1] == ord("!") or data[end + 1] == _SLASH):
            size = _unescaped(data, end, last_end, out, size)
        bounds[row, 2] = size


@helper
def _slot_of(hashes: Words, slots: Ints, high: int, low: int) -> Any:
    """The slot that holds the entry with this hash, or the free one where it would go."""
    slot = int64(high % uint64(slots.size))
    while slots[slot] >= 0 and (hashes[slots[slot], 0] != high or hashes[slots[slot], 1] != low):
        slot = slot + 1 if slot + 1 < slots.size else 0
    return slot


@kernel(reads(uint64, 2), writes(int64))
def fill_slots(hashes: Words, slots: Ints) -> None:
    """Put the number of the first entry with each 128-bit hash in a table that is full of -1."""
    for entry in range(hashes.shape[0]):
        slot = _slot_of(hashes, slots, hashes[entry, 0], hashes[entry, 1])
        if slots[slot] < 0:
            slots[slot] = entry


@kernel(reads(uint64, 2), reads(int64), reads(uint64, 2), writes(int64))
def look_up(hashes: Words, slots: Ints, wanted: Words, entries: Ints) -> None:
    """Give the first entry with each wanted hash, or -1."""
    for row in range(entries.size):
        entries[row] = slots[_slot_of(hashes, slots, wanted[row, 0], wanted[row, 1])]
