"""Dealing out whole chains of matches at random, until the test side is full."""

from __future__ import annotations

import numpy as np

from firstseen.errors import InputError
from firstseen.runtime.arrays import Bools, Ints
from firstseen.runtime.phrases import counted

#: The test side may miss its size by this share of all rows, or by this share of itself if less.
_SLACK_OF_ALL, _SLACK_OF_TEST = 0.02, 0.2


class ImpossibleError(InputError):
    """No choice of chains has the asked size."""


def deal(roots: Ints, is_good: Bools, test_size: float, seed: int) -> tuple[Bools, int]:
    """Flag the test side among the good rows, and give the size of the largest chain."""
    sizes = np.bincount(roots[is_good], minlength=roots.size)
    rows, largest = int(sizes.sum()), int(sizes.max(initial=0))
    wanted = max(round(test_size * rows if test_size < 1 else test_size), 1)
    if wanted >= rows:
        raise InputError(
            f"a test side of {wanted:,} leaves none of the {counted(rows, 'row')} for training"
        )
    slack = max(int(min(_SLACK_OF_ALL * rows, _SLACK_OF_TEST * wanted)), 1)
    is_test = choose(sizes, wanted, slack, seed)[roots] & is_good
    test = int(is_test.sum())
    if abs(test - wanted) > slack or not 0 < test < rows:
        raise ImpossibleError(
            f"no split has about {wanted:,} of the {rows:,} rows on the test side: a chain of "
            f"matches joins {largest:,} rows, from row {sizes.argmax()} on, and the nearest size "
            f"is {test:,}; remove the duplicates first, raise --threshold, compare only the "
            "columns that differ, or ask for another size"
        )
    return is_test, largest


def choose(sizes: Ints, wanted: int, slack: int, seed: int) -> Bools:
    """Flag chains at random whose sizes add up to `wanted`, to within `slack` if any can.

    A chain of more than `slack` rows would be much of the test side, so it goes there only if the
    smaller ones are too few.
    """
    # All rows are shuffled, not only roots, so that joining two chains leaves the others in place.
    order = np.random.default_rng(seed).random(sizes.size).argsort()
    order = order[sizes[order] > 0]
    small, large = order[sizes[order] <= slack], order[sizes[order] > slack]
    is_chosen = np.zeros(sizes.size, np.bool_)
    lacking = wanted - int(sizes[small].sum())
    is_chosen[large[_adding_up(sizes[large].tolist(), lacking, wanted)]] = True
    room = wanted - int(sizes[is_chosen].sum())
    while (small := small[sizes[small] <= room]).size:
        count = sizes[small].cumsum().searchsorted(room, "right")
        is_chosen[small[:count]] = True
        room, small = room - int(sizes[small[:count]].sum()), small[count:]
    return is_chosen


def _adding_up(sizes: list[int], least: int, most: int) -> list[int]:
    """Indexes of sizes whose sum is the lowest from `least` to `most`, or else the nearest."""
    # For each sum: the index of the size with which it was first reached, or -1.
    reached_by = np.full(2 * most + 1, -1)
    reached_by[0] = len(sizes)
    for index, size in enumerate(sizes if least > 0 else ()):
        is_new = (reached_by[:-size] >= 0) & (reached_by[size:] < 0)
        reached_by[size:][is_new] = index
    sums = np.flatnonzero(reached_by >= 0)
    total, indexes = sums[np.maximum(least - sums, sums - most).clip(0).argmin()], []
    while total:
        indexes.append(int(reached_by[total]))
        total -= sizes[indexes[-1]]
    return indexes
