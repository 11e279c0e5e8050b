"""Signatures of texts, and the keys and fingerprints made from them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from firstseen.methods.sketch.rewriting import rewrite, row_groups
from firstseen.methods.sketch.rules import SLOTS_PER_WORD, Shingling, rules_for
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Array, Bools, Ints, Words

_LOW_BIT_OF_EACH_SLOT = np.uint64(0x5555555555555555)


class Signed(NamedTuple):
    """What signing makes of a batch of texts. A text with no shingle has zeros for keys."""

    signatures: Words
    keys: Words
    fingerprints: Words
    keyed: Bools  # the text has a shingle
    truncated: int


def sign(texts: Slices, shingling: Shingling, slots: int, seed: int, bands: int = 0) -> Signed:
    """Each text's keys and fingerprint if `bands` is given, and otherwise its whole signature."""
    from firstseen.methods.sketch.kernels.shingling import shingling_space
    from firstseen.methods.sketch.kernels.signing import sign_texts

    count = len(texts.starts)
    signatures = np.empty((1 if bands else count, slots), np.uint64)
    keys = np.zeros((count, bands), np.uint64)
    fingerprints = np.zeros((count, math.ceil(slots / SLOTS_PER_WORD) if bands else 0), np.uint64)
    keyed, space = np.empty(count, np.bool_), shingling_space()
    rules, truncated = rules_for(shingling.cleaning, shingling.words), 0
    for rows in row_groups(texts, shingling.cleaning):
        group = Slices(texts.data, texts.starts[rows], texts.ends[rows])
        ready = rewrite(group, shingling.cleaning, shingling.cap_chars)
        truncated += ready.truncated + sign_texts(
            ready.texts,
            shingling._replace(cap_chars=ready.cap_chars),
            rules,
            seed,
            space,
            signatures if bands else signatures[rows],
            keys[rows],
            fingerprints[rows],
            keyed[rows],
        )
    return Signed(signatures, keys, fingerprints, keyed, truncated)


def keys_of(signatures: Words, bands: int) -> Words:
    """The band keys of each row of slots. `bands` must divide the slots."""
    return _hash_rows(signatures, bands, first_band=1)


def signature_keys(keys: Words) -> Words:
    """One more key per row of band keys, which two rows share only if they share all the others."""
    return _hash_rows(keys, 1, first_band=-1).reshape(-1)


def _hash_rows(values: Words, bands: int, first_band: int) -> Words:
    from firstseen.methods.sketch.kernels.signing import hash_rows

    keys = np.empty((len(values), bands), np.uint64)
    hash_rows(np.ascontiguousarray(values), first_band, keys)
    return keys


def agreeing_slots(fingerprints: Words, others: Words, slots: int) -> Ints:
    """In how many slots each row of fingerprints agrees with the same row of others."""
    differing = fingerprints ^ others
    unequal: Ints = np.bitwise_count((differing | differing >> 1) & _LOW_BIT_OF_EACH_SLOT).sum(
        1, np.int64
    )
    return slots - unequal


def estimated_similarity(agreements: Ints, slots: int) -> Array:
    """Jaccard similarity from agreeing slots. Unrelated ones agree a quarter of the time."""
    return np.maximum((4 * agreements - slots) / (3 * slots), 0)
