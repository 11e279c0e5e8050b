"""What cleaning drops but verification needs: the signs of short texts, and question marks."""

from __future__ import annotations

from functools import cache

import numpy as np
from numba import boolean, int64, uint16, uint64
from numpy.typing import NDArray

from firstseen.methods.sketch.kernels.machine import GOLDEN, SLICES, Word, mix, signed, unsigned
from firstseen.methods.sketch.kernels.utf8 import decode, skip_characters, starts_character
from firstseen.methods.sketch.rules import (
    CODE_POINT_BITS,
    DEFAULT,
    LAST_CODE_POINT,
    expand,
    separators,
    unicode_tables,
)
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bools, Bytes, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, stage, writes

_LONG_WORDS = 40
_QUESTION_WITHIN_CHARS = 600
_LEAST_QUESTION_WORDS = 3
_MOST_QUESTION_BYTES = 1000
_ASK, _WIDE_ASK, _ARABIC_ASK = map(ord, "?？؟")
#: These end a sentence only before a gap, as they also stand in numbers, addresses and code.
_STOPS = tuple(b".!?")
_WIDE_STOPS = tuple(map(ord, "。！？؟।"))

# A character's role. The roles before `_GAP` make up words. The role of a character that can be a
# sign is its code point, or that of its plain form.
_LETTER, _DIGIT, _OPERATOR, _EQUALS, _UNSPACED, _GAP, _LINE_END = range(7)
_MINUS, _POINT, _COMMA, _COLON, _BANG, _PRIME, _OPEN = b"-.,:!'("
_BRACKETS = tuple(b"()[]{}")

_SIGNS = "-.,:!'()[]{}*/%#&@\\‰‱′″‴‖·⌈⌉⌊⌋"
_OTHER_FORMS = {
    "-": "\u2010\u2011\u2012\u2013－",
    ".": "٫．",
    "%": "٪％",
    "'": "’",
} | dict(zip("*/#&@\\()[]{}", "＊／＃＆＠＼（）［］｛｝", strict=True))
_ZEROS = "0\u0660\u06f0\u0966０"


@cache
def roles() -> NDArray[np.uint16]:
    """The role of each code point."""
    table = np.zeros(LAST_CODE_POINT + 1, np.uint16)
    table[expand(unicode_tables()["unspaced"])] = _UNSPACED
    table[separators(DEFAULT)] = _GAP
    # The voicing marks of kana are not counted as words, since NFC joins them to their kana.
    table[0x3099:0x309B] = _GAP
    table[list(b"\n\r")] = _LINE_END
    for zero in map(ord, _ZEROS):
        table[zero : zero + 10] = _DIGIT
    table[list(map(ord, "+<>^|~±×÷＋＜＞＝"))] = _OPERATOR
    table[0x2200:0x2300] = _OPERATOR  # the block Mathematical Operators
    table[ord("=")] = _EQUALS
    for sign in _SIGNS:
        table[list(map(ord, sign + _OTHER_FORMS.get(sign, "")))] = ord(sign)
    return table


@helper
def _counts(before: int, sign: int, after: int) -> bool:
    """Whether a character that can be a sign is one, between these neighbours."""
    if sign == _MINUS:
        is_in_word = before <= _DIGIT and after <= _DIGIT
        return not is_in_word or before == after == _DIGIT
    if sign == _POINT:
        return after == _DIGIT and before not in (_LETTER, _UNSPACED, _POINT)
    if sign in (_COMMA, _COLON):
        return before == after == _DIGIT
    if sign == _BANG:
        is_factorial = before == _DIGIT and after not in (_LINE_END, _BANG)
        is_not = after in (_LETTER, _DIGIT, _OPEN) and before not in (_LETTER, _UNSPACED, _BANG)
        return after == _EQUALS or is_factorial or is_not
    if sign == _PRIME:
        return after == _OPEN and before in (_LETTER, _PRIME)
    return True


