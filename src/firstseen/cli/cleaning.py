"""The commands that read a corpus: ingest, dedup and attributes."""

from __future__ import annotations

import time
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from firstseen import functions
from firstseen.cli import options
from firstseen.cli.printing import note, say, say_json
from firstseen.phrases import counted
from firstseen.reports import IngestReport
from firstseen.settings import Settings
from firstseen.store.folder import local_path

app = Typer()
_SKIPPED_SHOWN = 20


@app.command()
def ingest(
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
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    keep_by: options.KeepBy = None,
    on_error: options.OnError = "fail",
    signatures: options.Signatures = None,
    preset: options.Preset = None,
    method: options.Method = None,
    threshold: options.Threshold = None,
    no_verify: options.NoVerify = False,
    shingle: options.Shingle = None,
    num_perms: options.NumPerms = None,
    bands: options.Bands = None,
    seed: options.Seed = None,
    text_cap_chars: options.TextCapChars = None,
    min_chars: options.MinChars = None,
    fanout: options.Fanout = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    """Clean a release against itself and all earlier ones.

    The first ingest stores the settings, and later ones need not repeat them. After an
    interruption, run the same command again.
    """
    overrides, started, root = options.overrides(locals()), time.monotonic(), local_path(index)
    from firstseen.corpus import Reading
    from firstseen.operations.ingest import ingest_creating
    from firstseen.operations.request import Request, locations, optional

    request = Request(
        inputs=locations(inputs),
        tag=dataset,
        reading=Reading.parse(text_column or "text", id_column, keep_by, on_error),
        output=optional(output),
        removals=optional(removals),
        signatures=optional(signatures),
        preset=preset,
        overrides=overrides,
        dry_run=dry_run,
        replace=replace,
        protect=protect,
        overwrite=overwrite,
    )
    report = ingest_creating(root, request, options.resources(workers, memory, ray))
    _summarise(report, started, as_json)
    if dry_run:
        note("dry run: the index is unchanged")


@app.command()
def dedup(
    inputs: options.Inputs,
    output: Annotated[str, Option(metavar="DIR", help="Where the cleaned files go.")],
    removals: options.Removals = None,
    overwrite: options.Overwrite = False,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    keep_by: options.KeepBy = None,
    on_error: options.OnError = "fail",
    signatures: options.Signatures = None,
    preset: options.Preset = None,
    method: options.Method = None,
    threshold: options.Threshold = None,
    no_verify: options.NoVerify = False,
    shingle: options.Shingle = None,
    num_perms: options.NumPerms = None,
    bands: options.Bands = None,
    seed: options.Seed = None,
    text_cap_chars: options.TextCapChars = None,
    min_chars: options.MinChars = None,
    fanout: options.Fanout = None,
    scratch: options.Scratch = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    """Clean files against each other, and keep no index."""
    settings, started = (
        Settings.preset(preset or "default", **options.overrides(locals())),
        time.monotonic(),
    )
    report = functions.dedup(
        inputs,
        output=output,
        settings=settings,
        removals=removals,
        text_column=text_column or "text",
        id_column=id_column,
        keep_by=keep_by,
        on_error=on_error,
        signatures=signatures,
        overwrite=overwrite,
        scratch=scratch,
        **options.resources(workers, memory, ray),
    )
    _summarise(report, started, as_json)


@app.command()
def attributes(
    kind: Annotated[
        Literal["minhash", "exact", "paragraph"],
        Argument(help="Band keys, marks on exact copies, or the spans of repeated lines."),
    ],
    inputs: options.Inputs,
    output: Annotated[str, Option(metavar="DIR", help="Where the side files go.")],
    overwrite: options.Overwrite = False,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    keep_by: options.KeepBy = None,
    on_error: options.OnError = "fail",
    preset: options.Preset = None,
    threshold: Annotated[
        float | None, Option(metavar="J", help="Pick the bands as an ingest with it would.")
    ] = None,
    shingle: options.Shingle = None,
    num_perms: options.NumPerms = None,
    bands: options.Bands = None,
    seed: options.Seed = None,
    text_cap_chars: options.TextCapChars = None,
    min_chars: options.MinChars = None,
    scratch: options.Scratch = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    """Write a Parquet side file for each input file.

    The defaults are Marin's: the marin preset, and the smallest id kept. A step whose inputs and
    parameters are unchanged is skipped.
    """
    overrides = options.overrides(locals())
    if kind != "minhash":
        overrides["method"] = kind
    report = functions.attributes(
        kind,
        inputs,
        output=output,
        settings=Settings.preset(
            preset or ("marin" if kind == "minhash" else "default"), **overrides
        ),
        text_column=text_column or "text",
        id_column=id_column,
        keep_by=keep_by,
        on_error=on_error,
        overwrite=overwrite,
        scratch=scratch,
        **options.resources(workers, memory, ray),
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
        "kept with lines cut": counters.get("dedup/exact/paragraph/documents_cut"),
        "repeated lines": counters.get("dedup/exact/paragraph/dups"),
        "kept with no text to compare": counters["input/documents_without_text"],
        "compared by their start only": counters.get("minhash/text_truncated"),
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
