"""Kernels on either side of the probe: splitting keys by range, and listing candidates.

A *holder* is `place << UNIT_BITS | position`: its dataset's place in the manifest, and its own
position in that dataset. So the earliest one is the least.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import boolean, int64, uint32, uint64

from firstseen.runtime.arrays import Array, Bools, Ints, Words
from firstseen.runtime.jit import helper, kernel, reads, writes
from firstseen.store.manifest import UNIT_BITS

NOBODY = np.iinfo(np.int64).max
#: Marks a dataset's own first holder of a key that an earlier dataset holds too. It is no
#: candidate, but it says whether the dataset alone would have removed the unit.
SHADOWED = 1 << 62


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
    reads(uint64),
    reads(int64),
    reads(int64),
    int64,
    int64,
    writes(int64),
    writes(int64, 2),
)
def list_candidates(
    keys: Words,
    positions: Ints,
    earliest: Ints,
    place: int,
    chunk_bits: int,
    cursors: Ints,
    pairs: Ints,
) -> None:
    """List (position, holder) for a dataset's sorted postings, by chunk of positions.

    `earliest` has the history's first holder for each distinct key. With no room in `pairs`,
    `cursors` only counts.
    """
    query, own_first = -1, 0
    for index in range(keys.size):
        is_first = index == 0 or keys[index] != keys[index - 1]
        query += is_first
        own_first = positions[index] if is_first else own_first
        older = earliest[uint64(query)]
        if is_first & (older == NOBODY):
            continue
        position = positions[index]
        at = cursors[position >> chunk_bits]
        cursors[position >> chunk_bits] = at + (older != NOBODY) + (not is_first)
        if pairs.size:
            own = (place << UNIT_BITS) | own_first
            if older != NOBODY:
                pairs[at, 0], pairs[at, 1] = position, older
                at += 1
                own |= SHADOWED
            if not is_first:
                pairs[at, 0], pairs[at, 1] = position, own
