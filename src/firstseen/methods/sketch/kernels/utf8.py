"""Reading and writing UTF-8. Invalid input gives arbitrary code points, never a stray access."""

from __future__ import annotations

from firstseen.methods.sketch.kernels.machine import signed, store_word, unsigned
from firstseen.methods.sketch.rules import LAST_CODE_POINT
from firstseen.runtime.arrays import Bytes
from firstseen.runtime.jit import helper


@helper
def starts_character(byte: int) -> bool:
    """Whether a byte is the first of a code point."""
    return byte & 0xC0 != 0x80


@helper
def decode(text: Bytes, position: int) -> tuple[int, int]:
    """The code point at a position, and the position after it."""
    lead = signed(text[unsigned(position)])
    if lead < 0x80 or position + 1 >= text.size:
        return lead, position + 1
    tail = signed(text[unsigned(position + 1)]) & 0x3F
    if lead < 0xE0 or position + 2 >= text.size:
        return (lead & 0x1F) << 6 | tail, position + 2
    tail = tail << 6 | signed(text[unsigned(position + 2)]) & 0x3F
    if lead < 0xF0 or position + 3 >= text.size:
        return (lead & 0x0F) << 12 | tail, position + 3
    tail = tail << 6 | signed(text[unsigned(position + 3)]) & 0x3F
    return min((lead & 0x07) << 18 | tail, LAST_CODE_POINT), position + 4


@helper
def encode(point: int, target: Bytes, position: int) -> int:
    """Write a code point where 8 bytes are free. Returns the position after it."""
    last, middle, early = point & 0x3F, point >> 6 & 0x3F, point >> 12 & 0x3F
    if point < 0x80:
        spelled, length = point, 1
    elif point < 0x800:
        spelled, length = 0x80C0 | point >> 6 | last << 8, 2
    elif point < 0x10000:
        spelled, length = 0x8080E0 | point >> 12 | middle << 8 | last << 16, 3
    else:
        spelled, length = 0x808080F0 | point >> 18 | early << 8 | middle << 16 | last << 24, 4
    store_word(target, position, spelled)
    return position + length


@helper
def skip_characters(text: Bytes, start: int, stop: int, count: int) -> int:
    """The position `count` code points after `start`, or `stop` if that comes first."""
    # A code point takes at least a byte, so the next `count` bytes can be counted in bulk.
    while count and start < stop:
        end = min(start + count, stop)
        for position in range(start, end):
            count -= starts_character(text[unsigned(position)])
        start = end
    while start < stop and not starts_character(text[start]):
        start += 1
    return start
