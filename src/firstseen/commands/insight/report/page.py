"""The report: one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from firstseen.commands.insight.report import charts
from firstseen.commands.insight.report.contents import contents_of
from firstseen.commands.insight.report.rendering import render
from firstseen.commands.insight.view import ResultFile, View, open_view
from firstseen.methods import describe
from firstseen.pipeline.output import saving
from firstseen.runtime.phrases import plain
from firstseen.runtime.resources import Resources
from firstseen.store import history


@dataclass(frozen=True, kw_only=True)
class Written:
    """The result of `report`."""

    output: str
    bytes: int
    datasets: int
    stale: tuple[str, ...]


def write_report(
    root: Path, output: str, top: int, pairs: int, overwrite: bool, resources: Resources
) -> Written:
    """Go through an index, and write the page."""
    with open_view(root, resources) as view:
        file = ResultFile(view.snapshot, "report", output, saving.PAGE_SUFFIXES, overwrite)
        size_bytes = file.save(
            partial(saving.save_bytes, render_report(view, root.name, top, pairs))
        )
    datasets, stale = len(view.recorded.datasets), view.recorded.stale_tags()
    return Written(output=file.url, bytes=size_bytes, datasets=datasets, stale=stale)


def render_report(view: View, name: str, top: int = 10, pairs: int = 10) -> bytes:
    """The page, under a heading."""
    found = contents_of(view, top, pairs)
    return render(
        "firstseen.commands.insight.report",
        "report.html",
        name=name,
        manifest=view.recorded,
        settings=view.settings,
        described=describe(view.settings),
        unit=view.method.units.noun,
        measure=view.method.measure or "similarity",
        contents=found,
        charts=charts.draw(found, view.settings, plain),
        history=history.read(view.snapshot.root),
    ).encode()
