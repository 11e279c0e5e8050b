"""The `--keep-by` order: a stable sort of rows by sort key, and its inverse.

Sort keys are bytes that ascend in the wanted order. Ties keep the order of the rows.

A sorted sample cuts the order into bins of about equal size. Each chunk of rows is dealt into those
bins, and then each bin is sorted by itself. An *entry* is a row's number beside its key's first
bytes, so that most comparisons never fetch a key.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba import int64, uint8, uint64

from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import Blank, Mapped
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads, writes
from firstseen.runtime.tasks import Task, advance
from firstseen.runtime.workspace import Room, Shuffle, Workspace

_PREFIX_BYTES = 8
_PREFIX, _ROW = range(2)
#: With so many samples for each, bins differ in size by about an eighth.
_SAMPLES_PER_BIN = 64


def ordered(run: Run, keys: Path, units: Blank) -> Path:
    """Fill in the units file's `order`. Gives a scratch file with its inverse, `positions`."""
    chunks = run.chunks(_opened(keys)[0].size - 1)
    splitters = run.one("order", _splitters, run.room, keys, len(chunks))
    bins = Shuffle(run.new_path("bins"), chunks, len(chunks), rows=np.int64)
    rows, unit_counts = np.sum(run.each("order", chunks, _deal, keys, units, splitters, bins), 0)
    firsts = unit_counts.cumsum() - unit_counts
    tasks = [
        Task(_sort_bin, run.room, keys, units, bins, number, rows[number], firsts[number])
        for number in range(bins.bins)
    ]
    run.engine.run("order", tasks)
    disk.remove(bins.path)
    return inverted(run, partial(_order_in, units.path), int(unit_counts.sum()))


def _opened(keys: Path) -> tuple[Ints, Bytes]:
    file = Mapped(keys)
    return file["sort_key_starts"], file["sort_key_bytes"]


def _order_in(path: Path) -> Ints:
    return Mapped(path)["order"]


def _splitters(room: Room, keys: Path, bins: int) -> Ints:
    """The first entry of each bin but the first."""
    opened = _opened(keys)
    if bins == 1:
        return np.empty((0, 2), np.int64)
    # Evenly spaced rows could fall in step with a pattern in the keys.
    sample = np.random.default_rng(0).integers(opened[0].size - 1, size=bins * _SAMPLES_PER_BIN)
    entries = _sorted_entries(opened, np.sort(sample), Workspace(room))
    return entries[_SAMPLES_PER_BIN::_SAMPLES_PER_BIN].copy()


def _deal(keys: Path, units: Blank, splitters: Ints, bins: Shuffle, chunk: range) -> Ints:
    """Deal a chunk's rows into the bins. Gives how many rows, and how many units, each has got."""
    opened, rows = _opened(keys), np.arange(chunk.start, chunk.stop)
    entries, numbers = np.empty((rows.size, 2), np.int64), np.empty(rows.size, np.int64)
    _list_entries(*opened, rows, entries)
    _find_bins(*opened, entries, splitters, numbers)
    row_counts = unit_counts = bins.deal(chunk, numbers, rows=rows)
    if (unit_starts := _unit_starts(units)).size:
        lengths = np.diff(unit_starts[chunk.start : chunk.stop + 1])
        unit_counts = np.bincount(numbers, lengths, bins.bins)
    return np.array([row_counts, unit_counts], np.int64)


def _sort_bin(
    room: Room, keys: Path, units: Blank, bins: Shuffle, number: int, count: int, first: int
) -> None:
    """Write the order of the `count` rows of a bin, from position `first` on."""
    workspace, unit_starts = Workspace(room), _unit_starts(units)
    rows = bins.gathering()("rows", number, workspace.array(count, np.int64))
    rows[:] = _sorted_entries(_opened(keys), rows, workspace)[:, _ROW]
    order = rows
    if unit_starts.size:
        order = workspace.array(int((unit_starts[rows + 1] - unit_starts[rows]).sum()), np.int64)
        _list_units(rows, unit_starts, order)
    with units.filling() as put:
        put("order", int(first), order)


def _unit_starts(units: Blank) -> Ints:
    """Each row's first unit, or nothing if each row is one unit."""
    has_spans = "unit_starts" in units.names
    return Mapped(units.path)["unit_starts"] if has_spans else np.empty(0, np.int64)


