"""Verifying one pair of holders: the whole, and then each part. Only kernels call this.

`datasets` is the table of `rule.table`. Damage to an array never becomes an address.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from firstseen.methods.sketch import parts
from firstseen.methods.sketch.parts import FIRST_FIELD, HAS_MORE, IS_EVIDENT, PART_SLOTS
from firstseen.methods.sketch.templates import ANY, NONE, OWN_WORDS, TOLERANCE
from firstseen.runtime.arrays import Ints
from firstseen.runtime.jit import count_ones, helper, stage, word_at
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK
from firstseen.store.rule.table import (
    DIGESTS_AT,
    FINGERPRINTS_AT,
    ORDER_AT,
    OWN_TEXTS_AT,
    OWNERS,
    OWNERS_AT,
    PART_STARTS_AT,
    PART_WORDS,
    PART_WORDS_AT,
    TEXT_BYTES_AT,
    UNITS,
)

#: An *obstacle* is what keeps a pair from matching. Removals files store these numbers.
#: `UNKNOWN` is for a document with parts, if the other was stored without them.
NOTHING, FIELD, OWN_TEXT, QUESTION, SIGNS, UNKNOWN, WHOLE = range(7)
OBSTACLE_BITS = 3

_LOW_BIT_OF_EACH_SLOT = np.uint64(0x5555555555555555)


class Bars(NamedTuple):
    """The slots of a fingerprint, and in how many of them two must agree."""

    slots: int
    to_match: int
    #: For a row of a template to lend its tolerance.
    to_lend: int
    #: Of the `PART_SLOTS` of a field or of own text.
    for_parts: int


@helper
def entry(address: int, index: int) -> Any:
    """An entry of an array of 64-bit words."""
    return int64(word_at(uint64(address + 8 * index)))


@helper
def index_of(address: int, count: int, value: int) -> Any:
    """Where a value is in an ascending array, or -1."""
    at = 0
    while count > 1:  # A binary search for the last entry up to `value`, without branches.
        half = count >> 1
        at += half * (entry(address, at + half) <= value)
        count -= half
    return at if count and entry(address, at) == value else -1


@helper
def unit_of(datasets: Ints, holder: int) -> Any:
    """The unit at a holder's position."""
    place, position = holder >> UNIT_BITS, holder & UNIT_MASK
    if datasets[place, ORDER_AT] == 0:
        return position
    unit = uint64(entry(datasets[place, ORDER_AT], position))
    return int64(min(unit, uint64(datasets[place, UNITS] - 1)))


@helper
def _agreeing(slots: int, address: int, other_address: int) -> Any:
    """In how many slots two fingerprints agree."""
    agreed = int64(slots)
    for word in range((slots + 31) >> 5):
        differing = uint64(entry(address, word) ^ entry(other_address, word))
        agreed -= count_ones((differing | (differing >> 1)) & _LOW_BIT_OF_EACH_SLOT)
    return agreed


@helper
def _fingerprint_at(datasets: Ints, slots: int, holder: int) -> Any:
    words = (slots + 31) >> 5
    return datasets[holder >> UNIT_BITS, FINGERPRINTS_AT] + 8 * words * unit_of(datasets, holder)


@helper
def agreement(datasets: Ints, slots: int, holder: int, other: int) -> Any:
    """In how many slots the fingerprints of two holders agree."""
    at, other_at = _fingerprint_at(datasets, slots, holder), _fingerprint_at(datasets, slots, other)
    return _agreeing(slots, at, other_at)


@stage
def _own_text_at(datasets: Ints, holder: int) -> Any:
    """The address of a holder's own text, or 0 if it is not mostly template."""
    row = datasets[holder >> UNIT_BITS]
    at = index_of(row[OWNERS_AT], row[OWNERS], unit_of(datasets, holder))
    return row[OWN_TEXTS_AT] + 8 * OWN_WORDS * at if at >= 0 else 0


@helper
def tolerance_of(datasets: Ints, holder: int, borrowed: int) -> Any:
    """A holder's own tolerance if it is mostly its dataset's template, or else a borrowed one."""
    at = _own_text_at(datasets, holder)
    return min(max(entry(at, TOLERANCE), NONE), ANY) if at else borrowed


class _Record(NamedTuple):
    """One document's parts, as `sketch.parts` describes them."""

    is_stored: bool
    is_empty: np.bool_
    digest: int
    question: int
    signs: int
    unfolded: int
    columns: int
    fields: int
    fields_at: int


