"""A text as a stream: its letters and digits, with nothing between words.

Each character is spelt by itself, as its compatibility decomposition in lower case, without
accents. So texts that are equal under NFKC have one stream. A character's entry in the alphabet:

    bits  0-47  its letters in UTF-8, first byte lowest
    bits 48-50  the number of those bytes
    bit     51  it has no letters and yet ends no word, like an accent or a soft hyphen
    bits 56-63  in a script without spaces, how many quarters of a word it is
"""

from __future__ import annotations

import string
import unicodedata
from functools import cache
from html.entities import html5
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64, types, uint8, uint64

from firstseen.methods.sketch.kernels.machine import (
    BLOCK_BYTES,
    SLICES,
    ascii_folder,
    byte_finder,
    signed,
    store_word,
    unsigned,
)
from firstseen.methods.sketch.kernels.utf8 import decode
from firstseen.methods.sketch.rules import expand, unicode_tables
from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.runtime.arrays import Array, Bytes, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, trailing_zeros, writes

#: What parts the strings of a document. UTF-8 never holds this byte.
NEXT_STRING = 0xFF
#: Kernels read and write whole blocks, so a buffer of letters has this much to spare at its end.
PADDING = BLOCK_BYTES
#: A stream has at most so many bytes for each byte of its text.
MOST_GROWTH = 2
#: In an array with a byte for each byte of a stream, the bit that is set where a word starts.
WORD_START = 1

#: No letter lies beyond the last Han characters.
_CODE_POINTS = 0x33480
#: The few signs that stand for a longer word, such as the square forms of units, are cut short.
_MOST_BYTES = 6
_LENGTH_SHIFT, _QUARTERS_SHIFT, _INSIDE_WORD = 48, 56, 1 << 51
_FIRST_HAN_OR_KANA = 0x2E80
#: Hangul decomposes into these. At three bytes each, a seed would hold a single word.
_JAMO = np.r_[0x1100:0x1113, 0x1161:0x1176, 0x11A8:0x11C3]
#: So each gets one byte that no letter or digit has.
_JAMO_BYTES = np.r_[1:48, 58:78]
_LONGEST_NAME = 8
_BACKSLASH, _AMPERSAND, _SEMICOLON, _HASH, _LESS, _GREATER, _U, _X = b"\\&;#<>ux"
_SPACE = _LOWER_CASE_BIT = 0x20


def _byte_table(values: dict[int, int]) -> Bytes:
    return np.array([values.get(byte, 0) for byte in range(256)], np.uint8)


#: What a byte is in the stream: a letter, 0 for nothing, or `_LOOK_CLOSER`.
_LOOK_CLOSER = 1
_PLAIN = _byte_table(
    {ord(c): ord(c.lower()) for c in string.ascii_letters + string.digits}
    | dict.fromkeys([_BACKSLASH, _AMPERSAND, _LESS, *range(0x80, 0x100)], _LOOK_CLOSER)
)
_find_letters = byte_finder(np.flatnonzero(_PLAIN > _LOOK_CLOSER).tolist())
_find_others = byte_finder(np.flatnonzero(_PLAIN == _LOOK_CLOSER).tolist())
_copy_in_lower_case = ascii_folder({})
#: One more than a hexadecimal digit's value.
_DIGITS = _byte_table({ord(c): int(c, 16) + 1 for c in string.hexdigits})
_IS_ESCAPED_SPACE = _byte_table(dict.fromkeys(b"ntrNTR", 1))
_IS_ARITHMETIC = _byte_table(dict.fromkeys(b"0123456789+-*/=.,() ", 1))


class Alphabet(NamedTuple):
    """How characters are spelt."""

    spellings: Words  # an entry for each code point
    names: Ints  # of HTML's references, sorted, each with its characters as the bytes of a number
    named_points: Ints


ALPHABET = types.NamedTuple((reads(uint64), reads(int64), reads(int64)), Alphabet)


