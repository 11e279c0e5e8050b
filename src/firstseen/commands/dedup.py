"""Dedup: clean one release against itself, and remember nothing."""

from __future__ import annotations

import dataclasses
from functools import partial

from firstseen.commands.artifacts.signatures import open_artifact
from firstseen.commands.common.outputs import log_writer
from firstseen.commands.common.reporting import report_on
from firstseen.commands.common.screening import screen_release
from firstseen.commands.reports import IngestReport
from firstseen.methods import method_of
from firstseen.pipeline.edits import cleanings_of
from firstseen.pipeline.indexing.annotate import annotations_of, check_method, check_names_free
from firstseen.pipeline.indexing.sketch import load_sketch_kernels
from firstseen.pipeline.output import saving
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.step import Step
from firstseen.store.datasets.records import reading_under
from firstseen.store.manifest import Manifest
from firstseen.store.snapshot import Snapshot


def dedup(request: Request, page: str | None = None) -> IngestReport:
    """Screen a release against an empty index, and write its output, its log and its `page`."""
    settings, log = request.choice.for_new_index(), request.removals
    if request.annotate:
        check_method(settings)
    if log:
        saving.check_table_name(log)
    if page:
        saving.check_suffix(page, saving.PAGE_SUFFIXES)
    places = {kind: url for kind, url in {"removals": log, "report": page}.items() if url}
    step = Step("dedup", request, [settings, request.annotate], places, is_cached=False)
    artifact = open_artifact(request.signatures, settings, request.reading)
    reading = reading_under(settings, request.reading)

    if method_of(settings).compares_vectors:
        from firstseen.pipeline.indexing.meaning import check_request

        check_request(step.listing, reading, settings)

    with step.running(reading, partial(load_sketch_kernels, settings)) as (run, release):
        if request.annotate:
            check_names_free(run, release.listing.sources[0], reading)
        empty, is_rewritten = Manifest(settings=settings), bool(request.output)
        after = screen_release(
            run, empty, request.tag, release, artifact, is_rewritten=is_rewritten
        )
        dataset = after.manifest.require(request.tag)
        side_files = {"removals": log_writer(after, dataset, log)} if log else {}
        if page:
            side_files["report"] = _page_writer(run, after, release.listing.root)
        edits = annotations_of(run, after, dataset) if request.annotate else None
        step.deliver(run, cleanings_of(after, dataset, edits), side_files)
        return dataclasses.replace(report_on(run, after, request, release, "screened"), report=page)


def _page_writer(run: Run, after: Snapshot, root: str) -> saving.Save:
    from firstseen.commands.insight.report.page import render_report
    from firstseen.commands.insight.view import View

    return partial(saving.save_bytes, render_report(View(run, after), root.rpartition("/")[2]))
