"""What the `web` and `code` cleanings put in place of characters, as tables for a kernel."""

from __future__ import annotations

import json
import string
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstseen.methods.sketch.rules import (
    CODE,
    LAST_CODE_POINT,
    WHITE_SPACE,
    entry_for,
    expand,
    unicode_tables,
)
from firstseen.runtime.arrays import Bytes, Ints, Words

#: What becomes of a character. Any greater action is the number of its replacement.
STAYS, SET_APART = 0, 1
_DROPPED, _SPACE = 2, 3
NAME_BYTES = 32


class Replacements(NamedTuple):
    """How a text is rewritten, in the form that the kernel takes."""

    actions: NDArray[np.uint16]  # one per code point
    spellings: Bytes  # replacement n is spellings[offsets[n]:offsets[n + 1]]
    offsets: Ints
    ascii_entries: Words  # the replacement of each byte as in `rules`; 0 if it needs a closer look
    names: Bytes  # a row per HTML reference, with its semicolon, padded with zeros; sorted
    named_points: Ints  # a row for each of them: its code point, and a second one or 0


_NONE = np.empty(0, np.int64)
#: Empty replacements, from which the kernel's signature takes its type.
REPLACEMENTS_LAYOUT = Replacements(
    actions=np.empty(0, np.uint16),
    spellings=np.empty(0, np.uint8),
    offsets=_NONE,
    ascii_entries=np.empty(0, np.uint64),
    names=np.empty((0, NAME_BYTES), np.uint8),
    named_points=_NONE.reshape(0, 2),
)


def rewriting_tables() -> dict[str, Any]:
    """The shipped Unicode and HTML data that only these two cleanings need."""
    path = resources.files(__package__).joinpath("rewriting_tables.json")
    tables: dict[str, Any] = json.loads(path.read_bytes())
    return tables


@cache
def replacements_for(cleaning: int) -> Replacements:
    """The replacements of `CODE` or `WEB`."""
    return _for_code() if cleaning == CODE else _for_web()


def _for_code() -> Replacements:
    actions = np.zeros(LAST_CODE_POINT + 1, np.uint16)
    actions[expand(unicode_tables()["punctuation"])] = SET_APART
    actions[expand(unicode_tables()["unspaced"])] = SET_APART
    actions[expand(rewriting_tables()["symbols"])] = SET_APART
    actions[ord("_")] = STAYS
    actions[list(WHITE_SPACE)] = _SPACE
    ascii_entries = _ascii_unchanged()
    for sign in string.punctuation.replace("_", ""):
        ascii_entries[ord(sign)] = entry_for(f" {sign} ".encode())
    ascii_entries[list(string.whitespace.encode())] = entry_for(b" ")
    spellings, offsets = _spelled([])
    return REPLACEMENTS_LAYOUT._replace(
        actions=actions, spellings=spellings, offsets=offsets, ascii_entries=ascii_entries
    )


def _for_web() -> Replacements:
    tables = rewriting_tables()
    plain_forms = {
        point: "".join(map(chr, [*prefix, final + point - first]))
        for first, last, *prefix, final in tables["compatibility"]
        for point in range(first, last + 1)
    }
    actions = np.zeros(LAST_CODE_POINT + 1, np.uint16)
    actions[list(plain_forms)] = _SPACE + 1 + np.arange(len(plain_forms))
    actions[expand(tables["dropped"])] = _DROPPED
    spellings, offsets = _spelled(list(plain_forms.values()))
    ascii_entries = _ascii_unchanged()
    ascii_entries[ord("&")] = 0
    references = sorted((f"{name};", points) for name, points in tables["references"].items())
    names = np.array([name for name, _ in references], f"S{NAME_BYTES}")
    return Replacements(
        actions,
        spellings,
        offsets,
        ascii_entries,
        names.view(np.uint8).reshape(-1, NAME_BYTES),
        np.array([[*points, 0][:2] for _, points in references]),
    )


def _ascii_unchanged() -> Words:
    entries = np.zeros(256, np.uint64)
    entries[:128] = [entry_for(bytes([byte])) for byte in range(128)]
    return entries


def _spelled(replacements: list[str]) -> tuple[Bytes, Ints]:
    """The UTF-8 and the offsets of the actions up to `_SPACE`, and then of these replacements."""
    encoded = [b""] * _SPACE + [b" "] + [text.encode() for text in replacements]
    offsets = np.cumsum([0, *map(len, encoded)])
    return np.frombuffer(bytearray().join(encoded), np.uint8), offsets
