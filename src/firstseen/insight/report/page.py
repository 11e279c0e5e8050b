"""The report: one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from firstseen.corpus.stored import StoredFile
from firstseen.engine import Resources
from firstseen.errors import InputError
from firstseen.insight.report import charts
from firstseen.insight.report.contents import contents_of
from firstseen.insight.view import View, open_view
from firstseen.operations.common.request import location
from firstseen.output import saving
from firstseen.output.guard import Guard
from firstseen.phrases import abridged, counted, plain, size
from firstseen.settings import describe
from firstseen.store import history
from firstseen.version import __version__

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
        saving.check_result(
            Guard(index=view.snapshot), url, _SUFFIXES, overwrite or _is_report(url)
        )
        page = _render(view, top, pairs).encode()
    with saving.staged(url) as path:
        path.write_bytes(page)
    datasets, stale = len(view.recorded.datasets), view.recorded.stale_tags()
    return Written(output=url, bytes=len(page), datasets=datasets, stale=stale)


def _render(view: View, top: int, pairs: int) -> str:
    environment = Environment(
        loader=PackageLoader("firstseen.insight.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "size": size,
        "abridged": abridged,
        "number": "{:,}".format,
    }
    found = contents_of(view, top, pairs)
    return environment.get_template("report.html").render(
        name=view.snapshot.root.name,
        version=__version__,
        manifest=view.recorded,
        settings=view.settings,
        described=describe(view.settings),
        unit=view.method.unit,
        contents=found,
        charts=charts.draw(found, view.settings, plain),
        history=history.read(view.snapshot.root),
    )


def _visible(value: object) -> object:
    """Spell out control characters as the terminal does, but for line breaks and tabs."""
    if type(value) is not str:
        return value
    lines = value.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(plain, line.split("\t"))) for line in lines)


def _is_report(url: str) -> bool:
    if not url.lower().endswith(_SUFFIXES):
        return False
    try:
        with StoredFile(url) as file:
            return file.read(len(_OPENING)) == _OPENING
    except InputError:
        return False
