"""The index stages: build a dataset's segment, screen and decide it, and merge segments."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from firstseen import disk
from firstseen.engine import Task
from firstseen.settings import stored_bands
from firstseen.stages.run import Run
from firstseen.store import building, history, screening
from firstseen.store.compaction import Part, Policy
from firstseen.store.folder import Writer
from firstseen.store.manifest import Dataset, File, Member, Segment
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
    shared = run.room, builder, keys, positions
    tasks = [
        Task(building.build_from_keys, *shared, range(first, min(first + step, bands)))
        for first in range(0, bands, step)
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
    shared = run.room, builder, [(chunk.start, path) for chunk, path in spills], positions
    spans = run.spans(member.units, bands, range_bits)
    checksums = run.engine.run(
        "sort", [Task(building.build_from_spills, *shared, *span) for span in spans]
    )
    for _, path in spills:
        disk.remove(path)
    return builder, checksums


def decide(run: Run, snapshot: Snapshot, dataset: Dataset) -> File:
    """Apply the rule to a dataset of the snapshot, from the index alone. Gives its removals."""
    chunk_bits, chunks = run.chunks(dataset.units)
    shared = run.room, snapshot, dataset, chunk_bits
    earlier = sum(d.units for d in snapshot.manifest.datasets if d.rank < dataset.rank)
    groups = run.span_groups(dataset.units, stored_bands(snapshot.settings), earlier)
    candidates = [run.new_path("candidates") for _ in groups]
    screens = [
        Task(screening.screen_spans, *shared, spans, path)
        for spans, path in zip(groups, candidates, strict=True)
    ]
    run.engine.run("screen", screens)

    parts = [run.new_path("decided") for _ in chunks]
    decisions = [
        Task(screening.decide_chunk, *shared, candidates, chunk, path, size=len(chunk))
        for chunk, path in zip(chunks, parts, strict=True)
    ]
    run.engine.run("decide", decisions)
    removals = run.one("decide", screening.join_removals, run.root, parts, run.new_path("removals"))
    for path in candidates + parts:
        disk.remove(path)
    return removals


def compact(run: Run, writer: Writer, policy: Policy) -> int:
    """Carry out a policy's merges, each as a commit of its own, and count them."""
    merges = 0
    while merge := policy(writer.manifest):
        run.prepare()
        snapshot = Snapshot(run.root, writer.manifest)
        written = tuple(_merge(run, snapshot, merge.inputs, part) for part in merge.parts)
        writer.commit(writer.manifest.merged(merge.inputs, written))
        writer.sweep()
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
