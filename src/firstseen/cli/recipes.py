"""The command that runs a recipe."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option, Typer

from firstseen.cli import options
from firstseen.cli.groups import with_groups
from firstseen.cli.printing import note, say, say_json, say_table
from firstseen.commands.recipes.api import run
from firstseen.commands.recipes.results import RunReport, total
from firstseen.runtime.phrases import size

app = Typer()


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
    resources: options.Running,
    as_json: options.Json = False,
) -> None:
    """Take datasets through the steps of a recipe.

    The output becomes what a first run of the file would give, with only the work that this needs.
    Run it again after any change to the file or the data, and after an interruption.

    Example: firstseen run corpus.toml
    """
    report = run(recipe, dry_run=dry_run, prune=prune, **resources)
    if as_json:
        say_json(report)
    else:
        for action in report.actions if dry_run else ():
            say(str(action))
        if not report.actions:
            say("nothing to do")
        if not dry_run:
            _say_funnel(report)
    for warning in report.warnings:
        note(f"warning: {warning}")


def _say_funnel(report: RunReport) -> None:
    funnels = [*report.funnel, total(report.funnel)] if len(report.funnel) > 1 else report.funnel
    names = [amount.name for amount in funnels[0].steps]
    say_table(
        ["documents", *names], ([f.dataset, *(a.documents for a in f.steps)] for f in funnels)
    )
    say()
    sizes = [
        ["-" if a.text_bytes is None else size(a.text_bytes) for a in f.steps] for f in funnels
    ]
    rows = ([funnel.dataset, *row] for funnel, row in zip(funnels, sizes, strict=True))
    say_table(["text".ljust(len("documents")), *names], rows, numbers_from=1)
    say()
    say(f"output: {report.output}")
    say(f"funnel: {report.page}")
    say(f"files between steps: {size(report.between_steps_bytes)}")
