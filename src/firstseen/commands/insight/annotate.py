"""Annotate: a dataset's input files again, with each row's fate and cluster as three columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from firstseen.commands.common.outputs import (
    find_sources,
    reader_of,
)
from firstseen.commands.insight.view import View, open_view
from firstseen.commands.reports import Figures, figures
from firstseen.errors import DatasetError, InputError
from firstseen.pipeline.deliver import Delivery
from firstseen.pipeline.edits import cleanings_of
from firstseen.pipeline.indexing.annotate import annotations_of, check_method
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.run import open_run
from firstseen.runtime.phrases import counted
from firstseen.runtime.resources import Resources
from firstseen.store import checking, folder
from firstseen.store.datasets.records import load_sources


@dataclass(frozen=True, kw_only=True)
class AnnotateReport(Figures):
    """The result of `annotate`. The figures follow the live history."""

    output: str
    files: int
    #: How many were written: `documents`, or with `kept_only`, `kept`.
    rows: int
    #: The datasets that wait for `refresh`.
    stale: tuple[str, ...]
    warnings: tuple[str, ...]


def annotate(
    root: Path,
    tag: str,
    url: str,
    resources: Resources,
    *,
    kept_only: bool,
    moved_to: Sequence[str],
    overwrite: bool,
    marker: bool,
) -> AnnotateReport:
    """Write the annotated files into the folder at `url`. The index stays as it is."""
    with _view_for_workers(root, tag, resources) as view:
        run, dataset = view.run, view.recorded.require(tag)
        check_method(view.settings)
        origin = dataset.source_root
        if not origin:
            raise DatasetError(
                f"dataset {tag!r} came from a table in memory, so there are no files to annotate; "
                "`Index.clusters` counts its rows' copies, and `find_duplicates` gives cluster ids"
            )
        output = Output(reader_of(root, tag), url)
        recorded = load_sources(view.snapshot, dataset)
        Guard(index=view.snapshot).check_folder(output, overwrite)
        output.disown()  # An earlier result may stay as it is, but needs --overwrite to change.
        output.check_free(overwrite, [file.path for file in recorded.files])

        run.prepare()
        _, sources, problems = find_sources(run.engine, origin, recorded.files, moved_to)
        if problems:
            others = f" (and {counted(len(problems) - 1, 'more file')})" if problems[1:] else ""
            raise InputError(problems[0] + others)
        if moved_to:  # The index does not know of these places.
            Guard(sources=sources).check_folder(output, overwrite)

        state = view.refreshed()
        dataset = state.manifest.require(tag)
        annotations = annotations_of(run, state, dataset, kept_only=kept_only)
        with Delivery(run, output, overwrite) as delivery:
            delivery.stage(delivery.missing(cleanings_of(state, dataset, annotations)), sources)
            delivery.publish()
        delivery.finish(marker)

    stale = view.recorded.stale_tags()
    warnings = []
    # A folder that also holds the index is a working folder, which nobody ingests whole.
    if lies_in(url, origin) and not lies_in(str(root), origin):
        warnings.append(
            f"the output is inside {origin}, so an ingest of that whole folder would take it for "
            "more input"
        )
    if stale:
        warnings.append(
            f"stale until `firstseen refresh`: {', '.join(stale)}; the columns say what that will "
            "decide, which the cleaned outputs do not follow yet"
        )
    return AnnotateReport(
        **figures(dataset),
        output=url,
        files=len(sources),
        rows=dataset.counts.kept if kept_only else dataset.counts.documents,
        stale=stale,
        warnings=tuple(warnings),
    )


@contextmanager
def _view_for_workers(root: Path, tag: str, resources: Resources) -> Iterator[View]:
    """A reader's view, or for a cluster, that of a dry run.

    Other machines share only the index's scratch folder. They also open its files by name, so no
    writer may take one away.
    """
    if resources.get("ray") is None:
        with open_view(root, resources) as view:
            yield view
        return
    with (
        folder.locked(root, f"annotate {tag!r}", dry_run=True) as locked,
        open_run(locked, resources, dry_run=True) as run,
    ):
        yield View(run, checking.pinned_and_checked(root))
