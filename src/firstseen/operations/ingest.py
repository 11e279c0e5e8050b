"""Ingest: clean a release against an index, publish the result, and commit it."""

from __future__ import annotations

import dataclasses
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from firstseen import corpus, disk
from firstseen.artifacts import signatures
from firstseen.corpus import Listing
from firstseen.datasets import removal_log
from firstseen.datasets.records import content_of, load_outputs, save_record
from firstseen.engine import Engine, Resources, open_engine
from firstseen.errors import FirstseenError, IndexBusyError, OutputError, SettingsError
from firstseen.operations import admission
from firstseen.operations.dedup import dedup
from firstseen.operations.request import Request
from firstseen.output.guard import real
from firstseen.output.publishing import Output, output_of, owner_of
from firstseen.reports import IngestReport
from firstseen.settings import Settings, reconcile
from firstseen.stages import indexing
from firstseen.stages import sketch as sketching
from firstseen.stages.release import screen_release
from firstseen.stages.run import Run
from firstseen.stages.write import stage_cleaned
from firstseen.store import compaction, folder
from firstseen.store.folder import Writer
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


def ingest(root: Path, request: Request, resources: Resources) -> IngestReport:
    """Ingest into the index at `root`."""
    admission.check_tag(request.tag)
    folder.read_manifest(root)
    listing = corpus.discover(request.inputs)
    with folder.writing(root, f"ingest {request.tag!r}") as writer:
        job = _Ingest(writer, request, listing)
        with open_engine(resources) as engine, writer.working(dry_run=request.dry_run):
            return job.perform(engine)


def ingest_creating(root: Path, request: Request, resources: Resources) -> IngestReport:
    """Ingest, first creating the index if there is none. Bad input leaves no new index behind."""
    if folder.exists(root):
        return ingest(root, request, resources)
    settings = Settings.preset(request.preset or "default", **request.overrides)
    if request.dry_run:
        return dedup(request, settings, root.parent, resources)
    with disk.leaving_no_empty(root):
        folder.create(root, settings, exist_ok=True)
        try:
            return ingest(root, request, resources)
        except (FirstseenError, TypeError):
            with suppress(IndexBusyError):
                folder.discard_if_unused(root)
            raise


