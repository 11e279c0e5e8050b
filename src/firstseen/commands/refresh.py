"""Refresh: bring stale datasets' decisions, outputs and logs in line with the live history."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from firstseen.commands.common import admission
from firstseen.commands.common.outputs import (
    find_sources,
    gone,
    log_of,
    log_writer,
    output_of,
    unmark_outdated,
    with_moved_outputs,
)
from firstseen.commands.reports import Refreshed, RefreshReport, figures
from firstseen.errors import InputError, OutputError, check_whole
from firstseen.methods.settings import Choice, follows_matches
from firstseen.pipeline.checksum import prepare
from firstseen.pipeline.deliver import Delivery
from firstseen.pipeline.edits import cleanings_of
from firstseen.pipeline.indexing.decide import decided
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.run import Run, open_run
from firstseen.runtime.resources import Resources
from firstseen.store import checking, folder, history
from firstseen.store.datasets.naming import compare
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot

#: A commit rewrites the whole manifest, so a long history is refreshed in about this many groups.
_GROUPS = 16
#: A group ends after this many units, by when a commit costs little beside the work.
_GROUP_UNITS = 1 << 20


class RefreshRequest(NamedTuple):
    """The arguments of `Index.refresh`. Locations are absolute."""

    dry_run: bool
    sources: Sequence[str]
    outputs: Sequence[str]
    listed: int
    rule: str | None


@dataclass
class _Pending:
    """A dataset under its new decisions, with the files that wait to be published."""

    dataset: Dataset
    result: Refreshed
    delivery: Delivery | None = None
    has_marker: bool = True


def refresh(root: Path, request: RefreshRequest, resources: Resources) -> RefreshReport:
    """Refresh the stale datasets in order."""
    check_whole("the number of changes to list", request.listed, 0)
    with folder.locked(root, "refresh", dry_run=request.dry_run) as locked:
        replacing = [d for d in locked.manifest.datasets if d.unfinished == "replace"]
        admission.check_finished(replace(locked.manifest, datasets=tuple(replacing)))
        state = Snapshot(root, _under(request.rule, locked.manifest))
        stale = state.manifest.stale_tags()
        with open_run(locked, resources, request.dry_run) as run:
            run.prepare()
            state = with_moved_outputs(run.engine, state, request.outputs, request.dry_run)
            if not request.dry_run:
                unmark_outdated(state.at(locked.manifest), state.manifest)
                locked.commit(state.manifest)
            results = _refresh_all(run, locked, state, request)
        stale = stale if request.dry_run else locked.manifest.stale_tags()
        return RefreshReport(dry_run=request.dry_run, datasets=tuple(results), stale=stale)


def _under(rule: str | None, manifest: Manifest) -> Manifest:
    """An index under any other rule. Every dataset goes stale, if that can change a decision."""
    settings = Choice(manifest.settings, None, {"rule": rule}).for_new_index()
    datasets = manifest.datasets
    if follows_matches(settings) != follows_matches(manifest.settings):
        datasets = tuple(replace(dataset, stale=True) for dataset in datasets)
    return replace(manifest, settings=settings, datasets=datasets)


def _refresh_all(
    run: Run, locked: LockedIndex, state: Snapshot, request: RefreshRequest
) -> list[Refreshed]:
    results: list[Refreshed] = []
    # Under the rule `kept`, later datasets would lose documents to ones that are in no output yet.
    stops_at_problems = follows_matches(state.settings)
    stale = [dataset for dataset in state.manifest.datasets if dataset.stale]
    for datasets in _groups(stale):
        group = []
        with ExitStack() as staging:
            for dataset in datasets:
                group.append(pending := _prepare(run, state, dataset, request, staging))
                if not pending.result.problems:
                    state = state.updated(pending.dataset)
                elif stops_at_problems:
                    break
            if not request.dry_run:
                _deliver(locked, [pending for pending in group if not pending.result.problems])
                state = state.at(locked.manifest)
        results += [pending.result for pending in group]
        if stops_at_problems and results[-1].problems:
            break
    return results


def _groups(datasets: Sequence[Dataset]) -> Iterator[list[Dataset]]:
    group: list[Dataset] = []
    for dataset in datasets:
        group.append(dataset)
        if len(group) >= len(datasets) // _GROUPS or sum(d.units for d in group) >= _GROUP_UNITS:
            yield group
            group = []
    if group:
        yield group


def _prepare(
    run: Run, state: Snapshot, old: Dataset, request: RefreshRequest, staging: ExitStack
) -> _Pending:
    """Decide a dataset again, and unless this is a dry run, stage the files that change."""
    run.one("checksum", checking.check_whole, state, old.files())
    after = decided(run, state, old)
    new = replace(after.manifest.require(old.tag), stale=False, unfinished=None)
    difference = run.one("compare", compare, after, old, new, request.listed)
    result = Refreshed(
        **figures(new),
        returned=difference.returned,
        newly_removed=difference.newly_removed,
        changes=tuple(difference.changes),
        rewritten_files=(),
    )
    try:
        output = _output_to_mend(after, old, bool(difference.files))
        delivery = staging.enter_context(Delivery(run, output, leaves_others=True))
        wanted = cleanings_of(after, new) if output else []
        unchanged = {each.path for n, each in enumerate(wanted) if n not in difference.files}
        # An interrupted refresh may have written any file under yet other decisions.
        is_trusted = output and not (old.unfinished or output.record.pending)
        missing = delivery.missing(
            wanted, unchanged & output.files().keys() if output and is_trusted else ()
        )
        if missing and new.source_root:
            files = [cleaning.source for cleaning in missing]
            root, sources, problems = find_sources(
                run.engine, new.source_root, files, request.sources
            )
            if output and lies_in(root, output.url):  # A file that lost nothing is like its source.
                problems = [f"{root} is the output; give --sources the folder of the inputs"]
            paths = tuple(cleaning.path for cleaning in missing)
            result = dataclasses.replace(result, rewritten_files=paths, problems=tuple(problems))
            if not request.dry_run and not problems:
                prepare(run, sources, missing[0].reading)
                delivery.stage(missing, sources)
                new = replace(new, source_root=root)
        if new.removal_log and not request.dry_run and not result.problems:
            _stage_log(delivery, after, new, new.removal_log)
    except (InputError, OutputError) as error:
        return _Pending(new, dataclasses.replace(result, problems=(str(error),)))
    return _Pending(new, result, delivery, bool(output and output.record.has_marker))


def _output_to_mend(snapshot: Snapshot, dataset: Dataset, has_changes: bool) -> Output | None:
    """A dataset's output. One that is gone is left out if it needs no change."""
    if not dataset.output:
        return None
    output = output_of(snapshot, dataset)
    if output.is_gone() and not dataset.unfinished:
        if not has_changes:
            return None
        raise gone(dataset.tag, output.url, "--outputs; or else repeat its ingest")
    Guard(index=snapshot).check_links(output)
    return output


