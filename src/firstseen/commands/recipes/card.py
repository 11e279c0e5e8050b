"""The card: what the output is made of, as JSON, as Markdown and as a page."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import msgspec

from firstseen.commands.insight.report.rendering import render
from firstseen.commands.recipes import context as work
from firstseen.commands.recipes.accounts import Account
from firstseen.commands.recipes.census import Census
from firstseen.commands.recipes.context import Cached, Context, Trail
from firstseen.commands.recipes.indexing import StepIndex
from firstseen.commands.recipes.recipe import RAW, DecontaminationStep, Recipe, Step
from firstseen.commands.recipes.results import (
    Amount,
    Blocked,
    Card,
    Change,
    Contamination,
    Described,
    Funnel,
    Input,
    Overlap,
    Share,
    summed,
)
from firstseen.commands.recipes.screening import Screening
from firstseen.corpus.remote.secrets import public
from firstseen.methods import describe, method_of
from firstseen.methods.settings import Settings
from firstseen.runtime.phrases import abridged, counted, plain, size
from firstseen.version import __version__

JSON, MARKDOWN, PAGE = "card.json", "card.md", "funnel.html"
#: A table that can grow very long shows its largest rows. The JSON has all.
_ROWS_SHOWN = 30
_CELL_CHARS = 200
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
#: What Markdown could take for markup, a formula or the start of a link, inside a table's cell.
_MARKUP = re.compile(r"[&<>\\`*_\[\]|~$@#{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


@dataclass
class Figures:
    """All that a run knows of one dataset. `tokens` is by stage, and then by value."""

    trail: Trail
    census: Census
    account: Cached[Account]
    screenings: list[Cached[Screening]]
    tokens: list[list[int]] | None = None


class Table(NamedTuple):
    """A section of the card for people. Columns from `numbers_from` on are set to the right."""

    title: str
    lead: str
    headings: list[str]
    rows: list[list[str]]
    numbers_from: int


def save(
    context: Context,
    datasets: Sequence[Figures],
    indexes: Sequence[StepIndex],
    changes: tuple[Change, ...],
    between_steps_bytes: int,
) -> Card:
    """Write the card's three files, unless they are as they should be."""
    recipe = context.recipe
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        changes = (
            changes or msgspec.json.decode((recipe.work / JSON).read_bytes(), type=Card).changes
        )
    settings = {index.step.number: index.snapshot.settings for index in indexes}
    card = _card(recipe, datasets, settings, changes)
    if all(each.census.lacks_breakdown for each in datasets):
        context.warnings.append(f"no dataset has a breakdown: {datasets[0].census.lacks_breakdown}")
    tables = [table for table in _tables(card) if table.rows]
    page = render(__package__, PAGE, card=card, tables=tables, between_steps=between_steps_bytes)
    work.save(recipe.work / JSON, msgspec.json.format(msgspec.json.encode(card)) + b"\n")
    work.save(recipe.work / MARKDOWN, _markdown(card, tables).encode())
    work.save(recipe.work / PAGE, page.encode())
    return card


