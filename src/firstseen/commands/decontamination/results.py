"""What `decontaminate` returns. The fields are those of its JSON."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from firstseen.methods.leaks.rule import Rule


@dataclass(frozen=True, kw_only=True)
class BenchmarkReport:
    """What was found of one benchmark.

    Attributes:
        checked: The items that have enough words of their own to be looked for.
        found: The items that are in some document.
        ignored: Those of them that remove nothing, because of `ignore_common`.
        documents: Those that hold an item that is not ignored.
    """

    name: str
    columns: tuple[str, ...]
    items: int
    checked: int
    found: int
    ignored: int
    documents: int


@dataclass(frozen=True, kw_only=True)
class DecontaminationReport:
    """The result of `decontaminate`.

    Attributes:
        outcome: `unchanged` if an earlier run's files and figures were up to date.
        removed: The documents that hold an item, whether or not there is an output.
        skipped_records: Bad records that were passed over. `skipped` lists up to a thousand.
        output, matches, items, report: Where these were written, if they were.
    """

    outcome: Literal["written", "unchanged"]
    documents: int
    kept: int
    removed: int
    text_bytes: int
    kept_text_bytes: int
    benchmarks: tuple[BenchmarkReport, ...]
    settings: Rule
    files: int
    skipped_records: int
    skipped: tuple[str, ...]
    warnings: tuple[str, ...]
    output: str | None
    matches: str | None
    items: str | None
    report: str | None


@dataclass(frozen=True, kw_only=True)
class TableReport(DecontaminationReport):
    """The result for a table in memory."""

    #: A NumPy array with one flag per row.
    keep: Any = field(repr=False, compare=False)
    _clean: Callable[[], Any] = field(repr=False, compare=False)

    @cached_property
    def cleaned(self) -> Any:
        """The kept rows, as the type that came in."""
        return self._clean()
