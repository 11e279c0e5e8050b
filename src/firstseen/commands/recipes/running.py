"""`run`: bring a recipe's output to what a first run of it would give."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from firstseen.commands.recipes import checks, decontaminating, indexing, tidying
from firstseen.commands.recipes.context import Context
from firstseen.commands.recipes.funnel import between_steps_bytes, funnels, save_page
from firstseen.commands.recipes.inputs import Listings, list_raw, list_written
from firstseen.commands.recipes.recipe import DecontaminationStep, Folder, IndexStep, Recipe, Step
from firstseen.commands.recipes.results import Action, RunReport
from firstseen.corpus import Listing
from firstseen.runtime import disk
from firstseen.runtime.resources import Resources, open_engine
from firstseen.store.folder import lock_folder
from firstseen.store.snapshot import Snapshot


def run(recipe: Recipe, dry_run: bool, prune: bool, resources: Resources) -> RunReport:
    """Plan, and unless there is nothing to do, carry the plan out a step at a time."""
    raw = list_raw(recipe)
    checks.check_places(recipe, raw)
    local = resources | {"ray": None, "workers": None} if resources.get("ray") else resources
    with open_engine(local | {"progress": False}) as engine:
        context = Context(recipe, engine, resources)
        actions = _plan_all(context, raw, prune, is_dry=dry_run)
        if dry_run:
            return RunReport(dry_run=True, actions=tuple(actions), output=recipe.output)
        if actions:
            disk.make_durable_folder(recipe.work)
            with lock_folder(recipe.work, "run"), _on_one_cluster(context):
                _carry_out_all(context, raw, prune)
    funnel, size = funnels(recipe), between_steps_bytes(recipe)
    return RunReport(
        dry_run=False,
        actions=tuple(context.done),
        output=recipe.output,
        funnel=funnel,
        between_steps_bytes=size,
        page=save_page(recipe, funnel, size),
        warnings=tuple(dict.fromkeys(context.warnings)),
    )


def _plan_all(context: Context, raw: dict[str, Listing], prune: bool, is_dry: bool) -> list[Action]:
    """All that can be known now. Files that an earlier step may change are taken as unknown."""
    chores, states = tidying.plan(context.recipe, _checked_states(context.recipe), prune)
    actions = [chore.action for chore in chores]
    listings: Listings = raw
    for step in context.recipe.steps:
        planned = _plan(context, step, states[step.folder], listings)
        actions += planned
        if planned and isinstance(step, DecontaminationStep):
            decontaminating.check_benchmarks(step)
        busy = {action.dataset for action in planned}
        if not is_dry and isinstance(step, IndexStep) and not chores:
            # So that files which were only touched are not read a second time.
            settled = {tag: each for tag, each in listings.items() if each and tag not in busy}
            indexing.save_stamps(step, settled)
        if step is not context.recipe.steps[-1]:
            listings = {
                tag: list_written(step, tag, listing) if listing and tag not in busy else None
                for tag, listing in listings.items()
            }
    return actions


def _carry_out_all(context: Context, raw: dict[str, Listing], prune: bool) -> None:
    """Each step is planned again, from the files that the one before it has really written."""
    recipe, listings = context.recipe, raw
    tidying.carry_out(context, tidying.plan(recipe, _checked_states(recipe), prune)[0])
    for step in recipe.steps:
        actions = _plan(context, step, indexing.state_of(step.folder), listings)
        if isinstance(step, IndexStep):
            indexing.carry_out(context, step, actions, listings)
        elif isinstance(step, DecontaminationStep):
            decontaminating.carry_out(context, step, actions, listings)
        if step is not recipe.steps[-1]:
            listings = {tag: list_written(step, tag, each) for tag, each in listings.items()}
    tidying.remove_empty_folders(recipe)


def _plan(context: Context, step: Step, state: Snapshot, listings: Listings) -> list[Action]:
    if isinstance(step, IndexStep):
        return indexing.plan(context, step, state, listings)
    assert isinstance(step, DecontaminationStep)
    return decontaminating.plan(context, step, listings)


def _checked_states(recipe: Recipe) -> dict[Folder, Snapshot]:
    states = {folder: indexing.state_of(folder) for folder in recipe.folders()}
    for folder, state in states.items():
        checks.check_index(recipe, folder, state)
    return states


@contextmanager
def _on_one_cluster(context: Context) -> Iterator[None]:
    """With Ray, connect once. Each operation would otherwise start a local cluster of its own."""
    if not context.resources.get("ray"):
        yield
        return
    with open_engine(context.resources | {"progress": False}):
        context.resources = context.resources | {"ray": "auto"}
        yield
