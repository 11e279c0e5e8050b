"""Filling in the page."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from firstseen.commands.decontamination.findings import Findings
from firstseen.commands.decontamination.report.samples import samples_of
from firstseen.commands.decontamination.results import DecontaminationReport
from firstseen.commands.decontamination.step import Step
from firstseen.commands.insight.report import rendering
from firstseen.corpus.sources import FileRecord
from firstseen.methods.leaks.rule import MOST_SHARERS, SLACK_WORDS
from firstseen.pipeline.run import Run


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
        "firstseen.commands.decontamination.report",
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
