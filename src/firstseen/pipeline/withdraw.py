"""Withdrawing a dataset. The commit needs no kernel, so heavier modules load only after it."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

from firstseen.engine import Resources, open_engine
from firstseen.reports import WithdrawReport
from firstseen.store import compaction, folder, history


def withdraw(
    root: Path, tag: str, lazy: bool, purge_output: bool, resources: Resources
) -> WithdrawReport:
    """Forget a dataset in one manifest write. Its own files need not be intact."""
    with folder.writing(root, f"withdraw {tag!r}") as writer, ExitStack() as stack:
        before, dataset = writer.manifest, writer.manifest.require(tag)
        output = None
        if purge_output and dataset.output:
            from firstseen.pipeline.output import output_of
            from firstseen.store.snapshot import Snapshot

            output = output_of(Snapshot(root, before), dataset)
        if output or not lazy:
            engine = stack.enter_context(open_engine(resources))

        writer.commit(before.withdrawn(dataset.rank))
        history.record(root, "withdraw", tag, documents=dataset.counts.documents)

        # Only now: an index must never block documents that are in no output.
        purged, spared = output.purge(engine) if output else (0, [])
        if not lazy:
            from firstseen.pipeline import indexing
            from firstseen.pipeline.run import Run

            with writer.working():
                run = Run(engine, root, writer.attempt)
                indexing.compact(run, writer, compaction.without(dataset.serial))
        return WithdrawReport(
            dataset=tag,
            documents=dataset.counts.documents,
            reclaimed_bytes=0 if lazy else before.size - writer.manifest.size,
            purged_files=purged,
            spared_files=tuple(spared),
            stale=writer.manifest.stale_tags(),
        )
