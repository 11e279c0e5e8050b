"""Decontaminate: find the documents that hold benchmark items, and write what was asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np

from firstseen import corpus
from firstseen.corpus import Copy, Edit, Reading, Shelf
from firstseen.datasets.records import LISTED_PROBLEMS
from firstseen.decontamination.findings import Findings, item_rows, match_rows, tally
from firstseen.decontamination.items import load_items
from firstseen.decontamination.job import Job
from firstseen.decontamination.results import DecontaminationReport
from firstseen.decontamination.scan import scan_corpus
from firstseen.decontamination.step import Record, Step
from firstseen.decontamination.table import build_table
from firstseen.engine import advance
from firstseen.operations.common.throwaway import throwaway
from firstseen.output import saving
from firstseen.output.folders import Sink
from firstseen.output.publishing import Output, Staged
from firstseen.reports import FileRecord
from firstseen.stages.checksum import (
    cached_name,
    changed,
    check_unchanged,
    checksum_files,
    digest_files,
    prepare,
)
from firstseen.stages.run import Run
from firstseen.stages.sketch import check_columns

#: A benchmark with a larger share of unchecked items gets a warning.
_MOST_UNCHECKED = 0.2


def decontaminate(job: Job) -> DecontaminationReport:
    """Run the step, unless its files are already up to date."""
    step = Step(job)
    step.check_destinations()
    if step.earlier and step.is_up_to_date(reads_output=True):
        return dataclasses.replace(step.earlier.result, outcome="unchanged", **_places(job))

    with throwaway(dataclasses.replace(job.request, output=step.output.url)) as (run, cache):
        findings, inputs = _find(run, cache, step)
        result = _result(run, step, findings)
        if step.earlier and step.has_output_for(run.engine, inputs):
            outputs = step.earlier.outputs
        else:
            outputs = _write_output(run, step, findings)
        side_files = {
            kind: _write_side_file(run, step, kind, findings, result, inputs)
            for kind in job.side_files
        }
        stamps = [source.stamp for source in step.sources]
        record = Record(step.parameters, inputs, stamps, outputs, side_files, result)
    step.output.finish(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    return result


def _find(run: Run, cache: Path, step: Step) -> tuple[Findings, list[FileRecord]]:
    """The matches, and the records of the corpus's files and then the benchmarks'."""
    request, rule, listing = step.job.request, step.job.rule, step.listing
    prepare(run, step.sources)
    # The benchmarks come first, so that a mistake in one shows before the corpus is read.
    benchmark_files = digest_files(run, step.benchmark_sources, cache)
    table = build_table(run, load_items(run, step.benchmarks, request.reading, rule), rule)
    files, pieces = checksum_files(run, listing.sources, request.reading, cache)
    scanning = dataclasses.replace(rule, ignore_common=None)
    name = cached_name(scanning, step.parameters["benchmarks"], benchmark_files)
    scanned = scan_corpus(
        run, pieces, request.reading, table, cache, name, is_rewritten=bool(request.output)
    )
    check_columns(listing, request.reading, [piece.summary for piece in scanned])
    findings = Findings(table, dict(enumerate(listing.sources)), scanned, run.new_path("tally"))
    return findings, [*files, *benchmark_files]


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
    warnings = [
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


def _places(job: Job) -> dict[str, str | None]:
    side_files = {kind: job.side_files.get(kind) for kind in ("matches", "items", "report")}
    return {"output": job.request.output, **side_files}


def _write_output(run: Run, step: Step, findings: Findings) -> list[FileRecord]:
    """Publish the cleaned files, if there is an output."""
    output, request = step.output, step.job.request
    if not request.output:
        output.folder.create()
        return []
    with output.staging():
        staged = _stage_cleaned(run, output, findings, request.reading)
        step.check_free()
        output.publish(staged)
    return [file.record for file in staged]


def _stage_cleaned(run: Run, output: Output, findings: Findings, reading: Reading) -> list[Staged]:
    has_idle_workers = 2 * len(findings.sources) <= run.engine.workers
    tasks = []
    for number, pieces in groupby(findings.pieces, lambda piece: piece.source):
        source = findings.sources[number]
        own = findings._replace(sources={number: source}, pieces=list(pieces))
        arguments = own, reading, run.copies.of(source), has_idle_workers, run.shelf
        tasks.append(output.task(source.path, _rewrite, *arguments, size=source.size))
    return run.engine.run("write", tasks, in_bytes=True)


def _rewrite(
    sink: Sink, findings: Findings, reading: Reading, copy: Copy, read_ahead: bool, shelf: Shelf
) -> None:
    dropped = findings.dropped_rows()

    def edit(first_row: int, count: int) -> Edit:
        advance(documents=count)
        first, end = np.searchsorted(dropped, [first_row, first_row + count])
        keep = np.ones(count, np.bool_)
        keep[dropped[first:end] - first_row] = False
        return Edit(keep)

    with copy.in_use():
        seen = corpus.rewrite(
            copy.source, sink, edit, reading, read_ahead=read_ahead, on_bytes=advance, shelf=shelf
        )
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
        from firstseen.decontamination.report.page import render

        with saving.staged(url) as path:
            path.write_bytes(render(run, step, findings, result, inputs).encode())
    else:
        saving.save_table(match_rows(findings) if kind == "matches" else item_rows(findings), url)
    return FileRecord(url, corpus.locate(url, "").size, corpus.digest(url))