def _card(
    recipe: Recipe,
    datasets: Sequence[Figures],
    settings: dict[int, Settings],
    changes: tuple[Change, ...],
) -> Card:
    by_value, funnels = defaultdict[str | None, list[tuple[Amount, ...]]](list), []
    for each in datasets:
        ways = list(_ways(recipe, each))
        for value, way in zip(each.account.result.values, ways, strict=False):
            by_value[value].append(way)
        funnels.append(Funnel(each.trail.tag, summed(ways)))
    shares = [Share(value, summed(ways)) for value, ways in by_value.items() if recipe.breakdown]
    funnel = summed([each.steps for each in funnels])
    return Card(
        version=__version__,
        recipe=recipe.path.name,
        tokenizer=str(recipe.tokenizer).removeprefix(f"{recipe.path.parent}/")
        if recipe.tokenizer
        else None,
        breakdown_column=recipe.breakdown,
        totals=funnel[-1],
        changes=changes,
        steps=tuple(_described(recipe, step, settings.get(step.number)) for step in recipe.steps),
        funnel=funnel,
        datasets=tuple(funnels),
        breakdown=tuple(sorted(shares, key=lambda s: (-s.steps[-1].text_bytes, s.value or ""))),
        overlap=tuple(overlap for each in datasets for overlap in _overlaps(each, settings)),
        contamination=tuple(
            found for step in recipe.steps for found in _contamination(step, datasets)
        ),
        blocked=tuple(
            Blocked(step.name, *of_list)
            for step in recipe.steps
            for of_list in sum(
                (Counter(s.lists) for s in _screenings(step, datasets)), Counter()
            ).items()
        ),
        inputs=tuple(
            Input(
                each.trail.tag,
                each.trail.root.removeprefix(f"{recipe.path.parent}/"),
                each.trail.reading.text_columns,
                each.trail.files,
                sum(each.trail.rows) - funnel.steps[0].documents,
            )
            for each, funnel in zip(datasets, funnels, strict=True)
        ),
    )


def _ways(recipe: Recipe, dataset: Figures) -> Iterator[tuple[Amount, ...]]:
    """The amounts of each value after each step. A dataset of no rows has one way, of zeros."""
    sums, visited = dataset.account.result, {visit.step for visit in dataset.trail.visits}
    stages = [(0, RAW, 0)]
    for step in recipe.steps:
        stages.append((step.number, step.name, stages[-1][2] + (step.number in visited)))
    for value in range(max(len(sums.values), 1)):

        def of(figures: list[list[int]], stage: int, value: int = value) -> int:
            return figures[stage][value] if sums.values else 0

        yield tuple(
            Amount(
                number,
                name,
                of(sums.documents, stage),
                of(sums.text_bytes, stage),
                of(dataset.tokens, stage) if dataset.tokens else None,
            )
            for number, name, stage in stages
        )


def _described(recipe: Recipe, step: Step, settings: Settings | None) -> Described:
    options = _without_secrets(step.options)
    phrases = [f"column {column}" for column in step.text_columns or ()]
    if settings:
        phrases += describe(settings)
    elif isinstance(step, DecontaminationStep):
        phrases.append(f"against {', '.join(options['decontaminate'])}")
        options |= msgspec.to_builtins(step.rule)
    else:
        phrases += [key.replace("_", "-") for key in options["filter"]]
    tags = tuple(entry.tag for entry in recipe.entries if entry.tag in step.tags)
    options = msgspec.to_builtins(settings) if settings else options
    return Described(step.number, step.name, ", ".join(phrases), tags, options)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return public(value) if isinstance(value, str) else value


def _overlaps(dataset: Figures, settings: dict[int, Settings]) -> Iterator[Overlap]:
    for stage, matches in dataset.account.result.matches.items():
        visit = dataset.trail.visits[stage - 1]
        unit = "cuts" if method_of(settings[visit.step]).units.are_spans else "documents"
        for other, count in matches.items():
            yield Overlap(visit.name, dataset.trail.tag, other, count, unit)


def _screenings(step: Step, datasets: Sequence[Figures]) -> list[Screening]:
    return [
        screening.result
        for each in datasets
        for visit, screening in zip(each.trail.visits, each.screenings, strict=False)
        if visit.step == step.number
    ]


def _contamination(step: Step, datasets: Sequence[Figures]) -> Iterator[Contamination]:
    """An item that is in several datasets counts once."""
    for each in zip(*(s.benchmarks for s in _screenings(step, datasets)), strict=True):
        found = {item for of_dataset in each for item in of_dataset.found}
        documents = sum(of_dataset.documents for of_dataset in each)
        yield Contamination(
            step.name, each[0].name, each[0].items, each[0].checked, len(found), documents
        )


