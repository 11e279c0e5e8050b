"""What a user asks of `ingest` or `dedup`, where its results may go, and the report on it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstseen import corpus
from firstseen.corpus import Listing, Reading
from firstseen.datasets.records import load_sources
from firstseen.errors import SettingsError
from firstseen.operations import admission, alerts
from firstseen.output.guard import Neighbours
from firstseen.output.publishing import Output
from firstseen.reports import IngestReport
from firstseen.settings import Overrides
from firstseen.stages.run import Run
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

Location = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of one run. Locations are absolute."""

    inputs: tuple[str, ...]
    tag: str
    reading: Reading
    output: str | None = None
    removals: str | None = None
    signatures: str | None = None
    preset: str | None = None
    overrides: Overrides = field(default_factory=Overrides)
    dry_run: bool = False
    replace: bool = False
    protect: bool = False
    overwrite: bool = False

    def check_destinations(
        self,
        listing: Listing,
        output: Output | None,
        index: Path | None = None,
        others: Sequence[Dataset] = (),
    ) -> None:
        """Refuse an output or a log that would harm the inputs, the index or `others`."""
        neighbours = Neighbours(self.inputs, listing, index, others)
        if output:
            neighbours.check_output(output.url, self.removals)
            if self.overwrite and output.foreign_files():
                neighbours.check_overwrite(output.url)
        if self.removals:
            neighbours.check_log(self.removals, self.tag, self.overwrite)

    def report(
        self, run: Run, snapshot: Snapshot, listing: Listing, outcome: Any, index: Path | None
    ) -> IngestReport:
        """The report on the dataset that this request gave."""
        manifest, dataset = snapshot.manifest, snapshot.manifest.require(self.tag)
        warnings = alerts.about_losses(run, snapshot, dataset, index)
        return IngestReport(
            **admission.figures(dataset),
            outcome=outcome,
            files=len(listing.sources),
            passed_over=listing.passed_over,
            skipped=load_sources(snapshot, dataset).problems,
            output=self.output,
            removals=self.removals,
            stale=manifest.stale_tags(),
            warnings=(*warnings, *alerts.about_staleness(manifest)),
        )


def locations(inputs: Location | Sequence[Location]) -> tuple[str, ...]:
    """One location or several, made absolute."""
    several = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return tuple(map(location, several))


def location(place: Location) -> str:
    """A location made absolute. An unset shell variable must not mean the working folder."""
    if not os.fspath(place):
        raise SettingsError("a path is empty; write . for the working folder")
    return corpus.absolute(place)


def optional(place: Location | None) -> str | None:
    """A location made absolute, if there is one."""
    return None if place is None else location(place)