@cache
def alphabet() -> Alphabet:
    """That of this Python's Unicode. A table keeps a copy, so all workers spell alike."""
    named = sorted(
        (int.from_bytes(name[:-1].encode()), ord(text[0]))
        for name, text in html5.items()
        if name.endswith(";") and len(name[:-1]) <= _LONGEST_NAME
    )
    names, named_points = np.array(named).T.copy()
    return Alphabet(*read_only(_spellings(), names, named_points))


def read_only(*arrays: Array) -> list[Array]:
    """Views that cannot be written to. Inside a tuple, a kernel takes no others for reading."""
    return [np.frombuffer(array.data.toreadonly(), array.dtype) for array in arrays]


def _spellings() -> Words:
    """All characters are normalised at once, as one text with a NUL after each."""
    points = np.arange(_CODE_POINTS)
    points[0] = points[0xD800:0xE000] = points[0xFE00:0xFE10] = _SPACE  # variation selectors too
    characters = _text_of(points)
    categories = np.frombuffer("".join(map(unicodedata.category, characters)).encode(), "S2")
    is_mark = np.isin(categories, [b"Mn", b"Mc", b"Me"])
    is_letter = np.isin(categories.astype("S1"), [b"L", b"N"])
    is_letter[is_mark] = [not unicodedata.combining(chr(point)) for point in points[is_mark]]
    quarters, unspaced = np.zeros(_CODE_POINTS, np.int64), expand(unicode_tables()["unspaced"])
    quarters[unspaced] = np.where(unspaced < _FIRST_HAN_OR_KANA, 1, 2)

    text = _text_of(np.column_stack([points, np.zeros_like(points)]))
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    letters = np.frombuffer(text.encode("utf-32-le"), "<u4")
    letters = letters[is_letter[letters] | (letters == 0)]
    sums: Ints = np.diff(np.cumsum(quarters[letters])[letters == 0], prepend=0)
    points[0], points[_JAMO] = 0, _JAMO_BYTES
    utf8 = _text_of(points[letters]).encode() + bytes(8)
    ends = np.flatnonzero(np.frombuffer(utf8, np.uint8) == 0)[:_CODE_POINTS]
    starts = np.concatenate([[0], ends[:-1] + 1])
    lengths: Ints = np.minimum(ends - starts, _MOST_BYTES)
    at_every_byte = np.ndarray(len(utf8) - 7, "<i8", utf8, strides=(1,))
    spelt: Ints = at_every_byte[starts] & ((1 << 8 * lengths) - 1)
    entries = spelt | lengths << _LENGTH_SHIFT
    entries[(is_mark | (categories == b"Cf")) & (lengths == 0)] = _INSIDE_WORD
    return np.asarray(entries | sums << _QUARTERS_SHIFT, np.uint64)


def _text_of(points: Array) -> str:
    return points.astype("<u4").tobytes().decode("utf-32-le")


def stream_of(text: bytes) -> bytes:
    """The stream of one text."""
    letters = np.empty(MOST_GROWTH * len(text) + PADDING, np.uint8)
    texts = slices_of(pa.array([text])).read_only()
    starts = np.zeros(2, np.int64)
    spell_with_words(texts, alphabet(), letters, np.empty_like(letters), starts)
    return letters[: starts[1]].tobytes()


def bounds_of(texts: pa.Array, rows: Ints, spans: Ints, spelling: Alphabet) -> Ints:
    """Turn each (start, end) in the stream of text `rows[i]` into bytes of that text."""
    wanted = np.column_stack([rows << 32 | spans[:, 0], rows << 32 | spans[:, 1] - 1])
    pairs, places = np.unique(wanted.ravel(), return_inverse=True)
    bounds = np.zeros((len(pairs), 2), np.int64)
    locate(slices_of(texts).read_only(), spelling, pairs >> 32, pairs & 0xFFFFFFFF, bounds)
    return np.asarray(bounds[places.reshape(-1, 2), [0, 1]])


