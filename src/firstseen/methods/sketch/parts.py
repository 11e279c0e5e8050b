"""The parts of documents that each text shows by itself: fields, a closing question and signs.

`templates` has the remaining part, own text, which depends on the whole dataset.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.methods.settings import Settings, has_signs
from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.rewriting import rewrite
from firstseen.methods.sketch.rules import CLEANINGS, NO_CAP, SLOTS_PER_WORD, Shingling
from firstseen.methods.sketch.signatures import sign
from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.runtime.arrays import Array, Bools, Ints, Words

#: The signature of a field or of own text has this many slots, in this many bands.
PART_SLOTS, PART_BANDS = 64, 16
PART_WORDS = PART_SLOTS // SLOTS_PER_WORD
#: The words of a document's record. The fingerprints of its fields that have text follow.
#: `QUESTION` and `SIGNS` are hashes, or 0 if it has none. `UNFOLDED` is the first word of its
#: fingerprint before any signs were folded in. `COLUMNS` is twice the number of text columns that
#: its fields come from, or 0 if it is one plain text.
QUESTION, SIGNS, UNFOLDED, COLUMNS, FIRST_FIELD = range(5)
#: The lowest bit of `QUESTION`: it is so much of the text that a signature would show its absence.
IS_EVIDENT = 1
#: The lowest bit of `COLUMNS`: the fields have text that the whole lacks, such as a system turn.
HAS_MORE = 1

#: System turns, the user's turns, and the rest.
FIELDS_PER_COLUMN = 3

_EVIDENT_SHARE = 0.1
# A text of more bytes is long, so its words need no counting.
_MOST_SHORT_BYTES = 2048
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Parts(NamedTuple):
    """What verification knows of some documents besides their fingerprints.

    Document d has the record `words[starts[d]:starts[d + 1]]`, which is empty if it has no parts.
    """

    #: A hash of each text's bytes.
    digests: Words
    text_bytes: Array
    starts: Ints
    words: Words


class Fields(NamedTuple):
    """The fields of some documents. A document that is one plain text has none."""

    columns: Words
    #: How many of each document's fields have text.
    counts: Ints
    #: For each field in turn: the documents in which it has text, and its fingerprints there.
    signed: list[tuple[Ints, Words]]
    #: Keys that two documents share only if each of their fields shares a band.
    keys: Words
    #: A hash of the fields' bytes.
    digests: Words


def part_bands(settings: Settings) -> slice:
    """The bands that take their keys from a document's parts, if it has any: every second one.

    Thousands of distinct rows can share the keys of the whole. A key leads only to its first
    holder, so by those keys they would never find their own near copies.
    """
    return slice(1, min(settings.bands, 2 * PART_BANDS), 2)


def capped(texts: pa.Array, settings: Settings) -> pa.Array:
    """As much of each text as is compared."""
    cap = settings.text_cap_chars
    return pc.utf8_slice_codeunits(texts, 0, cap) if cap else texts


def fields_of(texts: Slices, fields: Sequence[pa.Array] | None, settings: Settings) -> Fields:
    """Sign each field that a reader gives. Its seed is its own, so it resembles no other field."""
    count, arrays = len(texts.starts), [slices_of(field) for field in fields or ()]
    columns, counts = np.zeros(count, np.uint64), np.zeros(count, np.int64)
    keys = np.zeros((count if arrays else 0, PART_BANDS), np.uint64)
    digests = np.zeros(count, np.uint64)
    found = Fields(columns, counts, [], keys, digests)
    if not arrays:
        return found
    sizes = np.array([field.ends - field.starts for field in arrays])
    has_more = sizes.sum(axis=0) > texts.ends - texts.starts
    has_fields = has_more | sizes[:-1].any(axis=0) | (len(arrays) > FIELDS_PER_COLUMN)
    columns[:] = has_fields * (2 * (len(arrays) // FIELDS_PER_COLUMN) + HAS_MORE * has_more)
    for number, field in enumerate(arrays):
        rows = np.flatnonzero(has_fields & (sizes[number] > 0))
        filled = Slices(field.data, field.starts[rows], field.ends[rows])
        seed = (settings.seed + 1 + number) % 2**64
        signed = sign(filled, Shingling.of(settings), PART_SLOTS, seed, PART_BANDS)
        signs = sign_hashes(filled, settings)[0]
        fingerprints = folded(signed.fingerprints, signs, PART_SLOTS)
        found.signed.append((rows[signed.keyed], fingerprints[signed.keyed]))
        counts[rows] += signed.keyed
        keys[rows] ^= signed.keys ^ signs[:, np.newaxis]
        digests[rows] ^= _mixed(xxh3(filled, 64)[0] + np.uint64(number))
    return found


def question_hashes(texts: Slices, settings: Settings) -> Words:
    """A hash of the cleaned words of each text's closing question, or 0 if it has none."""
    from firstseen.methods.sketch.kernels.shingling import LONGEST_SHINGLE
    from firstseen.methods.sketch.kernels.signs import find_questions, roles

    starts, ends = np.empty((2, len(texts.starts)), np.int64)
    find_questions(texts.read_only(), roles(), starts, ends)
    rows = np.flatnonzero(ends > starts)
    hashes = np.zeros(len(starts), np.uint64)
    if not len(rows):
        return hashes
    # A text that is shorter than a shingle is one shingle, so its one key is a hash of its words.
    as_one = Shingling(CLEANINGS[settings.cleaning], True, LONGEST_SHINGLE, NO_CAP)
    keys = sign(Slices(texts.data, starts[rows], ends[rows]), as_one, 1, settings.seed, 1).keys
    is_evident = (ends - starts)[rows] >= _EVIDENT_SHARE * (texts.ends - texts.starts)[rows]
    hashes[rows] = keys[:, 0] << 1 | is_evident
    return hashes


