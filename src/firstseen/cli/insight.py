"""The commands that show what an index removed, and why. They only read it."""

from __future__ import annotations

import os
import sys
from itertools import chain, islice
from typing import Annotated, cast

from typer import BadParameter, Option, Typer

from firstseen.cli import insight_printing as printing
from firstseen.cli import options, recipes
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note, note_warnings, say, say_json
from firstseen.errors import InputError
from firstseen.index import Index
from firstseen.runtime.phrases import counted, size
from firstseen.runtime.resources import Resources

app = Typer()
_ROWS_SHOWN = 20

_Replace = Annotated[bool, Option("--overwrite", help="Replace a file that is at --output.")]
_IndexUnlessRecipe = Annotated[
    str | None,
    Option(
        "--index", metavar="DIR", help=f"The index's folder (default: ${options.INDEX_VARIABLE})."
    ),
]
_Top = Annotated[int, Option(metavar="N", min=0, help="Show this many of the largest clusters.")]


@app.command()
@with_groups
def explain(
    *,
    index: _IndexUnlessRecipe = None,
    recipe: recipes.RecipeFile = None,
    dataset: Annotated[str | None, Option(metavar="TAG", help="The document's dataset.")] = None,
    label: Annotated[str | None, Option("--id", metavar="ID", help="The document's id.")] = None,
    file: Annotated[
        str | None, Option(metavar="PATH", help="Its input file, as in the removal log.")
    ] = None,
    row: Annotated[
        int | None, Option(metavar="N", min=0, help="Its row in that file, from 0.")
    ] = None,
    text: Annotated[
        str | None,
        Option("--text", metavar="TEXT", help="Look this text up instead; - for standard input."),
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="VALUE", help="That text's value in the index's --group-by column."),
    ] = None,
    full: Annotated[bool, Option("--full", help="Show the whole diff, not excerpts.")] = False,
    resources: options.RunningLocally,
    as_json: options.Json = False,
) -> None:
    """Show why a document was removed, or if a text has been seen.

    Name a document with --dataset, and either --id or --file and --row. Without those, the text
    comes from --text or from standard input.

    Example: firstseen explain --index corpus.index --dataset may --id page-17
    """
    index = _index_unless(recipe, index)
    if index and (dataset, label, file, row) == (None, None, None, None):
        from firstseen.commands.insight.explain import explain_text

        if text is None and sys.stdin.isatty():
            raise BadParameter("name a document with --dataset and --id, or give --text")
        root = Index.open(index).path
        sighting = explain_text(root, _given_text(text), group, _local(resources))
        return say_json(sighting) if as_json else printing.say_sighting(sighting, full)
    if text is not None:
        raise BadParameter("--text is looked up in all datasets; omit the options that name one")
    if dataset is None or (label is None) == (row is None) or None not in (label, file):
        raise BadParameter("name a document with --dataset, and either --id or --file and --row")
    if not index:
        local = _local(resources)
        return recipes.explain(
            str(recipe), dataset, label, file, row, full=full, as_json=as_json, resources=local
        )
    result = Index(index).explain(dataset, id=label, file=file, row=row, **resources)
    return say_json(result) if as_json else printing.say_explanation(result, full)


@app.command()
def removals(
    index: _IndexUnlessRecipe = None,
    recipe: recipes.RecipeFile = None,
    dataset: Annotated[
        str | None, Option(metavar="TAG", help="Only this dataset's removals.")
    ] = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="Write all rows, as .parquet, .jsonl or .csv.")
    ] = None,
    limit: Annotated[
        int | None,
        Option(metavar="N", min=0, help=f"Rows to print (default: {_ROWS_SHOWN}; all for --json)."),
    ] = None,
    overwrite: _Replace = False,
    as_json: options.Json = False,
) -> None:
    """List what was removed, and what each removal matched."""
    from firstseen.commands.insight import removals as log
    from firstseen.commands.insight.view import ResultFile
    from firstseen.pipeline.output import saving
    from firstseen.store.snapshot import Snapshot

    if output is not None and limit is not None:
        raise BadParameter("--output gets every row; omit --limit")
    if not (index := _index_unless(recipe, index)):
        most = _ROWS_SHOWN if limit is None and not as_json else limit
        return recipes.removals(
            str(recipe), dataset, output, most, overwrite=overwrite, as_json=as_json
        )
    snapshot = Snapshot.pinned(Index(index).path)
    rows, count = log.removals(snapshot, dataset), log.count_removals(snapshot, dataset)
    stale = [each.tag for each in log.chosen(snapshot.manifest, dataset) if each.stale]
    if stale:
        note(
            f"warning: stale until `firstseen refresh`: {', '.join(stale)}; these are the recorded "
            "removals, and a match that was withdrawn or replaced is left empty"
        )
    if output is not None:
        file = ResultFile(snapshot, f"removals {dataset}", output, saving.TABLE_SUFFIXES, overwrite)
        file.save_table(rows)
        output = file.url
    records = chain.from_iterable(saving.as_records(rows))
    summary = {"dataset": dataset, "removals": count, "stale": stale, "output": output}
    if output is not None:
        say_json(summary) if as_json else say(f"{output}: {counted(count, 'removal')}")
    elif as_json:
        printing.say_json_with_rows(summary, islice(records, limit))
    else:
        shown = islice(records, _ROWS_SHOWN if limit is None else limit)
        printing.say_removals(list(shown), count)


