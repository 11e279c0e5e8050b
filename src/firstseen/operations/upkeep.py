"""Protecting datasets and compacting segments. Neither changes a decision."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from firstseen.engine import Resources
from firstseen.reports import CompactReport
from firstseen.settings import Choice
from firstseen.stages.merge import merge_segments
from firstseen.stages.run import open_run
from firstseen.store import compaction, folder, history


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
