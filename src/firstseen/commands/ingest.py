"""Ingest: clean a release against an index, publish the result, and commit it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.artifacts.signatures import OpenArtifact, open_artifact
from firstseen.commands.common import admission
from firstseen.commands.common.outputs import (
    forget_earlier_outputs,
    log_of,
    log_writer,
    output_of,
)
from firstseen.commands.common.reporting import report_on
from firstseen.commands.common.screening import screen_release
from firstseen.commands.common.tables import with_rows
from firstseen.commands.ingest_plan import Action, Plan, plan_ingest
from firstseen.commands.reports import IngestOutcome, IngestReport
from firstseen.commands.upkeep import merge_after_ingest, set_priority
from firstseen.errors import FirstseenError, IndexBusyError
from firstseen.methods.settings import check_indexable
from firstseen.pipeline.checksum import Release, caching
from firstseen.pipeline.deliver import Delivery
from firstseen.pipeline.edits import cleanings_of
from firstseen.pipeline.indexing.sketch import release_to_sketch
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.record import Owner
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run, open_run
from firstseen.pipeline.tables import sources_in
from firstseen.pipeline.throwaway import throwaway
from firstseen.runtime import disk
from firstseen.store import folder
from firstseen.store.datasets.records import reading_under
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot


def ingest(root: Path, request: Request) -> IngestReport:
    """Ingest, first creating the index if there is none. Bad input leaves no new index behind."""
    admission.check_tag(request.tag)
    admission.check_priority(request.priority)
    if folder.exists(root):
        return _ingest(root, request)
    check_indexable(request.choice.for_new_index().method)
    if request.dry_run:
        return _dry_run_without_index(root, request)
    with disk.leaving_no_empty(root):
        folder.create(root, request.choice.for_new_index(), exist_ok=True)
        try:
            return dataclasses.replace(_ingest(root, request), created=True)
        except FirstseenError:
            with suppress(IndexBusyError):
                folder.discard_if_unused(root)
            raise


def _dry_run_without_index(root: Path, request: Request) -> IngestReport:
    empty = Snapshot(root, Manifest(settings=request.choice.for_new_index()))
    plan = plan_ingest(empty, request)
    artifact = open_artifact(request.signatures, plan.settings, request.reading)
    with (
        throwaway(dataclasses.replace(request, scratch=root.parent), root) as (run, cache),
        _checksummed(run, plan, cache) as release,
    ):
        after = _add(run, None, plan, release, artifact)
        return with_rows(report_on(run, after, request, release, "screened"), after, request)


def _ingest(root: Path, request: Request) -> IngestReport:
    with folder.locked(root, f"ingest {request.tag!r}", dry_run=request.dry_run) as locked:
        plan = plan_ingest(Snapshot(root, locked.manifest), request)
        request = plan.request
        artifact = open_artifact(request.signatures, plan.settings, request.reading)
        with open_run(locked, request.resources, request.dry_run) as run:
            with (
                caching(run.scratch if request.dry_run else root, request.tag) as cache,
                _checksummed(run, plan, cache) as release,
            ):
                action = plan.action(release.content)
                if action in (Action.NEW, Action.REPLACE):
                    after = _add(run, None if request.dry_run else locked, plan, release, artifact)
                else:
                    after = _repeat(run, locked, plan, release, action)
            warnings = []
            if not request.dry_run:
                set_priority(run, locked, request.tag, request.priority)
                warnings += merge_after_ingest(run, locked)
                after = after.at(locked.manifest)
            report = report_on(run, after, request, release, _outcome(action, request))
            report = with_rows(report, after, request)
    if action is Action.COPY and not request.dry_run:
        warnings.append(
            f"{request.output} is a copy that `firstseen refresh` will not update; give "
            f"--replace and --overwrite to make it the output of {request.tag!r}"
        )
    return dataclasses.replace(report, warnings=(*report.warnings, *warnings))


@contextmanager
def _checksummed(run: Run, plan: Plan, cache: Path) -> Iterator[Release]:
    reading = reading_under(plan.settings, plan.request.reading)
    # Before format 3, a table's digest left out the system turns of chats.
    is_old = plan.old and plan.old.ingested_in < 3 and not plan.request.replace
    of_digest = replace(reading, with_fields=False) if is_old else reading
    with sources_in(run, plan.request, plan.listing, of_digest) as listing:
        yield release_to_sketch(run, listing, reading, plan.settings, cache)


def _outcome(action: Action, request: Request) -> IngestOutcome:
    if action in (Action.RETRY, Action.COPY):
        return "unchanged"
    if request.dry_run:
        return "screened"
    return "replaced" if action is Action.REPLACE else "ingested"


def _add(
    run: Run,
    locked: LockedIndex | None,
    plan: Plan,
    release: Release,
    artifact: OpenArtifact | None,
) -> Snapshot:
    """Decide, deliver and, with a lock, commit a release. Comments say what a crash leaves."""
    request, output, old = plan.request, plan.output, plan.old
    if output and plan.has_recorded_output:
        output.check_replaceable(run.engine, request.overwrite, output.files())
    elif output:
        output.disown()  # Those were a withdrawn dataset's, a copy's or another dry run's.
    after = screen_release(
        run,
        replace(plan.before.manifest, settings=plan.settings),
        request.tag,
        release,
        artifact,
        priority=request.priority,
        is_rewritten=bool(output),
    )
    dataset = replace(
        after.manifest.require(request.tag), output=request.output, removal_log=request.removals
    )
    after = after.updated(dataset)
    with Delivery(run, output, request.overwrite) as delivery:
        # Only hidden files, which the next attempt deletes.
        if plan.log:
            delivery.stage_side_file(plan.log, log_writer(after, dataset, plan.log.url))
        delivery.stage(delivery.missing(cleanings_of(after, dataset)), release.listing.sources)

        # The old dataset, marked unfinished, as its files may no longer agree with it.
        if locked and old and (old.output or old.removal_log):
            delivery.check()
            if old.output:  # So that the record outlives one that an earlier format kept.
                Owner(locked.root, old.tag).save(output_of(plan.before, old).record)
            locked.commit(locked.manifest.updated(replace(old, unfinished="replace")))
            _retire(run, plan, old, release)

        # An output without _SUCCESS, which the index does not rely on yet.
        delivery.publish()

    # The new dataset, whole. A retry adds _SUCCESS and does any merges.
    if locked:
        if not old:
            forget_earlier_outputs(locked.root, request.tag, but=request.output)
        admission.commit(locked, after.manifest, request.tag, plan.settings, request.protect)
    delivery.finish(request.marker, None if dataset.stale else b"")
    return after


def _retire(run: Run, plan: Plan, old: Dataset, release: Release) -> None:
    """Delete what a replaced dataset wrote, where the new one does not write over it or read it."""
    if old.output and not plan.has_recorded_output:
        output = output_of(plan.before, old)
        inputs = Guard(sources=release.listing.sources, index=plan.before).inputs_among(output)
        output.purge(run.engine, keep=inputs)
    log = plan.request.removals
    if old.removal_log and not (log and corpus.place_of(log) == corpus.place_of(old.removal_log)):
        log_of(plan.before.root, old.tag, old.removal_log, old).discard()


def _repeat(
    run: Run, locked: LockedIndex, plan: Plan, release: Release, action: Action
) -> Snapshot:
    """Finish an ingest that is already committed, writing only what is missing."""
    request, output, before, dataset = plan.request, plan.output, plan.before, plan.old
    assert dataset
    for file in dataset.files():
        before.checked(file)
    trusted: set[str] = set()
    if output and action is Action.RETRY and not (request.overwrite or output.record.pending):
        trusted = {file.path for file in output.record.files} - set(output.lacking())
    with Delivery(run, output, request.overwrite, action is Action.RETRY) as delivery:
        log = plan.log
        if log and not (log.url == dataset.removal_log and log.is_current()):
            delivery.stage_side_file(log, log_writer(before, dataset, log.url))
        missing = delivery.missing(cleanings_of(before, dataset), trusted)
        delivery.stage(missing, release.listing.sources)
        delivery.publish()
    delivery.finish(request.marker, None if dataset.stale else b"")
    if not request.dry_run:
        admission.commit(locked, locked.manifest, dataset.tag, plan.settings, request.protect)
    return before