@stage
def _hash_text(text: Bytes, roles: NDArray[np.uint16]) -> tuple[Word, bool]:
    """The sign hash of one text, and whether it is a formula."""
    sign_hash, is_formula = GOLDEN, False
    position, words, before, role = signed(0), 0, signed(_LINE_END), signed(_LINE_END)
    # Each turn reads one character ahead, so there is one turn more than there are characters.
    while position <= text.size and words < _LONG_WORDS:
        after = signed(_LINE_END)
        if position < text.size:
            point, position = decode(text, position)
            after = signed(roles[unsigned(point)])
        else:
            position += 1
        if role > _LINE_END and _counts(before, role, after):
            sign_hash = mix(sign_hash ^ unsigned(words << CODE_POINT_BITS | role))
            is_formula |= role not in _BRACKETS
        is_formula |= (role == _OPERATOR) | (role == _EQUALS)
        # `words` now includes the word that `after` starts, if it starts one.
        words += (after == _UNSPACED) | (after < _UNSPACED) & (role >= _UNSPACED)
        before, role = role, after
    has_signs = sign_hash != GOLDEN and 0 < words < _LONG_WORDS
    return sign_hash if has_signs else unsigned(0), is_formula


@kernel(SLICES, int64, reads(uint16), writes(uint64), writes(boolean))
def hash_signs(
    texts: Slices, cap_chars: int, roles: NDArray[np.uint16], hashes: Words, is_formula: Bools
) -> None:
    """Write the sign hash of each text."""
    data, starts, ends = texts
    for document in range(starts.size):
        start, end = starts[document], ends[document]
        if end - start > cap_chars:
            end = skip_characters(data, start, end, cap_chars)
        hashes[document], is_formula[document] = _hash_text(data[start:end], roles)


@helper
def _step_back(text: Bytes, position: int) -> tuple[int, int]:
    """The code point before a position, and where it starts."""
    position -= 1
    while position and not starts_character(text[unsigned(position)]):
        position -= 1
    return decode(text, position)[0], position


@stage
def _may_ask(text: Bytes) -> bool:
    """A quick look at a text's end, for the last byte of any question mark."""
    tail, beyond_ascii, found = text[-_QUESTION_WITHIN_CHARS:], False, False
    for index in range(unsigned(tail.size)):
        beyond_ascii |= tail[index] >= 0x80
        found |= tail[index] == _ASK
    if beyond_ascii:
        tail = text[-4 * _QUESTION_WITHIN_CHARS :]
        for index in range(unsigned(tail.size - 1)):
            first, second = tail[index], tail[index + unsigned(1)]
            found |= (first == _ASK) | (second == 0x9F) & ((first == 0xBC) | (first == 0xD8))
    return found


@stage
def _last_question(text: Bytes, roles: NDArray[np.uint16]) -> tuple[int, int]:
    """Where the last question near the end of a text starts, and where its mark is.

    This reads backwards. `mark` is 0 unless it is in a question.
    """
    position, chars, mark, words, after = text.size, 0, 0, 0, signed(_LINE_END)
    while position and (mark or chars < _QUESTION_WITHIN_CHARS):
        point, start = _step_back(text, position)
        role = signed(roles[unsigned(point)])
        is_stop = point in _WIDE_STOPS or (point in _STOPS and after > _UNSPACED)
        if is_stop or mark - start > _MOST_QUESTION_BYTES:
            if mark and words >= _LEAST_QUESTION_WORDS:
                return position, mark
            is_near_end = chars < _QUESTION_WITHIN_CHARS
            asks = is_stop and is_near_end and point in (_ASK, _WIDE_ASK, _ARABIC_ASK)
            mark, words = start if asks else 0, 0
        words += (role == _UNSPACED) | (role < _UNSPACED) & (after >= _UNSPACED)
        position, chars, after = start, chars + 1, role
    return 0, mark if words >= _LEAST_QUESTION_WORDS else 0


@kernel(SLICES, reads(uint16), writes(int64), writes(int64))
def find_questions(texts: Slices, roles: NDArray[np.uint16], starts: Ints, ends: Ints) -> None:
    """Write where each text's closing question lies in the data. It is empty if there is none."""
    data = texts.data
    for document in range(starts.size):
        first = texts.starts[document]
        text = data[first : texts.ends[document]]
        start, end = _last_question(text, roles) if _may_ask(text) else (0, 0)
        starts[document], ends[document] = first + start, first + end
