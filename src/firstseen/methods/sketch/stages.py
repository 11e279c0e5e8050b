"""What sketching sees on its way: cleaned texts and sets of shingles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from firstseen.methods.sketch.rewriting import rewrite
from firstseen.methods.sketch.rules import CLEANINGS, Shingling, rules_for
from firstseen.methods.sketch.texts import Slices, Texts, slices_of, string_array, text_chunks
from firstseen.runtime.arrays import Ints, Words

if TYPE_CHECKING:
    from firstseen.methods.settings import Settings


def clean_texts(texts: pa.Array, settings: Settings) -> pa.Array:
    """Each text of a string or large_string array, cleaned, as large_string. Nulls stay null.

    `text_cap_chars` plays no part: it is a step before cleaning.
    """
    data, _, ends = cleaned(slices_of(texts), CLEANINGS[settings.cleaning])
    return string_array(data, np.concatenate([[0], ends]), like=texts)


def cleaned(texts: Slices, cleaning: int, *, words: bool = False) -> Slices:
    """Cleaned texts, end to end. With `words`, a space stands between any two words."""
    from firstseen.methods.sketch.kernels.cleaning import cleaning_space
    from firstseen.methods.sketch.kernels.shingling import write_cleaned

    slices, rules = rewrite(texts, cleaning).texts, rules_for(cleaning, words)
    offsets = np.empty(len(texts.starts) + 1, np.int64)
    # Cleaning seldom lengthens a batch. If it does, the second try has enough room.
    room = int((slices.ends - slices.starts).sum())
    while True:
        data = np.empty(room, np.uint8)
        write_cleaned(slices, rules, cleaning_space(), data, offsets)
        if offsets[-1] <= room:
            return Slices(data[: offsets[-1]], offsets[:-1], offsets[1:])
        room = int(offsets[-1])


def shingle_hashes(texts: Texts, settings: Settings) -> tuple[Ints, Words]:
    """The set of shingles of each text: `hashes[offsets[i]:offsets[i + 1]]`, sorted and distinct.

    Returns `(offsets, hashes)`. These are the hashes that signatures are made from.
    """
    from firstseen.methods.sketch.kernels.shingling import list_shingles, shingling_space

    shingling, space = Shingling.of(settings), shingling_space()
    rules = rules_for(shingling.cleaning, shingling.words)
    found = np.empty(2**16, np.uint64)
    sets = [found[:0]]  # the first offset is zero
    for chunk in text_chunks(texts):
        ready = rewrite(slices_of(chunk), shingling.cleaning, shingling.cap_chars)
        data, starts, ends = ready.texts
        remaining = shingling._replace(cap_chars=ready.cap_chars)
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            text = data[start:end]
            while (count := list_shingles(text, remaining, rules, space, found)) > len(found):
                found = np.empty(count, np.uint64)
            hashes = found[:count]
            hashes.sort()
            sets.append(np.delete(hashes, np.flatnonzero(hashes[1:] == hashes[:-1])))
    return np.cumsum([len(hashes) for hashes in sets]), np.concatenate(sets)


def exact_similarity(a: str, b: str, settings: Settings) -> float:
    """The Jaccard similarity of two texts' sets of shingles; 0 if either has no text to compare."""
    offsets, hashes = shingle_hashes([a, b], settings)
    shared = len(np.intersect1d(hashes[: offsets[1]], hashes[offsets[1] :], assume_unique=True))
    return shared / (len(hashes) - shared) if shared else 0.0
