"""Kernels that verify candidates. `store.kernels.screen` says what a holder is.

Holders' arrays lie in many mapped files, so they are read by address, from a table of datasets.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import int64, uint8, uint16, uint64

from firstseen.arrays import Array, Bytes, Ints, Words
from firstseen.jit import count_ones, helper, kernel, reads, word_at, writes
from firstseen.store.kernels.screen import SHADOWED
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK

#: Columns of the table of datasets, which has a row per place. An address of 0 means no array.
FINGERPRINTS_AT, ORDER_AT, UNITS, SERIAL = range(4)
_LOW_BIT_OF_EACH_SLOT = np.uint64(0x5555555555555555)


@helper
def _unit_of(datasets: Ints, holder: int) -> Any:
    """The unit at a holder's position, held in bounds even if the order is damaged."""
    place, position = holder >> UNIT_BITS, holder & UNIT_MASK
    if datasets[place, ORDER_AT] == 0:
        return position
    unit = word_at(uint64(datasets[place, ORDER_AT] + 8 * position))
    return int64(min(unit, uint64(datasets[place, UNITS] - 1)))


@kernel(
    reads(int64, 2),
    int64,
    reads(uint64, 2),
    int64,
    reads(int64, 2),
    int64,
    int64,
    writes(int64),
    writes(uint16),
    writes(uint8),
)
def weigh(
    pairs: Ints,
    first_unit: int,
    fingerprints: Words,
    place: int,
    datasets: Ints,
    slots: int,
    slots_to_agree: int,
    matches: Ints,
    agreements: Array,
    within: Bytes,
) -> None:
    """Verify pairs of a unit and a holder, and keep each unit's earliest holder that passes."""
    words = fingerprints.shape[1]
    for pair in range(pairs.shape[0]):
        unit, holder = uint64(pairs[pair, 0] - first_unit), pairs[pair, 1] & ~SHADOWED
        is_own = holder >> UNIT_BITS == place
        is_earlier = pairs[pair, 1] < min(matches[unit], SHADOWED)
        # Most bands of a duplicate name the same holder, which is verified only the first time.
        if not (is_earlier | (is_own & (within[unit] == 0))):
            continue
        address = datasets[holder >> UNIT_BITS, FINGERPRINTS_AT]
        address += 8 * words * _unit_of(datasets, holder)
        agreed = slots
        for word in range(words):
            differing = fingerprints[unit, word] ^ word_at(uint64(address + 8 * word))
            agreed -= count_ones((differing | (differing >> 1)) & _LOW_BIT_OF_EACH_SLOT)
        if agreed >= slots_to_agree:
            within[unit] |= is_own
            if is_earlier:
                matches[unit], agreements[unit] = holder, agreed


@kernel(reads(int64, 2), writes(int64))
def name_holders(datasets: Ints, holders: Ints) -> None:
    """Turn holders into the names that outlast a change of order: a serial and a unit."""
    for at, holder in enumerate(holders):
        serial = datasets[holder >> UNIT_BITS, SERIAL]
        holders[at] = (serial << UNIT_BITS) | _unit_of(datasets, holder)
