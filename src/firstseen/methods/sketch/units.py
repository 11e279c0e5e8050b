"""A sketch: the units of some texts, with their keys and fingerprints."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.lines import Lines
from firstseen.methods.sketch.parts import Parts
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Bools, Ints, Words


class Sketch(NamedTuple):
    """What the index needs to know of a batch of documents.

    Attributes:
        unit_starts: Document d has the units `unit_starts[d]:unit_starts[d + 1]`. A unit is a line,
            a passage or the whole document.
        keys: Shape (units, bands).
        fingerprints: Shape (units, fingerprint_words).
        keyed: False for a unit with no text to compare. Its keys and fingerprint are zero.
        spans: Each line's or passage's [start, end) in bytes of its document. Whole documents
            have none.
        spared: With spans, whether each document has text that is too short to be in a unit.
        truncated: The number of documents cut by `text_cap_chars`.
        char_spans: Where they are needed, the spans in code points.
        parts: What verification knows besides the fingerprints, if it compares parts.
    """

    unit_starts: Ints
    keys: Words
    fingerprints: Words
    keyed: Bools
    spans: NDArray[np.uint32]
    spared: Bools
    truncated: int
    char_spans: NDArray[np.uint32] | None = None
    parts: Parts | None = None


def of_documents(keys: Words, fingerprints: Words, keyed: Bools, truncated: int = 0) -> Sketch:
    """The sketch in which each document is one unit."""
    no_spans, no_flags = np.empty((0, 2), np.uint32), np.empty(0, np.bool_)
    unit_starts = np.arange(len(keys) + 1)
    return Sketch(unit_starts, keys, fingerprints, keyed, no_spans, no_flags, truncated)


def of_hashed_documents(texts: Slices) -> Sketch:
    """One half of a text's hash is its key, and the other half its fingerprint."""
    keyed = texts.ends > texts.starts
    high, low = (xxh3(texts, 128) * keyed)[:, :, np.newaxis]
    return of_documents(high, low, keyed)


def of_hashed_spans(lines: Lines, char_spans: NDArray[np.uint32] | None = None) -> Sketch:
    """The same for parts of documents."""
    high, low = xxh3(lines.slices, 128)[:, :, np.newaxis]
    keyed = np.ones(len(high), np.bool_)
    return Sketch(lines.first_lines, high, low, keyed, lines.spans, lines.spared, 0, char_spans)
