"""Kernels that verify candidates. `store.kernels.screen` says what a holder is.

`datasets` is a table with a row per place. Its last row is the dataset that is being decided.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import boolean, int64, uint8, uint16, uint64

from firstseen.runtime.arrays import Array, Bytes, Ints
from firstseen.runtime.jit import count_ones, helper, kernel, reads, word_at, writes
from firstseen.store.kernels.screen import NOBODY, SHADOWED
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK
from firstseen.store.rule.table import (
    FINGERPRINTS_AT,
    MATCH_POSITIONS_AT,
    MATCHES_AT,
    ORDER_AT,
    REMOVED,
    REMOVED_AT,
    SERIAL,
    UNITS,
)

#: A pair within one dataset is *deferred* as one integer, so that a plain sort orders pairs by
#: unit. From the top: the unit's index in its chunk, a bit for SHADOWED, the holder's position.
_INDEX_SHIFT = UNIT_BITS + 1
LARGEST_CHUNK = 1 << (63 - _INDEX_SHIFT)
_LOW_BIT_OF_EACH_SLOT = np.uint64(0x5555555555555555)


@helper
def _entry(address: int, index: int) -> Any:
    return int64(word_at(uint64(address + 8 * index)))


@helper
def _unit_of(datasets: Ints, holder: int) -> Any:
    """The unit at a holder's position, held in bounds even if the order is damaged."""
    place, position = holder >> UNIT_BITS, holder & UNIT_MASK
    if datasets[place, ORDER_AT] == 0:
        return position
    unit = uint64(_entry(datasets[place, ORDER_AT], position))
    return int64(min(unit, uint64(datasets[place, UNITS] - 1)))


@helper
def _agreement(datasets: Ints, slots: int, holder: int, other: int) -> Any:
    """In how many slots the fingerprints of two holders agree."""
    words = (slots + 31) >> 5
    at = datasets[holder >> UNIT_BITS, FINGERPRINTS_AT] + 8 * words * _unit_of(datasets, holder)
    other_at = datasets[other >> UNIT_BITS, FINGERPRINTS_AT] + 8 * words * _unit_of(datasets, other)
    agreed = slots
    for word in range(words):
        differing = uint64(_entry(at, word) ^ _entry(other_at, word))
        agreed -= count_ones((differing | (differing >> 1)) & _LOW_BIT_OF_EACH_SLOT)
    return agreed


@helper
def _is_zeroed(datasets: Ints, slots: int, holder: int) -> Any:
    """Whether a holder's fingerprint starts with 32 slots of 0, which no text gives."""
    words = (slots + 31) >> 5
    at = datasets[holder >> UNIT_BITS, FINGERPRINTS_AT]
    return slots >= 32 and _entry(at, words * _unit_of(datasets, holder)) == 0


@helper
def _kept_for(datasets: Ints, places: Ints, holder: int) -> Any:
    """A holder in an earlier dataset if it is kept, or else its match. NOBODY if unknown."""
    place, unit = holder >> UNIT_BITS, _unit_of(datasets, holder)
    removed_at, at, span = datasets[place, REMOVED_AT], 0, datasets[place, REMOVED]
    while span > 1:  # A binary search for the last removal up to `unit`, without branches.
        half = span >> 1
        at += half * (_entry(removed_at, at + half) <= unit)
        span -= half
    if span == 0 or _entry(removed_at, at) != unit:
        return holder
    if datasets[place, MATCHES_AT] == 0:
        return NOBODY
    match = _entry(datasets[place, MATCHES_AT], at)
    serial, position = match >> UNIT_BITS, match & UNIT_MASK
    if datasets[place, MATCH_POSITIONS_AT]:
        position = _entry(datasets[place, MATCH_POSITIONS_AT], at)
    # Only damage fails these tests. They keep it from becoming an address.
    if not (0 <= serial < places.size and places[serial] >= 0):
        return NOBODY
    if not 0 <= position < datasets[places[serial], UNITS]:
        return NOBODY
    return (places[serial] << UNIT_BITS) | position


