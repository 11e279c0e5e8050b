"""Protecting datasets and compacting segments. Neither changes a decision."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from firstseen.engine import Resources, open_engine
from firstseen.reports import CompactReport
from firstseen.settings import reconcile
from firstseen.stages import indexing
from firstseen.stages.run import Run
from firstseen.store import compaction, folder, history


def set_protected(root: Path, tag: str, protected: bool, resources: Resources) -> None:
    """Keep a dataset in a segment of its own, taking it out of a merged one; or stop doing so."""
    operation = "protect" if protected else "unprotect"
    with folder.writing(root, f"{operation} {tag!r}") as writer:
        dataset = writer.manifest.require(tag)
        with open_engine(resources) as engine, writer.working():
            if dataset.protected != protected:
                writer.commit(writer.manifest.updated(replace(dataset, protected=protected)))
                history.record(root, operation, tag)
            if protected:
                indexing.compact(Run(engine, root, writer.attempt), writer, compaction.tiered)


def compact(root: Path, full: bool, fanout: int | None, resources: Resources) -> CompactReport:
    """Do the merges that are due and reclaim withdrawn datasets' space, or merge everything."""
    with folder.writing(root, "compact") as writer:
        before, bytes_before = writer.manifest, folder.bytes_on_disk(root)
        settings = reconcile(before.settings, None, {"fanout": fanout})
        with open_engine(resources) as engine, writer.working():
            writer.commit(replace(before, settings=settings))
            policy = compaction.full if full else compaction.reclaiming
            merges = indexing.compact(Run(engine, root, writer.attempt), writer, policy)
        history.record(root, "compact", merges=merges)
        return CompactReport(
            merges=merges,
            segments_before=len(before.segments),
            segments_after=len(writer.manifest.segments),
            bytes_before=bytes_before,
            bytes_after=writer.manifest.size,
        )
