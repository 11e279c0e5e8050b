"""The public function. Importing it loads neither NumPy, Arrow nor Numba."""

from __future__ import annotations

from typing import Unpack

from firstseen.commands.recipes.results import RunReport
from firstseen.pipeline.request import Location
from firstseen.runtime.resources import Resources


def run(
    recipe: Location,
    *,
    dry_run: bool = False,
    prune: bool = False,
    rebuild: bool = False,
    **resources: Unpack[Resources],
) -> RunReport:
    """Bring a recipe's output to what a first run of it would give, doing only what is needed.

    Args:
        recipe: A TOML file of datasets and steps.
        dry_run: Give the plan, and change nothing.
        prune: Withdraw datasets that have left the file, and delete their output.
        rebuild: Make the index anew for each step that has moved, or whose settings have changed.
    """
    from firstseen.commands.recipes.recipe import read_recipe

    checked = read_recipe(recipe)
    from firstseen.commands.recipes import running

    return running.run(checked, resources, dry_run=dry_run, prune=prune, rebuild=rebuild)
