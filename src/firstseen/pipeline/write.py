"""The write stage: each input file again, without what was removed from it, and the log."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from firstseen import corpus
from firstseen.corpus import Copy, Edit, Reading, Shelf, Source
from firstseen.pipeline.checksum import changed, check_unchanged
from firstseen.pipeline.indexing.annotate import Annotations
from firstseen.pipeline.output.folders import Sink
from firstseen.pipeline.output.publishing import Output, Staged
from firstseen.pipeline.run import Run
from firstseen.runtime.tasks import advance
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


def stage_cleaned(
    run: Run,
    snapshot: Snapshot,
    dataset: Dataset,
    output: Output,
    files: Mapping[int, Source],
    annotations: Annotations | None = None,
) -> list[Staged]:
    """Stage the cleaned copies of some of a dataset's files, given by their numbers.

    Each must have had the recorded digest at a time when it had the stamp that it has here.
    With `annotations`, those say what becomes of each row.
    """
    sources = load_sources(snapshot, dataset)
    first_rows = sources.first_rows()
    tasks = [
        output.task(
            source.path,
            _rewrite,
            snapshot,
            dataset,
            annotations,
            sources.reading,
            run.copies.of(source),
            range(first_rows[number], first_rows[number + 1]),
            run.shelf,
            run.scratch,
            size=source.size,
        )
        for number, source in files.items()
    ]
    return run.engine.run("write", tasks, in_bytes=True)


def _rewrite(
    sink: Sink,
    snapshot: Snapshot,
    dataset: Dataset,
    annotations: Annotations | None,
    reading: Reading,
    copy: Copy,
    rows: range,
    shelf: Shelf,
    scratch: Path,
) -> None:
    source, decisions = copy.source, annotations or Decisions(snapshot, dataset)

    def edit(first_row: int, count: int) -> Edit:
        if first_row + count > len(rows):
            raise changed(source)
        advance(documents=count)
        return decisions.edit(rows.start + first_row, count)

    if corpus.is_local(source.url):  # At a store, this early warning would cost a request.
        check_unchanged(source)
    with copy.in_use():
        seen = corpus.rewrite(
            source,
            sink,
            edit,
            reading,
            on_bytes=advance,
            shelf=shelf,
            scratch=scratch,
        )
    copy.discard()
    check_unchanged(source)
    if seen != len(rows):
        raise changed(source)
