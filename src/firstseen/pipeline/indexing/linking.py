"""The link stage: find the *chains*, which are the sets of rows that matches join.

Removals name one kept match for each row, and so miss most matching pairs. Here all pairs count.
A chain is a tree in the array `parents`, whose root is its first row.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numba import int64

from firstseen.corpus.buffers import offsets_from
from firstseen.methods.semantic import search
from firstseen.pipeline.indexing import meaning
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Bools, Ints
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.jit import helper, kernel, reads, writes
from firstseen.runtime.tasks import advance
from firstseen.store.rule.table import row_of
from firstseen.store.rule.weighing import Weighing
from firstseen.store.snapshot import Snapshot

_PAIRS_PER_JOB = 1 << 17
_BYTES_PER_PAIR = 64


def link_vectors(vectors: Path, threshold: float, path: Path) -> None:
    """Write the root of each row's chain, given what `meaning.embed` wrote."""
    rows = meaning.rows_in(vectors)
    parents = np.arange(len(rows.vectors.views))
    for block in meaning.blocks(vectors, len(rows.numbers)):
        some, up_to_these = rows.at(block), rows.at(slice(block.stop))
        for found in search.by_tile(some, up_to_these, threshold, lambda close: close):
            own, others, _ = found.pairs()
            _join(parents, some.numbers[own], rows.numbers[others])
    arrayfile.save(path, {"roots": _roots(parents)})


def link_sketches(snapshot: Snapshot, keys_path: Path, path: Path) -> None:
    """Write the root of each row's chain, for the one dataset of a state and its file of keys.

    A row can match the kept row that its candidate stands for, with which it may share no key. But
    shared keys always lead from the one to the other. So all pairs are weighed within each
    *neighbourhood*, which is a set of rows that shared keys join.
    """
    (dataset,), file = snapshot.manifest.datasets, arrayfile.Mapped(keys_path)
    weighing = Weighing(snapshot, 0, row_of(snapshot, dataset))

    def are_matches(rows: Ints, others: Ints) -> Bools:
        """In either order, as the split decides which of the two comes first."""
        pairs = np.column_stack([rows, others])
        return weighing.passes(pairs) | weighing.passes(np.column_stack([others, rows]))

    parents, neighbours = np.arange(dataset.units), np.arange(dataset.units)
    keyed = np.flatnonzero(file["keyed"])
    # The first holders of keys join most rows, which leaves few pairs to be weighed afterwards.
    for band in file["keys"].T:
        _, firsts, places = np.unique(band[keyed], return_index=True, return_inverse=True)
        holders = keyed[firsts[places]]
        rows, holders = keyed[holders != keyed], holders[holders != keyed]
        _join(neighbours, rows, holders)
        is_match = are_matches(rows, holders)
        _join(parents, rows[is_match], holders[is_match])
        advance()
    _link_within(_roots(neighbours), parents, are_matches, keys_path.stat().st_size)
    arrayfile.save(path, {"roots": _roots(parents)})


def joined(roots: Ints, pairs: Ints) -> Ints:
    """The roots once these pairs of rows match too."""
    parents = roots.copy()
    _join(parents, *np.ascontiguousarray(pairs.T))
    return _roots(parents)


def _link_within(
    neighbourhoods: Ints, parents: Ints, are_matches: Callable[[Ints, Ints], Bools], size: int
) -> None:
    """Weigh each pair of rows that are in one neighbourhood and not yet in one chain."""
    chains = _roots(parents)
    order = np.lexsort([chains, neighbourhoods])
    # In this order, a row's partners run from the end of its chain to that of its neighbourhood.
    starts = _run_ends(chains[order])
    counts = _run_ends(neighbourhoods[order]) - starts
    before = offsets_from(counts)

    def matches(first: int, end: int) -> tuple[Ints, Ints]:
        places = np.repeat(np.arange(first, end), counts[first:end])
        partners = starts[places] + np.arange(before[first], before[end]) - before[places]
        rows, others = order[places], order[partners]
        is_match = are_matches(rows, others)
        advance(size * len(rows) // int(before[-1]))
        return rows[is_match], others[is_match]

    def jobs() -> Generator[Job[tuple[Ints, Ints]], None, None]:
        firsts = np.flatnonzero(np.diff(before[:-1] // _PAIRS_PER_JOB, prepend=-1)).tolist()
        for first, end in pairwise([*firsts, len(order)]):
            if pairs := int(before[end] - before[first]):
                yield Job(pairs * _BYTES_PER_PAIR, partial(matches, first, end))

    with spread(jobs()) as results:
        for rows, others in results:
            _join(parents, rows, others)


def _run_ends(values: Ints) -> Ints:
    """For each value, where the run of equal ones that it is in ends."""
    ends = np.flatnonzero(np.diff(values, append=-1)) + 1
    return np.repeat(ends, np.diff(ends, prepend=0))


def _roots(parents: Ints) -> Ints:
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return grandparents


@helper
def _root(parents: Ints, row: int) -> Any:
    while parents[row] != row:
        parents[row] = parents[parents[row]]  # Halves the path for the next search.
        row = parents[row]
    return row


@kernel(writes(int64), reads(int64), reads(int64))
def _join(parents: Ints, rows: Ints, others: Ints) -> None:
    """Make one chain of those of each pair of rows."""
    for pair in range(rows.size):
        root, other = _root(parents, rows[pair]), _root(parents, others[pair])
        parents[max(root, other)] = min(root, other)
