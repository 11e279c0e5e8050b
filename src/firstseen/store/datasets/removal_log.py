"""The removal log: a row for each removal, naming its match."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of
from firstseen.store.datasets.decisions import Decisions, rounded
from firstseen.store.datasets.naming import Names
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

TAG_KEY = b"firstseen.dataset"


def schema(snapshot: Snapshot) -> pa.Schema:
    """The log's columns. Methods that cut add spans, in bytes of UTF-8."""
    place = list(Names(snapshot).schema)
    match = [field.with_name(f"match_{field.name}") for field in place]
    similarity = pa.field("similarity", pa.float64())
    return pa.schema([*place[:4], *match[:4], similarity, *place[4:], *match[4:]])


def batches(snapshot: Snapshot, dataset: Dataset) -> Iterator[pa.RecordBatch]:
    """One dataset's log, in the order of its files and rows."""
    names, decisions = Names(snapshot), Decisions(snapshot, dataset)
    removals, columns = decisions.removals, schema(snapshot)
    for rows, ends in decisions.logged():
        place = names.of_units(dataset, removals["unit"][rows]).columns
        if ends is not None:  # The match is that of the merged cut's first passage.
            place[-1] = pa.array(ends)
        match = names.of_matches(removals["match"][rows]).columns
        similarity = pa.array(rounded(removals["similarity"][rows]))
        if not dataset.units_file:
            similarity = pa.nulls(len(similarity), pa.float64())
        arrays = [*place[:4], *match[:4], similarity, *place[4:], *match[4:]]
        yield pa.record_batch(arrays, schema=columns)


def write(snapshot: Snapshot, dataset: Dataset, path: Path) -> Path:
    """Write a dataset's log as a local file."""
    draft, columns = draft_of(path), schema(snapshot).with_metadata({TAG_KEY: dataset.tag})
    with pq.ParquetWriter(str(draft), columns, compression="zstd") as writer:
        for batch in batches(snapshot, dataset):
            if len(batch):
                writer.write_batch(batch)
    disk.rename(draft, path)
    return path
