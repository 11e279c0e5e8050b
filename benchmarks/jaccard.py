"""Each document's exact Jaccard similarity to the most similar earlier one, by prefix filtering.

Put all shingles in one order, rare ones first. A set of n that reaches similarity t with another
shares at least ceil(t n) with it, so the two share a shingle within their first n - ceil(t n) + 1.
Only these prefixes go into an inverted index, and the pairs that it yields are counted in full.
"""

from __future__ import annotations

import numba
import numpy as np
from numpy.typing import NDArray

from firstseen.runtime.arrays import Bools, Ints, Words

_BUCKET_BITS = 25


@numba.njit(cache=True)
def best_earlier(
    offsets: Ints, hashes: Words, counts_as_earlier: Bools, floor: float
) -> NDArray[np.float64]:
    """For the sets that `shingle_hashes` gives. Similarities below `floor` are given as 0.

    Only the documents flagged in `counts_as_earlier` are compared with.
    """
    sizes = offsets[1:] - offsets[:-1]
    tails = np.maximum(np.ceil(floor * sizes - 1e-9).astype(np.int64) - 1, 0)
    # Shingles that share a bucket share a count. That blurs the order, which is still one order.
    counts = np.zeros(1 << _BUCKET_BITS, np.int32)
    for shingle in hashes:
        counts[_bucket(shingle)] += 1

    # The inverted index: a chain of postings for each bucket.
    heads, room = np.full(1 << _BUCKET_BITS, -1, np.int32), (sizes - tails).sum()
    links, holders = np.empty(room, np.int32), np.empty(room, np.int32)
    shingles, used = np.empty(room, np.uint64), 0

    best, hits = np.zeros(len(sizes)), np.zeros(len(sizes), np.int64)
    for document, size in enumerate(sizes):
        own = hashes[offsets[document] : offsets[document + 1]]
        rarity = np.empty(size, np.int32)
        for number, shingle in enumerate(own):
            rarity[number] = counts[_bucket(shingle)]
        prefix = own[np.argsort(rarity, kind="mergesort")[: size - tails[document]]]
        for shingle in prefix:
            posting = heads[_bucket(shingle)]
            while posting >= 0:
                hits[holders[posting]] += shingles[posting] == shingle
                posting = links[posting]

        for other in np.flatnonzero(hits[:document]):
            # Whatever else they share lies in the tail of the one whose prefix ends first.
            most = min(hits[other] + max(tails[document], tails[other]), size, sizes[other])
            if most / (size + sizes[other] - most) >= max(floor, best[document]):
                shared = _shared(own, hashes[offsets[other] : offsets[other + 1]])
                similarity = shared / (size + sizes[other] - shared)
                if similarity >= floor:
                    best[document] = max(best[document], similarity)
            hits[other] = 0

        if counts_as_earlier[document] and best[document] < 1:  # Or an equal set is in the index.
            for shingle in prefix:
                links[used], holders[used] = heads[_bucket(shingle)], document
                shingles[used], heads[_bucket(shingle)] = shingle, used
                used += 1
    return best


@numba.njit(inline="always")
def _bucket(shingle: np.uint64) -> np.uint64:
    return (shingle * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _BUCKET_BITS)


@numba.njit
def _shared(first: Words, second: Words) -> int:
    i = j = shared = 0
    while i < len(first) and j < len(second):
        a, b = first[i], second[j]
        shared += a == b
        i += a <= b
        j += b <= a
    return shared
