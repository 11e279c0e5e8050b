"""The command that splits a corpus into train and test."""

from __future__ import annotations

from typing import Annotated, Literal

from typer import Option, Typer

import firstseen
from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.options import NoMarker
from firstseen.cli.printing import note, note_warnings, say, say_json
from firstseen.runtime.phrases import counted

app = Typer()
_SKIPPED_SHOWN = 20


class _Matching(options.KeySettings, total=False):
    """What makes two documents a match, and the seed of the split."""

    method: Annotated[
        Literal["fuzzy", "exact", "semantic"],
        Option(help="Keep together near copies (the default), exact ones, or rewordings."),
    ]
    model: options.Model
    embedding_column: options.EmbeddingColumn
    seed: Annotated[int, Option(metavar="N", help="Chooses the split (default: 0).")]


@app.command()
@with_groups
def split(
    *,
    inputs: options.Inputs,
    output: Annotated[str, Option(metavar="DIR", help="The folder that gets train and test.")],
    test_size: Annotated[
        float, Option(metavar="SIZE", help="The test side's share of the rows, or their number.")
    ] = 0.1,
    no_marker: NoMarker = False,
    overwrite: options.Overwrite = False,
    reading: options.Records,
    settings: _Matching,
    scratch: options.Scratch = None,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Split files into train and test, with no match between the two.

    Every row goes to one side, with all that a chain of matches joins it to.

    Example: firstseen split raw --output splits --test-size 0.1
    """
    report = firstseen.split(
        inputs,
        output=output,
        test_size=int(test_size) if test_size.is_integer() else test_size,
        marker=not no_marker,
        overwrite=overwrite,
        scratch=scratch,
        **reading,
        **settings,
        **resources,
    )
    if as_json:
        say_json(report)
    else:
        say(f"split: {counted(report.documents, 'document')}")
        for side, count in ("train", report.train), ("test", report.test):
            say(f"  {count:,} ({count / report.documents:.1%}) in {report.output}/{side}")
        say(f"  the largest chain of matches has {counted(report.largest_chain, 'document')}")
    for problem in report.skipped[:_SKIPPED_SHOWN]:
        note(f"skipped {problem}")
    if len(report.skipped) > _SKIPPED_SHOWN:
        note("skipped more; --json lists up to a thousand")
    note_warnings(report.warnings)
