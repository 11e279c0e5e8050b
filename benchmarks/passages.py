"""The `passage` method on what a `fuzzy` pass leaves, beside an exact search for repeats.

A byte is *repeated* if it lies in a stretch of 500 bytes of its document that occurs earlier in the
corpus. That is found with a suffix array (pydivsufsort) of all the text. Building the array alone
is timed once, on both threads where the library can use them. The copy is that of `ingest`.
"""

from __future__ import annotations

from functools import partial

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydivsufsort import divsufsort, kasai

from benchmarks import corpora, ingest
from benchmarks.corpora import Releases
from benchmarks.harness import Bench, Row, timed
from firstseen import Index, Settings
from firstseen.runtime.arrays import Array, Bools, Ints
from firstseen.runtime.budget import usable_cpus

REPEAT_BYTES = 500
SETTINGS = Settings.preset(method="passage")


def run(bench: Bench) -> None:
    """Measure reach, speed and size on both corpora."""
    rows = []
    for name in corpora.NAMES:
        with bench.scratch() as folder:
            corpora.ingest_all(corpora.releases_of(bench, name), Settings(), folder)
            releases = [sorted(each.glob("*.parquet")) for each in sorted(folder.glob("clean/*"))]
            rows.append({"Corpus": name} | _measured(bench, releases))
    bench.report("passages", "Passages, after a `fuzzy` pass", rows)


def _measured(bench: Bench, releases: Releases) -> Row:
    table = corpora.read(corpora.files_of(releases))
    texts = table["text"].cast(pa.large_binary()).combine_chunks()
    starts = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
    data = np.frombuffer(texts.buffers()[2], np.uint8, starts[-1]).copy()
    array_seconds, suffixes = timed(divsufsort, data)
    repeated = _repeated(suffixes, kasai(data, suffixes), starts)
    with bench.scratch() as folder:
        index = corpora.ingest_all(releases, SETTINGS, folder)
        cut, index_bytes = _cut(index, table["id"], starts), index.status().bytes
    copy, ours = bench.race(
        {
            "copy": partial(ingest.copy, releases, usable_cpus(), False),
            "ingest": partial(corpora.ingest_all, releases, SETTINGS),
        }
    ).values()
    return {
        "MB": data.size / 1e6,
        "% repeated": 100 * repeated.mean(),
        "% of those cut": 100 * cut[repeated].mean(),
        "% of the cut not repeated": 100 * (~repeated[cut]).mean(),
        "Seconds": ours.seconds,
        "Times the copy's time": ours.seconds / copy.seconds,
        "Times as fast as the suffix array": array_seconds / ours.seconds,
        "Index bytes per byte": index_bytes / data.size,
    }


def _cut(index: Index, ids: pa.ChunkedArray, starts: Ints) -> Bools:
    log = index.removals().read_all()
    origins = starts[pc.index_in(log["id"], ids.combine_chunks()).to_numpy()]
    steps = np.zeros(starts[-1] + 1, np.int8)
    steps[origins + log["start"].to_numpy()] += 1
    steps[origins + log["end"].to_numpy()] -= 1
    return steps.cumsum(dtype=np.int8)[:-1] > 0


@numba.njit(cache=True)
def _repeated(suffixes: Array, shared_with_next: Array, starts: Ints) -> Bools:
    fits = np.zeros(suffixes.size, np.bool_)  # A whole stretch starts here, within one document.
    for document in range(starts.size - 1):
        fits[starts[document] : max(starts[document + 1] - REPEAT_BYTES + 1, starts[document])] = (
            True
        )
    starts_repeat, first = np.zeros(suffixes.size, np.bool_), 0
    for last in range(suffixes.size):
        if shared_with_next[last] < REPEAT_BYTES:
            if first < last:  # These suffixes all start with the same stretch.
                places = suffixes[first : last + 1]
                places = places[fits[places]]
                if places.size:
                    starts_repeat[places[places > places.min()]] = True
            first = last + 1
    repeated, until = np.zeros(suffixes.size, np.bool_), 0
    for at in range(suffixes.size):
        until = at + REPEAT_BYTES if starts_repeat[at] else until
        repeated[at] = at < until
    return repeated
