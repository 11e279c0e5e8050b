"""Dedup: clean one release against itself, and remember nothing."""

from __future__ import annotations

from collections.abc import Callable

from firstseen.commands.artifacts.signatures import open_artifact
from firstseen.commands.common import admission
from firstseen.commands.common.logs import publish_log, stage_requested_log
from firstseen.commands.common.reporting import report_on
from firstseen.commands.common.screening import check_destinations, list_inputs, screen_release
from firstseen.commands.common.tables import with_rows
from firstseen.commands.reports import IngestReport
from firstseen.pipeline.indexing.annotate import annotations_of, check_method, check_names_free
from firstseen.pipeline.indexing.sketch import release_to_sketch
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.tables import sources_in
from firstseen.pipeline.throwaway import throwaway
from firstseen.pipeline.write import stage_cleaned
from firstseen.store.manifest import Manifest
from firstseen.store.snapshot import Snapshot


def dedup(request: Request, inspect: Callable[[Run, Snapshot], None] | None = None) -> IngestReport:
    """Screen a release against an empty index, and write its output and log.

    `inspect` is given that index just before it is deleted.
    """
    admission.check_tag(request.tag)
    settings = request.choice.for_new_index()
    if request.annotate:
        check_method(settings)
    listing = list_inputs(request)
    output = Output(request.output, "dedup") if request.output else None
    check_destinations(request, listing, output)
    if output:
        output.check_free(request.overwrite)
    artifact = open_artifact(request.signatures, settings, request.reading)

    with throwaway(request) as (run, cache), sources_in(run, request, listing, settings) as listing:
        release = release_to_sketch(run, listing, request.reading, settings, cache)
        if request.annotate:
            check_names_free(run, listing.sources[0], release.reading)
        empty = Manifest(settings=settings)
        after = screen_release(
            run, empty, request.tag, release, artifact, is_rewritten=bool(output)
        )
        dataset = after.manifest.require(request.tag)
        log = stage_requested_log(run, after, request)
        if output:
            annotations = annotations_of(run, after, dataset) if request.annotate else None
            with output.staging():
                every_file = dict(enumerate(listing.sources))
                staged = stage_cleaned(run, after, dataset, output, every_file, annotations)
                output.check_replaceable(run.engine, request.overwrite)
                output.publish(staged)
        publish_log(run, request, log, commits=False)
        if inspect:
            inspect(run, after)
        report = report_on(run, after, request, release, "screened")
        report = with_rows(report, after, request)
    if output:
        output.finish()
    return report
