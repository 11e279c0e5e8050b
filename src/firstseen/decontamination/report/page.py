"""Filling in the page."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from firstseen.decontamination.findings import Findings
from firstseen.decontamination.report.samples import samples_of
from firstseen.decontamination.results import DecontaminationReport
from firstseen.decontamination.rule import MOST_SHARERS, SLACK_WORDS
from firstseen.decontamination.step import Step
from firstseen.insight.report import rendering
from firstseen.reports import FileRecord
from firstseen.stages.run import Run


def render(
    run: Run,
    step: Step,
    findings: Findings,
    result: DecontaminationReport,
    inputs: Sequence[FileRecord],
) -> str:
    """The page, given the records of the corpus's files and then the benchmarks'."""
    reading, files = step.job.request.reading, iter(inputs)
    copies = {number: run.copies.of(source) for number, source in findings.sources.items()}
    corpus_files = list(islice(files, len(copies)))
    return rendering.render(
        "firstseen.decontamination.report",
        "decontamination.html",
        name=step.listing.root.rpartition("/")[2] or "table",
        result=result,
        rule=result.settings,
        samples=run.one("samples", samples_of, findings, copies, reading),
        text_columns=reading.text_columns,
        corpus_files=corpus_files if step.listing.sources else [],
        benchmark_files=[list(islice(files, len(each.sources))) for each in step.benchmarks],
        most_sharers=MOST_SHARERS,
        slack_words=SLACK_WORDS,
    )
