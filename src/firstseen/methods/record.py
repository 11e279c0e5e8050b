"""What the rest of firstseen needs to know of a method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.corpus.reading import Mode
    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch

#: A text larger than this is sketched in parts, as it may have millions of units.
WINDOW_BYTES = 4 << 20


class Tally(NamedTuple):
    """What became of a dataset's units. Cuts count as the removal log lists them."""

    units: int
    removed: int
    documents_cut: int = 0
    cuts: int = 0
    bytes_cut: int = 0


class Method(ABC):
    """A method. The defaults suit one that finds exact copies by a 128-bit hash."""

    name: str
    #: The settings that apply to it, besides the fanout.
    options: tuple[str, ...] = ("rule", "group_by")
    #: Its settings where they differ from the defaults of `Settings`.
    defaults: ClassVar[dict[str, Any]] = {"bands": 1, "threshold": None, "signs": False}
    #: What gets keys, as people call it.
    unit = "document"
    #: Whether units are parts of documents, which are cut out of them.
    has_spans = False
    #: Whether its spans overlap and cover a text, so that cuts merge. If not, they are lines.
    spans_overlap = False
    #: Whether a match may be less than an exact copy.
    is_graded = False
    takes_text = True
    #: How a record's fields become one text.
    mode: Mode = "joined"
    #: Whether a chat's system turns are left out. Many different chats share a long one.
    skips_system = False
    #: The name under which `attributes` offers it, and the preset that it starts from there.
    attribute_kind = ""
    attribute_preset = "default"
    #: What a reader of its index must know, if format 1 did not have it.
    feature: str | None = None
    #: The counters that a summary shows, each with its label.
    labels: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        """The units of a string or binary array of texts, with their keys and fingerprints."""

    def sketch_in_parts(self, text: pa.Array, settings: Settings) -> Iterator[Sketch]:
        """`sketch` for an array of one large text, some of its units at a time."""
        yield self.sketch(text, settings)

    def bands(self, settings: Settings) -> int:
        """The keys that `sketch` gives each unit."""
        return 1

    def fingerprint_slots(self, settings: Settings) -> int:
        """The two-bit slots in a fingerprint. The 64 bits of half a hash count as 32."""
        return 32

    def similarity(self, text: str, other: str, settings: Settings) -> float:
        """The figure that comparing two fingerprints estimates."""
        return float(text == other)

    def sketch_counters(
        self, settings: Settings, documents: int, without_text: int, truncated: int
    ) -> dict[str, int]:
        """The counters that sketching a dataset settles."""
        return {}

    def decision_counters(self, tally: Tally) -> dict[str, int]:
        """The counters that follow from a dataset's decisions."""
        return {}

    def describe(self, settings: Settings) -> list[str]:
        """Its settings, as phrases for people."""
        return []
