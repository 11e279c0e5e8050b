"""Replacing characters and HTML character references, for the `web` and `code` cleanings."""

from __future__ import annotations

import string

import numpy as np
from numba import int64, typeof, uint8

from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    SLICES,
    byte_finder,
    copy_block,
    signed,
    store_word,
    unsigned,
)
from firstseen.methods.sketch.kernels.utf8 import decode, encode, skip_characters
from firstseen.methods.sketch.replacements import (
    NAME_BYTES,
    REPLACEMENTS_LAYOUT,
    SET_APART,
    STAYS,
    Replacements,
)
from firstseen.methods.sketch.rules import LAST_CODE_POINT, LENGTH_SHIFT, SPACE
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, stage, trailing_zeros, writes

_AMPERSAND, _HASH, _SEMICOLON, _X, _ZERO, _A = b"&#;x0a"
_LOWER_CASE_BIT = 0x20
_MOST_DIGITS = 8
_REPLACEMENT_CHARACTER = 0xFFFD
# HTML reads the numbers 128 to 159 as Windows-1252, where that has a character for them.
_WINDOWS_1252 = np.array(
    [ord(bytes([byte]).decode("cp1252", "ignore") or chr(byte)) for byte in range(128, 160)]
)
_NOT_ASCII = bytes(range(128, 256))
# These find the bytes that each cleaning may change.
_find_for_web = byte_finder(b"&" + _NOT_ASCII)
_find_for_code = byte_finder(
    b"\t\n\v\f\r" + string.punctuation.replace("_", "").encode() + _NOT_ASCII
)


@helper
def _numbered(text: Bytes, start: int) -> tuple[int, int]:
    """The code point of the `65;` or `x41;` at `start`, and its end. The point is 0 if none is."""
    base = 10
    if start < text.size and text[start] | _LOWER_CASE_BIT == _X:
        base, start = 16, start + 1
    number, end = 0, start
    while end < min(text.size, start + _MOST_DIGITS):
        digit, letter = signed(text[end]) - _ZERO, (signed(text[end]) | _LOWER_CASE_BIT) - _A
        if 0 <= digit < 10:
            number = number * base + digit
        elif base == 16 and 0 <= letter < 6:
            number = number * base + 10 + letter
        else:
            break
        end += 1
    if end == start or end == text.size or text[end] != _SEMICOLON:
        return 0, end
    if 128 <= number < 160:
        number = _WINDOWS_1252[number - 128]
    elif number == 0 or number > LAST_CODE_POINT or 0xD800 <= number <= 0xDFFF:
        number = _REPLACEMENT_CHARACTER
    return number, end + 1


@helper
def _named(text: Bytes, start: int, names: Bytes) -> tuple[int, int]:
    """The row of the name, such as `amp;`, at `start`, and its end. The row is -1 if none is."""
    low, high = 0, len(names)
    while low < high:
        row = (low + high) >> 1
        for column in range(NAME_BYTES):
            byte = signed(text[start + column]) if start + column < text.size else 0
            if byte < names[row, column]:
                high = row
                break
            if byte > names[row, column]:
                low = row + 1
                break
            if byte == _SEMICOLON:
                return row, start + column + 1
    return -1, start


@stage
def _reference(text: Bytes, start: int, replacements: Replacements) -> tuple[int, int, int]:
    """For the ampersand before `start`: the code point meant, a second one or 0, and the end."""
    if start < text.size and text[start] == _HASH:
        point, end = _numbered(text, start + 1)
        if point:
            return point, 0, end
    else:
        row, end = _named(text, start, replacements.names)
        if row >= 0:
            return replacements.named_points[row, 0], replacements.named_points[row, 1], end
    return _AMPERSAND, 0, start


@helper
def _append(point: int, replacements: Replacements, target: Bytes, size: int) -> int:
    """Append what a character becomes. Returns the new size, whether or not that fits."""
    scratch = target.size - BLOCK_BYTES
    action = replacements.actions[unsigned(point)]
    if action <= SET_APART:
        spaces = signed(action != STAYS)
        target[unsigned(min(size, scratch))] = SPACE  # overwritten if the character stays
        place = min(size + spaces, scratch)
        size += spaces + encode(point, target, place) - place
        target[unsigned(min(size, scratch))] = SPACE
        return size + spaces
    for index in range(replacements.offsets[action], replacements.offsets[action + 1]):
        target[min(size, scratch)] = replacements.spellings[index]
        size += 1
    return size


@stage
def _replace_ascii(
    text: Bytes, position: int, replacements: Replacements, target: Bytes, size: int
) -> tuple[int, int]:
    """Go on by blocks, up to a byte with no entry or nearly to the end of the text.

    Returns the new position and size.
    """
    ascii_entries, scratch = replacements.ascii_entries, target.size - BLOCK_BYTES
    is_web = len(replacements.names) > 0
    while position + 2 * BLOCK_BYTES <= text.size:
        block = position
        found = _find_for_web(text, block) if is_web else _find_for_code(text, block)
        while True:
            # Copy a whole block, but count only the bytes before the next one that was found.
            end = block + trailing_zeros(found)
            copy_block(text, position, target, min(size, scratch))
            size, position = size + end - position, end
            if not found:
                break
            entry = ascii_entries[text[unsigned(position)]]
            if not entry:
                return position, size
            store_word(target, min(size, scratch), entry)
            size, position = size + (signed(entry) >> LENGTH_SHIFT), position + 1
            found &= found - unsigned(1)
    return position, size


@stage
def _replace(text: Bytes, replacements: Replacements, target: Bytes, size: int) -> int:
    """Append a rewritten text. Returns the new size, whether or not that fits."""
    ascii_entries, scratch = replacements.ascii_entries, target.size - BLOCK_BYTES
    position = signed(0)
    while position < text.size:
        entry = ascii_entries[text[unsigned(position)]]
        if entry:
            store_word(target, min(size, scratch), entry)
            size, position = size + (signed(entry) >> LENGTH_SHIFT), position + 1
            # A lone ASCII byte, such as a space between Russian words, is not worth a block.
            if position + 2 * BLOCK_BYTES <= text.size and text[unsigned(position)] < 0x80:
                position, size = _replace_ascii(text, position, replacements, target, size)
            continue
        point, position = decode(text, position)
        second = signed(0)
        if point == _AMPERSAND:
            point, second, position = _reference(text, position, replacements)
        size = _append(point, replacements, target, size)
        if second:
            size = _append(second, replacements, target, size)
    return size


@kernel(SLICES, typeof(REPLACEMENTS_LAYOUT), int64, writes(uint8), writes(int64))
def write_replaced(
    texts: Slices, replacements: Replacements, cap_chars: int, target: Bytes, offsets: Ints
) -> int:
    """Write the rewritten texts end to end, and their offsets. Returns how many the cap has cut.

    The last `BLOCK_BYTES` of `target` are scratch: whatever does not fit before them is written
    there. The offsets are right even so, and the caller can try again with more room.
    """
    data, starts, ends = texts
    truncated = offsets[0] = 0
    for document in range(starts.size):
        start, end = starts[document], ends[document]
        if end - start > cap_chars:
            end = skip_characters(data, start, end, cap_chars)
            truncated += end < ends[document]
        offsets[document + 1] = _replace(data[start:end], replacements, target, offsets[document])
    return truncated
