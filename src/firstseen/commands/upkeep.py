"""Protecting datasets, changing their priority, and compacting segments."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from firstseen.commands.common import admission
from firstseen.commands.common.outputs import (
    unmark_outdated,
)
from firstseen.commands.reports import CompactReport, PrioritizeReport
from firstseen.errors import FirstseenError
from firstseen.methods.settings import Choice
from firstseen.pipeline.indexing.sort import merge_segments
from firstseen.pipeline.run import Run, open_run
from firstseen.runtime.resources import Resources
from firstseen.store import compaction, folder, history
from firstseen.store.folder import LockedIndex
from firstseen.store.snapshot import Snapshot


def set_protected(root: Path, tag: str, protected: bool, resources: Resources) -> None:
    """Keep a dataset in a segment of its own, taking it out of a merged one; or stop doing so."""
    operation = "protect" if protected else "unprotect"
    with folder.locked(root, f"{operation} {tag!r}") as locked:
        dataset = locked.manifest.require(tag)
        with open_run(locked, resources) as run:
            if dataset.protected != protected:
                locked.commit(locked.manifest.updated(replace(dataset, protected=protected)))
                history.record(root, operation, tag)
            if protected:
                merge_segments(run, locked, compaction.tiered)


def prioritize(root: Path, tag: str, priority: int, resources: Resources) -> PrioritizeReport:
    """Give a dataset another priority. Those whose predecessors change go stale."""
    admission.check_priority(priority)
    with folder.locked(root, f"prioritize {tag!r}") as locked:
        locked.manifest.require(tag)
        with open_run(locked, resources) as run:
            set_priorities(run, locked, {tag: priority})
        order = tuple(dataset.tag for dataset in locked.manifest.datasets)
        return PrioritizeReport(
            dataset=tag, priority=priority, order=order, stale=locked.manifest.stale_tags()
        )


def set_priority(run: Run, locked: LockedIndex, tag: str, priority: int | None) -> None:
    """Commit a dataset's new priority, if one is given."""
    if priority is not None:
        set_priorities(run, locked, {tag: priority})


def set_priorities(run: Run, locked: LockedIndex, priorities: Mapping[str, int]) -> None:
    """Commit datasets' new priorities, all at once. A crash before that changes no order."""
    old = {dataset.tag: dataset.priority for dataset in locked.manifest.datasets}
    if changed := {tag: new for tag, new in priorities.items() if old.get(tag, new) != new}:
        reordered = locked.manifest.prioritized(changed)
        merge_segments(run, locked, compaction.before_reordering(reordered))
        unmark_outdated(Snapshot(run.root, locked.manifest), reordered)
        locked.commit(locked.manifest.prioritized(changed))
        for tag, priority in changed.items():
            history.record(run.root, "prioritize", tag, priority=priority)


def merge_after_ingest(run: Run, locked: LockedIndex) -> list[str]:
    """Do the merges that are due. The ingest is committed, so a failure is only a warning."""
    try:
        merge_segments(run, locked, compaction.tiered)
    except (FirstseenError, OSError, MemoryError) as error:
        cause = str(error) or type(error).__name__
        return [
            f"the ingest is complete, but merging segments after it failed: {cause}. "
            "`firstseen compact` tries again"
        ]
    return []


def compact(root: Path, full: bool, fanout: int | None, resources: Resources) -> CompactReport:
    """Do the merges that are due and reclaim withdrawn datasets' space, or merge everything."""
    with folder.locked(root, "compact") as locked:
        before, bytes_before = locked.manifest, folder.bytes_on_disk(root)
        settings = Choice(None, None, {"fanout": fanout}).for_index(before.settings)
        with open_run(locked, resources) as run:
            locked.commit(replace(before, settings=settings))
            policy = compaction.full if full else compaction.reclaiming
            merges = merge_segments(run, locked, policy)
        history.record(root, "compact", merges=merges)
        return CompactReport(
            merges=merges,
            segments_before=len(before.segments),
            segments_after=len(locked.manifest.segments),
            bytes_before=bytes_before,
            bytes_after=locked.manifest.size,
        )
