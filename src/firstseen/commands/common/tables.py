"""The report of an ingest whose input is a table in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from firstseen.commands.reports import IngestReport
from firstseen.errors import DatasetError
from firstseen.pipeline.request import Request
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True)
class TableReport(IngestReport):
    """The result of ingesting a table."""

    #: A NumPy array with one flag per row.
    keep: Any = field(repr=False, compare=False)
    _clean: Callable[[], Any] = field(repr=False, compare=False)

    @cached_property
    def cleaned(self) -> Any:
        """The kept rows, with any spans cut out, as the type that came in."""
        return self._clean()


def check_replacement(request: Request, old: Dataset) -> None:
    """Refuse to put a table in the place of files whose cleaned copies would then be deleted."""
    if request.table is not None and old.output:
        raise DatasetError(
            f"dataset {old.tag!r} has its output in {old.output}, and a table has no output to "
            "put there; withdraw the dataset first, or choose a new tag"
        )


def with_rows(report: IngestReport, snapshot: Snapshot, request: Request) -> IngestReport:
    """For a table, the report with what becomes of each row."""
    if request.table is None:
        return report
    decisions = Decisions(snapshot, snapshot.manifest.require(request.tag))
    change = decisions.edit(0, decisions.rows)
    clean = partial(request.table.edited, change, request.reading)
    fields = vars(replace(report, files=0))
    return TableReport(**fields, keep=change.keep.copy(), _clean=clean)
