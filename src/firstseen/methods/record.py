"""What the rest of firstseen needs to know of a method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from firstseen.methods.kinds import KINDS, Units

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
    #: Documents that stay only because a part differs. None unless parts were compared.
    spared: int | None = None


class Method(ABC):
    """A method. The defaults suit one that finds exact copies by a 128-bit hash."""

    name: str
    #: How a record's fields become one text.
    mode: Mode = "joined"
    #: Whether a chat's system turns are left out. Many different chats share a long one.
    skips_system = False
    #: The name under which `attributes` offers it, and the preset that it starts from there.
    attribute_kind = ""
    attribute_preset = "default"
    #: What a removal's similarity is. It is empty where every match is an exact copy.
    measure = ""
    #: The counters that a summary shows, each with its label.
    labels: ClassVar[dict[str, str]] = {}

    @property
    def units(self) -> Units:
        """What gets keys."""
        return KINDS[self.name].units

    @property
    def is_graded(self) -> bool:
        """Whether a match may be less than an exact copy."""
        return KINDS[self.name].is_graded

    @property
    def compares_vectors(self) -> bool:
        """Whether it compares every pair of vectors, which no index can do."""
        return KINDS[self.name].compares_vectors

    @abstractmethod
    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        """The units of a string or binary array of texts, with their keys and fingerprints."""

    def sketch_in_parts(self, text: pa.Array, settings: Settings) -> Iterator[Sketch]:
        """`sketch` for an array of one large text, some of its units at a time."""
        yield self.sketch(text, settings)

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
