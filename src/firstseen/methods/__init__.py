"""The methods: what is compared, and how it gets its keys. Each is one record.

Importing this package loads no array library.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from firstseen.methods.documents import Exact, Fuzzy, Keys
from firstseen.methods.paragraph import Paragraph
from firstseen.methods.passage import Passage
from firstseen.methods.record import Method
from firstseen.methods.semantic import Semantic
from firstseen.methods.settings import spoken

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch


METHODS: dict[str, Method] = {
    each.name: each for each in (Fuzzy(), Exact(), Paragraph(), Passage(), Semantic(), Keys())
}
#: The method behind each kind of `attributes`.
ATTRIBUTE_KINDS = {each.attribute_kind: each for each in METHODS.values() if each.attribute_kind}


def method_of(settings: Settings) -> Method:
    """The record of the method that these settings name."""
    return METHODS[settings.method]


def sketch_texts(texts: pa.Array, settings: Settings) -> Sketch:
    """Sketch a string array of valid UTF-8, or what a reader gives in the method's mode."""
    return method_of(settings).sketch(texts, settings)


def describe(settings: Settings) -> list[str]:
    """What the method compares, as phrases for people."""
    chosen = {"roles": settings.roles, "group-by": settings.group_by}
    phrases = [f"{name} {spoken(value)}" for name, value in chosen.items() if value]
    return method_of(settings).describe(settings) + phrases
