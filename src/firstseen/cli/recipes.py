"""The command that runs a recipe, and what `explain` and `removals` do with `--recipe`."""

from __future__ import annotations

from dataclasses import astuple
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from firstseen.cli import insight_printing, options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note_warnings, say, say_json, say_table
from firstseen.commands.recipes.api import run
from firstseen.commands.recipes.results import Funnel, RunReport, summed
from firstseen.pipeline.request import location
from firstseen.runtime.phrases import counted, size
from firstseen.runtime.resources import Resources

if TYPE_CHECKING:
    from firstseen.commands.recipes.tracing import LastRun, Trace

app = Typer()

RecipeFile = Annotated[
    str | None,
    Option(
        "--recipe", metavar="RECIPE.toml", help="Ask all steps of a recipe, in place of --index."
    ),
]


@app.command("run")
@with_groups
def run_command(
    *,
    recipe: Annotated[str, Argument(metavar="RECIPE.toml", help="The datasets and the steps.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, and stop.")] = False,
    prune: Annotated[
        bool,
        Option(
            "--prune", help="Withdraw datasets that have left the file, and delete their output."
        ),
    ] = False,
    rebuild: Annotated[
        bool, Option("--rebuild", help="Do steps anew that have moved, or have other settings.")
    ] = False,
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Take datasets through the steps of a recipe.

    The output becomes what a first run of the file would give, with only the work that this needs.
    Run it again after any change to the file or the data, and after an interruption.

    Example: firstseen run corpus.toml
    """
    report = run(recipe, dry_run=dry_run, prune=prune, rebuild=rebuild, **resources)
    if as_json:
        say_json(report)
    else:
        for action in report.actions if dry_run else ():
            say(str(action))
        if not report.actions:
            say("nothing to do")
        if not dry_run:
            _say_result(report)
    note_warnings(report.warnings)


def explain(
    recipe: str,
    dataset: str,
    label: str | None,
    file: str | None,
    row: int | None,
    *,
    full: bool,
    as_json: bool,
    resources: Resources,
) -> None:
    """Print what each step did to one raw document."""
    trace = _last_run(recipe).explain(dataset, label, file, row, resources)
    if as_json:
        return say_json(trace)
    for earlier in trace.earlier:
        _say_trace(earlier, full)
        say()
    _say_trace(trace, full)


def removals(
    recipe: str,
    dataset: str | None,
    output: str | None,
    shown: int | None,
    *,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write a recipe's removal log, or print `shown` rows of it."""
    from firstseen.pipeline.output import saving

    last_run = _last_run(recipe)
    count = sum(map(len, last_run.removals(dataset)))
    rows, output = last_run.removals(dataset), output if output is None else location(output)
    summary: dict[str, object] = {
        "dataset": dataset,
        "removals": count,
        "stale": [],
        "output": output,
    }
    if output is not None:
        saving.check_suffix(output, saving.TABLE_SUFFIXES)
        save = partial(saving.save_table, rows, output)
        saving.save_result(last_run.guard(), last_run.side_file(output), save, overwrite)
        return say_json(summary) if as_json else say(f"{output}: {counted(count, 'removal')}")
    records = islice(chain.from_iterable(saving.as_records(rows)), shown)
    if as_json:
        return insight_printing.say_json_with_rows(summary, records)
    insight_printing.say_removals(list(records), count)


def _last_run(recipe: str) -> LastRun:
    from firstseen.commands.recipes.recipe import read_recipe
    from firstseen.commands.recipes.tracing import LastRun

    return LastRun(read_recipe(recipe))


def _say_trace(trace: Trace, full: bool) -> None:
    if trace.step:
        say(f"step: {trace.step}")
    insight_printing.say_explanation(trace, full)
    if trace.benchmark is not None:
        label = "" if trace.item_id is None else f", id {trace.item_id}"
        say(f"it holds an item of the benchmark {trace.benchmark}: row {trace.item_row}{label}")
    if trace.list is not None:
        say(f"blocked by {trace.list}" + ("" if trace.entry is None else f": {trace.entry}"))
    if trace.match_removed_by:
        say(f"later, the step {trace.match_removed_by} removed the copy that this step kept")


def _say_result(report: RunReport) -> None:
    total = Funnel("total", summed([funnel.steps for funnel in report.funnel]))
    funnels = [*report.funnel, total] if len(report.funnel) > 1 else report.funnel
    names = [amount.name for amount in total.steps]
    say_table(
        ["documents", *names], ([f.dataset, *(a.documents for a in f.steps)] for f in funnels)
    )
    say()
    sizes = ([f.dataset, *(size(a.text_bytes) for a in f.steps)] for f in funnels)
    say_table(["text     ", *names], sizes, numbers_from=1)
    if total.steps[0].tokens is not None:
        say()
        say_table(
            ["tokens   ", *names], ([f.dataset, *(a.tokens for a in f.steps)] for f in funnels)
        )
    if report.changes:
        say()
        say_table(
            ["changes  ", "added", "brought back", "dropped", "changed"],
            map(astuple, report.changes),
        )
    say()
    say(f"output: {report.output} ({counted(report.files_written, 'file')} written)")
    say(f"card: {report.card}")
    say(f"funnel: {report.page}")
    say(f"files between steps: {size(report.between_steps_bytes)}")
