"""The command that finds benchmark items in a corpus."""

from __future__ import annotations

import time
from typing import Annotated, TypedDict

from typer import Option, Typer

from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note_skipped, note_warnings, say, say_json, say_table
from firstseen.commands.decontamination import api
from firstseen.commands.decontamination.results import DecontaminationReport
from firstseen.runtime.phrases import abridged, counted, size

app = Typer()


class Places(TypedDict, total=False):
    """What to write."""

    output: Annotated[
        str, Option(metavar="DIR", help="Write the corpus without the documents that hold an item.")
    ]
    matches: Annotated[
        str, Option(metavar="FILE", help="A row per document and item, as .parquet or .jsonl.")
    ]
    items: Annotated[
        str, Option(metavar="FILE", help="Every item: clean, found or unchecked. The same formats.")
    ]
    report: Annotated[
        str, Option(metavar="FILE.html", help="One offline page of figures and samples.")
    ]


class RuleOptions(TypedDict, total=False):
    """What it takes to be found."""

    ngram: Annotated[
        int, Option(metavar="N", help="3 times N letters in a row must match (default: 8).")
    ]
    min_share: Annotated[
        float, Option(metavar="SHARE", help="How much of a field must match (default: 0.5).")
    ]
    min_words: Annotated[
        int, Option(metavar="N", help="The fewest words that must match (default: 13).")
    ]
    ignore_common: Annotated[
        int, Option(metavar="N", help="Remove nothing for items found in more than N documents.")
    ]
    model: Annotated[
        str, Option(metavar="NAME", help="Also find rephrased items, with this embedding model.")
    ]
    threshold: Annotated[
        float, Option(metavar="COSINE", help="With --model, the least cosine, such as 0.85.")
    ]


@app.command()
@with_groups
def decontaminate(
    *,
    inputs: options.Inputs,
    against: Annotated[
        list[str],
        Option(
            metavar="NAME=PATH[#COLUMN,...]",
            help="A benchmark, by default with every string but its ids. May be repeated.",
        ),
    ],
    places: Places,
    rule: RuleOptions,
    no_marker: options.NoMarker = False,
    overwrite: options.Overwrite = False,
    reading: options.Records,
    scratch: options.Scratch = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Find benchmark items inside documents, and remove those documents.

    Every string of a record is searched, unless --text-column names some. Only letters and digits
    count. A rephrased item needs --model. A run whose inputs and options are unchanged is skipped.

    Example: firstseen decontaminate raw --against gsm8k=test.jsonl --output clean
    """
    started = time.monotonic()
    report = api.decontaminate(
        inputs,
        against,
        **places,
        **rule,
        marker=not no_marker,
        overwrite=overwrite,
        **reading,
        scratch=scratch,
        **resources,
    )
    if as_json:
        say_json(report)
    else:
        _say_figures(report, time.monotonic() - started)
    note_skipped(report.skipped, report.skipped_records)
    note_warnings(report.warnings)


def _say_figures(report: DecontaminationReport, seconds: float) -> None:
    outcome = "unchanged since the last run" if report.outcome == "unchanged" else "checked"
    corpus = f"{counted(report.documents, 'document')} in {counted(report.files, 'file')}"
    say(f"{corpus}, {outcome} ({seconds:.1f} s)")
    fields = ["items", "checked", "whole_only", "uncheckable", "found", "ignored", "documents"]
    if report.settings.ignore_common is None:
        fields.remove("ignored")
    rows = [
        [
            each.name,
            *(getattr(each, field) for field in fields),
            abridged(", ".join(each.columns), 60),
        ]
        for each in report.benchmarks
    ]
    say_table(["benchmark", *(field.replace("_", " ") for field in fields), "columns"], rows)
    share = report.removed / max(report.documents, 1)
    say(
        f"{counted(report.removed, 'document')} {'' if report.output else 'would be '}removed "
        f"({share:.2%}), which leaves {report.kept:,} with {size(report.kept_text_bytes)} of text"
    )
    if report.removed_in_meaning is not None:
        items = counted(sum(each.found_in_meaning for each in report.benchmarks), "item")
        say(f"  in meaning alone: {counted(report.removed_in_meaning, 'document')}, {items}")
    for label in Places.__annotations__:
        if place := getattr(report, label):
            say(f"  {label}: {place}")
