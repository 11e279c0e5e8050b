"""PUFFER's index method in plain NumPy, written from the description in its paper.

A band per thread: group the release's keys with `argsort`, look each distinct key up with
`searchsorted` in the mapped segments, oldest first, until it is found, and write the distinct keys
as a new segment. A commit syncs the new files and their folder, and swaps in a synced manifest.
Then any four segments of a level, the newest release's aside, are merged and committed likewise.

Two things are easier here than in PUFFER or firstseen: merges sort in memory, and nothing is kept
that would let a dataset be withdrawn.
"""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import sync
from firstseen.runtime.arrays import Bools, Words

FANOUT = 4


class Segment(NamedTuple):
    """A file of sorted, distinct keys for each band."""

    number: int
    level: int


class NumpyIndex:
    """With `sorts_queries`, keys are looked up in ascending order, not in that of the documents."""

    def __init__(self, folder: Path, bands: int, workers: int, *, sorts_queries: bool) -> None:
        folder.mkdir()
        self._folder, self._bands, self._workers = folder, range(bands), workers
        self._sorts_queries = sorts_queries
        self._segments: list[Segment] = []
        self._numbers = count()

    def ingest(self, keys: Words) -> Bools:
        """Screen, commit and compact a release. Says which of its documents stay."""
        new = Segment(next(self._numbers), 0)
        with ThreadPoolExecutor(self._workers) as pool:
            flags = list(pool.map(lambda b: self._screen(keys[:, b].copy(), b, new), self._bands))
            self._commit([*self._segments, new])
            while (
                len(tier := self._segments[-FANOUT - 1 : -1]) == FANOUT
                and tier[0].level == tier[-1].level
            ):
                self._merge(pool, tier)
        return np.logical_and.reduce(flags)

    def _screen(self, keys: Words, band: int, new: Segment) -> Bools:
        order = np.argsort(keys)
        ascending = keys[order]
        starts = np.flatnonzero(_is_first(ascending))
        pending = np.minimum.reduceat(order, starts)  # The earliest holder of each key.
        if not self._sorts_queries:
            pending.sort()
        queries = keys[pending]
        for segment in self._segments:
            held = self._mapped(segment, band)
            absent = held.take(np.searchsorted(held, queries), mode="clip") != queries
            pending, queries = pending[absent], queries[absent]
        self._write(new, band, ascending[starts])
        keep = np.zeros(len(keys), np.bool_)
        keep[pending] = True
        return keep

    def _merge(self, pool: ThreadPoolExecutor, tier: list[Segment]) -> None:
        merged = Segment(next(self._numbers), tier[0].level + 1)

        def merge_band(band: int) -> None:
            keys = np.concatenate([self._mapped(segment, band) for segment in tier])
            keys.sort()
            self._write(merged, band, keys[_is_first(keys)])

        list(pool.map(merge_band, self._bands))
        self._commit([*self._segments[: -FANOUT - 1], merged, self._segments[-1]])
        for segment in tier:
            for band in self._bands:
                self._path(segment, band).unlink()

    def _commit(self, segments: list[Segment]) -> None:
        sync(self._folder)
        draft = self._folder / "draft.json"
        draft.write_text(json.dumps(segments))
        sync(draft)
        draft.replace(self._folder / "manifest.json")
        sync(self._folder)
        self._segments = segments

    def _write(self, segment: Segment, band: int, keys: Words) -> None:
        self._path(segment, band).write_bytes(keys.data)
        sync(self._path(segment, band))

    def _mapped(self, segment: Segment, band: int) -> Words:
        return np.asarray(np.memmap(self._path(segment, band), np.uint64, "r"))

    def _path(self, segment: Segment, band: int) -> Path:
        return self._folder / f"{segment.number}-{band}.keys"


def _is_first(ascending: Words) -> Bools:
    return np.concatenate([[True], ascending[1:] != ascending[:-1]])
