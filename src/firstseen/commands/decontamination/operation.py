"""Decontaminate: find the documents that hold benchmark items, and write what was asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from firstseen import corpus
from firstseen.commands.common.reporting import about_listing
from firstseen.commands.decontamination.findings import Findings, item_rows, match_rows, tally
from firstseen.commands.decontamination.items import load_items
from firstseen.commands.decontamination.job import Job
from firstseen.commands.decontamination.results import DecontaminationReport, TableReport
from firstseen.commands.decontamination.scan import ItemFinder
from firstseen.commands.decontamination.step import Record, Step
from firstseen.commands.decontamination.table import build_table
from firstseen.corpus import Copy, Edit, Listing, Reading, Shelf
from firstseen.corpus.sources import FileRecord
from firstseen.methods.settings import Settings
from firstseen.pipeline.checksum import (
    changed,
    check_unchanged,
    checksum_release,
    prepare,
)
from firstseen.pipeline.output import saving
from firstseen.pipeline.output.folders import Sink
from firstseen.pipeline.output.publishing import Output, Staged
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import scan
from firstseen.pipeline.tables import sources_in
from firstseen.pipeline.throwaway import throwaway
from firstseen.runtime.tasks import Task, advance
from firstseen.store.datasets.records import LISTED_PROBLEMS

#: A benchmark with a larger share of unchecked items gets a warning.
_MOST_UNCHECKED = 0.2


def decontaminate(job: Job) -> DecontaminationReport:
    """Run the step, unless its files are already up to date."""
    step = Step(job)
    step.check_destinations()
    if step.earlier and step.is_up_to_date(reads_output=True):
        return dataclasses.replace(step.earlier.result, outcome="unchanged", **_places(job))

    request = job.request
    with (
        throwaway(dataclasses.replace(request, output=step.output.url)) as (run, cache),
        sources_in(run, request, step.listing, Settings()) as listing,
    ):
        findings, inputs = _find(run, cache, step, listing)
        result = _result(run, step, findings)
        if step.earlier and step.has_output_for(run.engine, inputs, findings.table.digest):
            outputs = step.earlier.outputs
        else:
            outputs = _write_output(run, step, findings)
        side_files = {
            kind: _write_side_file(run, step, kind, findings, result, inputs)
            for kind in job.side_files
        }
        if request.table is not None:
            keep = np.ones(result.documents + result.skipped_records, np.bool_)
            keep[findings.dropped_rows()] = False
            clean = partial(request.table.edited, Edit(keep), request.reading)
            fields = vars(dataclasses.replace(result, files=0))
            return TableReport(**fields, keep=keep.copy(), _clean=clean)
        stamps, digest = [source.stamp for source in step.sources], findings.table.digest
        step.finish(Record(step.parameters, inputs, stamps, digest, outputs, side_files, result))
    return result


def _find(run: Run, cache: Path, step: Step, listing: Listing) -> tuple[Findings, list[FileRecord]]:
    """The matches, and the records of the corpus's files and then the benchmarks'."""
    job, reading = step.job, step.job.request.reading
    prepare(run, [*listing.sources, *step.benchmark_sources], reading)
    # The benchmarks come first, so that a mistake in one shows before the corpus is read.
    tasks = [Task(_record_of, run.copies.of(source)) for source in step.benchmark_sources]
    benchmark_files = run.engine.run("checksum", tasks)
    table = build_table(run, load_items(run, job, step.benchmarks), job.rule)
    release = checksum_release(run, listing, reading, cache)
    finder = ItemFinder(table, run.room)
    scanned = scan(run, release, finder, is_rewritten=bool(job.request.output)).pieces
    findings = Findings(table, dict(enumerate(listing.sources)), scanned, run.new_path("tally"))
    return findings, [*release.files, *benchmark_files]


def _record_of(copy: Copy) -> FileRecord:
    copy.fetch(lambda _: advance())
    with copy.in_use():
        return FileRecord(copy.source.path, copy.source.size, corpus.digest(copy.source.url))


def _result(run: Run, step: Step, findings: Findings) -> DecontaminationReport:
    totals = run.one("tally", tally, findings)
    summaries = [piece.summary for piece in findings.pieces]
    skipped = sum(summary.skipped for summary in summaries)
    documents = sum(summary.rows for summary in summaries) - skipped
    text_bytes = sum(summary.text_bytes for summary in summaries)
    problems = [
        f"{findings.sources[piece.source].path}: {problem}"
        for piece in findings.pieces
        for problem in piece.summary.problems
    ]
    warnings = about_listing(step.listing)
    for benchmark, listing in zip(step.job.benchmarks, step.benchmarks, strict=True):
        warnings += [f"benchmark {benchmark.name!r}: {each}" for each in about_listing(listing)]
    warnings += [
        f"benchmark {each.name!r}: {each.items - each.checked:,} of {each.items:,} items are "
        "unchecked, as they are too short or mostly a template; --items lists them, and a lower "
        "--min-words checks more"
        for each in totals.benchmarks
        if each.items - each.checked > _MOST_UNCHECKED * each.items
    ]
    warnings += [
        f"benchmark {items.name!r}: bad records were not looked for, such as {items.problem}"
        for items in findings.table.benchmarks
        if items.problem
    ]
    return DecontaminationReport(
        outcome="written",
        documents=documents,
        kept=documents - totals.removed,
        removed=totals.removed,
        text_bytes=text_bytes,
        kept_text_bytes=text_bytes - totals.removed_bytes,
        benchmarks=totals.benchmarks,
        settings=step.job.rule,
        files=len(findings.sources),
        skipped_records=skipped,
        skipped=tuple(problems[:LISTED_PROBLEMS]),
        warnings=tuple(warnings),
        **_places(step.job),
    )


def _places(job: Job) -> dict[str, Any]:
    side_files = {kind: job.side_files.get(kind) for kind in ("matches", "items", "report")}
    return {"output": job.request.output, **side_files}


def _write_output(run: Run, step: Step, findings: Findings) -> list[FileRecord]:
    """Publish the cleaned files, if there is an output."""
    output, request = step.output, step.job.request
    if not request.output:
        return []
    with output.staging():
        staged = _stage_cleaned(run, output, findings, request.reading)
        output.check_replaceable(run.engine, request.overwrite)
        output.publish(staged)
    return [file.record for file in staged]


def _stage_cleaned(run: Run, output: Output, findings: Findings, reading: Reading) -> list[Staged]:
    tasks = []
    for number, pieces in groupby(findings.pieces, lambda piece: piece.source):
        source = findings.sources[number]
        own = findings._replace(sources={number: source}, pieces=list(pieces))
        arguments = own, reading, run.copies.of(source), run.shelf
        tasks.append(output.task(source.path, _rewrite, *arguments, size=source.size))
    return run.engine.run("write", tasks, in_bytes=True)


def _rewrite(sink: Sink, findings: Findings, reading: Reading, copy: Copy, shelf: Shelf) -> None:
    dropped = findings.dropped_rows()

    def edit(first_row: int, count: int) -> Edit:
        advance(documents=count)
        first, end = np.searchsorted(dropped, [first_row, first_row + count])
        keep = np.ones(count, np.bool_)
        keep[dropped[first:end] - first_row] = False
        return Edit(keep)

    with copy.in_use():
        seen = corpus.rewrite(copy.source, sink, edit, reading, on_bytes=advance, shelf=shelf)
    check_unchanged(copy.source)
    if seen != sum(piece.summary.rows for piece in findings.pieces):
        raise changed(copy.source)


def _write_side_file(
    run: Run,
    step: Step,
    kind: str,
    findings: Findings,
    result: DecontaminationReport,
    inputs: Sequence[FileRecord],
) -> FileRecord:
    url = step.job.side_files[kind]
    if kind == "report":
        from firstseen.commands.decontamination.report.page import render

        with saving.staged(url) as path:
            path.write_bytes(render(run, step, findings, result, inputs).encode())
    else:
        saving.save_table(match_rows(findings) if kind == "matches" else item_rows(findings), url)
    return FileRecord(url, corpus.locate(url, "").size, corpus.digest(url))
