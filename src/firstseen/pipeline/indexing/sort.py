"""The stages that build segments: sorting a new dataset's keys, and merging older segments."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from firstseen.methods.settings import stored_bands
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.tasks import Task
from firstseen.runtime.workspace import Shuffle
from firstseen.store import building, history
from firstseen.store.compaction import Part, Policy
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Member, Segment
from firstseen.store.segment import Geometry, SegmentBuilder
from firstseen.store.snapshot import Snapshot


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
    chunks, number_type = run.chunks(member.units), building.number_type(member.units)
    spills = [
        Shuffle(run.new_path("spill"), chunks, 1 << range_bits, keys=np.uint64, units=number_type)
        for _ in range(bands)
    ]
    tasks = [Task(building.spill_chunk, run.room, keys, chunk, spills) for chunk in chunks]
    counts = sum(run.engine.run("split", tasks), np.zeros((bands, 1 << range_bits), np.int64))

    builder = SegmentBuilder(run.new_path("segment"), (member,), counts)
    sorts = [
        Task(building.build_from_spill, run.room, builder, spills[band], positions, band, span)
        for band, span in run.spans(member.units, bands, range_bits)
    ]
    checksums = run.engine.run("sort", sorts)
    for spill in spills:
        disk.remove(spill.path)
    return builder, checksums


def merge_segments(run: Run, locked: LockedIndex, policy: Policy) -> int:
    """Carry out a policy's merges, each as a commit of its own, and count them."""
    merges = 0
    while merge := policy(locked.manifest):
        run.prepare()
        snapshot = Snapshot(run.root, locked.manifest)
        written = tuple(_merge(run, snapshot, merge.inputs, part) for part in merge.parts)
        locked.commit(locked.manifest.merged(merge.inputs, written))
        locked.sweep()
        units = sum(segment.units for segment in written)
        history.record(run.root, "merge", segments=len(merge.inputs), units=units)
        merges += 1
    return merges


def _merge(run: Run, snapshot: Snapshot, inputs: tuple[Segment, ...], part: Part) -> Segment:
    sources = building.MergeSources(snapshot, inputs, part.members)
    units, bands = sum(member.units for member in part.members), stored_bands(snapshot.settings)
    range_bits = Geometry.for_units(units).range_bits
    spans = run.spans(units, bands, range_bits)
    counts = run.engine.run(
        "plan merge", [Task(building.count_for_merge, sources, range_bits, *span) for span in spans]
    )
    table = np.array(counts, np.int64).reshape(bands, -1)
    builder = SegmentBuilder(run.new_path("segment"), part.members, table)
    checksums = run.engine.run(
        "merge",
        [Task(building.build_from_segments, run.room, builder, sources, *span) for span in spans],
    )
    return Segment(builder.finish(run.root, checksums), part.level, part.members)