def _sorted_entries(keys: tuple[Ints, Bytes], rows: Ints, workspace: Workspace) -> Ints:
    """A merge sort."""
    entries: Ints
    entries, spare = workspace.array(4 * rows.size, np.int64).reshape(2, rows.size, 2)
    _list_entries(*keys, rows, entries)
    for level in range(max(rows.size - 1, 0).bit_length()):
        _merge_runs(*keys, entries, 1 << level, spare)
        entries, spare = spare, entries
        advance()
    return entries


def inverted(run: Run, order: Callable[[], Ints], count: int) -> Path:
    """A scratch file with `positions`, the inverse of the order of `count` units."""
    chunks = run.chunks(count)
    bins = Shuffle(run.new_path("bins"), chunks, len(chunks), units=np.int64, positions=np.int64)
    inverse = Blank(run.new_path("positions"), {"positions": (np.int64, (count,))})
    step = max(len(chunks[0]), 1)
    run.each("order", chunks, _deal_positions, order, bins, step)
    run.each("order", chunks, _place_positions, inverse, bins, step)
    disk.remove(bins.path)
    return inverse.path


def _deal_positions(order: Callable[[], Ints], bins: Shuffle, step: int, chunk: range) -> None:
    units = order()[chunk.start : chunk.stop]
    bins.deal(chunk, units // step, units=units, positions=np.arange(chunk.start, chunk.stop))


def _place_positions(inverse: Blank, bins: Shuffle, step: int, chunk: range) -> None:
    take, (units, dealt, placed) = bins.gathering(), np.empty((3, len(chunk)), np.int64)
    take("units", chunk.start // step, units)
    placed[units - chunk.start] = take("positions", chunk.start // step, dealt)
    with inverse.filling() as put:
        put("positions", chunk.start, placed)


@kernel(reads(int64), reads(uint8), reads(int64), writes(int64, 2))
def _list_entries(starts: Ints, data: Bytes, rows: Ints, entries: Ints) -> None:
    for entry, row in enumerate(rows):
        prefix = uint64(0)
        for at in range(starts[row], starts[row] + _PREFIX_BYTES):
            prefix = (prefix << 8) | uint64(data[at] if at < starts[row + 1] else 0)
        prefix ^= uint64(1 << 63)  # So that it sorts the same as a signed number.
        entries[entry, _PREFIX], entries[entry, _ROW] = int64(prefix), row


@helper
def _difference(starts: Ints, data: Bytes, row: int, other: int) -> Any:
    """Negative, zero or positive as one row's key is below, equal to or above the other's."""
    length, other_length = starts[row + 1] - starts[row], starts[other + 1] - starts[other]
    for at in range(_PREFIX_BYTES, min(length, other_length)):
        byte, other_byte = data[starts[row] + at], data[starts[other] + at]
        if byte != other_byte:
            return -1 if byte < other_byte else 1
    return length - other_length


@kernel(reads(int64), reads(uint8), reads(int64, 2), int64, writes(int64, 2))
def _merge_runs(starts: Ints, data: Bytes, entries: Ints, width: int, merged: Ints) -> None:
    """Merge sorted runs of `width` entries in pairs."""
    count = entries.shape[0]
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
                from_right = _difference(starts, data, right_row, left_row) < 0
            taken = right if from_right else left
            merged[at, _PREFIX], merged[at, _ROW] = entries[taken, _PREFIX], entries[taken, _ROW]
            left, right = left + (not from_right), right + from_right


@kernel(reads(int64), reads(uint8), reads(int64, 2), reads(int64, 2), writes(int64))
def _find_bins(starts: Ints, data: Bytes, entries: Ints, splitters: Ints, bins: Ints) -> None:
    """Count the splitters that come before each entry or equal it, by a binary search."""
    for entry in range(entries.shape[0]):
        prefix, row = entries[entry, _PREFIX], entries[entry, _ROW]
        low, high = 0, splitters.shape[0]
        while low < high:
            middle = (low + high) >> 1
            other_prefix, other = splitters[middle, _PREFIX], splitters[middle, _ROW]
            is_before = prefix < other_prefix
            if prefix == other_prefix:
                difference = _difference(starts, data, row, other)
                is_before = difference < 0 or (difference == 0 and row < other)
            low, high = (low, middle) if is_before else (middle + 1, high)
        bins[entry] = low


@kernel(reads(int64), reads(int64), writes(int64))
def _list_units(rows: Ints, unit_starts: Ints, units: Ints) -> None:
    count = 0
    for row in rows:
        for unit in range(unit_starts[row], unit_starts[row + 1]):
            units[count] = unit
            count += 1