@app.command()
@with_groups
def clusters(
    *,
    index: options.IndexDir,
    dataset: Annotated[
        str | None, Option(metavar="TAG", help="Show where this dataset's documents went.")
    ] = None,
    top: _Top = 10,
    output: Annotated[
        str | None,
        Option(metavar="FILE", help="Write each kept document's copies, in a table's format."),
    ] = None,
    overwrite: _Replace = False,
    resources: options.RunningLocally,
    as_json: options.Json = False,
) -> None:
    """Show the largest clusters, or count each document's copies."""
    from firstseen.commands.insight.clusters import Clusters
    from firstseen.commands.insight.removals import chosen
    from firstseen.commands.insight.view import ResultFile, open_view
    from firstseen.pipeline.output import saving

    with open_view(Index(index).path, _local(resources)) as view:
        chosen(view.recorded, dataset)  # A mistyped tag is refused before the long work.
        file = None
        if output is not None:
            command = f"clusters {dataset}"
            file = ResultFile(view.snapshot, command, output, saving.TABLE_SUFFIXES, overwrite)
        found = Clusters(view)
        if file:
            file.save_table(found.copies(dataset))
        summary = found.summary(dataset, top, file.url if file else None)
    say_json(summary) if as_json else printing.say_clusters(summary)


@app.command()
@with_groups
def annotate(
    *,
    index: options.IndexDir,
    dataset: Annotated[str, Option(metavar="TAG", help="The dataset whose files to annotate.")],
    output: Annotated[str, Option(metavar="DIR", help="Where the annotated files go.")],
    kept_only: Annotated[bool, Option("--kept-only", help="Leave out the duplicates.")] = False,
    sources: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="A folder that its sources have moved to. May be repeated."),
    ] = None,
    overwrite: options.Overwrite = False,
    no_marker: options.NoMarker = False,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Write a dataset's files again, with each row's cluster.

    Each row gets is_duplicate, cluster_id, which a kept document shares with its copies, and
    cluster_size, which counts all datasets.

    Example: firstseen annotate --index corpus.index --dataset may --output sized/may
    """
    result = Index(index).annotate(
        dataset,
        output=output,
        kept_only=kept_only,
        sources=sources or (),
        overwrite=overwrite,
        marker=not no_marker,
        **resources,
    )
    if as_json:
        say_json(result)
    else:
        duplicates = counted(result.documents - result.kept, "duplicate")
        say(
            f"{dataset}: {counted(result.rows, 'row')} annotated in {counted(result.files, 'file')}"
        )
        say(f"  {duplicates} {'left out' if kept_only else 'marked'}")
        say(f"  output: {result.output}")
    note_warnings(result.warnings)


@app.command()
@with_groups
def report(
    *,
    index: options.IndexDir,
    output: Annotated[str, Option(metavar="FILE.html", help="The page to write.")],
    top: _Top = 10,
    pairs: Annotated[
        int, Option(metavar="N", min=0, help="Show this many weakest matches, and as many others.")
    ] = 10,
    overwrite: _Replace = False,
    resources: options.RunningLocally,
    as_json: options.Json = False,
) -> None:
    """Write one offline page of charts, clusters and sample matches."""
    from firstseen.commands.insight.report.page import write_report

    written = write_report(Index(index).path, output, top, pairs, overwrite, _local(resources))
    if as_json:
        return say_json(written)
    say(f"{written.output}: {counted(written.datasets, 'dataset')}, {size(written.bytes)}")


def _index_unless(recipe: str | None, index: str | None) -> str | None:
    """The index that is named, or None for a recipe, which takes the place of the default one."""
    if recipe is None:
        index = index or os.environ.get(options.INDEX_VARIABLE)
    if (recipe is None) != bool(index):
        raise BadParameter("give either --index or --recipe")
    return index


def _local(resources: options.RunningLocally) -> Resources:
    return cast(Resources, resources)


def _given_text(option: str | None) -> str:
    if option not in (None, "-"):
        return str(option)
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8; convert it, as with iconv") from None
    if not text:
        raise InputError("standard input is empty; give --text, or --dataset and --id")
    return text
