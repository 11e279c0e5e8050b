"""The removal log: a row for each removal, naming its match."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from firstseen.runtime.arrays import Ints
from firstseen.runtime.crew import Job, spread
from firstseen.store.datasets.decisions import Decisions, rounded
from firstseen.store.datasets.naming import Names
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

TAG_KEY = b"firstseen.dataset"
#: About what a row of the log takes, with its ids and names of files.
_BYTES_PER_REMOVAL = 300


def schema(snapshot: Snapshot) -> pa.Schema:
    """The log's columns. Methods that cut add spans, in bytes of UTF-8."""
    place = list(Names(snapshot).schema)
    match = [field.with_name(f"match_{field.name}") for field in place]
    similarity = pa.field("similarity", pa.float64())
    return pa.schema([*place[:4], *match[:4], similarity, *place[4:], *match[4:]])


def batches(snapshot: Snapshot, dataset: Dataset) -> Generator[pa.RecordBatch, None, None]:
    """One dataset's log, in the order of its files and rows. Idle threads work ahead."""
    names, decisions = Names(snapshot), Decisions(snapshot, dataset)
    removals, columns = decisions.removals, schema(snapshot)

    def batch_of(rows: slice | Ints, ends: Ints | None) -> pa.RecordBatch:
        place = names.of_units(dataset, removals["unit"][rows]).columns
        if ends is not None:  # The match is that of the merged cut's first passage.
            place[-1] = pa.array(ends)
        match = names.of_matches(removals["match"][rows]).columns
        similarity = pa.array(rounded(removals["similarity"][rows]))
        if not dataset.units_file:
            similarity = pa.nulls(len(similarity), pa.float64())
        arrays = [*place[:4], *match[:4], similarity, *place[4:], *match[4:]]
        return pa.record_batch(arrays, schema=columns)

    def batches_of(rows: range) -> list[pa.RecordBatch]:
        return [batch_of(*logged) for logged in decisions.logged(rows)]

    def jobs() -> Generator[Job[list[pa.RecordBatch]], None, None]:
        for first, count in decisions.row_windows():
            span = decisions.between(*decisions.first_units(np.array([first, first + count])))
            if size := (span.stop - span.start) * _BYTES_PER_REMOVAL:
                yield Job(size, partial(batches_of, range(first, first + count)))

    with spread(jobs()) as results:
        yield from chain.from_iterable(results)
