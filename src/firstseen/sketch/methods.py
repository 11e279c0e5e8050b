"""The keys and fingerprints of each method."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from firstseen.arrays import Bools, Ints, Words
from firstseen.errors import SettingsError
from firstseen.settings import Settings
from firstseen.sketch.digests import xxh3
from firstseen.sketch.lines import split_lines
from firstseen.sketch.signatures import Shingling, sign
from firstseen.sketch.texts import Slices, Texts, slices_of, text_chunks

_DEFAULT_SETTINGS = Settings()


class Sketch(NamedTuple):
    """What the index needs to know of a batch of documents.

    Attributes:
        unit_starts: Document d has the units `unit_starts[d]:unit_starts[d + 1]`. A unit is a line
            for `paragraph`, and otherwise the whole document.
        keys: Shape (units, key_bands).
        fingerprints: Shape (units, fingerprint_words).
        keyed: False for a unit with no text to compare. Its keys and fingerprint are zero.
        spans: For `paragraph`, each line's [start, end) in bytes of its document, without the line
            feed. Otherwise it has no rows.
        spared: For `paragraph`, whether each document has a line that is not blank but shorter than
            `min_chars`. Otherwise it is empty.
        truncated: The number of documents cut by `text_cap_chars`.
    """

    unit_starts: Ints
    keys: Words
    fingerprints: Words
    keyed: Bools
    spans: NDArray[np.uint32]
    spared: Bools
    truncated: int


def sketch_texts(texts: pa.Array, settings: Settings) -> Sketch:
    """Sketch a string or large_string array of valid UTF-8. `exact` takes binary arrays too."""
    if settings.method == "keys":
        raise SettingsError("these settings are for ready-made keys; use Settings.preset for text")
    method = {"fuzzy": _fuzzy, "exact": _exact, "paragraph": _paragraph}[settings.method]
    return method(slices_of(texts), settings)


def load_kernels(settings: Settings) -> None:
    """Compile or load now what `sketch_texts` will need for these settings."""
    if settings.method != "keys":
        sketch_texts(pa.array(["text"]), settings)


def band_keys(texts: Texts, settings: Settings = _DEFAULT_SETTINGS) -> Words:
    """The keys of each text, as a uint64 array of shape (texts, bands), on one thread.

    Args:
        texts: An Arrow array or chunked array of any string type, or a list of `str` and None.
        settings: Settings of the `fuzzy` or `exact` method.

    Returns:
        A row per text. That of a null or empty text, or one that cleaning empties, is all zero.

    Raises:
        InputError: `texts` holds something other than text.
        SettingsError: The method does not give keys to whole texts.
    """
    if not isinstance(settings, Settings):
        raise SettingsError(f"settings must come from Settings.preset(...), not be {settings!r}")
    if settings.method == "paragraph":
        raise SettingsError("the paragraph method keys lines, not texts; use fuzzy or exact")
    return np.concatenate([sketch_texts(chunk, settings).keys for chunk in text_chunks(texts)])


def _fuzzy(texts: Slices, settings: Settings) -> Sketch:
    signed = sign(texts, Shingling.of(settings), settings.num_perms, settings.seed, settings.bands)
    return _whole_documents(signed.keys, signed.fingerprints, signed.keyed, signed.truncated)


def _exact(texts: Slices, _: Settings) -> Sketch:
    halves, keyed = xxh3(texts, 128), texts.ends > texts.starts
    halves *= keyed
    high, low = halves[:, :, np.newaxis]
    return _whole_documents(high, low, keyed, 0)


def _whole_documents(keys: Words, fingerprints: Words, keyed: Bools, truncated: int) -> Sketch:
    no_spans, no_flags = np.empty((0, 2), np.uint32), np.empty(0, np.bool_)
    unit_starts = np.arange(len(keys) + 1)
    return Sketch(unit_starts, keys, fingerprints, keyed, no_spans, no_flags, truncated)


def _paragraph(texts: Slices, settings: Settings) -> Sketch:
    lines = split_lines(texts, min_chars=settings.min_chars)
    high, low = xxh3(lines.slices, 128)[:, :, np.newaxis]
    keyed = np.ones(len(high), np.bool_)
    return Sketch(lines.first_lines, high, low, keyed, lines.spans, lines.spared, 0)
