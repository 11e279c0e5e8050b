"""Signatures of texts, and the keys made from them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from firstseen.arrays import Bools, Words
from firstseen.settings import Settings
from firstseen.sketch.rules import CLEANINGS, Rules, rules_for
from firstseen.sketch.texts import Slices

NO_CAP = 2**62
SLOTS_PER_WORD = 32
#: Band numbers, which enter each key. The key of a whole signature has its own.
FIRST_BAND, _WHOLE_SIGNATURE = 1, -1


class Shingling(NamedTuple):
    """How a text becomes a set of shingles, in the order that the kernels take it."""

    rules: Rules
    words: bool
    size: int
    cap_chars: int

    @classmethod
    def of(cls, settings: Settings) -> Shingling:
        """The shingling that these settings ask for."""
        words = settings.shingle_kind == "word"
        rules = rules_for(CLEANINGS[settings.cleaning], words)
        return cls(rules, words, settings.shingle_size, settings.text_cap_chars or NO_CAP)


class Signed(NamedTuple):
    """What signing makes of a batch of texts. The keys and fingerprint of one not keyed are 0."""

    signatures: Words
    keys: Words
    fingerprints: Words
    keyed: Bools  # the text has a shingle
    truncated: int


def sign(texts: Slices, shingling: Shingling, slots: int, seed: int, bands: int = 0) -> Signed:
    """With `bands`, the keys and fingerprint of each text. Without, its much larger signature."""
    from firstseen.sketch.kernels.shingling import shingling_space
    from firstseen.sketch.kernels.signing import sign_texts

    count = len(texts.starts)
    outputs = (
        np.empty((1 if bands else count, slots), np.uint64),
        np.zeros((count, bands), np.uint64),
        np.zeros((count, -(-slots // SLOTS_PER_WORD) if bands else 0), np.uint64),
        np.empty(count, np.bool_),
    )
    arguments: tuple[Any, ...] = (*texts, *shingling, np.uint64(seed), shingling_space(), *outputs)
    return Signed(*outputs, truncated=sign_texts(*arguments))


def keys_of(signatures: Words, bands: int) -> Words:
    """The band keys of each row of slots. `bands` must divide the slots."""
    return _hash_rows(signatures, bands, FIRST_BAND)


def signature_keys(keys: Words) -> Words:
    """One more key per row of band keys, which two rows share only if they share all the others."""
    return _hash_rows(keys, 1, _WHOLE_SIGNATURE).reshape(-1)


def _hash_rows(values: Words, bands: int, first_band: int) -> Words:
    from firstseen.sketch.kernels.banding import hash_rows

    keys = np.empty((len(values), bands), np.uint64)
    hash_rows(np.ascontiguousarray(values), first_band, keys)
    return keys
