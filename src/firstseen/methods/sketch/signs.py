"""The signs of short texts: what `default` cleaning drops, but tells `12 - 4` from `12 * 4`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from firstseen.methods.sketch.fingerprints import SLOTS_PER_WORD
from firstseen.methods.sketch.rewriting import rewrite
from firstseen.methods.sketch.rules import CLEANINGS, DEFAULT, NO_CAP, WEB
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Array, Words

if TYPE_CHECKING:
    from firstseen.methods.settings import Settings

# A text of more bytes is long, so its words need no counting.
_MOST_SHORT_BYTES = 2048


def sign_hashes(texts: Slices, settings: Settings) -> Words:
    """A hash of each text's signs and their places. It is 0 if the text is long or has no sign.

    Only the `default` and `web` cleanings have signs.
    """
    cleaning = CLEANINGS[settings.cleaning]
    hashes = np.zeros(len(texts.starts), np.uint64)
    if cleaning in (DEFAULT, WEB):
        from firstseen.methods.sketch.kernels.signs import hash_signs, roles

        ends = np.where(texts.ends - texts.starts <= _MOST_SHORT_BYTES, texts.ends, texts.starts)
        small = rewrite(texts._replace(ends=ends), cleaning, settings.text_cap_chars or NO_CAP)
        hash_signs(small.texts, small.cap_chars, roles(), hashes)
    return hashes


def folded(fingerprints: Words, sign_hashes: Words, slots: int) -> Words:
    """The fingerprints, each scrambled by its text's sign hash unless that is 0.

    Two texts with equal hashes agree in the same slots as before, and others only by chance.
    """
    rows = np.flatnonzero(sign_hashes)
    if not len(rows):
        return fingerprints
    # Each hash seeds SplitMix64, which gives a mask for each word of the fingerprint.
    steps = np.arange(1, fingerprints.shape[1] + 1, dtype=np.uint64)
    masks: Array = sign_hashes[rows, np.newaxis] + steps * np.uint64(0x9E3779B97F4A7C15)
    masks = (masks ^ masks >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    masks = (masks ^ masks >> 27) * np.uint64(0x94D049BB133111EB)
    masks ^= masks >> 31
    unused_slots = -slots % SLOTS_PER_WORD
    masks[:, -1] &= np.uint64((2**64 - 1) >> 2 * unused_slots)
    scrambled = fingerprints.copy()
    scrambled[rows] ^= masks
    return scrambled
