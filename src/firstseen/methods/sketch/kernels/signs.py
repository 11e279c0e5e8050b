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
    SPACE,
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
_MOST_QUESTION_WORDS = 100
_A, _B, _CLOSE = b"AB)"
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
    """A quick look at a text's end, for any question mark or a choice B."""
    tail, beyond_ascii, found = text[-_QUESTION_WITHIN_CHARS:], False, False
    for index in range(unsigned(tail.size)):
        beyond_ascii |= tail[index] >= 0x80
        found |= tail[index] == _ASK
    tail = text[-4 * _QUESTION_WITHIN_CHARS :] if beyond_ascii else tail
    for index in range(unsigned(max(tail.size - 1, 0))):
        byte, after = tail[index], tail[index + unsigned(1)]
        found |= (byte == _ASK) | (byte == _B) & ((after == _CLOSE) | (after == _POINT))
        found |= (after == 0x9F) & ((byte == 0xBC) | (byte == 0xD8))  # The other question marks.
    return found


@helper
def _first_choice(text: Bytes) -> int:
    """Where choices such as `(A) ... (B) ...` or `A. ... B. ...` start near a text's end, or 0."""
    wanted = signed(_B)
    for at in range(text.size - 3, max(text.size - _QUESTION_WITHIN_CHARS, 0), -1):
        if text[at] == wanted and text[at + 1] in (_CLOSE, _POINT) and text[at + 2] <= SPACE:
            if text[at - 1] > SPACE and text[at - 1] != _OPEN:
                continue
            if wanted == _A:
                return at
            wanted = signed(_A)
    return 0


@stage
def _last_question(text: Bytes, roles: NDArray[np.uint16]) -> tuple[int, int]:
    """Where a text's closing question starts and ends. Choices make one of the sentence before.

    This reads backwards. `end` is 0 unless it is in a question.
    """
    choices, chars, words, after = _first_choice(text), 0, 0, signed(_LINE_END)
    position, end = (choices, text.size) if choices else (text.size, 0)
    while position and (end or chars < _QUESTION_WITHIN_CHARS):
        point, start = _step_back(text, position)
        role = signed(roles[unsigned(point)])
        is_stop = point in _WIDE_STOPS or (point in _STOPS and after > _UNSPACED)
        is_long = words >= _MOST_QUESTION_WORDS and role >= _UNSPACED
        if end and words >= _LEAST_QUESTION_WORDS and (is_stop or is_long):
            return position, end
        if is_stop and not choices:
            asks = point in (_ASK, _WIDE_ASK, _ARABIC_ASK) and chars < _QUESTION_WITHIN_CHARS
            end, words = start if asks else 0, 0
        words += (role == _UNSPACED) | (role < _UNSPACED) & (after >= _UNSPACED)
        position, chars, after = start, chars + 1, role
    return 0, end if words >= _LEAST_QUESTION_WORDS else 0


@kernel(SLICES, reads(uint16), writes(int64), writes(int64))
def find_questions(texts: Slices, roles: NDArray[np.uint16], starts: Ints, ends: Ints) -> None:
    """Write where each text's closing question lies in the data. It is empty if there is none."""
    data = texts.data
    for document in range(starts.size):
        first = texts.starts[document]
        text = data[first : texts.ends[document]]
        start, end = _last_question(text, roles) if _may_ask(text) else (0, 0)
        starts[document], ends[document] = first + start, first + end
