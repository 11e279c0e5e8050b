"""Kernels that choose among candidates. `store.kernels.screen` says what a holder is.

`datasets` is a table with a row per place. Its last row is the dataset that is being decided.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, int64, typeof

from firstseen.methods.sketch.kernels.machine import signed
from firstseen.methods.sketch.templates import ANY
from firstseen.runtime.arrays import Array, Bools, Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, writes
from firstseen.store.kernels.screen import NOBODY, SHADOWED
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK
from firstseen.store.rule.table import (
    FINGERPRINTS_AT,
    MATCH_POSITIONS_AT,
    MATCHES_AT,
    REMOVED,
    REMOVED_AT,
    SERIAL,
    UNITS,
)
from firstseen.store.rule.verifying import (
    NOTHING,
    OBSTACLE_BITS,
    WHOLE,
    Bars,
    agreement,
    entry,
    index_of,
    tolerance_of,
    unit_of,
    verify,
)

#: A pair within one dataset is *deferred* as one integer, so that a plain sort orders pairs by
#: unit. From the top: the unit's index in its chunk, a bit for SHADOWED, the holder's position.
_INDEX_SHIFT = UNIT_BITS + 1
LARGEST_CHUNK = 1 << (63 - _INDEX_SHIFT)
TOLERANCE_BITS = 16

#: Gives an uninitialised array of a length and a type.
Allocate = Callable[[int, Any], Array]


class Verdicts(NamedTuple):
    """For each of some units: its match as a holder, or NOBODY, and how well the two agree."""

    matches: Ints
    agreements: Array
    #: Whether its dataset alone would have removed it.
    within: Bytes
    #: The earliest holder that is similar to it but for a part, above that obstacle; or NOBODY.
    similar: Ints
    #: The tolerance that it has from a row of an earlier dataset's template.
    borrowed: Array

    @classmethod
    def undecided(cls, count: int, allocate: Allocate = np.empty) -> Verdicts:
        types = np.int64, np.uint16, np.uint8, np.int64, np.int16
        verdicts = cls(*(allocate(count, each) for each in types))
        verdicts.matches[:] = verdicts.similar[:] = NOBODY
        verdicts.agreements[:], verdicts.within[:], verdicts.borrowed[:] = 0, 0, ANY
        return verdicts

    def at(self, where: slice | Ints) -> Verdicts:
        arrays: list[Array] = [array[where] for array in self]
        return Verdicts(*arrays)


_VERDICTS, _BARS = typeof(Verdicts.undecided(0)), typeof(Bars(0, 0, 0, 0))


@helper
def _is_zeroed(datasets: Ints, slots: int, holder: int) -> Any:
    """Whether a holder's fingerprint starts with 32 slots of 0, which no text gives."""
    words = (slots + 31) >> 5
    at = datasets[holder >> UNIT_BITS, FINGERPRINTS_AT]
    return slots >= 32 and entry(at, words * unit_of(datasets, holder)) == 0


@helper
def _kept_for(datasets: Ints, places: Ints, holder: int) -> Any:
    """A holder in an earlier dataset if it is kept, or else its match. NOBODY if unknown."""
    place, unit = holder >> UNIT_BITS, unit_of(datasets, holder)
    at = index_of(datasets[place, REMOVED_AT], datasets[place, REMOVED], unit)
    if at < 0:
        return holder
    if datasets[place, MATCHES_AT] == 0:
        return NOBODY
    match = entry(datasets[place, MATCHES_AT], at)
    serial, position = match >> UNIT_BITS, match & UNIT_MASK
    if datasets[place, MATCH_POSITIONS_AT]:
        position = entry(datasets[place, MATCH_POSITIONS_AT], at)
    # Only damage fails these tests. They keep it from becoming an address.
    if not (0 <= serial < places.size and places[serial] >= 0):
        return NOBODY
    if not 0 <= position < datasets[places[serial], UNITS]:
        return NOBODY
    return (places[serial] << UNIT_BITS) | position


@helper
def _settle(verdicts: Verdicts, index: int, holder: int, agreed: int, obstacle: int) -> None:
    """Note what came of verifying a holder that is earlier than a unit's match so far."""
    if obstacle == NOTHING:
        verdicts.matches[index], verdicts.agreements[index] = holder, agreed
    elif obstacle != WHOLE:
        verdicts.similar[index] = min(verdicts.similar[index], holder << OBSTACLE_BITS | obstacle)