@kernel(
    reads(int64, 2),
    reads(int64),
    boolean,
    int64,
    int64,
    reads(int64, 2),
    int64,
    writes(int64),
    writes(uint16),
    writes(uint8),
    writes(int64),
    writes(int64),
)
def weigh(
    datasets: Ints,
    places: Ints,
    follows_matches: bool,
    slots: int,
    slots_to_agree: int,
    pairs: Ints,
    first: int,
    matches: Ints,
    agreements: Array,
    within: Bytes,
    last_weighed: Ints,
    deferred: Ints,
) -> int:
    """Verify pairs of a position and a holder, and keep each unit's earliest holder that passes.

    The arrays for units start at position `first`. With `follows_matches`, a pair within the
    dataset has to wait until its holder is decided: it goes to `deferred`, whose count is given.
    A negative result is -1 - the place of a dataset whose fingerprints have been zeroed.
    """
    own_place, count = datasets.shape[0] - 1, 0
    for pair in range(pairs.shape[0]):
        position, candidate = pairs[pair, 0], pairs[pair, 1]
        index = position - first
        # Most bands of a duplicate name the same holder.
        if candidate == last_weighed[index]:
            continue
        last_weighed[index] = candidate
        holder, is_shadowed = candidate & ~SHADOWED, candidate >= SHADOWED
        is_own = holder >> UNIT_BITS == own_place
        if follows_matches and is_own:
            deferred[count] = index << _INDEX_SHIFT | is_shadowed << UNIT_BITS | holder & UNIT_MASK
            count += 1
            continue
        if follows_matches:
            holder = _kept_for(datasets, places, holder)
        is_earlier = (holder < matches[index]) & (not is_shadowed)
        if is_earlier | (is_own & (within[index] == 0)):
            agreed = _agreement(datasets, slots, own_place << UNIT_BITS | position, holder)
            if agreed >= slots_to_agree:
                within[index] |= is_own
                if is_earlier:
                    matches[index], agreements[index] = holder, agreed
            elif _is_zeroed(datasets, slots, holder):
                return int(-1 - (holder >> UNIT_BITS))
    return count


@kernel(
    reads(int64, 2),
    int64,
    int64,
    reads(int64),
    int64,
    writes(int64),
    writes(uint16),
    writes(uint8),
    writes(int64),
)
def weigh_in_order(
    datasets: Ints,
    slots: int,
    slots_to_agree: int,
    deferred: Ints,
    first: int,
    matches: Ints,
    agreements: Array,
    within: Bytes,
    matches_alone: Ints,
) -> None:
    """Verify the sorted deferred pairs of the chunk at `first`. Every earlier unit is decided.

    The arrays for units cover the whole dataset. `matches_alone` has the matches that it would
    have with no other dataset, for the units that are `within`.
    """
    own = (datasets.shape[0] - 1) << UNIT_BITS
    for pair in deferred:
        position, held_at = first + (pair >> _INDEX_SHIFT), pair & UNIT_MASK
        kept = matches_alone[held_at] if within[held_at] else own | held_at
        if not within[position] or kept < matches_alone[position]:
            agreed = _agreement(datasets, slots, own | position, kept)
            if agreed >= slots_to_agree:
                within[position], matches_alone[position] = 1, kept

        is_shadowed = (pair >> UNIT_BITS) & 1
        kept = own | held_at if matches[held_at] == NOBODY else matches[held_at]
        if not is_shadowed and kept < matches[position]:
            agreed = _agreement(datasets, slots, own | position, kept)
            if agreed >= slots_to_agree:
                matches[position], agreements[position] = kept, agreed


@kernel(reads(int64, 2), reads(int64), writes(int64))
def name_holders(datasets: Ints, holders: Ints, names: Ints) -> None:
    """Give holders the names that outlast a change of order: a serial and a unit."""
    for at, holder in enumerate(holders):
        serial = datasets[holder >> UNIT_BITS, SERIAL]
        names[at] = (serial << UNIT_BITS) | _unit_of(datasets, holder)
