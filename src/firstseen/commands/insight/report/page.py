"""The report: one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from firstseen.commands.insight.report import charts
from firstseen.commands.insight.report.contents import contents_of
from firstseen.commands.insight.report.rendering import render
from firstseen.commands.insight.view import View, open_view
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.methods import describe
from firstseen.pipeline.output import saving
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.request import location
from firstseen.runtime.phrases import plain
from firstseen.runtime.resources import Resources
from firstseen.store import history

_SUFFIXES = (".html", ".htm")
#: How the template starts. A file that starts so is an earlier report, and may be replaced.
_OPENING = b"<!DOCTYPE html>\n<!-- firstseen report -->"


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
        url = location(output)
        check_place(Guard(index=view.snapshot), url, overwrite)
        size_bytes = save_report(view, url, root.name, top, pairs)
    datasets, stale = len(view.recorded.datasets), view.recorded.stale_tags()
    return Written(output=url, bytes=size_bytes, datasets=datasets, stale=stale)


def check_place(guard: Guard, url: str, overwrite: bool) -> None:
    """Refuse a place for the page. An earlier report may be replaced without `overwrite`."""
    saving.check_result(guard, url, _SUFFIXES, overwrite or _is_report(url))


def save_report(view: View, url: str, name: str, top: int = 10, pairs: int = 10) -> int:
    """Write the page under a heading, and give its size."""
    found = contents_of(view, top, pairs)
    page = render(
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
    with saving.staged(url) as path:
        path.write_bytes(page)
    return len(page)


def _is_report(url: str) -> bool:
    if not url.lower().endswith(_SUFFIXES):
        return False
    try:
        with StoredFile(url) as file:
            return file.read(len(_OPENING)) == _OPENING
    except InputError:
        return False