def sign_hashes(texts: Slices, settings: Settings) -> tuple[Words, Bools]:
    """A hash of each short text's signs and their places, or 0; and whether it is a formula.

    Signs are what `default` and `web` cleaning drop, but tells `12 - 4` from `12 * 4`. A formula
    has an operator, or a sign that is no bracket.
    """
    hashes, is_formula = np.zeros(len(texts.starts), np.uint64), np.zeros(len(texts.starts), bool)
    if has_signs(settings):
        from firstseen.methods.sketch.kernels.signs import hash_signs, roles

        ends = np.where(texts.ends - texts.starts <= _MOST_SHORT_BYTES, texts.ends, texts.starts)
        cleaning, cap = CLEANINGS[settings.cleaning], settings.text_cap_chars or NO_CAP
        small = rewrite(texts._replace(ends=ends), cleaning, cap)
        hash_signs(small.texts, small.cap_chars, roles(), hashes, is_formula)
    return hashes, is_formula


def folded(fingerprints: Words, sign_hashes: Words, slots: int) -> Words:
    """The fingerprints, each scrambled by its text's sign hash unless that is 0.

    Two texts with equal hashes agree in the same slots as before, and others only by chance.
    """
    rows = np.flatnonzero(sign_hashes)
    if not len(rows):
        return fingerprints
    # Each hash seeds SplitMix64, which gives a mask for each word of the fingerprint.
    steps = np.arange(1, fingerprints.shape[1] + 1, dtype=np.uint64)
    masks = _mixed(sign_hashes[rows, np.newaxis] + steps * _GOLDEN)
    unused_slots = -slots % SLOTS_PER_WORD
    masks[:, -1] &= np.uint64((2**64 - 1) >> 2 * unused_slots)
    scrambled = fingerprints.copy()
    scrambled[rows] ^= masks
    return scrambled


def recorded(
    texts: Slices, questions: Words, signs: Words, unfolded: Words, fields: Fields
) -> Parts:
    """The records of some documents, end to end."""
    rows = np.flatnonzero(questions | signs | fields.columns)
    lengths = np.zeros(len(signs) + 1, np.int64)
    lengths[rows + 1] = FIRST_FIELD + PART_WORDS * fields.counts[rows]
    starts = lengths.cumsum()
    words = np.empty(starts[-1], np.uint64)
    heads = {QUESTION: questions, SIGNS: signs, UNFOLDED: unfolded, COLUMNS: fields.columns}
    for word, values in heads.items():
        words[starts[rows] + word] = values[rows]
    next_free = starts + FIRST_FIELD
    for filled, fingerprints in fields.signed:
        words[next_free[filled, np.newaxis] + np.arange(PART_WORDS)] = fingerprints
        next_free[filled] += PART_WORDS
    return Parts(xxh3(texts, 64)[0], (texts.ends - texts.starts).astype(np.uint32), starts, words)


def _mixed(words: Array) -> Words:
    """The output function of SplitMix64."""
    words = (words ^ words >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ words >> 31)
