"""The cleaning rules of each preset, as tables that the kernels read.

Each code point has a 64-bit entry: what it becomes, in UTF-8, and what else cleaning needs to know.

    bits  0-47  the replacement's bytes, first byte lowest
    bits 48-50  their number; 0 if the character stays as it is
    bits 51-54  the flags below
    bits 56-63  the canonical combining class, if the preset normalises
"""

from __future__ import annotations

import json
import string
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from firstseen.runtime.arrays import Ints, Words

if TYPE_CHECKING:
    from firstseen.methods.settings import Settings

#: How a text is cleaned: by a preset's rules, or not at all.
DEFAULT, PUFFER, MARIN, VERBATIM, WEB, CODE = range(6)
CLEANINGS = {"default": DEFAULT, "puffer": PUFFER, "marin": MARIN, "web": WEB, "code": CODE}

LAST_CODE_POINT = 0x10FFFF
WHITE_SPACE = (
    *range(0x09, 0x0E),
    *(0x20, 0x85, 0xA0, 0x1680),
    *range(0x2000, 0x200B),
    *(0x2028, 0x2029, 0x202F, 0x205F, 0x3000),
)
SPACE = 0x20
#: Stands in for a deleted character until the text is squeezed. UTF-8 never uses this byte.
DELETED = 0xFF

LENGTH_SHIFT = 48
CLASS_SHIFT = 56
UNSTABLE = 1 << 51  # NFC may change it, or join it to an earlier character
SIGMA = 1 << 52  # its lower case depends on its neighbours
CASED = 1 << 53
CASE_IGNORABLE = 1 << 54

LONGEST_DECOMPOSITION = 4
CODE_POINT_BITS = 21
NO_CAP = 2**62
#: A fingerprint holds two bits of each slot of a signature.
SLOTS_PER_WORD = 32


class Rules(NamedTuple):
    """A cleaning, in the form that the kernels take."""

    cleaning: int
    entries: Words  # one per code point
    decomposable: Ints  # sorted code points
    decompositions: Ints  # a row for each of them, padded with zeros
    pairs: Ints  # sorted: first << CODE_POINT_BITS | second
    composites: Ints  # one for each of them


class Shingling(NamedTuple):
    """How a text becomes a set of shingles."""

    cleaning: int
    words: bool
    size: int
    cap_chars: int

    @classmethod
    def of(cls, settings: Settings) -> Shingling:
        """The shingling that these settings ask for."""
        words = settings.shingle_kind == "word"
        cleaning = CLEANINGS[settings.cleaning]
        return cls(cleaning, words, settings.shingle_size, settings.text_cap_chars or NO_CAP)


_NONE = np.empty(0, np.int64)
#: Empty rules, from which the kernels' signatures take their type.
RULES_LAYOUT = Rules(VERBATIM, _NONE.view(np.uint64), _NONE, _NONE.reshape(0, 0), _NONE, _NONE)


@cache
def unicode_tables() -> dict[str, list[list[int]]]:
    """The shipped Unicode data. No key depends on Python's own, which changes with each release."""
    tables: dict[str, list[list[int]]] = json.loads(
        resources.files(__package__).joinpath("unicode_tables.json").read_bytes()
    )
    return tables


def separators(cleaning: int) -> list[int]:
    """The code points that become a space."""
    punctuation = expand(unicode_tables()["punctuation"]).tolist() if cleaning == DEFAULT else []
    return [*WHITE_SPACE, *punctuation]


def deletions(cleaning: int) -> list[int]:
    """The code points that vanish."""
    return list(string.punctuation.encode()) if cleaning == MARIN else []


@cache
def rules_for(cleaning: int, words: bool) -> Rules:
    """The rules of a cleaning. With `words`, they prepare the text for word shingles.

    Those of `WEB` and `CODE` are for texts that have been through `rewriting.rewrite`.
    """
    if cleaning == WEB:
        return rules_for(DEFAULT, words)
    tables = unicode_tables()
    width = 1 + LONGEST_DECOMPOSITION
    decompositions = np.array([row + [0] * (width - len(row)) for row in tables["decompositions"]])
    first, second, composite = np.array(tables["compositions"]).T
    return Rules(
        cleaning,
        _entries(cleaning, words),
        decompositions[:, 0].copy(),
        decompositions[:, 1:].copy(),
        first << CODE_POINT_BITS | second,
        composite.copy(),
    )


def _entries(cleaning: int, words: bool) -> Words:
    # Most of this table is never written or read, and so never takes up memory.
    entries = np.zeros(LAST_CODE_POINT + 1, np.uint64)
    if cleaning in (VERBATIM, CODE):
        return entries
    tables = unicode_tables()
    # Common characters get an entry even if they stay, so the kernel treats them all alike.
    entries[:0x10000] = _encode(np.arange(0x10000))
    if cleaning == DEFAULT and words:
        unspaced = expand(tables["unspaced"])
        entries[unspaced] = _between_spaces(_encode(unspaced))
    for point, *result in tables["lower" if cleaning == MARIN else "casefold"]:
        entries[point] = entry_for("".join(map(chr, result)).encode())
    entries[separators(cleaning)] = entry_for(bytes([SPACE]))
    entries[deletions(cleaning)] = entry_for(bytes([DELETED]))
    if cleaning == DEFAULT:
        entries[expand(tables["unstable"])] |= UNSTABLE
        marks, classes = np.array(tables["combining_classes"], np.uint64).T
        entries[marks] |= classes << CLASS_SHIFT
    if cleaning == MARIN:
        entries[ord("Σ")] |= SIGMA
        entries[expand(tables["cased"])] |= CASED
        entries[expand(tables["case_ignorable"])] |= CASE_IGNORABLE
    return entries


def expand(ranges: list[list[int]]) -> Ints:
    """The code points of a table of [first, last] rows."""
    firsts, lasts = np.array(ranges).T
    lengths = lasts - firsts + 1
    places = np.cumsum(lengths) - lengths
    points: Ints = np.arange(lengths.sum()) + np.repeat(firsts - places, lengths)
    return points


def entry_for(replacement: bytes) -> int:
    """The entry of a character that becomes these bytes."""
    return int.from_bytes(replacement, "little") | len(replacement) << LENGTH_SHIFT


def _encode(points: Ints) -> Words:
    """Entries that leave these code points as they are."""
    text = points.astype("<u4").tobytes().decode("utf-32-le", "replace")
    utf8 = text.encode() + bytes(3)
    lengths = 1 + np.searchsorted([0x80, 0x800, 0x10000], points, "right")
    at_every_byte = np.ndarray(len(utf8) - 3, "<u4", utf8, strides=(1,))
    spelled = at_every_byte[np.cumsum(lengths) - lengths] & ((1 << 8 * lengths) - 1)
    entries: Words = (spelled | lengths << LENGTH_SHIFT).astype(np.uint64)
    return entries


def _between_spaces(entries: Words) -> Words:
    lengths = entries >> LENGTH_SHIFT
    spelled = entries & ((1 << LENGTH_SHIFT) - 1)
    spaced = SPACE | spelled << 8 | SPACE << 8 * (lengths + 1)
    return np.asarray(spaced | (lengths + 2) << LENGTH_SHIFT, np.uint64)
