"""The methods: what is compared, and how it gets its keys. Each is one record.

Importing this package loads no array library.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from firstseen.methods.exact import Exact
from firstseen.methods.fuzzy import Fuzzy
from firstseen.methods.keys import Keys
from firstseen.methods.paragraph import Paragraph
from firstseen.methods.passage import Passage
from firstseen.methods.record import Method

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch import Sketch

__all__ = ["ATTRIBUTE_KINDS", "METHODS", "TEXT_METHODS", "Method", "method_of", "sketch_texts"]

METHODS: dict[str, Method] = {
    each.name: each for each in (Fuzzy(), Exact(), Paragraph(), Passage(), Keys())
}
#: The names that `--method` takes.
TEXT_METHODS = tuple(name for name, method in METHODS.items() if method.takes_text)
#: The method behind each kind of `attributes`.
ATTRIBUTE_KINDS = {METHODS[name].attribute_kind: METHODS[name] for name in TEXT_METHODS}


def method_of(settings: Settings) -> Method:
    """The record of the method that these settings name."""
    return METHODS[settings.method]


def sketch_texts(texts: pa.Array, settings: Settings) -> Sketch:
    """Sketch a string array of valid UTF-8, or what a reader gives in the method's mode."""
    return method_of(settings).sketch(texts, settings)