class _Ingest:
    """One ingest, under the lock. Making it checks all that can be checked without reading text."""

    def __init__(self, writer: Writer, request: Request, listing: Listing) -> None:
        manifest, root = writer.manifest, writer.root
        self.settings = reconcile(manifest.settings, request.preset, request.overrides)
        if self.settings.method == "keys":
            raise SettingsError(f"the index at {root} holds bare keys; use Index.ingest_keys")
        admission.check_finished(manifest, request.tag if request.replace else None)
        self.writer, self.listing = writer, listing
        self.before = Snapshot(root, manifest)
        self.old = old = manifest.find(request.tag)
        if old and request.replace and not request.dry_run:
            request = dataclasses.replace(
                request,
                output=request.output or old.output,
                removals=request.removals or old.removal_log,
            )
        self.request = request

        self.output = (
            Output(request.output, owner_of(root, request.tag)) if request.output else None
        )
        self.is_recorded_output = False
        if old and old.output and request.output and real(old.output) == real(request.output):
            self.output, self.is_recorded_output = output_of(self.before, old), True
        others = [d for d in manifest.datasets if d is not old or request.dry_run]
        if old and not request.dry_run and not self.is_recorded_output:
            others.append(replace(old, removal_log=None, source_root=None))
        request.check_destinations(listing, self.output, root, others)
        if self.output and not old:
            self.output.check_free(request.overwrite)

    def perform(self, engine: Engine) -> IngestReport:
        writer, request, old = self.writer, self.request, self.old
        run = Run(engine, writer.root, writer.attempt)
        cache = sketching.cache_of(writer.attempt if request.dry_run else writer.root, request.tag)
        release = sketching.Release(
            self.listing, request.reading, self.settings, cache, bool(self.output)
        )
        artifact = request.signatures and signatures.open_artifact(request.signatures, release)
        with sketching.caching(cache):
            survey = sketching.survey_release(run, release)
            is_retry = admission.is_retry(
                old, content_of(request.reading, survey.files), request.replace
            )
            is_elsewhere = self.output and not self.is_recorded_output and not request.dry_run
            if old and is_retry and not (is_elsewhere and request.replace):
                outcome = "unchanged"
                self._repeat(run, old)
            else:
                if self.output and old:
                    self.output.check_free(request.overwrite)
                stored = artifact.sketches_of(run, survey.files) if artifact else None
                after = screen_release(run, writer.manifest, request.tag, release, survey, stored)
                self._deliver(run, after)
                if request.dry_run:
                    return request.report(run, after, self.listing, "screened", None)
                outcome = "replaced" if old else "ingested"
        if not request.dry_run:
            indexing.compact(run, writer, compaction.tiered)
        state = Snapshot(run.root, writer.manifest)
        report = request.report(run, state, self.listing, outcome, run.root)
        if outcome == "unchanged" and is_elsewhere:
            warning = (
                f"{request.output} is a copy that `firstseen refresh` will not update; give "
                f"--replace and --overwrite to make it the output of {request.tag!r}"
            )
            return dataclasses.replace(report, warnings=(*report.warnings, warning))
        return report

    def _deliver(self, run: Run, after: Snapshot) -> None:
        """Publish and commit a new ingest. The comments say what a crash leaves at each step."""
        writer, request, output, old = self.writer, self.request, self.output, self.old
        dataset = replace(
            after.manifest.require(request.tag), output=request.output, removal_log=request.removals
        )
        with output.staging() if output else nullcontext():
            # Only hidden files, which the next attempt deletes.
            every_file = dict(enumerate(self.listing.sources))
            staged = stage_cleaned(run, after, dataset, output, every_file) if output else []
            log = removal_log.stage(run, after, dataset) if request.removals else None
            if output:
                output.check_free(request.overwrite)  # Hours may have passed.
                records = [file.record for file in staged]
                outputs_file = save_record(run.root, run.new_path("outputs"), records)
                dataset = replace(dataset, outputs_file=outputs_file)

            # The old dataset, marked unfinished, as its files may no longer agree with it.
            if old and (old.output or old.removal_log) and not request.dry_run:
                writer.commit(writer.manifest.updated(replace(old, unfinished="replace")))
                self._retire(run, old)

            # An output without _SUCCESS, which the index does not rely on yet.
            if log and request.removals:
                removal_log.publish(log, request.removals)
            if output:
                output.publish(staged)

        # The new dataset, whole. A retry adds _SUCCESS and does any merges.
        if not request.dry_run:
            manifest = after.manifest.updated(dataset)
            admission.commit(writer, manifest, request.tag, self.settings, request.protect)
        if output:
            output.finish()

    def _retire(self, run: Run, old: Dataset) -> None:
        """Delete what a replaced dataset wrote, where the new one does not write over it."""
        if old.output and not self.is_recorded_output:
            inputs = {real(source.url) for source in self.listing.sources}
            output = output_of(self.before, old)
            own = (file.path for file in output.own_files())
            output.purge(run.engine, {p for p in own if real(corpus.join(output.url, p)) in inputs})
        if old.removal_log and real(old.removal_log) != real(self.request.removals or ""):
            removal_log.discard(old.removal_log, old.tag)

    def _repeat(self, run: Run, dataset: Dataset) -> None:
        """Finish an ingest that is already committed, writing only what is missing."""
        request, output = self.request, self.output
        for file in dataset.files():
            self.before.checked(file)
        if output:
            records = load_outputs(self.before, dataset)
            if self.is_recorded_output:
                sizes = output.folder.sizes()
                done = {file.path for file in records if sizes.get(file.path) == file.size}
                altered = sorted({file.path for file in records} & sizes.keys() - done)
                if altered and not request.overwrite:
                    raise OutputError(
                        f"{corpus.join(output.url, altered[0])} is not the file that firstseen "
                        "wrote; give --overwrite to write it again"
                    )
            else:
                done = output.intact(run.engine, records)
                output.check_free(request.overwrite, done)
            missing = {n: s for n, s in enumerate(self.listing.sources) if s.path not in done}
            keep = None if self.is_recorded_output and not request.overwrite else done
            has_others = keep is not None and output.foreign_files(done)
            if missing or has_others or not output.is_finished():
                with output.staging():
                    output.publish(stage_cleaned(run, self.before, dataset, output, missing), keep)
            output.finish()
        if request.removals and (
            request.removals != dataset.removal_log
            or removal_log.tag_in(request.removals) != dataset.tag
        ):
            removal_log.publish(removal_log.stage(run, self.before, dataset), request.removals)
        if not request.dry_run:
            manifest = self.writer.manifest
            admission.commit(self.writer, manifest, dataset.tag, self.settings, request.protect)
