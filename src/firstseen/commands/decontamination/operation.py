"""Decontaminate: find the documents that hold benchmark items, and write what was asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from firstseen.commands.common.reporting import about_listing
from firstseen.commands.decontamination.benchmarks import list_benchmarks, load
from firstseen.commands.decontamination.findings import Found, find
from firstseen.commands.decontamination.job import Job
from firstseen.commands.decontamination.results import DecontaminationReport, TableReport
from firstseen.corpus.locations import public
from firstseen.methods.leaks.rule import VERSION
from firstseen.pipeline.edits import cleanings
from firstseen.pipeline.output import saving
from firstseen.pipeline.step import Step

#: A benchmark with a larger share of items that cannot be found inside a page gets a warning.
_MOST_UNCHECKED = 0.2
_TABLES = {"matches": Found.match_rows, "items": Found.item_rows}


def decontaminate(job: Job) -> DecontaminationReport:
    """Run the step, unless its files are already up to date."""
    request, places = job.request, job.side_files
    for kind, url in places.items():
        saving.check_suffix(url, saving.TABLE_SUFFIXES if kind in _TABLES else saving.PAGE_SUFFIXES)
        saving.check_table_name(url)
    step = Step("decontaminate", request, _parameters(job), places)
    listings = list_benchmarks(job.benchmarks, step.refer_to)
    if job.is_repeatable and (earlier := step.earlier_result(DecontaminationReport)):
        return dataclasses.replace(earlier, outcome="unchanged", **_places(job))

    with step.running() as (run, release):
        loaded = load(
            run,
            job.benchmarks,
            listings,
            job.rule,
            request.reading.skip_bad,
            job.meaning,
            request.reading.quoting,
        )
        found = find(run, release, loaded)
        report, rows = _report(job, found), found.scanned.rows()
        saves: dict[str, saving.Save] = {
            kind: partial(_save_table, _TABLES[kind], found, places[kind])
            for kind in places.keys() & _TABLES.keys()
        }
        if "report" in places:
            from firstseen.commands.decontamination.page import render

            page = render(run, found, report, listings, step.job.references)
            saves["report"] = partial(saving.save_bytes, page.encode())
        wanted = cleanings(release.files, rows, release.reading, found.edits)
        step.deliver(run, wanted, saves, report if job.is_repeatable else None)
        if request.table is None:
            return report
        edit = found.edits.edit(0, sum(rows))
        tables = {kind: _TABLES[kind](found).read_all() for kind in _TABLES.keys() - places.keys()}
        clean = partial(request.table.edited, edit, request.reading)
        fields: dict[str, Any] = vars(report) | tables | {"files": 0}
        return TableReport(**fields, keep=edit.keep.copy(), _clean=clean)


def warnings_of(found: Found) -> list[str]:
    """What users should know about the benchmarks before they rely on the figures."""
    warnings = [
        f"benchmark {each.name!r}: {each.items - each.checked:,} of {each.items:,} items are too "
        "short to be found inside a longer text, so none of those is called clean; --items lists "
        "them, and a lower --min-words checks more"
        for each in found.benchmarks
        if each.items - each.checked > _MOST_UNCHECKED * each.items
    ]
    return warnings + [
        f"benchmark {each.name!r}: bad records were not looked for, such as {each.problem}"
        for each in found.loaded.benchmarks
        if each.problem
    ]


def _parameters(job: Job) -> object:
    """All that the results depend on, besides the files and the reading."""
    benchmarks = [(each.name, [*map(public, each.inputs)], each.columns) for each in job.benchmarks]
    if not job.meaning:
        return VERSION, job.rule, benchmarks
    from firstseen.methods.semantic.embedding import Embedder

    return (
        VERSION,
        job.rule,
        benchmarks,
        Embedder(job.meaning.model).identity,
        job.meaning.threshold,
    )


def _report(job: Job, found: Found) -> DecontaminationReport:
    scanned = found.scanned
    return DecontaminationReport(
        outcome="written",
        documents=scanned.documents,
        kept=scanned.documents - found.removed,
        removed=found.removed,
        removed_in_meaning=found.removed_in_meaning if job.meaning else None,
        text_bytes=scanned.text_bytes,
        kept_text_bytes=scanned.text_bytes - found.removed_bytes,
        benchmarks=found.benchmarks,
        settings=job.rule,
        files=len(scanned.release.files),
        skipped_records=scanned.skipped,
        skipped=scanned.problems(),
        warnings=(*about_listing(scanned.release.listing), *warnings_of(found)),
        **_places(job),
    )


def _places(job: Job) -> dict[str, Any]:
    side_files = {kind: job.side_files.get(kind) for kind in (*_TABLES, "report")}
    return {"output": job.request.output, **side_files}


def _save_table(
    rows: Callable[[Found], pa.RecordBatchReader], found: Found, url: str, path: Path
) -> None:
    saving.save_table(rows(found), url, path)