@helper
def first_above(values: Ints, value: int) -> int:
    """The index of the first of some sorted values that is greater."""
    low, high = 0, values.size
    while low < high:
        middle = (low + high) // 2
        if values[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def _byte_at(text: Bytes, position: int) -> int:
    return signed(text[position]) if position < text.size else 0


@helper
def _number(text: Bytes, start: int, base: int, most_digits: int) -> tuple[int, int]:
    """The value of the digits at `start`, and where they end."""
    value, end = 0, start
    while end < start + most_digits and 0 < _DIGITS[_byte_at(text, end)] <= base:
        value, end = value * base + signed(_DIGITS[text[end]]) - 1, end + 1
    return value, end


@helper
def _code_unit(text: Bytes, position: int) -> int:
    """The value of `uXXXX` at a position, or -1."""
    value, end = _number(text, position + 1, signed(16), signed(4))
    return value if _byte_at(text, position) == _U and end == position + 5 else -1


@helper
def _after_backslash(text: Bytes, position: int) -> tuple[int, int]:
    if _IS_ESCAPED_SPACE[_byte_at(text, position)]:
        return _SPACE, position + 1
    point, end = _code_unit(text, position), position + 5
    if point < 0:
        return _SPACE, position
    second = end
    while _byte_at(text, second) == _BACKSLASH:
        second += 1
    low = _code_unit(text, second)
    if 0xD800 <= point < 0xDC00 <= low < 0xE000 and second > end:  # a surrogate pair
        return 0x10000 + (point - 0xD800 << 10) + low - 0xDC00, second + 5
    return point, end


@helper
def _after_ampersand(text: Bytes, position: int, spelling: Alphabet) -> tuple[int, int]:
    point, first, end = 0, position, position
    if _byte_at(text, position) == _HASH:
        is_hex = _byte_at(text, position + 1) | _LOWER_CASE_BIT == _X
        first = position + 1 + is_hex
        point, end = _number(text, first, 16 if is_hex else 10, signed(7))
    else:
        name = 0
        while end < first + _LONGEST_NAME and _PLAIN[_byte_at(text, end)] > _LOOK_CLOSER:
            name, end = name << 8 | signed(text[end]), end + 1
        if _byte_at(text, end) == _SEMICOLON:
            index = max(first_above(spelling.names, name) - 1, 0)
            point, end = spelling.named_points[index], end if spelling.names[index] == name else 0
    if end > first and _byte_at(text, end) == _SEMICOLON:
        return point, end + 1
    return _SPACE, position


@stage
def _unescaped(text: Bytes, position: int, spelling: Alphabet) -> tuple[int, int]:
    """The code point that is written or escaped at a position, and the position after it."""
    byte = _byte_at(text, position)
    if byte == _BACKSLASH:
        return _after_backslash(text, position + 1)
    if byte == _AMPERSAND:
        return _after_ampersand(text, position + 1, spelling)
    return (_SPACE, position + 1) if byte in (0, NEXT_STRING) else decode(text, position)


@stage
def _past_note(text: Bytes, position: int, spelling: Alphabet) -> int:
    """Just after a `<`: the end of a calculator's note such as `<<2*3=6>>`, or else `position`."""
    point, end = _unescaped(text, position, spelling)
    if point != _LESS:
        return position
    point, end = _unescaped(text, end, spelling)
    while point < 0x80 and _IS_ARITHMETIC[point] and end < text.size:
        if text[end - 1] == NEXT_STRING:
            return position
        point, end = _unescaped(text, end, spelling)
    following, end = _unescaped(text, end, spelling)
    return end if point == following == _GREATER else position


@helper
def _next_entry(text: Bytes, position: int, spelling: Alphabet) -> tuple[int, int]:
    """The entry of the character at a position, and the position after it."""
    if text[position] in (_BACKSLASH, _AMPERSAND, NEXT_STRING):
        point, end = _unescaped(text, position, spelling)
    else:
        point, end = decode(text, position)
    if point == _LESS:
        end = _past_note(text, end, spelling)
    return signed(spelling.spellings[point]) if point < _CODE_POINTS else 0, end


@helper
def _length_of(entry: int) -> int:
    return entry >> _LENGTH_SHIFT & 7


@helper
def _spell_block(text: Bytes, position: int, letters: Bytes, length: int) -> tuple[int, int]:
    """Add the plain bytes of one block, up to any that needs a closer look."""
    one, others = unsigned(1), _find_others(text, position)
    # A bit for each letter before the first of the others. Each run of bits is a word.
    bits = _find_letters(text, position) & (others - one) & ~others
    starts, ends = bits & ~(bits << one), bits & ~(bits >> one)
    while starts:
        start = trailing_zeros(starts)
        _copy_in_lower_case(text, position + start, letters, length)
        length += trailing_zeros(ends) + 1 - start
        starts, ends = starts & (starts - one), ends & (ends - one)
    return position + trailing_zeros(others), length


@stage
def spell_string(
    text: Bytes, position: int, spelling: Alphabet, letters: Bytes, length: int
) -> tuple[int, int]:
    """Add the string at `position` to `length` bytes of letters. Gives its end, and theirs."""
    while position < text.size and text[unsigned(position)] != NEXT_STRING:
        letter = _PLAIN[text[unsigned(position)]]
        if letter == _LOOK_CLOSER:
            entry, position = _next_entry(text, position, spelling)
            store_word(letters, length, unsigned(entry))
            length += _length_of(entry)
        elif position + 2 * BLOCK_BYTES <= text.size:  # A block is copied from each word's start.
            position, length = _spell_block(text, position, letters, length)
        else:
            letters[unsigned(length)] = letter
            position, length = position + 1, length + (letter != 0)
    return position, length


@stage
def _spell_field(text: Bytes, spelling: Alphabet, letters: Bytes, marks: Bytes, length: int) -> int:
    # The quarters of the word so far: 0 in a script with spaces, and 4 once it is over.
    position, filled = 0, 4
    while position < text.size:
        entry, position = _next_entry(text, position, spelling)
        quarters, has_letters = entry >> _QUARTERS_SHIFT, _length_of(entry) > 0
        is_start = filled >= 4 or (filled == 0) != (quarters == 0)
        store_word(letters, length, unsigned(entry))
        store_word(marks, length, unsigned(WORD_START * is_start))
        length += _length_of(entry)
        if has_letters:
            filled = quarters if is_start else filled + quarters
        elif entry != _INSIDE_WORD:
            filled = 4
    return length


@kernel(SLICES, ALPHABET, writes(uint8), writes(uint8), writes(int64))
def spell_with_words(
    texts: Slices, spelling: Alphabet, letters: Bytes, marks: Bytes, starts: Ints
) -> None:
    """Put the texts' streams end to end, and mark their words. `starts` gets each text's end."""
    for number in range(texts.starts.size):
        text = texts.data[texts.starts[number] : texts.ends[number]]
        starts[number + 1] = _spell_field(text, spelling, letters, marks, starts[number])


@stage
def _locate_in(text: Bytes, spelling: Alphabet, places: Ints, bounds: Ints) -> None:
    start, end, length = 0, 0, 0
    for index, place in enumerate(places):
        while length <= place and end < text.size:
            start = end
            entry, end = _next_entry(text, start, spelling)
            length += _length_of(entry)
        bounds[index, 0], bounds[index, 1] = start, end


@kernel(SLICES, ALPHABET, reads(int64), reads(int64), writes(int64, 2))
def locate(texts: Slices, spelling: Alphabet, rows: Ints, places: Ints, bounds: Ints) -> None:
    """Give the bounds of the character that has each place in a row's stream. The pairs ascend."""
    first = 0
    while first < rows.size:
        row, end = rows[first], first_above(rows, rows[first])
        text = texts.data[texts.starts[row] : texts.ends[row]]
        _locate_in(text, spelling, places[first:end], bounds[first:end])
        first = end
