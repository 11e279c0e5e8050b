"""The command that removes what lists name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, TypedDict

from typer import Option, Typer

from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note_skipped, note_warnings, say, say_json, say_table
from firstseen.commands.filtering import api, function
from firstseen.runtime.phrases import counted

app = Typer()


@dataclass
class _Path:
    """Tells `filter` that a text is a path or a URL, and no entry."""

    text: str

    def __fspath__(self) -> str:
        return self.text


class Rules(TypedDict, total=False):
    """What to remove, and what to write."""

    output: Annotated[str, Option(metavar="DIR", help="Where the documents that stay go.")]
    block: Annotated[
        list[str], Option(metavar="COLUMN=PATH[#COLUMN]", help="Remove rows with a listed value.")
    ]
    block_urls: Annotated[
        list[str], Option(metavar="COLUMN=PATH", help="Remove listed URLs, however they are spelt.")
    ]
    block_domains: Annotated[
        list[str], Option(metavar="COLUMN=PATH", help="Remove URLs in or below a listed domain.")
    ]
    min_chars: Annotated[int, Option(metavar="N", help="Remove texts with fewer characters.")]
    removals: Annotated[
        str,
        Option(metavar="FILE", help="Write each removed document, and the entry that named it."),
    ]
    receipt: Annotated[
        str, Option(metavar="FILE", help="Write each entry, and how many documents it named.")
    ]


@app.command()
@with_groups
def filter(
    *,
    inputs: options.Inputs,
    rules: Rules,
    block_texts: Annotated[
        list[str] | None,
        Option(metavar="PATH[#COLUMN]", help="Remove copies and near copies of listed texts."),
    ] = None,
    no_marker: options.NoMarker = False,
    overwrite: options.Overwrite = False,
    reading: options.Records,
    scratch: options.Scratch = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Remove the documents that lists name.

    A list is a .txt file with an entry on each line, or a column in any format. Each option for
    lists may be repeated. After a list has changed, only the files that change are written.

    Example: firstseen filter raw --block-urls url=takedown.txt --output clean
    """
    report = function.filter(
        inputs,
        **rules,
        block_texts=list(map(_Path, block_texts)) if block_texts else None,
        marker=not no_marker,
        overwrite=overwrite,
        **reading,
        scratch=scratch,
        **resources,
    )
    if as_json:
        say_json(report)
    else:
        _say_figures(report)
    note_skipped(report.skipped, report.skipped_records)
    note_warnings(report.warnings)


def _say_figures(report: api.FilterReport) -> None:
    outcome = "unchanged since the last run" if report.outcome == "unchanged" else "checked"
    say(f"{counted(report.documents, 'document')} in {counted(report.files, 'file')}, {outcome}")
    if report.lists:
        rows = [[each.list, each.entries, each.found, each.documents] for each in report.lists]
        say_table(["list", "entries", "found", "documents"], rows)
    short = f" ({report.too_short:,} as too short)" if report.too_short else ""
    verb = "removed" if report.output else "would be removed"
    say(f"{counted(report.removed, 'document')} {verb}{short}, which leaves {report.kept:,}")
    for label in "output", "removals", "receipt":
        if place := getattr(report, label):
            say(f"  {label}: {place}")
