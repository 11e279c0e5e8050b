"""Refusals that need a look at the files, and still come before any work."""

from __future__ import annotations

from dataclasses import asdict

from firstseen import corpus
from firstseen.commands.recipes import decontaminating
from firstseen.commands.recipes.recipe import DecontaminationStep, Folder, IndexStep, Recipe
from firstseen.corpus import Listing
from firstseen.errors import OutputError, SettingsError
from firstseen.methods.settings import Settings, spoken
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import Output, output_of
from firstseen.store.snapshot import Snapshot


def check_places(recipe: Recipe, raw: dict[str, Listing]) -> None:
    """Keep the output and the work folder apart from each other, and from all that is read."""
    work = str(recipe.work)
    if lies_in(work, recipe.output) or lies_in(recipe.output, work):
        raise OutputError(
            f"output {recipe.output} and work {work} overlap; give each its own place"
        )
    inputs = [url for entry in recipe.entries for url in entry.inputs]
    sources = [source for listing in raw.values() for source in listing.sources]
    for step in recipe.steps:
        if isinstance(step, DecontaminationStep):
            sources += decontaminating.benchmark_sources(step)
    for url in recipe.output, work:
        Guard(inputs, sources).check_folder(Output(url, "run"), overwrite=False)


def check_index(recipe: Recipe, folder: Folder, state: Snapshot) -> None:
    """Refuse an index that holds datasets, and that another step or another recipe has made."""
    datasets, step = state.manifest.datasets, recipe.step_of(folder)
    if not datasets:
        return
    if not isinstance(step, IndexStep):
        change = f"was {state.settings.method}, and " + (
            "is now decontaminate" if step else "has gone"
        )
    else:
        change = _changed_setting(state.settings, step.settings)
    if change:
        wrote_output = any(lies_in(d.output, recipe.output) for d in datasets if d.output)
        doomed = f"{folder.path} and {recipe.output}" if wrote_output else str(folder.path)
        raise SettingsError(
            f"step {folder.number} {change}; undo that, or delete {doomed}, so that the step is "
            "done anew. The steps before it stay as they are"
        )
    for dataset in datasets:
        places = (corpus.join(url, dataset.tag) for url in (recipe.output, str(folder.files)))
        if not dataset.output or corpus.place_of(dataset.output) in map(corpus.place_of, places):
            continue
        if not output_of(state, dataset).is_gone():
            raise OutputError(
                f"{recipe.work} belongs to a recipe that wrote {dataset.output}; for a second "
                f"corpus, name another work folder. To move this one, move it to {recipe.output} "
                "first"
            )


def _changed_setting(old: Settings, new: Settings) -> str:
    """The first difference that could change a decision, if there is one."""
    # The threshold also picks the bands, so it comes before them.
    for name in dict.fromkeys(["method", "cleaning", "threshold", *asdict(old)]):
        was, now = getattr(old, name), getattr(new, name)
        if was != now and name != "fanout":
            key = "preset" if name == "cleaning" else name
            return f"was run with {key} {spoken(was)}, and now has {spoken(now)}"
    return ""