@kernel(reads(int64, 2), reads(int64), boolean, _BARS, reads(int64, 2), int64, writes(int64))
def find_lenders(
    datasets: Ints,
    places: Ints,
    follows_matches: bool,
    bars: Bars,
    pairs: Ints,
    first: int,
    best: Ints,
) -> None:
    """For each unit from `first`, find the most similar earlier dataset's candidate with a slot.

    `best` gets their agreement above `TOLERANCE_BITS`, and below them how far the candidate's
    tolerance is from `ANY`. So of two that are as similar, the stricter wins.
    """
    own_place = datasets.shape[0] - 1
    for pair in range(pairs.shape[0]):
        position, holder = pairs[pair, 0], pairs[pair, 1] & ~SHADOWED
        if holder >> UNIT_BITS == own_place:
            continue
        holder = _kept_for(datasets, places, holder) if follows_matches else holder
        tolerance = ANY if holder == NOBODY else tolerance_of(datasets, holder, signed(ANY))
        if tolerance != ANY:
            agreed = agreement(datasets, bars.slots, own_place << UNIT_BITS | position, holder)
            if agreed >= bars.to_lend:
                offer = agreed << TOLERANCE_BITS | ANY - tolerance
                best[position - first] = max(best[position - first], offer)


@kernel(
    reads(int64, 2),
    reads(int64),
    boolean,
    _BARS,
    reads(int64, 2),
    int64,
    _VERDICTS,
    writes(int64),
    writes(int64),
)
def weigh(
    datasets: Ints,
    places: Ints,
    follows_matches: bool,
    bars: Bars,
    pairs: Ints,
    first: int,
    verdicts: Verdicts,
    last_weighed: Ints,
    deferred: Ints,
) -> int:
    """Verify pairs of a position and a holder, and keep each unit's earliest holder that passes.

    The arrays for units start at position `first`. With `follows_matches`, a pair within the
    dataset has to wait until its holder is decided: it goes to `deferred`, whose count is given.
    A negative result is -1 - the place of a dataset whose fingerprints have been zeroed.
    """
    matches, within, borrowed = verdicts.matches, verdicts.within, verdicts.borrowed
    own_place, count = datasets.shape[0] - 1, 0
    for pair in range(pairs.shape[0]):
        position, candidate = pairs[pair, 0], pairs[pair, 1]
        index, unit = position - first, own_place << UNIT_BITS | position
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
        if is_own and not within[index]:
            within[index] = verify(datasets, bars, unit, holder, signed(ANY))[1] == NOTHING
        if holder < matches[index] and not is_shadowed:
            agreed, obstacle = verify(datasets, bars, unit, holder, signed(borrowed[index]))
            if obstacle != NOTHING and _is_zeroed(datasets, bars.slots, holder):
                return int(-1 - (holder >> UNIT_BITS))
            _settle(verdicts, index, holder, agreed, obstacle)
    return count


@kernel(reads(int64, 2), _BARS, reads(int64), int64, _VERDICTS, writes(int64))
def weigh_in_order(
    datasets: Ints, bars: Bars, deferred: Ints, first: int, verdicts: Verdicts, matches_alone: Ints
) -> None:
    """Verify the sorted deferred pairs of the chunk at `first`. Every earlier unit is decided.

    The arrays for units cover the whole dataset. `matches_alone` has the matches that it would
    have with no other dataset, for the units that are `within`.
    """
    matches, within, borrowed = verdicts.matches, verdicts.within, verdicts.borrowed
    own, last_pair = (datasets.shape[0] - 1) << UNIT_BITS, -1
    for pair in deferred:
        if pair == last_pair:
            continue
        last_pair = pair
        position, held_at = first + (pair >> _INDEX_SHIFT), pair & UNIT_MASK
        kept = matches_alone[held_at] if within[held_at] else own | held_at
        is_earlier = not within[position] or kept < matches_alone[position]
        if is_earlier and verify(datasets, bars, own | position, kept, signed(ANY))[1] == NOTHING:
            within[position], matches_alone[position] = 1, kept

        is_shadowed = (pair >> UNIT_BITS) & 1
        kept = own | held_at if matches[held_at] == NOBODY else matches[held_at]
        if not is_shadowed and kept < matches[position]:
            tolerance = signed(borrowed[position])
            agreed, obstacle = verify(datasets, bars, own | position, kept, tolerance)
            _settle(verdicts, position, kept, agreed, obstacle)


@kernel(reads(int64, 2), _BARS, reads(int64, 2), writes(boolean))
def verify_pairs(datasets: Ints, bars: Bars, pairs: Ints, passes: Bools) -> None:
    """Verify pairs of a later and an earlier position in the last dataset, as if it were alone."""
    own = (datasets.shape[0] - 1) << UNIT_BITS
    for pair in range(pairs.shape[0]):
        later, earlier = own | pairs[pair, 0], own | pairs[pair, 1]
        passes[pair] = verify(datasets, bars, later, earlier, signed(ANY))[1] == NOTHING


@kernel(reads(int64, 2), reads(int64), writes(int64))
def name_holders(datasets: Ints, holders: Ints, names: Ints) -> None:
    """Give holders the names that outlast a change of order: a serial and a unit."""
    for at, holder in enumerate(holders):
        serial = datasets[holder >> UNIT_BITS, SERIAL]
        names[at] = (serial << UNIT_BITS) | unit_of(datasets, holder)
