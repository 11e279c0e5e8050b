"""Annotate: a dataset's input files again, with each row's fate and cluster as three columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from firstseen import corpus
from firstseen.commands.common.admission import figures
from firstseen.commands.common.relocating import find_sources
from firstseen.commands.insight.view import View, open_view
from firstseen.commands.reports import Figures
from firstseen.corpus import Reading, Source
from firstseen.errors import DatasetError, InputError
from firstseen.pipeline.indexing.annotate import annotations_of, check_method
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.run import open_run
from firstseen.pipeline.write import stage_cleaned
from firstseen.runtime.phrases import counted
from firstseen.runtime.resources import Resources
from firstseen.runtime.tasks import Task
from firstseen.store import checking, folder
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset

_FILE_WARNINGS = 5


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
        output = Output(url, "annotate")
        Guard(index=view.snapshot).check_folder(output, overwrite)
        output.check_free(overwrite)

        run.prepare()
        files = _unchanged_sources(view, dataset, moved_to)
        sources = list(files.values())
        if moved_to:  # The index does not know of these places.
            Guard(sources=sources).check_folder(output, overwrite)
        reading = load_sources(view.snapshot, dataset).reading
        losses = run.engine.run("checksum", [Task(_losses, each, reading) for each in sources])

        state = view.refreshed()
        dataset = state.manifest.require(tag)
        annotations = annotations_of(run, state, dataset, kept_only=kept_only)
        with output.staging():
            staged = stage_cleaned(run, state, dataset, output, files, annotations)
            output.check_replaceable(run.engine, overwrite)  # Hours may have passed.
            output.publish(staged)
        output.finish()

    stale = view.recorded.stale_tags()
    warnings = [warning for of_file in losses for warning in of_file][:_FILE_WARNINGS]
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
        files=len(staged),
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


def _unchanged_sources(view: View, dataset: Dataset, moved_to: Sequence[str]) -> dict[int, Source]:
    """All of a dataset's input files by number, if each still has the bytes that were ingested."""
    numbers = range(len(load_sources(view.snapshot, dataset).files))
    _, files, problems = find_sources(view.run.engine, view.snapshot, dataset, numbers, moved_to)
    if problems:
        others = f" (and {counted(len(problems) - 1, 'more file')})" if problems[1:] else ""
        raise InputError(problems[0] + others)
    return files


def _losses(source: Source, reading: Reading) -> list[str]:
    """Sentences about what a rewrite of the file cannot keep."""
    return [warning for piece in corpus.plan(source, reading) for warning in piece.warnings]
