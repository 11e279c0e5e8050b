"""The `--keep-by` order: a stable merge sort of rows by sort key, in bounded memory.

A sort key's first byte is its class (number, string, null). Descending order reverses the values
within each class, and leaves the classes and the ties as they are.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numba import boolean, int64, uint8, uint64

from firstseen.runtime import arrayfile
from firstseen.runtime.arrayfile import Blank, Mapped
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, writes
from firstseen.runtime.tasks import advance
from firstseen.runtime.workspace import Room, Workspace

_PREFIX_BYTES = 8
_PREFIX, _ROW = range(2)


def order_units(room: Room, keys: Path, descending: bool, units: Blank, positions: Path) -> None:
    """Fill in the units file's `order`, and write its inverse to `positions`."""
    workspace, scratch, lasting = Workspace(room), Mapped(keys), Mapped(units.path)
    starts, data = scratch["sort_key_starts"], scratch["sort_key_bytes"]
    rows, count = starts.size - 1, lasting["order"].size
    entries, spare = workspace.array(4 * rows, np.int64).reshape(2, rows, 2)
    _list_entries(starts, data, descending, entries)
    for level in range(max(rows - 1, 0).bit_length()):
        _merge_runs(starts, data, descending, entries, 1 << level, spare)
        entries, spare = spare, entries
        advance()
    order, inverse = workspace.array(2 * count, np.int64).reshape(2, count)
    unit_starts = lasting["unit_starts"] if "unit_starts" in lasting else np.empty(0, np.int64)
    _spread(entries, unit_starts, order, inverse)
    with units.filling() as put:
        put("order", 0, order)
    arrayfile.save(positions, {"positions": inverse})


@kernel(reads(int64), reads(uint8), boolean, writes(int64, 2))
def _list_entries(starts: Ints, data: Bytes, descending: bool, entries: Ints) -> None:
    """Pair each row with its key's first bytes, so that most comparisons never fetch a key."""
    for row in range(entries.shape[0]):
        prefix = uint64(0)
        for at in range(starts[row], starts[row] + _PREFIX_BYTES):
            prefix = (prefix << 8) | uint64(data[at] if at < starts[row + 1] else 0)
        if descending:
            prefix ^= uint64(2**56 - 1)  # Every byte but the class.
        entries[row, _PREFIX], entries[row, _ROW] = int64(prefix), row


@helper
def _difference(starts: Ints, data: Bytes, row: int, other: int) -> Any:
    """Negative, zero or positive as one row's key is below, equal to or above the other's."""
    length, other_length = starts[row + 1] - starts[row], starts[other + 1] - starts[other]
    for at in range(_PREFIX_BYTES, min(length, other_length)):
        byte, other_byte = data[starts[row] + at], data[starts[other] + at]
        if byte != other_byte:
            return -1 if byte < other_byte else 1
    return length - other_length


@kernel(reads(int64), reads(uint8), boolean, reads(int64, 2), int64, writes(int64, 2))
def _merge_runs(
    starts: Ints, data: Bytes, descending: bool, entries: Ints, width: int, merged: Ints
) -> None:
    """Merge sorted runs of `width` entries in pairs."""
    count, direction = entries.shape[0], -1 if descending else 1
    for first in range(0, count, 2 * width):
        middle, end = min(first + width, count), min(first + 2 * width, count)
        left, right = first, middle
        for at in range(first, end):
            if left == middle or right == end:
                from_right = left == middle
            elif entries[left, _PREFIX] != entries[right, _PREFIX]:
                from_right = entries[right, _PREFIX] < entries[left, _PREFIX]
            else:
                right_row, left_row = entries[right, _ROW], entries[left, _ROW]
                from_right = direction * _difference(starts, data, right_row, left_row) < 0
            taken = right if from_right else left
            merged[at, _PREFIX], merged[at, _ROW] = entries[taken, _PREFIX], entries[taken, _ROW]
            left, right = left + (not from_right), right + from_right


@kernel(reads(int64, 2), reads(int64), writes(int64), writes(int64))
def _spread(entries: Ints, unit_starts: Ints, order: Ints, positions: Ints) -> None:
    """List the units of the sorted rows. Without `unit_starts`, each row is one unit."""
    position = 0
    for row in entries[:, _ROW]:
        first, end = (
            (unit_starts[row], unit_starts[row + 1]) if unit_starts.size else (row, row + 1)
        )
        for unit in range(first, end):
            order[position], positions[unit] = unit, position
            position += 1
