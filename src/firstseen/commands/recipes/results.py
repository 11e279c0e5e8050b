"""What `run` returns, and what the card holds. The fields are those of their JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal, TypeAlias

from firstseen.corpus.sources import FileRecord

Verb: TypeAlias = Literal[
    "rebuild",  # Delete a step's index.
    "withdraw",  # Forget a dataset in a step's index.
    "delete",  # Delete files that no step of the recipe writes any more.
    "follow",  # Note that a dataset's output has been moved to where the recipe now says.
    "reorder",
    "filter",
    "decontaminate",
    "ingest",
    "replace",
    "refresh",
    "rewrite",  # Write files that are missing or out of date, though no decision has changed.
]


@dataclass(frozen=True)
class Action:
    """One thing that a run does.

    Attributes:
        step: Its place in the file, from 1.
        dataset: None for `rebuild` and `reorder`.
        certain: False, in a dry run, where it is needed only if an earlier step changes files.
    """

    step: int
    action: Verb
    dataset: str | None
    certain: bool = True

    def __str__(self) -> str:
        subject = self.dataset or ("its index" if self.action == "rebuild" else "the datasets")
        words = f"step {self.step}: {self.action} {subject}"
        return words if self.certain else f"{words}, if an earlier step changes files"


@dataclass(frozen=True)
class Amount:
    """What is left after a step. Step 0 is the data as it came. Tokens need a tokenizer."""

    step: int
    name: str
    documents: int
    text_bytes: int
    tokens: int | None = None


@dataclass(frozen=True)
class Funnel:
    """One dataset's way through the steps, in the order that they ran."""

    dataset: str
    steps: tuple[Amount, ...]


def summed(rows: Sequence[Sequence[Amount]]) -> tuple[Amount, ...]:
    """Several ways through the same steps, as one."""
    return tuple(
        Amount(
            amounts[0].step,
            amounts[0].name,
            sum(amount.documents for amount in amounts),
            sum(amount.text_bytes for amount in amounts),
            None if amounts[0].tokens is None else sum(amount.tokens or 0 for amount in amounts),
        )
        for amounts in zip(*rows, strict=True)
    )


@dataclass(frozen=True)
class Change:
    """How a run changed one dataset's documents in the output.

    Attributes:
        added: Those of input files that are new or have changed.
        brought_back: Those that the run before had removed.
        dropped: Those that are removed, or whose input file has gone or changed.
        changed: Those that stay, with more or less of their text cut.
    """

    dataset: str
    added: int = 0
    brought_back: int = 0
    dropped: int = 0
    changed: int = 0

    def __bool__(self) -> bool:
        return any(astuple(self)[1:])


@dataclass(frozen=True)
class Overlap:
    """How many `documents` or `cuts` a step took from a dataset for their match in another."""

    step: str
    dataset: str
    match_dataset: str
    count: int
    unit: str


@dataclass(frozen=True)
class Contamination:
    """What a step found of one benchmark, in all of its datasets as they came."""

    step: str
    benchmark: str
    items: int
    checked: int
    found: int
    documents: int


@dataclass(frozen=True)
class Blocked:
    """How many documents a filter removed for one of its lists."""

    step: str
    list: str
    documents: int


@dataclass(frozen=True)
class Share:
    """The way of the documents that have one value in the `breakdown` column."""

    value: str | None
    steps: tuple[Amount, ...]


@dataclass(frozen=True)
class Input:
    """The files that a dataset was read from."""

    dataset: str
    root: str
    text_columns: tuple[str, ...]
    files: tuple[FileRecord, ...]
    bad_records: int


@dataclass(frozen=True)
class Described:
    """A step. One that removes copies has all of its settings, defaults included."""

    step: int
    name: str
    summary: str
    datasets: tuple[str, ...]
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Card:
    """What the output is made of.

    Attributes:
        totals: The output. It is the last of `funnel`, which has all datasets as one.
        changes: Those of the last run that changed anything.
    """

    version: str
    recipe: str
    tokenizer: str | None
    breakdown_column: str | None
    totals: Amount
    changes: tuple[Change, ...]
    steps: tuple[Described, ...]
    funnel: tuple[Amount, ...]
    datasets: tuple[Funnel, ...]
    breakdown: tuple[Share, ...]
    overlap: tuple[Overlap, ...]
    contamination: tuple[Contamination, ...]
    blocked: tuple[Blocked, ...]
    inputs: tuple[Input, ...]


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """The result of `run`. A dry run has only `actions` and `output`.

    Attributes:
        changes: For each dataset whose documents this run changed.
        files_written: How many files of the output it wrote.
        between_steps_bytes: The size of the files that steps before the last have written.
        page, card: The card as an HTML file, and as Markdown.
    """

    dry_run: bool
    actions: tuple[Action, ...]
    output: str
    funnel: tuple[Funnel, ...] = ()
    changes: tuple[Change, ...] = ()
    files_written: int = 0
    between_steps_bytes: int = 0
    page: str | None = None
    card: str | None = None
    warnings: tuple[str, ...] = ()
