"""Normalisation Form C, on the shipped tables.

A text is normalised piece by piece. A piece starts at each boundary character: one that nothing
before it can affect. It also ends after `PIECE_CHARS` code points, which no real text reaches, so
that an endless run of combining marks needs neither much memory nor a long sort.
"""

from __future__ import annotations

from firstseen.methods.sketch.kernels.machine import signed, unsigned
from firstseen.methods.sketch.kernels.utf8 import decode, encode
from firstseen.methods.sketch.rules import (
    CLASS_SHIFT,
    CODE_POINT_BITS,
    LONGEST_DECOMPOSITION,
    UNSTABLE,
    Rules,
)
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, stage

PIECE_CHARS = 32
NOT_BOUNDARY = unsigned(UNSTABLE | 0xFF << CLASS_SHIFT)

_SYLLABLE, _INITIAL, _VOWEL, _NO_FINAL = 0xAC00, 0x1100, 0x1161, 0x11A7
_INITIALS, _VOWELS, _FINALS = 19, 21, 28
_SYLLABLES = _INITIALS * _VOWELS * _FINALS
_FIRST_DECOMPOSABLE = 0xC0


@helper
def _find(keys: Ints, key: int) -> int:
    """The index of a key in a sorted array, or -1."""
    low, span = 0, keys.size
    while span > 1:
        half = span >> 1
        low += half * (keys[unsigned(low + half)] <= key)
        span -= half
    return low if keys[low] == key else -1


@helper
def _append_in_order(point: int, rules: Rules, piece: Ints, count: int) -> None:
    """Add a code point to `piece[:count]`, before any last marks of a higher class."""
    combining_class = signed(rules.entries[point] >> unsigned(CLASS_SHIFT))
    while combining_class and count and piece[count - 1] >> CODE_POINT_BITS > combining_class:
        piece[count] = piece[count - 1]
        count -= 1
    piece[count] = combining_class << CODE_POINT_BITS | point


@helper
def _decompose(text: Bytes, start: int, stop: int, rules: Rules, piece: Ints) -> int:
    """Fill `piece` with class << CODE_POINT_BITS | code point, in canonical order."""
    count = signed(0)
    while start < stop:
        point, start = decode(text, start)
        # Hangul syllables stay whole: composing would only put them together again.
        row = _find(rules.decomposable, point) if point >= _FIRST_DECOMPOSABLE else -1
        for column in range(LONGEST_DECOMPOSITION if row >= 0 else 1):
            if row >= 0:
                point = rules.decompositions[row, column]
                if point == 0:
                    break
            _append_in_order(point, rules, piece, count)
            count += 1
    return count


@helper
def _composite(first: int, second: int, rules: Rules) -> int:
    """The character that two join to, or 0."""
    if not rules.entries[second] & unsigned(UNSTABLE):
        return 0
    if 0 <= first - _INITIAL < _INITIALS and 0 <= second - _VOWEL < _VOWELS:
        return _SYLLABLE + ((first - _INITIAL) * _VOWELS + second - _VOWEL) * _FINALS
    if 0 <= first - _SYLLABLE < _SYLLABLES and 0 < second - _NO_FINAL < _FINALS:
        return first + second - _NO_FINAL if (first - _SYLLABLE) % _FINALS == 0 else 0
    row = _find(rules.pairs, first << CODE_POINT_BITS | second)
    return signed(rules.composites[row]) if row >= 0 else 0


@helper
def _compose(piece: Ints, count: int, rules: Rules) -> int:
    """Turn what `_decompose` left into composed code points, in place. Returns their number."""
    kept, starter, last_class = 0, -1, 0
    for index in range(count):
        combining_class = piece[index] >> CODE_POINT_BITS
        point = piece[index] & ((1 << CODE_POINT_BITS) - 1)
        if starter >= 0 and (starter == kept - 1 or last_class < combining_class):
            composite = _composite(piece[starter], point, rules)
            if composite:
                piece[starter] = composite
                continue
        if combining_class == 0:
            starter = kept
        piece[kept] = point
        kept += 1
        last_class = combining_class
    return kept


@stage
def normalise(text: Bytes, start: int, stop: int, rules: Rules, piece: Ints, target: Bytes) -> int:
    """Write the NFC of whole pieces to `target`, at most three times as long. Returns its size."""
    entries = rules.entries
    size = signed(0)
    while start < stop:
        first, end = decode(text, start)
        chars = 1
        while end < stop and chars < PIECE_CHARS:
            point, after = decode(text, end)
            if not entries[unsigned(point)] & NOT_BOUNDARY:
                break
            chars, end = chars + 1, after
        if chars == 1 and not entries[unsigned(first)] & unsigned(UNSTABLE):
            size = encode(first, target, size)
        else:
            for index in range(_compose(piece, _decompose(text, start, end, rules, piece), rules)):
                size = encode(piece[index], target, size)
        start = end
    return size
