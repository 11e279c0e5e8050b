"""What `explain` and `clusters` give back. With `--json`, the command line prints these fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from firstseen.store.datasets.places import Place

#: `cut` is a document that loses some of its text, and `skipped` is a bad record.
Outcome: TypeAlias = Literal["kept", "removed", "cut", "skipped"]
#: `unknown` is for a document with parts, if the other one's dataset was stored without parts.
Part: TypeAlias = Literal["field", "own text", "closing question", "signs", "unknown"]
Side: TypeAlias = Literal["both", "match", "document"]


@dataclass(frozen=True)
class Passage:
    """A stretch of a diff. Without one side's passages, the rest spell the other side's text."""

    side: Side
    text: str


@dataclass(frozen=True, kw_only=True)
class Line:
    """A line or a run of passages that is cut. Its text is None if the source is unreadable."""

    start: int
    end: int
    text: str | None
    #: Where its start was first seen.
    match: Place
    #: A little of the document on either side.
    before: str = ""
    after: str = ""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a text matches among the live datasets. Methods that cut fill only `lines`."""

    match: Place | None = None
    #: If there is no match: an earlier document that is similar as a whole, and the part that
    #: keeps the two apart. The exact similarity and the diff are then those of this document.
    similar: Place | None = None
    differing_part: Part | None = None
    #: Estimated from the two fingerprints.
    similarity: float | None = None
    #: The Jaccard similarity of the two texts' shingles, where both can be read.
    exact_similarity: float | None = None
    #: The match, its match, and so on to the kept document. A long chain loses its middle.
    chain: tuple[Place, ...] = ()
    chain_length: int = 0
    #: Whether the chain ends in a dataset that has no output, so that firstseen keeps no copy.
    ends_without_output: bool = False
    diff: tuple[Passage, ...] = ()
    #: The first of the `removed_lines`.
    lines: tuple[Line, ...] = ()
    removed_lines: int = 0
    #: Whether `lines` are merged passages, not single lines.
    has_passages: bool = False
    #: Why a text that belongs here is absent.
    unreadable: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Explanation(Evidence):
    """The result of `explain`."""

    document: Place
    #: Under the live history, as is all the evidence.
    outcome: Outcome
    #: What the dataset's output follows. It can differ from `outcome` only while `stale`.
    recorded_outcome: Outcome
    #: If not, the dataset is only indexed, and `kept` means no more than that it has no match.
    has_output: bool
    stale: bool
    #: The first of the dataset's other documents with the id that was asked for.
    namesakes: tuple[Place, ...] = ()
    namesake_count: int = 0


@dataclass(frozen=True, kw_only=True)
class Sighting(Evidence):
    """The result of `explain` for a text that is given instead of named."""

    seen: bool


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """A kept unit, and all that lead to it by their matches."""

    kept: Place
    #: In all live datasets, the kept one included.
    copies: int
    #: How many of those each dataset has.
    datasets: dict[str, int]
    #: The start of the kept text on one line, if its source can be read.
    excerpt: str | None
    #: A few of the removed copies.
    sample: tuple[Place, ...]


@dataclass(frozen=True, kw_only=True)
class ClustersReport:
    """The result of `clusters`, for one dataset or for all."""

    dataset: str | None
    unit: str
    units: int
    kept: int
    #: How many of the removed units have their match in each dataset.
    matches: dict[str, int]
    #: By their share of `units`.
    largest: tuple[Cluster, ...]
    #: Datasets that are counted as they will be after `refresh`.
    stale: tuple[str, ...]
    output: str | None
