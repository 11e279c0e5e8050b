"""What comes before the steps: clearing away the datasets and files that the recipe has outgrown.

Only files that a step is known to have written are deleted, and only if they are unchanged.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.recipes import decontaminating
from firstseen.commands.recipes.context import Context
from firstseen.commands.recipes.recipe import DecontaminationStep, Folder, IndexStep, Recipe, Step
from firstseen.commands.recipes.results import Action
from firstseen.commands.refresh import RefreshRequest, refresh
from firstseen.commands.withdraw import withdraw
from firstseen.errors import DatasetError, OutputError
from firstseen.pipeline.output.publishing import Output, output_of, owner_of
from firstseen.pipeline.throwaway import HIDDEN_INDEX
from firstseen.runtime import disk
from firstseen.store.datasets.records import load_outputs
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class Chore(NamedTuple):
    """An action, in a step's folder, on some output files."""

    action: Action
    folder: Folder
    output: Output


def plan(
    recipe: Recipe, states: dict[Folder, Snapshot], prune: bool
) -> tuple[list[Chore], dict[Folder, Snapshot]]:
    """The chores, and what each index will hold after them."""
    tags = [entry.tag for entry in recipe.entries]
    chores, after = [], {}
    for folder, state in states.items():
        manifest = state.manifest
        for dataset in state.manifest.datasets:
            # An interrupted operation may need inputs that have changed since, so it starts anew.
            if dataset.tag not in tags or dataset.unfinished:
                action = Action(folder.number, "withdraw", dataset.tag)
                chores.append(Chore(action, folder, _output_in(recipe, folder, state, dataset)))
                manifest = manifest.withdrawn(dataset.tag)
            elif (output := _output_in(recipe, folder, state, dataset)).url != dataset.output:
                chores.append(Chore(Action(folder.number, "follow", dataset.tag), folder, output))
                manifest = manifest.updated(
                    replace(manifest.require(dataset.tag), output=output.url)
                )
        after[folder] = state.at(manifest)
    for tag in dict.fromkeys([*tags, *_tags_begun(recipe)]):
        chores += _leftovers(recipe, states, tag, is_listed=tag in tags)

    left = sorted({chore.action.dataset or "" for chore in chores} - set(tags))
    if left and not prune:
        raise DatasetError(
            f"no longer in {recipe.path.name}: dataset {', '.join(map(repr, left))}; put it back, "
            "or give --prune to withdraw it and delete its output"
        )
    _check_free(recipe, states, tags)
    return chores, after


def carry_out(context: Context, chores: list[Chore]) -> None:
    """Do the chores, and forget the datasets that have left."""
    recipe = context.recipe
    for action, folder, output in chores:
        with context.doing(action):
            if action.action == "follow":
                request = RefreshRequest(False, (), [output.url], listed=0, rule=None, only=())
                refresh(folder.index, request, context.resources)
                continue
            # The files go first. After a crash the index still knows them, and can write them.
            _, spared = output.purge(context.engine)
            context.warnings += [
                f"{corpus.join(output.url, path)} has been edited, so it was left"
                for path in spared
            ]
            if action.action == "withdraw" and action.dataset:
                withdraw(folder.index, action.dataset, False, False, (), context.resources)
            # Such as a decontamination's record, and the scratch files of an interrupted one.
            output.folder.remove(output.folder.work_names())
            _remove_if_empty(output.url)
    for tag in set(_tags_begun(recipe)) - {entry.tag for entry in recipe.entries}:
        for folder in recipe.folders():
            disk.remove(folder.stamps / tag)


def remove_empty_folders(recipe: Recipe) -> None:
    """A step that has become the last leaves such folders, as its files go to the output."""
    for path in recipe.steps[-1].folder.files.glob("*"):
        _remove_if_empty(str(path))


def _output_in(recipe: Recipe, folder: Folder, state: Snapshot, dataset: Dataset) -> Output:
    """A dataset's files: where the index says, or in the recipe's output if they moved there."""
    if not dataset.output:
        raise DatasetError(
            f"dataset {dataset.tag!r} in {folder.index} was not put there by a recipe; withdraw it"
        )
    recorded = output_of(state, dataset)
    moved = output_of(state, replace(dataset, output=corpus.join(recipe.output, dataset.tag)))
    is_in_work = dataset.output == str(folder.files / dataset.tag)
    if not is_in_work and moved.url != recorded.url and recorded.is_gone() and moved.is_whole():
        return moved
    return recorded


def _tags_begun(recipe: Recipe) -> list[str]:
    return sorted(path.name for folder in recipe.folders() for path in folder.stamps.glob("[!.]*"))


def _leftovers(
    recipe: Recipe, states: dict[Folder, Snapshot], tag: str, *, is_listed: bool
) -> Iterator[Chore]:
    """A dataset's files that no index records, in places where their writer no longer writes."""
    writers: dict[str, Step] = {s.output_of(tag): s for s in recipe.steps if is_listed}
    places = {str(folder.files / tag): folder for folder in states}
    places[corpus.join(recipe.output, tag)] = recipe.steps[-1].folder
    for url, place_of in places.items():
        if corpus.is_local(url) and not Path(url).is_dir():
            continue
        writer, outputs = writers.get(url), []
        if not isinstance(writer, DecontaminationStep):
            outputs += decontaminating.files_at(url)
        for folder in states:
            if not (isinstance(writer, IndexStep) and writer.folder == folder):
                unrecorded = Output(url, owner_of(folder.index, tag))
                outputs += [unrecorded] if unrecorded.has_leftovers() else []
        if not outputs and _has_abandoned_work(url, writer):
            outputs.append(Output(url, ""))
        yield from (Chore(Action(place_of.number, "delete", tag), place_of, o) for o in outputs)


def _has_abandoned_work(url: str, writer: Step | None) -> bool:
    """Whether a killed run has left hidden files or an empty folder, which no step will take up."""
    names = Output(url, "").folder.work_names()
    if writer:
        return isinstance(writer, IndexStep) and HIDDEN_INDEX in names
    return bool(names) or (corpus.is_local(url) and not any(Path(url).iterdir()))


def _check_free(recipe: Recipe, states: dict[Folder, Snapshot], tags: list[str]) -> None:
    """Refuse someone else's files in the output now, and not after hours of earlier steps."""
    known = {folder: {d.tag: d for d in s.manifest.datasets} for folder, s in states.items()}
    for tag in tags:
        url = corpus.join(recipe.output, tag)
        outputs = decontaminating.files_at(url)
        for folder, state in states.items():
            records = load_outputs(state, known[folder][tag]) if tag in known[folder] else ()
            outputs.append(Output(url, owner_of(folder.index, tag), records))
        is_ours = any(
            output.is_whole() if output.own_files() and not output.has_leftovers() else False
            for output in outputs
        )
        foreign = set.intersection(*(set(output.foreign_files()) for output in outputs))
        if foreign and not is_ours:
            raise OutputError(
                f"{url} holds files that this recipe did not write, or that have been edited, such "
                f"as {min(foreign)}; move them away, or name another output"
            )


def _remove_if_empty(url: str) -> None:
    if corpus.is_local(url):
        with suppress(OSError):
            Path(url).rmdir()
