"""The report: one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

import html
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from firstseen.commands.insight.report import charts
from firstseen.commands.insight.report.contents import contents_of
from firstseen.commands.insight.report.rendering import render
from firstseen.commands.insight.view import ResultFile, View, open_view
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.methods import describe
from firstseen.pipeline.output import saving
from firstseen.pipeline.request import location
from firstseen.runtime.phrases import plain
from firstseen.runtime.resources import Resources
from firstseen.store import history

_OPENING = "<!DOCTYPE html>\n<!-- firstseen report -->"
_HEAD_BYTES = 4096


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
        overwrite = overwrite or _is_report_of(location(output), root.name)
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


def _is_report_of(url: str, name: str) -> bool:
    """Whether a file is an earlier report of an index with this name, whoever made it."""
    with suppress(InputError), StoredFile(url) as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
        title = re.search("<title>(.*?)</title>", html.unescape(head))
        return head.startswith(_OPENING) and bool(title and name in re.split("[ :]+", title[1]))
    return False
