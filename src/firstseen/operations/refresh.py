"""Refresh: bring stale datasets' decisions, outputs and logs in line with the live history."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.locations import entry_at
from firstseen.datasets.decisions import Decisions
from firstseen.datasets.naming import Names
from firstseen.datasets.records import load_outputs, load_sources, save_record
from firstseen.engine import Resources, Task, advance, windows
from firstseen.errors import InputError, OutputError
from firstseen.operations.common import admission
from firstseen.output.logs import is_log_of
from firstseen.output.publishing import Output, output_of
from firstseen.output.saving import publish_file
from firstseen.reports import Change, FileRecord, Refreshed, RefreshReport
from firstseen.settings import Choice, check_whole, follows_matches
from firstseen.stages.checksum import prepare
from firstseen.stages.decide import decided
from firstseen.stages.run import Run, open_run
from firstseen.stages.write import stage_cleaned, stage_log
from firstseen.store import folder, history
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot


class _Difference(NamedTuple):
    returned: int
    newly_removed: int
    changes: list[Change]
    #: The numbers of the files that hold them.
    files: set[int]


def refresh(
    root: Path,
    dry_run: bool,
    roots: Sequence[str],
    listed: int,
    rule: str | None,
    resources: Resources,
) -> RefreshReport:
    """Refresh each stale dataset in a commit of its own. Sources may have moved to `roots`."""
    check_whole("the number of changes to list", listed, 0)
    with folder.locked(root, "refresh") as locked:
        replacing = [d for d in locked.manifest.datasets if d.unfinished == "replace"]
        admission.check_finished(replace(locked.manifest, datasets=tuple(replacing)))
        state = Snapshot(root, _under(rule, locked.manifest))
        stale, results = state.manifest.stale_tags(), []
        with open_run(locked, resources, dry_run) as run:
            run.prepare()
            if not dry_run:
                locked.commit(state.manifest)
            for tag in stale:
                result, state = _refresh(run, locked, state, tag, dry_run, roots, listed)
                results.append(result)
                if not dry_run:
                    state = Snapshot(root, locked.manifest)
                # Later datasets would lose documents to ones that are in no output yet.
                if result.problems and follows_matches(state.settings):
                    break
        stale = stale if dry_run else locked.manifest.stale_tags()
        return RefreshReport(dry_run=dry_run, datasets=tuple(results), stale=stale)


def _under(rule: str | None, manifest: Manifest) -> Manifest:
    """An index under any other rule. Every dataset goes stale, if that can change a decision."""
    settings = Choice(manifest.settings, None, {"rule": rule}).for_new_index()
    datasets = manifest.datasets
    if follows_matches(settings) != follows_matches(manifest.settings):
        datasets = tuple(replace(dataset, stale=True) for dataset in datasets)
    return replace(manifest, settings=settings, datasets=datasets)


def _refresh(
    run: Run,
    locked: LockedIndex,
    state: Snapshot,
    tag: str,
    dry_run: bool,
    roots: Sequence[str],
    listed: int,
) -> tuple[Refreshed, Snapshot]:
    old = state.manifest.require(tag)
    after = decided(run, state, old)
    new = after.manifest.require(old.tag)
    difference = run.one("compare", _compare, after, old, new, listed)
    output = output_of(after, old) if old.output else None
    files, problems = dict[int, Source](), list[str]()
    try:
        if output and (difference.files or old.unfinished):
            numbers = _files_to_write(run, after, old, output, difference.files)
            source_root, files, problems = _find_sources(run, after, old, numbers, roots)
            new = replace(new, source_root=source_root)
        if not dry_run and not problems:
            _deliver(run, locked, after, new, output if files or old.unfinished else None, files)
    except (InputError, OutputError) as error:
        problems = [str(error)]
    result = Refreshed(
        **admission.figures(new),
        returned=difference.returned,
        newly_removed=difference.newly_removed,
        changes=tuple(difference.changes),
        rewritten_files=() if problems else tuple(source.path for source in files.values()),
        problems=tuple(problems),
    )
    return result, after.updated(replace(new, stale=False))


def _deliver(
    run: Run,
    locked: LockedIndex,
    after: Snapshot,
    new: Dataset,
    output: Output | None,
    files: dict[int, Source],
) -> None:
    """Publish and commit. A crash leaves the dataset stale, and unfinished if files had changed."""
    with output.staging() if output else nullcontext():
        staged = []
        if output:
            prepare(run, list(files.values()))
            staged = stage_cleaned(run, after, new, output, files)
        log = stage_log(run, after, new) if new.removal_log else None
        if output:
            written = {file.record.path: file.record for file in staged}
            records = [written.get(record.path, record) for record in load_outputs(after, new)]
            new = replace(new, outputs_file=save_record(run.root, run.new_path("outputs"), records))
            marked = replace(locked.manifest.require(new.tag), unfinished="refresh")
            locked.commit(locked.manifest.updated(marked))
            output.publish(staged, keep=None)
        if log and (url := new.removal_log):
            if is_log_of(url, new.tag) or not entry_at(url):
                publish_file(log, url)
            else:
                message = "warning: %s is no longer the removal log of %r, so it was left alone"
                logging.getLogger("firstseen").warning(message, url, new.tag)
    if output:
        # _SUCCESS has to follow the record of the new files, and the mark has to outlast _SUCCESS,
        # or no later command would come back to write it.
        locked.commit(locked.manifest.updated(replace(new, unfinished="refresh")))
        new = locked.manifest.require(new.tag)
        output.finish()
    locked.commit(locked.manifest.updated(replace(new, stale=False, unfinished=None)))
    history.record(run.root, "refresh", new.tag, kept=new.counts.kept, files=len(files))


def _compare(snapshot: Snapshot, old: Dataset, new: Dataset, listed: int) -> _Difference:
    for file in old.files():
        snapshot.checked(file)
    before, after, names = Decisions(snapshot, old), Decisions(snapshot, new), Names(snapshot)
    first_units = after.first_units(np.array(load_sources(snapshot, new).first_rows()))
    counts, changes, files = {"returns": 0, "goes": 0}, list[Change](), set[int]()
    for window in windows(new.units):
        was, now = (d.removed[d.between(window.start, window.stop)] for d in (before, after))
        units = np.setxor1d(was, now, assume_unique=True)
        goes = np.isin(units, now, assume_unique=True)
        counts["goes"] += int(goes.sum())
        counts["returns"] += int((~goes).sum())
        files.update(np.unique(first_units.searchsorted(units, "right") - 1).tolist())
        places = names.of_units(new, units[: listed - len(changes)]).drop_columns("dataset")
        for place, it_goes in zip(places.to_pylist(), goes, strict=False):
            change: Any = "goes" if it_goes else "returns"
            changes.append(Change(change=change, **place))
    return _Difference(counts["returns"], counts["goes"], changes, files)


def _files_to_write(
    run: Run, snapshot: Snapshot, dataset: Dataset, output: Output, changing: set[int]
) -> list[int]:
    """The files that change, those that are missing, and any that an interrupted refresh wrote."""
    records, sizes = load_outputs(snapshot, dataset), output.folder.sizes()
    doomed = {records[number].path for number in changing} & sizes.keys()
    versions = [file for file in output.own_files() if file.path in doomed]
    if altered := doomed - output.intact(run.engine, versions):
        raise OutputError(
            f"{corpus.join(output.url, min(altered))} is not the file that firstseen wrote; "
            "move it away to have it written again"
        )
    fine = output.intact(run.engine, records) if dataset.unfinished else sizes.keys()
    return [n for n, record in enumerate(records) if n in changing or record.path not in fine]


def _find_sources(
    run: Run, snapshot: Snapshot, dataset: Dataset, numbers: list[int], roots: Sequence[str]
) -> tuple[str, dict[int, Source], list[str]]:
    """The first folder that has these sources unchanged; or else what the best one lacks."""
    assert dataset.source_root
    records, name = load_sources(snapshot, dataset).files, posixpath.basename(dataset.source_root)
    places = [dataset.source_root, *roots, *(corpus.join(root, name) for root in roots)]
    failures = []
    for place in places:
        tasks = [Task(_confirm, place, records[n], size=records[n].size) for n in numbers]
        found = dict(zip(numbers, run.engine.run("checksum", tasks, in_bytes=True), strict=True))
        sources = {n: source for n, source in found.items() if isinstance(source, Source)}
        if len(sources) == len(numbers):
            return place, sources, []
        failures.append([problem for problem in found.values() if isinstance(problem, str)])
    return dataset.source_root, {}, min(failures, key=len)


def _confirm(root: str, record: FileRecord) -> Source | str:
    try:
        source = corpus.locate(root, record.path)
        if source.size == record.size and corpus.digest(source.url, advance) == record.digest:
            return source
    except InputError as error:
        return f"{error}; restore it, or name its new folder with --sources"
    return f"{source.url} has changed since it was ingested; restore it, or ingest with --replace"
