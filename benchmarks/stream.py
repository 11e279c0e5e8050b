"""An endless stream of made-up documents, as keys or as text, whose right answer is known.

Every fifth document repeats one drawn evenly from all the new ones before it. New documents
share no key. Any part of the stream can be made without the rest.
"""

from __future__ import annotations

import mmap
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import Index, Settings
from firstseen.runtime.arrays import Bools, Words

PERIOD = 5
_WORDS_PER_TEXT = 12
_ROWS_PER_FILE, _ROWS_PER_GROUP = 500_000, 100_000


def keys(start: int, count: int, bands: int) -> Words:
    """The keys of `count` documents from position `start`.

    They lie in shared memory, so that the caller's input is no part of a measured `RssAnon`.
    """
    rows = np.frombuffer(mmap.mmap(-1, 8 * count * bands), np.uint64).reshape(count, bands)
    _fill(start, rows)
    return rows


def is_new(start: int, count: int) -> Bools:
    """Which documents stay, once all before `start` have been ingested."""
    flags = np.ones(count, np.bool_)
    flags[(PERIOD - 1 - start) % PERIOD :: PERIOD] = False
    return flags


def indexed(path: Path, documents: int, releases: int, bands: int) -> Index:
    """A new index of the start of the stream, in equal releases tagged 0, 1 and so on."""
    index, each = Index.create(path, Settings.for_keys(bands)), documents // releases
    for number in range(releases):
        index.ingest_keys(keys(number * each, each, bands), str(number))
    return index


def texts(start: int, count: int) -> pa.Array:
    """The documents as twelve words of seven letters each."""
    letters = keys(start, count, _WORDS_PER_TEXT).view(np.uint8) % 26 + ord("a")
    letters[:, 7::8] = ord(" ")
    offsets = np.arange(count + 1, dtype=np.int32) * letters.shape[1]
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))


def write_release(folder: Path, start: int, count: int) -> Path:
    """Write the documents as Parquet files, with their positions as ids."""
    folder.mkdir(parents=True)
    for number, first in enumerate(range(start, start + count, _ROWS_PER_FILE)):
        rows = min(_ROWS_PER_FILE, start + count - first)
        table = pa.table({"id": np.arange(first, first + rows), "text": texts(first, rows)})
        pq.write_table(table, folder / f"part-{number:04}.parquet", _ROWS_PER_GROUP)
    return folder


@numba.njit(inline="always")
def _scrambled(number: int) -> np.uint64:
    """SplitMix64, which is one to one."""
    word = (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@numba.njit(cache=True)
def _fill(start: int, rows: Words) -> None:
    count, bands = rows.shape
    for row in range(count):
        position = start + row
        original = position - position // PERIOD  # How many new documents come before it.
        if position % PERIOD == PERIOD - 1:
            original = np.int64(_scrambled(-position) % np.uint64(original))
        for band in range(bands):
            rows[row, band] = _scrambled(original * bands + band)
