"""Dedup: clean one release against itself, and remember nothing."""

from __future__ import annotations

from pathlib import Path

from firstseen import corpus
from firstseen.artifacts import signatures
from firstseen.datasets import removal_log
from firstseen.engine import Resources
from firstseen.errors import SettingsError
from firstseen.operations import admission
from firstseen.operations.request import Request
from firstseen.operations.throwaway import throwaway
from firstseen.output.publishing import Output
from firstseen.reports import IngestReport
from firstseen.settings import Settings
from firstseen.stages import sketch as sketching
from firstseen.stages.release import screen_release
from firstseen.stages.write import stage_cleaned
from firstseen.store.manifest import Manifest


def dedup(
    request: Request, settings: Settings, scratch: Path | None, resources: Resources
) -> IngestReport:
    """Screen a release against an empty index, and write its output and log."""
    admission.check_tag(request.tag)
    if settings.method == "keys":
        raise SettingsError("these settings are for bare keys; use Settings.preset for text")
    listing = corpus.discover(request.inputs)
    output = Output(request.output, "dedup") if request.output else None
    request.check_destinations(listing, output)
    if output:
        output.check_free(request.overwrite)

    with throwaway(request.output, scratch, resources) as (run, cache):
        release = sketching.Release(listing, request.reading, settings, cache, bool(output))
        artifact = request.signatures and signatures.open_artifact(request.signatures, release)
        survey = sketching.survey_release(run, release)
        stored = artifact.sketches_of(run, survey.files) if artifact else None
        empty = Manifest(settings=settings)
        after = screen_release(run, empty, request.tag, release, survey, stored)
        dataset = after.manifest.require(request.tag)
        if output:
            with output.staging():
                staged = stage_cleaned(
                    run, after, dataset, output, dict(enumerate(listing.sources))
                )
                output.check_free(request.overwrite)
                output.publish(staged)
        if request.removals:
            removal_log.publish(removal_log.stage(run, after, dataset), request.removals)
        report = request.report(run, after, listing, "screened", None)
    if output:
        output.finish()
    return report
