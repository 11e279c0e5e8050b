"""A step with an index: what its datasets need, and the operations that do it."""

from __future__ import annotations

import dataclasses
from itertools import groupby

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.ingest import ingest
from firstseen.commands.recipes.context import Context
from firstseen.commands.recipes.inputs import Listings, Stamps, request_of
from firstseen.commands.recipes.recipe import Entry, Folder, IndexStep, Recipe
from firstseen.commands.recipes.results import Action, Verb
from firstseen.commands.refresh import RefreshRequest, refresh
from firstseen.commands.upkeep import set_priorities
from firstseen.corpus import Listing
from firstseen.errors import OutputError
from firstseen.methods.settings import Choice, Settings
from firstseen.pipeline.output.publishing import output_of
from firstseen.pipeline.run import open_run
from firstseen.store import folder
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot


def state_of(place: Folder) -> Snapshot:
    """What a step's index holds, which is nothing if there is none."""
    if folder.exists(place.index):
        return Snapshot(place.index, folder.open_manifest(place.index))
    return Snapshot(place.index, Manifest(settings=Settings()))


def plan(context: Context, step: IndexStep, state: Snapshot, listings: Listings) -> list[Action]:
    """The actions in order. Each dataset is settled before the next is decided against it."""
    ordered = state.manifest.prioritized(_priorities(context.recipe))
    is_reordered = [d.tag for d in ordered.datasets] != [d.tag for d in state.manifest.datasets]
    actions = [Action(step.number, "reorder", None)] if is_reordered else []
    datasets = {dataset.tag: dataset for dataset in ordered.datasets}
    earlier_changes = earlier_may_change = False
    for entry in context.recipe.entries:
        dataset, listing = datasets.get(entry.tag), listings[entry.tag]
        verb = _verb_for(context, step, entry, state, dataset, listing)
        if verb:
            actions.append(Action(step.number, verb, entry.tag))
        if verb in ("ingest", "replace"):
            earlier_changes = True
            continue
        is_stale = earlier_changes or bool(dataset and dataset.stale)
        if listing is None:
            actions.append(Action(step.number, "replace", entry.tag, certain=False))
        if is_stale or (earlier_may_change and listing):
            actions.append(Action(step.number, "refresh", entry.tag, certain=is_stale))
        earlier_may_change |= listing is None
    return actions


def _verb_for(
    context: Context,
    step: IndexStep,
    entry: Entry,
    state: Snapshot,
    dataset: Dataset | None,
    listing: Listing | None,
) -> Verb | None:
    """What a dataset needs for its own sake, whatever comes before it."""
    if dataset is None:
        return "ingest"
    sources = load_sources(state, dataset)
    if sources.reading.identity() != step.reading_of(entry).identity():
        return "replace"
    if corpus.place_of(dataset.output or "") != corpus.place_of(step.output_of(entry.tag)):
        return "replace"
    if listing and not Stamps(step, entry.tag).confirm(context.engine, listing, sources.files):
        return "replace"
    return None if output_of(state, dataset).is_whole() else "rewrite"


def carry_out(
    context: Context, step: IndexStep, actions: list[Action], listings: dict[str, Listing]
) -> None:
    """Do what `plan` has given for these listings."""
    entries = {entry.tag: entry for entry in context.recipe.entries}
    priorities = _priorities(context.recipe)
    if actions and not any(action.action == "reorder" for action in actions):
        _arrange(context, step, priorities)  # Makes room for new datasets between the old.
    for verb, group in groupby(actions, lambda action: action.action):
        alike = list(group)
        if verb == "reorder":
            with context.doing(*alike):
                _arrange(context, step, priorities)
        elif verb == "refresh":
            with context.doing(*alike):
                _refresh(
                    context, step, {a.dataset: listings[a.dataset] for a in alike if a.dataset}
                )
        else:
            for action in alike:
                tag = action.dataset or ""
                with context.doing(action):
                    _ingest(context, step, entries[tag], listings[tag], priorities[tag])
    save_stamps(step, listings)


def save_stamps(step: IndexStep, listings: dict[str, Listing]) -> None:
    """Note that the index holds just these files."""
    state = state_of(step.folder)
    for dataset in state.manifest.datasets:
        if dataset.tag in listings:
            files = load_sources(state, dataset).files
            Stamps(step, dataset.tag).save(listings[dataset.tag], files)


def _priorities(recipe: Recipe) -> dict[str, int]:
    return {entry.tag: -place for place, entry in enumerate(recipe.entries)}


def _arrange(context: Context, step: IndexStep, priorities: dict[str, int]) -> None:
    """Give the index the recipe's order, and its settings, which `check` has allowed."""
    if folder.exists(step.folder.index):
        with folder.locked(step.folder.index, "run") as locked:
            locked.commit(replace(locked.manifest, settings=step.settings))
            with open_run(locked, context.resources) as run:
                set_priorities(run, locked, priorities)


def _ingest(
    context: Context, step: IndexStep, entry: Entry, listing: Listing, priority: int
) -> None:
    """One request serves a new dataset, a changed one, and one that lacks output files."""
    Stamps(step, entry.tag).begin()
    request = dataclasses.replace(
        request_of(step, entry, listing, step.reading_of(entry), context.resources),
        choice=Choice(step.settings, None, {}),
        priority=priority,
        replace=True,
    )
    report = ingest(step.folder.index, request)
    save_stamps(step, {entry.tag: listing})
    context.warnings += report.warnings
    context.note_skipped(entry.tag, report.counters["input/skipped_records"], report.skipped)


def _refresh(context: Context, step: IndexStep, listings: dict[str, Listing]) -> None:
    # Inputs may have moved since they were ingested.
    recorded = {d.tag: d.source_root for d in state_of(step.folder).manifest.datasets}
    moved = [listing.root for tag, listing in listings.items() if listing.root != recorded[tag]]
    request = RefreshRequest(False, moved, (), listed=0, rule=None, only=listings.keys())
    for refreshed in refresh(step.folder.index, request, context.resources).datasets:
        if refreshed.problems:
            raise OutputError(refreshed.problems[0])
