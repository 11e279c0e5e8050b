"""The split and sort stages: build a new dataset's segment from its keys."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.tasks import Task
from firstseen.store import building
from firstseen.store.manifest import Member, Segment
from firstseen.store.segment import Geometry, SegmentBuilder


def build_segment(
    run: Run,
    member: Member,
    bands: int,
    keyed: int,
    keys: building.KeySource,
    positions: Path | None = None,
) -> Segment:
    """Sort the keys of a new dataset's `keyed` units, numbering them by `positions` if given."""
    if Geometry.for_units(member.units).range_bits:
        builder, checksums = _build_by_range(run, member, bands, keys, positions)
    else:
        builder = SegmentBuilder(run.new_path("segment"), (member,), np.full((bands, 1), keyed))
        checksums = _build_directly(run, builder, bands, keys, positions)
    return Segment(builder.finish(run.root, checksums), 0, (member,))


def _build_directly(
    run: Run, builder: SegmentBuilder, bands: int, keys: building.KeySource, positions: Path | None
) -> list[list[int]]:
    step = min(building.BANDS_PER_PASS, -(-bands // run.engine.workers))
    groups = [range(first, min(first + step, bands)) for first in range(0, bands, step)]
    tasks = [
        Task(building.build_from_keys, run.room, builder, keys, positions, group)
        for group in groups
    ]
    return run.engine.run("sort", tasks)


def _build_by_range(
    run: Run, member: Member, bands: int, keys: building.KeySource, positions: Path | None
) -> tuple[SegmentBuilder, list[list[int]]]:
    range_bits = Geometry.for_units(member.units).range_bits
    spills = [(chunk, run.new_path("spill")) for chunk in run.chunks(member.units)[1]]
    tasks = [
        Task(building.spill_chunk, run.room, keys, chunk, range_bits, path, size=len(chunk))
        for chunk, path in spills
    ]
    counts = sum(run.engine.run("split", tasks), np.zeros((bands, 1 << range_bits), np.int64))

    builder = SegmentBuilder(run.new_path("segment"), (member,), counts)
    parts = [(chunk.start, path) for chunk, path in spills]
    sorts = [
        Task(building.build_from_spills, run.room, builder, parts, positions, band, span)
        for band, span in run.spans(member.units, bands, range_bits)
    ]
    checksums = run.engine.run("sort", sorts)
    for _, path in spills:
        disk.remove(path)
    return builder, checksums
