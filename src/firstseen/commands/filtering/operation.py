"""The command: scan a corpus past its lists, and deliver what they do not name."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial

from firstseen.commands.common.reporting import about_listing
from firstseen.commands.filtering import finding, lists
from firstseen.commands.filtering.api import Block, FilterReport, TableReport
from firstseen.pipeline.edits import cleanings_without_found
from firstseen.pipeline.output import saving
from firstseen.pipeline.request import Request
from firstseen.pipeline.scan import scan
from firstseen.pipeline.step import Step


def filter_corpus(
    request: Request, blocks: Sequence[Block], min_chars: int, receipt: str | None
) -> FilterReport:
    """Run the step, unless its files are already up to date."""
    places = {"removals": request.removals, "receipt": receipt}
    side_files = {kind: url for kind, url in places.items() if url}
    for url in side_files.values():
        saving.check_table_name(url)
    parameters = (
        [(each.kind, each.column, each.name, each.own_column) for each in blocks],
        min_chars,
    )
    step = Step("filter", request, parameters, side_files)
    listings = [step.refer_to([b.url], lists.reading_of(b)) if b.url else None for b in blocks]
    is_repeatable = None not in listings  # A later run cannot know a list in memory again.
    if is_repeatable and (earlier := step.earlier_result(FilterReport)):
        return dataclasses.replace(
            earlier, outcome="unchanged", removals=request.removals, receipt=receipt
        )

    with step.running() as (run, release):
        loaded = [
            lists.load(run, *pair, release.cache) for pair in zip(blocks, listings, strict=True)
        ]
        scanned = scan(run, release, finding.ListFinder(loaded, min_chars))
        totals, wanted = scanned.totals(), cleanings_without_found(scanned)
        report = FilterReport(
            outcome="written",
            documents=scanned.documents,
            kept=scanned.documents - totals["removed"],
            removed=totals["removed"],
            too_short=totals["too_short"],
            lists=run.one("lists", finding.figures_of, run.room, scanned, loaded),
            files=len(step.listing.sources),
            skipped_records=scanned.skipped,
            skipped=scanned.problems(),
            warnings=tuple(
                w for each in (step.listing, *listings) if each for w in about_listing(each)
            ),
            output=request.output,
            **places,
        )
        findings = [piece.path for piece in scanned.pieces]
        writers = {
            "removals": partial(finding.save_log, scanned, loaded, request.removals or ""),
            "receipt": partial(finding.save_receipt, run.room, findings, loaded, receipt or ""),
        }
        step.deliver(run, wanted, writers, report if is_repeatable else None)
        if request.table is None:
            return report
        edit = wanted[0].edits.edit(0, len(wanted[0].rows))
        clean = partial(request.table.edited, edit, request.reading)
        return TableReport(**vars(report), keep=edit.keep.copy(), _clean=clean)