def _tables(card: Card) -> Iterator[Table]:
    measures = {"documents": "Documents", "text_bytes": "Text"}
    measures |= {"tokens": "Tokens"} if card.tokenizer else {}
    names = [amount.name for amount in card.funnel]

    def figure(amount: Amount, measure: str) -> str:
        count = getattr(amount, measure)
        return size(count) if measure == "text_bytes" else f"{count:,}"

    def table(
        title: str, lead: str, headings: list[str], rows: Sequence[Sequence[Any]], texts: int = 1
    ) -> Table:
        cells = [
            [f"{c:,}" if isinstance(c, int) else abridged(plain(c), _CELL_CHARS) for c in row]
            for row in rows
        ]
        return Table(title, lead, headings, cells, texts)

    def shown(count: int) -> str:
        return f" These are the largest {_ROWS_SHOWN} of {count:,}." * (count > _ROWS_SHOWN)

    summaries = [""] + [
        step.summary
        + f"; only {', '.join(step.datasets)}" * (len(step.datasets) < len(card.datasets))
        for step in card.steps
    ]
    yield table(
        "Steps",
        "What is left after each step, in the order that they ran.",
        ["Step", "Settings", *measures.values()],
        [
            [a.name, s, *(figure(a, m) for m in measures)]
            for a, s in zip(card.funnel, summaries, strict=True)
        ],
        texts=2,
    )
    yield table(
        "What changed",
        "Documents of the output, in the last run that changed any.",
        ["Dataset", "Added", "Brought back", "Dropped", "Changed"],
        [astuple(change) for change in card.changes],
    )
    for measure, title in measures.items():
        rows = [[f.dataset, *(figure(a, measure) for a in f.steps)] for f in card.datasets]
        yield table(f"{title} by dataset", "", ["Dataset", *names], rows)
    yield table(
        "Breakdown",
        "The output, by the value in one column." + shown(len(card.breakdown)),
        [card.breakdown_column or "", "Raw documents", *measures.values()],
        [
            [
                "(none)" if s.value is None else s.value,
                s.steps[0].documents,
                *(figure(s.steps[-1], m) for m in measures),
            ]
            for s in card.breakdown[:_ROWS_SHOWN]
        ],
    )
    yield table(
        "Overlap",
        "Where the matches of each dataset's removals are." + shown(len(card.overlap)),
        ["Step", "Dataset", "Matched in", "Removed"],
        [
            [each.step, each.dataset, each.match_dataset, counted(each.count, each.unit[:-1])]
            for each in sorted(card.overlap, key=lambda each: -each.count)[:_ROWS_SHOWN]
        ],
        texts=3,
    )
    yield table(
        "Contamination",
        "The items that the raw data holds, and the documents that went for them.",
        ["Step", "Benchmark", "Items", "Checked", "Found", "Documents"],
        [astuple(each) for each in card.contamination],
        texts=2,
    )
    yield table(
        "Blocked", "", ["Step", "List", "Documents"], [astuple(b) for b in card.blocked], texts=2
    )
    yield table(
        "Inputs",
        "",
        ["Dataset", "Read from", "Files", "Size", "Bad records"],
        [
            [i.dataset, i.root, len(i.files), size(sum(f.size for f in i.files)), i.bad_records]
            for i in card.inputs
        ],
        texts=2,
    )


def _markdown(card: Card, tables: Sequence[Table]) -> str:
    def text(words: str) -> str:
        return _MARKUP.sub(lambda sign: _ENTITIES.get(sign[0], f"\\{sign[0]}"), plain(words))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    totals = card.totals
    tokens = f", about {totals.tokens:,} tokens of {text(card.tokenizer)}" if card.tokenizer else ""
    lines = [
        f"# Dataset card: {text(card.recipe)}",
        "",
        f"{counted(totals.documents, 'document')}, {size(totals.text_bytes)} of text{tokens}. "
        f"Made by firstseen {card.version}.",
    ]
    for table in tables:
        rule = ["---" if n < table.numbers_from else "--:" for n in range(len(table.headings))]
        lines += ["", f"## {table.title}", "", *([table.lead, ""] if table.lead else [])]
        lines += [line(table.headings), f"|{'|'.join(rule)}|", *map(line, table.rows)]
    return "\n".join(lines) + "\n"
