"""The exact search for similar vectors, by matrix products of a fixed size.

Products in float32 find the pairs that might match. Those are worked out again in float64 and
rounded to six digits, so that no result depends on the order in which a processor adds.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from firstseen.methods.semantic.embedding import Embedder, Vectors, load, save
from firstseen.runtime.arrays import Array, Ints, Words
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.tasks import advance

R = TypeVar("R")

NO_MATCH = -1
#: A product compares a *block* of rows with a *tile* of others.
BLOCK_ROWS, _TILE_ROWS = 1024, 2048
#: Far more than the error of a product in float32.
_MARGIN = 1e-3
_JOB_BYTES = 8 << 20


class Rows(NamedTuple):
    """Some rows of a dataset, by their numbers in it. `groups` has a hash for each of its rows."""

    vectors: Vectors
    numbers: Ints
    groups: Words | None = None

    def at(self, where: slice | Array) -> Rows:
        return self._replace(numbers=self.numbers[where])


class Close(NamedTuple):
    """Indexes into two lists of rows, and the cosine of each pair, or 0 if it is no match."""

    rows: Ints
    others: Ints
    cosines: Array

    def pairs(self) -> tuple[Ints, Ints, Array]:
        """The indexes and the cosine of each match."""
        row, other = self.cosines.nonzero()
        return self.rows[row], self.others[other], self.cosines[row, other]


def close(block: Rows, tile: Rows, threshold: float) -> Close:
    """The matches between few rows and others. No row matches itself."""
    own, other = block.vectors.views[block.numbers], tile.vectors.views[tile.numbers]
    # Most views repeat an earlier one, and those with the fewest empty fields rule out the most.
    distinct = {(own[:, n].tobytes(), other[:, n].tobytes()): n for n in range(own.shape[1])}
    views = sorted(distinct.values(), key=lambda view: np.count_nonzero(own[:, view] < 0))
    rows, others = np.arange(len(own)), np.arange(len(other))
    for kind in np.float32, np.float64:
        least = None
        for view in views:
            cosines = _cosines(block, own[rows, view], tile, other[others, view], kind)
            least = cosines if least is None else np.minimum(least, cosines, out=cosines)
            if block is tile:
                least[rows[:, np.newaxis] == others] = -1
            near = np.flatnonzero(least.max(1, initial=-1) >= threshold - _MARGIN)
            least, rows = least[near], rows[near]
            near = np.flatnonzero(least.max(0, initial=-1) >= threshold - _MARGIN)
            least, others = least[:, near], others[near]
    assert least is not None
    least = least.round(6).clip(max=1)
    least[least < threshold] = 0
    if block.groups is not None and tile.groups is not None:
        groups = block.groups[block.numbers[rows], np.newaxis]
        least[groups != tile.groups[tile.numbers[others]]] = 0
    return Close(rows, others, least)


def _cosines(block: Rows, own: Ints, tile: Rows, other: Ints, kind: Any) -> Array:
    """Of each pair of views."""
    if (own < 0).all() or (other < 0).all():
        return np.asarray(own[:, np.newaxis] == other, kind)
    left = block.vectors.table[own.clip(0)].astype(kind, copy=False)
    cosines: Array = left @ tile.vectors.table[other.clip(0)].astype(kind, copy=False).T
    cosines[:, other < 0] = 0
    cosines[own < 0] = own[own < 0, np.newaxis] == other
    return cosines


def by_tile(
    block: Rows, others: Rows, threshold: float, digest: Callable[[Close], R]
) -> Iterator[R]:
    """What `digest` makes of a block's matches in each tile of `others`. Idle threads help."""

    def work(first: int) -> R:
        advance()
        found = close(block, others.at(slice(first, first + _TILE_ROWS)), threshold)
        return digest(found._replace(others=first + found.others))

    def jobs() -> Generator[Job[R], None, None]:
        for first in range(0, len(others.numbers), _TILE_ROWS):
            yield Job(_JOB_BYTES, partial(work, first))

    with spread(jobs()) as results:
        yield from results


def nearest(block: Rows, others: Rows, threshold: float) -> tuple[Ints, Array]:
    """The number of each row's best match, or NO_MATCH, and its cosine. Ties go to the earlier."""

    def best(found: Close) -> tuple[Ints, Ints, Array]:
        at = found.cosines.argmax(1) if found.rows.size else found.rows
        return found.rows, found.others[at], found.cosines.max(1, initial=0)

    matches, cosines = np.full(len(block.numbers), NO_MATCH), np.zeros(len(block.numbers))
    for rows, at, of_tile in by_tile(block, others, threshold, best):
        is_better = of_tile > cosines[rows]
        matches[rows[is_better]] = others.numbers[at[is_better]]
        cosines[rows[is_better]] = of_tile[is_better]
    return matches, cosines


def nearest_kept(block: Rows, kept: Rows, threshold: float) -> tuple[Ints, Array]:
    """Like `nearest`, where each row of the block that has no match is kept for those after it."""
    matches, cosines = nearest(block, kept, threshold)
    rows, others, inside = close(block, block, threshold)
    inside[(rows[:, np.newaxis] < others) | (matches[others] != NO_MATCH)] = 0
    for at in np.flatnonzero(inside.any(1)).tolist():
        to_kept = inside[at] * (matches[others] == NO_MATCH)
        if to_kept[best := to_kept.argmax()] > cosines[rows[at]]:
            matches[rows[at]], cosines[rows[at]] = block.numbers[others[best]], to_kept[best]
    return matches, cosines


@dataclass(frozen=True)
class MeaningSearch:
    """Finds texts that mean the same as one of a fixed list. Threads may share it."""

    embedder: Embedder
    threshold: float
    #: The vectors of the list.
    path: Path

    @classmethod
    def build(cls, texts: pa.Array, model: Any, threshold: float, path: Path) -> MeaningSearch:
        """Embed the list into a new file at `path`. Its progress counts the bytes of `texts`."""
        embedder, chunks = Embedder(model), []
        for chunk in embedder.chunks([texts]):
            chunks.append(chunk)
            advance(texts.nbytes * len(chunk.views) // len(texts))
        save(path, chunks)
        return cls(embedder, threshold, path)

    @property
    def identity(self) -> object:
        """All that matches depend on besides the texts, as a value for JSON."""
        return [self.embedder.identity, self.threshold]

    def nearest(self, texts: pa.Array, cache: Path | None = None) -> tuple[Ints, Ints, Array]:
        """Each match: an index into `texts`, one into the list, and the cosine."""
        listed, first = _filled(load(self.path)), 0
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for block in map(_filled, self.embedder.chunks([texts], cache)):
            for rows, others, cosines in by_tile(block, listed, self.threshold, Close.pairs):
                found.append((first + block.numbers[rows], listed.numbers[others], cosines))
            first += len(block.vectors.views)
        rows, others, cosines = map(np.concatenate, zip(*found, strict=True))
        return rows, others, cosines


def _filled(vectors: Vectors) -> Rows:
    return Rows(vectors, np.flatnonzero(vectors.filled()))
