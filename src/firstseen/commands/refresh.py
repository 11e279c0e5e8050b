"""Refresh: bring stale datasets' decisions, outputs and logs in line with the live history."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from firstseen.commands.common import admission
from firstseen.commands.common.logs import stage_log
from firstseen.commands.common.relocating import find_sources, with_moved_outputs
from firstseen.commands.reports import Refreshed, RefreshReport
from firstseen.corpus.locations import entry_at
from firstseen.errors import InputError, OutputError, check_whole
from firstseen.methods.settings import Choice, follows_matches
from firstseen.pipeline.checksum import prepare
from firstseen.pipeline.indexing.decide import decided
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.logs import is_log_of
from firstseen.pipeline.output.publishing import Output, Staged, gone, output_of
from firstseen.pipeline.output.saving import publish_file
from firstseen.pipeline.run import Run, open_run
from firstseen.pipeline.write import stage_cleaned
from firstseen.runtime.resources import Resources
from firstseen.store import checking, folder, history
from firstseen.store.datasets.changes import compare
from firstseen.store.datasets.records import load_outputs, load_sources, save_record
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
    #: If given, other datasets stay stale. None of those may come before one of these.
    only: Collection[str] | None = None


@dataclass
class _Pending:
    """A dataset under its new decisions, with the files that wait to be published."""

    dataset: Dataset
    result: Refreshed
    output: Output | None = None
    staged: list[Staged] = field(default_factory=list)
    log: Path | None = None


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
            state = with_moved_outputs(run.engine, state, request.outputs)
            if not request.dry_run:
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
    for datasets in _groups([d for d in stale if request.only is None or d.tag in request.only]):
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
        **admission.figures(new),
        returned=difference.returned,
        newly_removed=difference.newly_removed,
        changes=tuple(difference.changes),
        rewritten_files=(),
    )
    pending = _Pending(new, result)
    try:
        if old.output and (difference.files or old.unfinished):
            output = output_of(after, old)
            numbers = _files_to_write(run, after, old, output, difference.files)
            root, files, problems = find_sources(run.engine, after, old, numbers, request.sources)
            paths = tuple(source.path for source in files.values())
            pending.result = dataclasses.replace(
                result, rewritten_files=paths, problems=tuple(problems)
            )
            if not request.dry_run and not problems:
                staging.enter_context(output.staging())
                prepare(run, list(files.values()), load_sources(after, old).reading)
                pending.output, pending.staged = (
                    output,
                    stage_cleaned(run, after, new, output, files),
                )
                written = {file.record.path: file.record for file in pending.staged}
                records = [written.get(file.path, file) for file in load_outputs(after, new)]
                outputs_file = save_record(run.root, run.new_path("outputs"), records)
                pending.dataset = replace(new, source_root=root, outputs_file=outputs_file)
        if not request.dry_run and _still_has_log(new):
            pending.log = stage_log(run, after, new)
    except (InputError, OutputError) as error:
        pending.result = dataclasses.replace(result, problems=(str(error),))
    return pending


def _deliver(locked: LockedIndex, group: list[_Pending]) -> None:
    """Publish and commit. A crash leaves datasets stale, and unfinished if files had changed."""
    outputs = {pending.dataset.tag: pending.output for pending in group if pending.output}

    def commit_unfinished(datasets: list[Dataset]) -> None:
        marked = [
            replace(d, stale=True, unfinished="refresh") for d in datasets if d.tag in outputs
        ]
        locked.commit(locked.manifest.updated(*marked))

    try:
        commit_unfinished(list(locked.manifest.datasets))
        for pending in group:
            if pending.output:
                pending.output.publish(pending.staged, keep=None)
            if pending.log and pending.dataset.removal_log:
                publish_file(pending.log, pending.dataset.removal_log)
        # _SUCCESS has to follow the record of the new files, and the mark has to outlast _SUCCESS,
        # or no later command would come back to write it.
        commit_unfinished([pending.dataset for pending in group])
        for output in outputs.values():
            output.finish()
    except (InputError, OutputError) as error:
        for pending in group:
            pending.result = dataclasses.replace(
                pending.result, rewritten_files=(), problems=(str(error),)
            )
        return
    # That commit has moved the files of the marked datasets out of the scratch folder.
    done = [locked.manifest.require(p.dataset.tag) if p.output else p.dataset for p in group]
    locked.commit(
        locked.manifest.updated(*(replace(d, stale=False, unfinished=None) for d in done))
    )
    for pending in group:
        figures = {"kept": pending.dataset.counts.kept, "files": len(pending.staged)}
        history.record(locked.root, "refresh", pending.dataset.tag, **figures)


def _still_has_log(dataset: Dataset) -> bool:
    url = dataset.removal_log
    if url and entry_at(url) and not is_log_of(url, dataset.tag):
        message = "warning: %s is no longer the removal log of %r, so it was left alone"
        logging.getLogger("firstseen").warning(message, url, dataset.tag)
        return False
    return bool(url)


def _files_to_write(
    run: Run, snapshot: Snapshot, dataset: Dataset, output: Output, changing: set[int]
) -> list[int]:
    """The files that change, those that are missing, and any that an interrupted refresh wrote."""
    if output.is_gone() and not dataset.unfinished:
        raise gone(dataset, "--outputs; or else repeat its ingest, which writes it again")
    Guard(index=snapshot).check_links(output)
    records = load_outputs(snapshot, dataset)
    fine = output.intact(run.engine, records) if dataset.unfinished else output.sizes().keys()
    numbers = [n for n, file in enumerate(records) if n in changing or file.path not in fine]
    paths = {records[number].path for number in numbers}
    if edited := output.edited(run.engine, [f for f in output.own_files() if f.path in paths]):
        raise OutputError(
            f"{edited[0]} is not the file that firstseen wrote; "
            "move it away to have it written again"
        )
    return numbers
