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
        checked: The items that can be found inside any document. Only these can be `clean`.
        whole_only: Those that can be found only as all of a column or a turn.
        uncheckable: The rest.
        found: The items that are in some document.
        found_in_meaning: Those of them that only a model has found.
        ignored: Those of them that remove nothing, because of `ignore_common`.
        documents: Those that hold an item that is not ignored.
    """

    name: str
    columns: tuple[str, ...]
    items: int
    checked: int
    whole_only: int
    uncheckable: int
    found: int
    found_in_meaning: int
    ignored: int
    documents: int


@dataclass(frozen=True, kw_only=True)
class DecontaminationReport:
    """The result of `decontaminate`.

    Attributes:
        outcome: `unchanged` if an earlier run's files and figures were up to date.
        removed: The documents that hold an item, whether or not there is an output.
        removed_in_meaning: With a model, those of them that match in meaning alone.
        skipped_records: Bad records that were passed over. `skipped` lists up to a thousand.
        output, matches, items, report: Where these were written, if they were.
    """

    outcome: Literal["written", "unchanged"]
    documents: int
    kept: int
    removed: int
    removed_in_meaning: int | None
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
    """The result for a table. `matches` and `items` are Arrow tables, unless files were named."""

    matches: Any = field(repr=False, compare=False)
    items: Any = field(repr=False, compare=False)
    #: A NumPy array with one flag per row.
    keep: Any = field(repr=False, compare=False)
    _clean: Callable[[], Any] = field(repr=False, compare=False)

    @cached_property
    def cleaned(self) -> Any:
        """The kept rows, as the type that came in."""
        return self._clean()
