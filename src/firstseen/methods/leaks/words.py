"""Texts as words of the `default` cleaning: their number, their n-grams and their places."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.methods.leaks.kernels.words import hash_texts, locate_words
from firstseen.methods.sketch.kernels.shingling import ShinglingSpace, shingling_space
from firstseen.methods.sketch.rules import DEFAULT, NO_CAP, Rules, Shingling, rules_for
from firstseen.methods.sketch.texts import slices_of
from firstseen.runtime.arrays import Ints, Words


class Hashed(NamedTuple):
    """Each text's number of words and their digest, and the n-grams of all, end to end."""

    words: Ints
    digests: Words
    ngrams: Words


def shingling_for(ngram: int) -> tuple[Shingling, Rules, ShinglingSpace]:
    """What a kernel needs to make n-grams on this thread."""
    return Shingling(DEFAULT, True, ngram, NO_CAP), rules_for(DEFAULT, True), shingling_space()


def hashed(texts: pa.Array, ngram: int, room: int = 0) -> Hashed:
    """Hash some texts, and list the first `room` of their n-grams."""
    count = len(texts)
    found = Hashed(np.empty(count, np.int64), np.empty(count, np.uint64), np.empty(room, np.uint64))
    hash_texts(slices_of(texts).read_only(), *shingling_for(ngram), *found)
    return found


def bounds_of(texts: pa.Array, rows: Ints, words: Ints) -> tuple[Ints, Ints]:
    """Where word number `words[i]` of text `rows[i]` starts and ends, in bytes of that text."""
    pairs, places = np.unique(rows << 32 | words, return_inverse=True)
    starts, ends = np.zeros((2, len(pairs)), np.int64)
    rules, space = rules_for(DEFAULT, True), shingling_space()
    locate_words(
        slices_of(texts).read_only(), rules, space, pairs >> 32, pairs & 0xFFFFFFFF, starts, ends
    )
    return starts[places], ends[places]
