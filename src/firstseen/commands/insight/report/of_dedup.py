"""The report of a one-off run, made while its throwaway index still exists."""

from __future__ import annotations

import dataclasses

from msgspec.structs import replace

from firstseen.commands.common.screening import list_inputs
from firstseen.commands.dedup import dedup
from firstseen.commands.insight.report.page import check_place, save_report
from firstseen.commands.insight.view import View
from firstseen.commands.reports import IngestReport
from firstseen.errors import OutputError
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.store.snapshot import Snapshot


def dedup_with_report(request: Request, url: str) -> IngestReport:
    """Like `dedup`, and write the page at `url`."""
    for place in filter(None, (request.output, request.removals)):
        if lies_in(url, place) or lies_in(place, url):
            raise OutputError(f"the report {url} and {place} overlap; give each its own place")
    listing = list_inputs(request)
    check_place(Guard(request.inputs, listing.sources), url, request.overwrite)

    def write_page(run: Run, after: Snapshot) -> None:
        dataset = replace(after.manifest.require(request.tag), output=request.output)
        save_report(View(run, after.updated(dataset)), url, listing.root.rpartition("/")[2])

    return dataclasses.replace(dedup(request, write_page), report=url)
