"""Kernels on either side of the probe: splitting keys by range, and weighing candidates.

A *holder* is `rank << UNIT_BITS | position`, so that the earliest one is the least.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import boolean, float32, int64, uint8, uint16, uint32, uint64

from firstseen.arrays import Array, Bools, Bytes, Ints, Words
from firstseen.jit import count_ones, helper, kernel, reads, word_at, writes
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK

NOBODY = np.iinfo(np.int64).max
#: Marks a dataset's own first holder of a key that an earlier dataset holds too. It is no
#: candidate, but it says whether the dataset alone would have removed the unit.
SHADOWED = 1 << 62
#: Columns of the table of datasets, which has a row per rank. An address of 0 means no array.
FINGERPRINTS_AT, ORDER_AT, UNITS, SERIAL = range(4)
_LOW_BIT_OF_EACH_SLOT = np.uint64(0x5555555555555555)


@helper
def _mix(key: Any) -> Any:
    """A bijection that spreads any keys evenly, as blocks need. Part of the format."""
    key = (key ^ (key >> 32)) * uint64(0xD6E8FEB86659FD93)
    key = (key ^ (key >> 32)) * uint64(0xD6E8FEB86659FD93)
    return key ^ (key >> 32)


@kernel(reads(uint64, 2), reads(boolean), int64, writes(uint64, 2))
def mix_bands(keys: Words, keyed: Bools, first_band: int, columns: Words) -> None:
    """Copy some bands of the keyed units into the rows of `columns`, mixed."""
    taken = 0
    for unit in range(keys.shape[0]):
        if keyed[unit]:
            for band in range(columns.shape[0]):
                columns[band, uint64(taken)] = _mix(keys[unit, uint64(first_band + band)])
            taken += 1


@kernel(reads(uint64), reads(uint32), int64, writes(int64), writes(uint64), writes(uint32))
def split_by_range(
    keys: Words, units: Array, range_bits: int, starts: Ints, split_keys: Words, split_units: Array
) -> None:
    """A stable counting sort by the keys' top bits. `starts` gets one entry more than ranges."""
    starts[:] = 0
    for key in keys:
        starts[(key >> 1 >> (63 - range_bits)) + uint64(1)] += 1  # Two shifts: 64 at once is none.
    for key_range in range(1, starts.size):
        starts[key_range] += starts[key_range - 1]
    cursors = starts.copy()
    for index in range(keys.size):
        key_range = keys[index] >> 1 >> (63 - range_bits)
        at = uint64(cursors[key_range])
        split_keys[at], split_units[at] = keys[index], units[index]
        cursors[key_range] += 1


@kernel(reads(uint64), writes(uint64))
def distinct(keys: Words, queries: Words) -> int:
    """Copy sorted keys without their repeats, and count them."""
    last = -1
    for index in range(keys.size):
        last += index == 0 or keys[index] != keys[index - 1]
        queries[uint64(last)] = keys[index]
    return last + 1


@kernel(
    *(reads(uint64), reads(int64), reads(int64), int64),
    *(reads(int64), int64, writes(int64), writes(int64, 2)),
)
def list_candidates(
    keys: Words,
    positions: Ints,
    earliest: Ints,
    rank: int,
    order: Ints,
    chunk_bits: int,
    cursors: Ints,
    pairs: Ints,
) -> None:
    """List (unit, holder) for a dataset's sorted postings, by chunk of units.

    `earliest` has the history's first holder for each distinct key. `order` maps positions to
    units, or is empty where they are the same. With no room in `pairs`, `cursors` only counts.
    """
    query, own_first = -1, 0
    for index in range(keys.size):
        is_first = index == 0 or keys[index] != keys[index - 1]
        query += is_first
        own_first = positions[index] if is_first else own_first
        older = earliest[uint64(query)]
        if is_first & (older == NOBODY):
            continue
        unit = order[positions[index]] if order.size else positions[index]
        at = cursors[unit >> chunk_bits]
        cursors[unit >> chunk_bits] = at + (older != NOBODY) + (not is_first)
        if pairs.size:
            own = (rank << UNIT_BITS) | own_first
            if older != NOBODY:
                pairs[at, 0], pairs[at, 1] = unit, older
                at += 1
                own |= SHADOWED
            if not is_first:
                pairs[at, 0], pairs[at, 1] = unit, own


@helper
def _unit_of(datasets: Ints, holder: int) -> Any:
    """The unit at a holder's position, held in bounds even if the order is damaged."""
    rank, position = holder >> UNIT_BITS, holder & UNIT_MASK
    if datasets[rank, ORDER_AT] == 0:
        return position
    unit = word_at(uint64(datasets[rank, ORDER_AT] + 8 * position))
    return int64(min(unit, uint64(datasets[rank, UNITS] - 1)))


@kernel(
    *(reads(int64, 2), int64, reads(uint64, 2), int64, reads(int64, 2), int64, int64),
    *(writes(int64), writes(uint16), writes(uint8)),
)
def weigh(
    pairs: Ints,
    first_unit: int,
    fingerprints: Words,
    rank: int,
    datasets: Ints,
    slots: int,
    slots_to_agree: int,
    matches: Ints,
    agreements: Array,
    within: Bytes,
) -> None:
    """Verify candidates, and keep each unit's earliest that passes.

    The units' own arrays start at `first_unit`. Holders' fingerprints lie in many mapped files, so
    they are read by address.
    """
    words = fingerprints.shape[1]
    for pair in range(pairs.shape[0]):
        unit, holder = uint64(pairs[pair, 0] - first_unit), pairs[pair, 1] & ~SHADOWED
        is_own = holder >> UNIT_BITS == rank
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


@kernel(
    *(reads(int64), reads(uint16), reads(uint8), int64, reads(int64, 2), int64),
    *(writes(int64), writes(int64), writes(float32), writes(boolean)),
)
def list_removals(
    matches: Ints,
    agreements: Array,
    within: Bytes,
    first_unit: int,
    datasets: Ints,
    slots: int,
    removed: Ints,
    removed_matches: Ints,
    similarities: Array,
    removed_within: Bools,
) -> None:
    """List the units that have a match, which from here on is a serial and a unit."""
    at = 0
    for unit in range(matches.size):
        holder = matches[unit]
        if holder != NOBODY:
            removed[at] = first_unit + unit
            serial = datasets[holder >> UNIT_BITS, SERIAL]
            removed_matches[at] = (serial << UNIT_BITS) | _unit_of(datasets, holder)
            # Unrelated 2-bit slots agree a quarter of the time.
            estimate = (4 * agreements[unit] - slots) / (3 * slots)
            similarities[at] = max(estimate, 0.0) if slots else 0.0
            removed_within[at] = within[unit] != 0
            at += 1
