"""Comparing fingerprints, which hold two bits of each slot of a signature."""

from __future__ import annotations

import numpy as np

from firstseen.runtime.arrays import Array, Ints, Words

SLOTS_PER_WORD = 32
_LOW_BIT_OF_EACH_SLOT = np.uint64(0x5555555555555555)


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
