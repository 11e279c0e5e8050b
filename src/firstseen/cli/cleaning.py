"""The commands that read a corpus: ingest, dedup and attributes."""

from __future__ import annotations

import time
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from firstseen import functions
from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note_warnings, remark, say, say_json
from firstseen.cli.summary import summarise
from firstseen.index import Index
from firstseen.methods import ATTRIBUTE_KINDS
from firstseen.runtime.phrases import counted

app = Typer()
Order = Annotated[
    Literal["paths", "arguments"] | None,
    Option(help="Which file keeps a copy (default: evaluation splits, and then by path)."),
]


@app.command()
@with_groups
def ingest(
    *,
    inputs: options.Inputs,
    index: options.IndexDir,
    dataset: Annotated[str, Option(metavar="TAG", help="A name for this release.")],
    output: Annotated[
        str | None,
        Option(metavar="DIR", help="Where the cleaned files go. Without it, only index them."),
    ] = None,
    removals: options.Removals = None,
    priority: Annotated[
        int | None,
        Option(metavar="N", help="Datasets of higher priority keep their copy (default: 0)."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Give figures, output and log, but leave the index alone.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Swap the dataset that has this tag for these inputs.")
    ] = False,
    protect: Annotated[
        bool, Option("--protect", help="Keep it in its own segment, for a quick withdrawal.")
    ] = False,
    order: Order = None,
    no_marker: options.NoMarker = False,
    overwrite: options.Overwrite = False,
    reading: options.OrderedRecords,
    signatures: options.Signatures = None,
    settings: options.IndexSettings,
    no_verify: options.NoVerify = False,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Clean a release against itself and all earlier ones.

    The first ingest creates the index and stores the settings, so later ones need not repeat them.
    After an interruption, run the same command again.

    Example: firstseen ingest raw/may --index corpus.index --dataset may --output clean/may
    """
    started = time.monotonic()
    report = Index(index).ingest(
        inputs,
        dataset,
        output=output,
        removals=removals,
        signatures=signatures,
        priority=priority,
        order=order,
        marker=not no_marker,
        dry_run=dry_run,
        replace=replace,
        protect=protect,
        overwrite=overwrite,
        **reading,
        verify=False if no_verify else None,
        **settings,
        **resources,
    )
    if report.created:
        remark(f"created a new index at {Index(index).path}")
    summarise(report, started, as_json)
    if dry_run:
        remark("dry run: the index is unchanged")


@app.command()
@with_groups
def dedup(
    *,
    inputs: options.Inputs,
    output: Annotated[str | None, Option(metavar="DIR", help="Where the cleaned files go.")] = None,
    removals: options.Removals = None,
    report_page: Annotated[
        str | None,
        Option("--report", metavar="FILE.html", help="Write one offline page of what went."),
    ] = None,
    annotate: Annotated[
        bool,
        Option("--annotate", help="Write every row, with is_duplicate, cluster_id, cluster_size."),
    ] = False,
    order: Order = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Give the figures, and any log or report, but no output.")
    ] = False,
    no_marker: options.NoMarker = False,
    overwrite: options.Overwrite = False,
    reading: options.OrderedRecords,
    signatures: options.Signatures = None,
    settings: options.IndexSettings,
    no_verify: options.NoVerify = False,
    scratch: options.Scratch = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Clean files against each other, and keep no index.

    Example: firstseen dedup raw --output clean
    """
    started = time.monotonic()
    report = functions.dedup(
        inputs,
        output=output,
        removals=removals,
        signatures=signatures,
        report=report_page,
        annotate=annotate,
        order=order,
        dry_run=dry_run,
        marker=not no_marker,
        overwrite=overwrite,
        scratch=scratch,
        **reading,
        verify=False if no_verify else None,
        **settings,
        **resources,
    )
    summarise(report, started, as_json)
    if annotate:
        remark("the output has the removed documents too, marked by is_duplicate")


@app.command()
@with_groups
def attributes(
    *,
    kind: Annotated[
        Literal[*ATTRIBUTE_KINDS],  # type: ignore[valid-type]
        Argument(help="Band keys, marks on exact copies, or the spans of repeated text."),
    ],
    inputs: options.Inputs,
    output: Annotated[str, Option(metavar="DIR", help="Where the side files go.")],
    overwrite: options.Overwrite = False,
    reading: options.OrderedRecords,
    settings: options.KeySettings,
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
        **resources,
    )
    note_warnings(report.warnings)
    if as_json:
        return say_json(report)
    say(f"{kind}: {counted(len(report.outputs), 'file')} {report.outcome} in {report.output}")
    for name, count in report.counters.items():
        say(f"  {name} {count:,}")
