"""Filling in the template of an offline page."""

from __future__ import annotations

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from firstseen.runtime.phrases import abridged, counted, plain, size
from firstseen.version import __version__


def render(package: str, template: str, **values: object) -> str:
    """A template from a package's `templates` folder. It may include the report's style sheet."""
    environment = Environment(
        loader=ChoiceLoader(
            [PackageLoader(package), PackageLoader("firstseen.commands.insight.report")]
        ),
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
    return environment.get_template(template).render(version=__version__, **values)


def _visible(value: object) -> object:
    """Spell out control characters as the terminal does, but for line breaks and tabs."""
    if type(value) is not str:
        return value
    lines = value.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(plain, line.split("\t"))) for line in lines)
