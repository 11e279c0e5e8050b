"""The commands that read a corpus: ingest, dedup and attributes."""

from __future__ import annotations

import time
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from firstseen import functions
from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note, say, say_json
from firstseen.index import Index
from firstseen.methods import ATTRIBUTE_KINDS, METHODS
from firstseen.phrases import counted
from firstseen.reports import IngestReport

app = Typer()
_SKIPPED_SHOWN = 20
_LABELS = {name: label for method in METHODS.values() for name, label in method.labels.items()}


@app.command()
@with_groups
def ingest(
    *,
    inputs: options.Inputs,
    index: Annotated[
        str, Option(metavar="DIR", help="The index's folder. The first ingest creates it.")
    ],
    dataset: Annotated[str, Option(metavar="TAG", help="A name for this release.")],
    output: Annotated[
        str | None,
        Option(metavar="DIR", help="Where the cleaned files go. Without it, only index them."),
    ] = None,
    removals: options.Removals = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Give figures, output and log, but leave the index alone.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Swap the dataset that has this tag for these inputs.")
    ] = False,
    protect: Annotated[
        bool, Option("--protect", help="Keep it in its own segment, for a quick withdrawal.")
    ] = False,
    overwrite: options.Overwrite = False,
    reading: options.OrderedRecords,
    signatures: options.Signatures = None,
    settings: options.IndexSettings,
    no_verify: options.NoVerify = False,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Clean a release against itself and all earlier ones.

    The first ingest stores the settings, and later ones need not repeat them. After an
    interruption, run the same command again.
    """
    started = time.monotonic()
    report = Index(index).ingest(
        inputs,
        dataset,
        output=output,
        removals=removals,
        signatures=signatures,
        dry_run=dry_run,
        replace=replace,
        protect=protect,
        overwrite=overwrite,
        **reading,
        verify=False if no_verify else None,
        **settings,
        progress=True,
        **resources,
    )
    _summarise(report, started, as_json)
    if dry_run:
        note("dry run: the index is unchanged")


@app.command()
@with_groups
def dedup(
    *,
    inputs: options.Inputs,
    output: Annotated[str, Option(metavar="DIR", help="Where the cleaned files go.")],
    removals: options.Removals = None,
    overwrite: options.Overwrite = False,
    reading: options.OrderedRecords,
    signatures: options.Signatures = None,
    settings: options.IndexSettings,
    no_verify: options.NoVerify = False,
    scratch: options.Scratch = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Clean files against each other, and keep no index."""
    started = time.monotonic()
    report = functions.dedup(
        inputs,
        output=output,
        removals=removals,
        signatures=signatures,
        overwrite=overwrite,
        scratch=scratch,
        **reading,
        verify=False if no_verify else None,
        **settings,
        progress=True,
        **resources,
    )
    _summarise(report, started, as_json)


@app.command()
@with_groups
def attributes(
    *,
    kind: Annotated[
        Literal[*ATTRIBUTE_KINDS],  # type: ignore[valid-type]
        Argument(help="Band keys, marks on exact copies, or the spans of repeated lines."),
    ],
    inputs: options.Inputs,
    output: Annotated[str, Option(metavar="DIR", help="Where the side files go.")],
    overwrite: options.Overwrite = False,
    reading: options.OrderedRecords,
    settings: options.SignatureSettings,
    min_chars: options.MinChars = None,
    scratch: options.Scratch = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Write a Parquet side file for each input file.

    The defaults are Marin's: the marin preset, and the smallest id kept. A step whose inputs and
    parameters are unchanged is skipped.
    """
    report = functions.attributes(
        kind,
        inputs,
        output=output,
        overwrite=overwrite,
        scratch=scratch,
        min_chars=min_chars,
        **reading,
        **settings,
        progress=True,
        **resources,
    )
    if as_json:
        return say_json(report)
    say(f"{kind}: {counted(len(report.outputs), 'file')} {report.outcome} in {report.output}")
    for name, count in report.counters.items():
        say(f"  {name} {count:,}")


def _summarise(report: IngestReport, started: float, as_json: bool) -> None:
    if as_json:
        say_json(report)
    else:
        _say_figures(report, time.monotonic() - started)
    for problem in report.skipped[:_SKIPPED_SHOWN]:
        note(f"skipped {problem}")
    if (more := report.counters["input/skipped_records"] - _SKIPPED_SHOWN) > 0:
        note(f"skipped {more:,} more; --json lists up to a thousand")
    for warning in report.warnings:
        note(f"warning: {warning}")


def _say_figures(report: IngestReport, seconds: float) -> None:
    counters = report.counters
    outcome = "already in the index" if report.outcome == "unchanged" else report.outcome
    say(
        f"{report.dataset}: {counted(report.documents, 'document')} in "
        f"{counted(report.files, 'file')}, {outcome} ({seconds:.1f} s)"
    )
    shares = {
        "kept": report.kept,
        "removed, copies within the dataset": report.removed_within,
        "removed, copies of earlier datasets": report.removed_cross,
    }
    extras = {
        **{label: counters.get(name) for name, label in _LABELS.items()},
        "kept with no text to compare": counters["input/documents_without_text"],
        "bad records skipped": counters["input/skipped_records"],
        "other files passed over": report.passed_over,
    }
    width = len(f"{max(report.documents, *(count or 0 for count in extras.values())):,}")
    for label, count in shares.items():
        say(f"  {count:>{width},}  {label} ({count / max(report.documents, 1):.1%})")
    for label, extra in extras.items():
        if extra:
            say(f"  {extra:>{width},}  {label}")
    for label, place in (("output", report.output), ("removal log", report.removals)):
        if place:
            say(f"  {label}: {place}")
