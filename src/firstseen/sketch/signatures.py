"""Signatures of texts, and the keys made from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from firstseen.arrays import Bools, Words
from firstseen.settings import Settings
from firstseen.sketch.rules import CLEANINGS, Rules, rules_for
from firstseen.sketch.texts import Slices

NO_CAP = 2**62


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


class Signatures(NamedTuple):
    """The signatures of a batch of texts."""

    values: Words  # (texts, slots); a row means nothing unless keyed
    keyed: Bools  # the text has a shingle
    truncated: int


def sign(texts: Slices, shingling: Shingling, slots: int, seed: int) -> Signatures:
    """The signature of each text."""
    from firstseen.sketch.kernels.shingling import shingling_space
    from firstseen.sketch.kernels.signing import sign_texts

    values = np.empty((len(texts.starts), slots), np.uint64)
    keyed = np.empty(len(values), np.bool_)
    truncated = sign_texts(*texts, *shingling, np.uint64(seed), shingling_space(), values, keyed)
    return Signatures(values, keyed, truncated)


def keys_of(signatures: Words, bands: int) -> Words:
    """The band keys of each row of slots. `bands` must divide the slots."""
    return _hash_bands(signatures, bands, first_band=1)


def signature_keys(keys: Words) -> Words:
    """One more key per row of band keys, which two rows share only if they share all the others."""
    return _hash_bands(keys, 1, first_band=-1).reshape(-1)


def _hash_bands(values: Words, bands: int, first_band: int) -> Words:
    from firstseen.sketch.kernels.banding import hash_bands

    keys = np.empty((len(values), bands), np.uint64)
    hash_bands(np.ascontiguousarray(values), first_band, keys)
    return keys


def fingerprints_of(signatures: Words, words: int) -> Words:
    """The fingerprint of each row of slots, in `words` words of 32 slots."""
    from firstseen.sketch.kernels.banding import pack_fingerprints

    fingerprints = np.empty((len(signatures), words), np.uint64)
    pack_fingerprints(signatures, fingerprints)
    return fingerprints