@stage
def _record_of(datasets: Ints, slots: int, holder: int) -> _Record:
    row, unit = datasets[holder >> UNIT_BITS], unit_of(datasets, holder)
    is_stored, digest, start, end = row[DIGESTS_AT] != 0, 0, 0, 0
    if is_stored:
        digest = entry(row[DIGESTS_AT], unit)
        start, end = entry(row[PART_STARTS_AT], unit), entry(row[PART_STARTS_AT], unit + 1)
    if not 0 <= start <= row[PART_WORDS] or not start + FIRST_FIELD <= end <= row[PART_WORDS]:
        unfolded, none = entry(_fingerprint_at(datasets, slots, holder), 0), int64(0)
        return _Record(is_stored, np.bool_(True), digest, none, none, unfolded, none, none, none)
    at = row[PART_WORDS_AT] + 8 * start
    return _Record(
        is_stored,
        np.bool_(False),
        digest,
        entry(at, parts.QUESTION),
        entry(at, parts.SIGNS),
        entry(at, parts.UNFOLDED),
        entry(at, parts.COLUMNS),
        (end - start - FIRST_FIELD) // parts.PART_WORDS,
        at + 8 * FIRST_FIELD,
    )


@helper
def _may_be_as_long(datasets: Ints, holder: int, other: int) -> Any:
    """Whether two texts have the same size, as far as their datasets recorded that."""
    sizes = 0
    for each in (holder, other):
        at, unit = datasets[each >> UNIT_BITS, TEXT_BYTES_AT], unit_of(datasets, each)
        if at == 0:
            return True
        sizes ^= (entry(at, unit >> 1) >> 32 * (unit & 1)) & 0xFFFFFFFF  # Two to a word.
    return sizes == 0


@helper
def _fields_match(one: _Record, other: _Record, to_agree: int) -> Any:
    if one.columns != other.columns:
        # Their fields do not pair up, as when a chat meets a plain text. So only the whole can.
        is_same = one.digest == other.digest or max(one.fields, other.fields) <= 1
        return is_same and not (one.columns | other.columns) & HAS_MORE
    if one.fields != other.fields:
        return False
    step = 8 * parts.PART_WORDS
    for offset in range(0, step * one.fields, step):
        if _agreeing(PART_SLOTS, one.fields_at + offset, other.fields_at + offset) < to_agree:
            return False
    return True


@helper
def _questions_match(question: int, other: int, differing: int) -> Any:
    """A copy that has only lost its question mark matches too."""
    is_same_text = differing == 0 and (question | other) & IS_EVIDENT != 0
    return question >> 1 == other >> 1 or (is_same_text and not (question and other))


@stage
def _obstacle(datasets: Ints, bars: Bars, later: int, earlier: int, agreed: int, lent: int) -> Any:
    """The first thing that keeps two holders apart, whose wholes agree in `agreed` slots."""
    one, other = _record_of(datasets, bars.slots, later), _record_of(datasets, bars.slots, earlier)
    are_stored, differing = one.is_stored and other.is_stored, bars.slots - agreed
    if are_stored and one.signs != other.signs:
        # Folded signs hide how similar two formulas are.
        return SIGNS if agreed >= bars.to_match or one.unfolded == other.unfolded else WHOLE
    if agreed < bars.to_match:
        return WHOLE
    tolerance = tolerance_of(datasets, later, lent)
    if not are_stored:
        # Parts cannot be compared, so a document that has any needs the same signature. Rows with
        # very little own text often have that by chance, so they need the same size too.
        if differing == 0 and (tolerance != NONE or _may_be_as_long(datasets, later, earlier)):
            return NOTHING
        return NOTHING if one.is_empty and other.is_empty and differing <= tolerance else UNKNOWN
    if not _fields_match(one, other, bars.for_parts):
        return FIELD
    if not _questions_match(one.question, other.question, differing):
        return QUESTION
    if tolerance == ANY or one.digest == other.digest:
        return NOTHING
    at, other_at = _own_text_at(datasets, later), _own_text_at(datasets, earlier)
    if at and other_at and entry(other_at, TOLERANCE) != ANY:
        if _agreeing(PART_SLOTS, at, other_at) >= bars.for_parts:
            return NOTHING
        # Under the templates of two datasets, even copies may have other own texts.
        if later >> UNIT_BITS == earlier >> UNIT_BITS:
            return OWN_TEXT
    return NOTHING if differing <= tolerance else OWN_TEXT


@helper
def verify(datasets: Ints, bars: Bars, later: int, earlier: int, borrowed: int) -> Any:
    """In how many slots two holders agree, and the obstacle to their matching.

    Args:
        borrowed: The later one's tolerance, unless it is mostly its own dataset's template.
    """
    agreed = agreement(datasets, bars.slots, later, earlier)
    digests = datasets[later >> UNIT_BITS, DIGESTS_AT] | datasets[earlier >> UNIT_BITS, DIGESTS_AT]
    # Candidates agree in fewer than half their slots only if signs have scrambled them.
    is_settled = bars.slots < 2 * agreed and agreed < bars.to_match
    if (digests or borrowed != ANY) and not is_settled:
        return agreed, _obstacle(datasets, bars, later, earlier, agreed, borrowed)
    return agreed, NOTHING if agreed >= bars.to_match else WHOLE
