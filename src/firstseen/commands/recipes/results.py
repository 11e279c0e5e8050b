"""What `run` returns. The fields are those of its JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Verb: TypeAlias = Literal[
    "withdraw",  # Forget a dataset in a step's index, and delete the files that it wrote.
    "delete",  # Delete files that no step of the recipe writes any more.
    "follow",  # Note that a dataset's output has been moved to where the recipe now says.
    "reorder",
    "ingest",
    "replace",
    "rewrite",  # Write output files that are missing.
    "refresh",
    "decontaminate",
]


@dataclass(frozen=True)
class Action:
    """One thing that a run does.

    Attributes:
        step: Counts from 1.
        dataset: None for `reorder`.
        certain: False, in a dry run, where it is needed only if an earlier step changes files.
    """

    step: int
    action: Verb
    dataset: str | None
    certain: bool = True

    def __str__(self) -> str:
        words = f"step {self.step}: {self.action} {self.dataset or 'the datasets'}"
        return words if self.certain else f"{words}, if an earlier step changes files"


@dataclass(frozen=True)
class Amount:
    """What a dataset has after a step. Step 0 is the dataset as it came.

    Attributes:
        text_bytes: None between two steps that both read another column than the dataset's text.
    """

    step: int
    name: str
    documents: int
    text_bytes: int | None


@dataclass(frozen=True)
class Funnel:
    """One dataset's way through the steps."""

    dataset: str
    steps: tuple[Amount, ...]


def total(funnels: Sequence[Funnel]) -> Funnel:
    """All datasets as one."""
    totals = []
    for amounts in zip(*(funnel.steps for funnel in funnels), strict=True):
        sizes = [amount.text_bytes for amount in amounts if amount.text_bytes is not None]
        documents = sum(amount.documents for amount in amounts)
        text_bytes = sum(sizes) if len(sizes) == len(amounts) else None
        totals.append(Amount(amounts[0].step, amounts[0].name, documents, text_bytes))
    return Funnel("total", tuple(totals))


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """The result of `run`. A dry run has only `actions` and `output`.

    Attributes:
        between_steps_bytes: The size of the files that steps before the last have written.
        page: The funnel as an HTML file.
    """

    dry_run: bool
    actions: tuple[Action, ...]
    output: str
    funnel: tuple[Funnel, ...] = ()
    between_steps_bytes: int = 0
    page: str | None = None
    warnings: tuple[str, ...] = ()