def _stage_log(delivery: Delivery, snapshot: Snapshot, dataset: Dataset, url: str) -> None:
    log = log_of(snapshot.root, dataset.tag, url, dataset)
    if log.is_free():
        delivery.stage_side_file(log, log_writer(snapshot, dataset, url))
    else:
        message = "warning: %s is no longer the removal log of %r, so it was left alone"
        logging.getLogger("firstseen").warning(message, url, dataset.tag)


def _deliver(locked: LockedIndex, group: list[_Pending]) -> None:
    """Publish and commit. A crash leaves datasets stale, and unfinished if files had changed."""
    deliveries = [(pending, pending.delivery) for pending in group if pending.delivery]
    changing = {pending.dataset.tag for pending, delivery in deliveries if delivery.staged_paths}
    marked = (d for d in locked.manifest.datasets if d.tag in changing)
    try:
        locked.commit(locked.manifest.updated(*(replace(d, unfinished="refresh") for d in marked)))
        # The marker comes before the commit, or no later command would come back to write it.
        for pending, delivery in deliveries:
            delivery.publish()
            delivery.finish(pending.has_marker)
    except (InputError, OutputError) as error:
        for pending in group:
            pending.result = dataclasses.replace(
                pending.result, rewritten_files=(), problems=(str(error),)
            )
        return
    locked.commit(locked.manifest.updated(*(pending.dataset for pending in group)))
    for pending in group:
        counts = {"kept": pending.dataset.counts.kept, "files": len(pending.result.rewritten_files)}
        history.record(locked.root, "refresh", pending.dataset.tag, **counts)
