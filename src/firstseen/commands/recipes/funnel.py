"""The funnel: what each dataset has left after each step, from the steps' own records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from firstseen.commands.insight.report.rendering import render
from firstseen.commands.recipes import decontaminating, indexing
from firstseen.commands.recipes.recipe import DecontaminationStep, Entry, IndexStep, Recipe, Step
from firstseen.commands.recipes.results import Amount, Funnel, total
from firstseen.methods import describe
from firstseen.pipeline.output import saving
from firstseen.pipeline.output.folders import folder_at

_PAGE = "funnel.html"


class _Figures(NamedTuple):
    """What one step did to one dataset. Its bytes are None if it read other columns."""

    documents: int
    kept: int
    text_bytes: int | None
    kept_text_bytes: int | None


def funnels(recipe: Recipe) -> tuple[Funnel, ...]:
    """The funnel of each dataset, once the recipe has been run."""
    by_step = [_figures(step, recipe.entries) for step in recipe.steps]
    result = []
    for entry, figures in zip(recipe.entries, zip(*by_step, strict=True), strict=True):
        amounts = [Amount(0, "raw", figures[0].documents, figures[0].text_bytes)]
        for step, own, following in zip(recipe.steps, figures, [*figures[1:], None], strict=True):
            text_bytes = own.kept_text_bytes
            if text_bytes is None and following:
                text_bytes = following.text_bytes
            amounts.append(Amount(step.number, step.name, own.kept, text_bytes))
        result.append(Funnel(entry.tag, tuple(amounts)))
    return tuple(result)


def between_steps_bytes(recipe: Recipe) -> int:
    """The size of the files that steps before the last have written."""
    return sum(sum(folder_at(step.output).sizes().values()) for step in recipe.steps[:-1])


def save_page(recipe: Recipe, funnel: Sequence[Funnel], between_steps: int) -> str:
    """Write the page, unless it is already as it should be. Gives its place."""
    page = render(
        "firstseen.commands.recipes",
        _PAGE,
        name=recipe.path.name,
        funnel=funnel,
        total=total(funnel),
        steps=[(step, _settings_of(step)) for step in recipe.steps],
        between_steps=between_steps,
    ).encode()
    place = recipe.work / _PAGE
    if not place.is_file() or place.read_bytes() != page:
        with saving.staged(str(place)) as draft:
            draft.write_bytes(page)
    return str(place)


def _figures(step: Step, entries: Sequence[Entry]) -> list[_Figures]:
    if isinstance(step, IndexStep):
        counts = [dataset.counts for dataset in indexing.state_of(step.folder).manifest.datasets]
        found = [_Figures(c.documents, c.kept, c.text_bytes, c.kept_text_bytes) for c in counts]
    else:
        results = [decontaminating.result_of(step, entry.tag) for entry in entries]
        found = [_Figures(r.documents, r.kept, r.text_bytes, r.kept_text_bytes) for r in results]
    return [
        figures
        if step.reading_of(entry) == entry.reading
        else figures._replace(text_bytes=None, kept_text_bytes=None)
        for entry, figures in zip(entries, found, strict=True)
    ]


def _settings_of(step: Step) -> list[str]:
    phrases = [f"column {column}" for column in step.text_columns or ()]
    if isinstance(step, IndexStep):
        phrases += describe(step.settings)
    elif isinstance(step, DecontaminationStep):
        phrases.append(f"against {', '.join(step.against)}")
        phrases += [f"{key.replace('_', '-')} {value}" for key, value in step.rule.items()]
    return phrases
