"""Ingest: clean a release against an index, publish the result, and commit it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.artifacts.signatures import OpenArtifact, open_artifact
from firstseen.commands.common import admission
from firstseen.commands.common.logs import publish_log, release_log, stage_requested_log
from firstseen.commands.common.reporting import report_on
from firstseen.commands.common.screening import screen_release
from firstseen.commands.common.tables import with_rows
from firstseen.commands.dedup import dedup
from firstseen.commands.ingest_plan import Action, Plan, plan_ingest
from firstseen.commands.reports import IngestOutcome, IngestReport
from firstseen.commands.upkeep import merge_after_ingest, set_priority
from firstseen.corpus.sources import FileRecord
from firstseen.errors import FirstseenError, IndexBusyError, OutputError
from firstseen.pipeline.checksum import Release, caching
from firstseen.pipeline.indexing.sketch import release_to_sketch
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.logs import discard_log, is_log_of
from firstseen.pipeline.output.publishing import Output, output_of
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run, open_run
from firstseen.pipeline.tables import sources_in
from firstseen.pipeline.write import stage_cleaned
from firstseen.runtime import disk
from firstseen.store import folder
from firstseen.store.datasets.records import load_outputs, save_record
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


def ingest(root: Path, request: Request) -> IngestReport:
    """Ingest, first creating the index if there is none. Bad input leaves no new index behind."""
    admission.check_tag(request.tag)
    admission.check_priority(request.priority)
    if folder.exists(root):
        return _ingest(root, request)
    if request.dry_run:
        return dedup(dataclasses.replace(request, scratch=root.parent))
    with disk.leaving_no_empty(root):
        folder.create(root, request.choice.for_new_index(), exist_ok=True)
        try:
            return dataclasses.replace(_ingest(root, request), created=True)
        except FirstseenError:
            with suppress(IndexBusyError):
                folder.discard_if_unused(root)
            raise


def _ingest(root: Path, request: Request) -> IngestReport:
    with folder.locked(root, f"ingest {request.tag!r}", dry_run=request.dry_run) as locked:
        plan = plan_ingest(Snapshot(root, locked.manifest), request)
        request = plan.request
        artifact = open_artifact(request.signatures, plan.settings, request.reading)
        with open_run(locked, request.resources, request.dry_run) as run:
            with (
                caching(run.scratch if request.dry_run else root, request.tag) as cache,
                sources_in(run, request, plan.listing, plan.settings) as listing,
            ):
                release = release_to_sketch(run, listing, request.reading, plan.settings, cache)
                action = plan.action(release.content)
                if action in (Action.NEW, Action.REPLACE):
                    after = _add(run, locked, plan, release, artifact)
                else:
                    after = _repeat(run, locked, plan, release, action)
            warnings = []
            if not request.dry_run:
                release_log(run, request)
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


def _outcome(action: Action, request: Request) -> IngestOutcome:
    if action in (Action.RETRY, Action.COPY):
        return "unchanged"
    if request.dry_run:
        return "screened"
    return "replaced" if action is Action.REPLACE else "ingested"


def _add(
    run: Run, locked: LockedIndex, plan: Plan, release: Release, artifact: OpenArtifact | None
) -> Snapshot:
    """Decide, publish and commit a release. The comments say what a crash leaves at each step."""
    request, output, old = plan.request, plan.output, plan.old
    if output and old:
        output.check_replaceable(run.engine, request.overwrite)
    after = screen_release(
        run,
        replace(locked.manifest, settings=plan.settings),
        request.tag,
        release,
        artifact,
        priority=request.priority,
        is_rewritten=bool(output),
    )
    dataset = replace(
        after.manifest.require(request.tag), output=request.output, removal_log=request.removals
    )
    log = stage_requested_log(run, after, request, old.removal_log if old else None)
    with output.staging() if output else nullcontext():
        # Only hidden files, which the next attempt deletes.
        every_file = dict(enumerate(release.listing.sources))
        staged = stage_cleaned(run, after, dataset, output, every_file) if output else []
        if output:
            output.check_replaceable(run.engine, request.overwrite)  # Hours may have passed.
            outputs_file = save_record(
                run.root, run.new_path("outputs"), [f.record for f in staged]
            )
            dataset = replace(dataset, outputs_file=outputs_file)

        # The old dataset, marked unfinished, as its files may no longer agree with it.
        if old and (old.output or old.removal_log) and not request.dry_run:
            locked.commit(locked.manifest.updated(replace(old, unfinished="replace")))
            _retire(run, plan, old, release)

        # An output without _SUCCESS, which the index does not rely on yet.
        publish_log(run, request, log, commits=not request.dry_run)
        if output:
            output.publish(staged)

    # The new dataset, whole. A retry adds _SUCCESS and does any merges.
    after = after.updated(dataset)
    if not request.dry_run:
        admission.commit(locked, after.manifest, request.tag, plan.settings, request.protect)
    if output:
        output.finish()
    return after


def _retire(run: Run, plan: Plan, old: Dataset, release: Release) -> None:
    """Delete what a replaced dataset wrote, where the new one does not write over it or read it."""
    if old.output and not plan.has_recorded_output:
        output = output_of(plan.before, old)
        inputs = Guard(sources=release.listing.sources, index=plan.before).inputs_among(output)
        output.purge(run.engine, keep=inputs)
    log = plan.request.removals
    if old.removal_log and not (log and corpus.place_of(log) == corpus.place_of(old.removal_log)):
        discard_log(old.removal_log, old.tag)


def _repeat(
    run: Run, locked: LockedIndex, plan: Plan, release: Release, action: Action
) -> Snapshot:
    """Finish an ingest that is already committed, writing only what is missing."""
    request, output, before, dataset = plan.request, plan.output, plan.before, plan.old
    assert dataset
    for file in dataset.files():
        before.checked(file)
    if output:
        if action is Action.RETRY:
            done = _still_there(run, plan, output, dataset)
        else:
            done = output.intact(run.engine, load_outputs(before, dataset))
            output.check_free(request.overwrite, [each.path for each in release.listing.sources])
        sources = enumerate(release.listing.sources)
        missing = {number: source for number, source in sources if source.path not in done}
        # A retry leaves alone what people have added to the folder since.
        keep = None if action is Action.RETRY and not request.overwrite else done
        has_others = keep is not None and output.foreign_files(done)
        if missing or has_others or not output.is_finished():
            with output.staging():
                staged = stage_cleaned(run, before, dataset, output, missing)
                # Another release, or another PyArrow, may have put the same rows in other bytes.
                written = [file.record for file in staged]
                if action is Action.RETRY:
                    _record_outputs(run, locked, before, dataset, written)
                else:
                    same = output.intact(run.engine, written)
                    output.check_free(request.overwrite, {*done, *same})
                output.publish(staged, keep)
        output.finish()
    url = request.removals
    if url and not (url == dataset.removal_log and is_log_of(url, dataset.tag)):
        publish_log(run, request, stage_requested_log(run, before, request), commits=False)
    if not request.dry_run:
        admission.commit(locked, locked.manifest, dataset.tag, plan.settings, request.protect)
    return before


def _record_outputs(
    run: Run, locked: LockedIndex, before: Snapshot, dataset: Dataset, written: list[FileRecord]
) -> None:
    """Commit the records of files that are about to be published. A crash leaves them missing."""
    by_path, old = {file.path: file for file in written}, load_outputs(before, dataset)
    if (new := [by_path.get(file.path, file) for file in old]) != old:
        outputs_file = save_record(run.root, run.new_path("outputs"), new)
        locked.commit(locked.manifest.updated(replace(dataset, outputs_file=outputs_file)))


def _still_there(run: Run, plan: Plan, output: Output, dataset: Dataset) -> Collection[str]:
    """The recorded output files that need no writing. An edited one is replaced only if asked."""
    records, sizes = load_outputs(plan.before, dataset), output.sizes()
    if plan.request.overwrite:
        output.check_replaceable(run.engine, overwrite=True)
        return output.intact(run.engine, records)
    done = {file.path for file in records if sizes.get(file.path) == file.size}
    altered = {file.path for file in records} & sizes.keys() - done
    if altered:
        raise OutputError(
            f"{corpus.join(output.url, min(altered))} is not the file that firstseen wrote; "
            "give --overwrite to write it again"
        )
    return done
