"""Tasks that write segments: from a release's keys, or by merging other segments."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstseen.errors import damaged
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Array, Ints, Words
from firstseen.runtime.tasks import advance, windows
from firstseen.runtime.workspace import Room, Shuffle, Workspace
from firstseen.store.kernels import screen as screen_kernels
from firstseen.store.manifest import Member, Segment
from firstseen.store.segment import KeySpan, Renumbering, SegmentBuilder, SegmentReader
from firstseen.store.snapshot import Snapshot

#: Keys come a row per unit. Taking several bands at a time uses more of each cache line.
BANDS_PER_PASS = 4
#: `keys` of shape (units, bands), and `keyed`, which says who has any: in an array file or at hand.
KeySource = Path | dict[str, Array]


def _opened(source: KeySource) -> Mapped | dict[str, Array]:
    return Mapped(source) if isinstance(source, Path) else source


def mixed(keys: Words) -> Words:
    """Keys of shape (units, bands) as segments hold them, with shape (bands, units)."""
    columns = np.empty(keys.shape[::-1], np.uint64)
    screen_kernels.mix_bands(keys, np.ones(len(keys), np.bool_), 0, columns)
    return columns


def spill_chunk(room: Room, source: KeySource, chunk: range, spills: Sequence[Shuffle]) -> Ints:
    """Split a chunk of units' keys by key range, into a spill for each band. Gives the counts."""
    arrays = _opened(source)
    keys, keyed = (arrays[name][chunk.start : chunk.stop] for name in ("keys", "keyed"))
    workspace, bands, ranges = Workspace(room), len(spills), spills[0].bins
    units = np.flatnonzero(keyed).astype(np.uint32)
    split_keys = workspace.array(units.size, np.uint64)
    split_units = workspace.array(units.size, np.uint32)
    starts = np.empty((bands, ranges + 1), np.int64)
    first_unit = number_type(chunk.stop)(chunk.start)
    width = min(BANDS_PER_PASS, bands)
    all_columns = workspace.array(width * units.size, np.uint64).reshape(width, units.size)
    for first in range(0, bands, width):
        columns = all_columns[: bands - first]
        screen_kernels.mix_bands(keys, keyed, first, columns)
        for band, column in enumerate(columns, first):
            screen_kernels.split_by_range(
                column, units, ranges.bit_length() - 1, starts[band], split_keys, split_units
            )
            spills[band].put(chunk, starts[band], keys=split_keys, units=first_unit + split_units)
            advance()
    return np.diff(starts)


def number_type(units: int) -> type[np.uint32] | type[np.int64]:
    """The type in which a spill holds the numbers of so many units."""
    return np.uint32 if units <= 1 << 32 else np.int64


def build_from_keys(
    room: Room,
    builder: SegmentBuilder,
    source: KeySource,
    positions_path: Path | None,
    bands: range,
) -> list[int]:
    """Write some bands of a dataset that has one block in each, and so needs no spills."""
    arrays, workspace = _opened(source), Workspace(room)
    units = np.flatnonzero(arrays["keyed"])
    numbers = Mapped(positions_path)["positions"][units] if positions_path else units
    columns = workspace.array(len(bands) * units.size, np.uint64)
    columns = columns.reshape(len(bands), units.size)
    screen_kernels.mix_bands(arrays["keys"], arrays["keyed"], bands.start, columns)
    return [
        builder.write_block(band, 0, keys, numbers, workspace)
        for band, keys in zip(bands, columns, strict=True)
    ]


def build_from_spill(
    room: Room,
    builder: SegmentBuilder,
    spill: Shuffle,
    positions_path: Path | None,
    band: int,
    span: KeySpan,
) -> list[int]:
    """Write one span of a new dataset's segment, from its band's spill."""
    take = spill.gathering()
    positions = Mapped(positions_path)["positions"] if positions_path else None

    def gather(key_range: KeySpan, keys: Words, numbers: Ints) -> None:
        take("keys", key_range.number, keys)
        take("units", key_range.number, numbers)
        if positions is not None:
            for window in windows(numbers.size):
                numbers[window] = positions[numbers[window]]

    return builder.write(band, span, gather, Workspace(room))


class MergeSources(NamedTuple):
    """The segments to read, and which of their members to take."""

    snapshot: Snapshot
    inputs: tuple[Segment, ...]
    members: tuple[Member, ...]

    def open(self) -> list[tuple[SegmentReader, Renumbering]]:
        firsts = accumulate((member.units for member in self.members), initial=0)
        numbers = {m.serial: first for m, first in zip(self.members, firsts, strict=False)}
        return [
            (SegmentReader(self.snapshot, segment), Renumbering.of(segment.members, numbers))
            for segment in self.inputs
            if any(member.serial in numbers for member in segment.members)
        ]


def count_for_merge(sources: MergeSources, range_bits: int, band: int, span: KeySpan) -> list[int]:
    """How many postings each key range of one span of the merged segment will have."""
    opened = sources.open()
    return [
        sum(reader.count(band, KeySpan(key_range, range_bits), kept) for reader, kept in opened)
        for key_range in span.ranges(range_bits)
    ]


def build_from_segments(
    room: Room, builder: SegmentBuilder, sources: MergeSources, band: int, span: KeySpan
) -> list[int]:
    """Write one span of a merged segment."""
    opened = sources.open()

    def gather(key_range: KeySpan, keys: Words, numbers: Ints) -> None:
        found = 0
        for reader, kept in opened:
            found += reader.read(band, key_range, kept, keys[found:], numbers[found:])
        if found != keys.size:
            raise damaged(opened[0][0].path, "it or a segment merged with it has wrong counts")

    return builder.write(band, span, gather, Workspace(room))
