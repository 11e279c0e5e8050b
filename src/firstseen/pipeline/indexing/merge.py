"""The merge stage: rewrite segments as a compaction policy says."""

from __future__ import annotations

import numpy as np

from firstseen.methods.settings import stored_bands
from firstseen.pipeline.run import Run
from firstseen.runtime.tasks import Task
from firstseen.store import building, history
from firstseen.store.compaction import Part, Policy
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Segment
from firstseen.store.segment import Geometry, SegmentBuilder
from firstseen.store.snapshot import Snapshot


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
