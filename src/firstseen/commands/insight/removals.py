"""The removal log of one dataset or of all, as it is recorded."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from firstseen.store.datasets import removal_log
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot


def removals(snapshot: Snapshot, tag: str | None) -> pa.RecordBatchReader:
    """The log's rows, each with its dataset's `stale`. A match whose ingest is gone is null."""
    datasets = chosen(snapshot.manifest, tag)
    schema = removal_log.schema(snapshot).append(pa.field("stale", pa.bool_()))
    for dataset in datasets:
        assert dataset.removals_file
        snapshot.checked(dataset.removals_file)

    def batches() -> Iterator[pa.RecordBatch]:
        for dataset in datasets:
            for batch in removal_log.batches(snapshot, dataset):
                yield batch.append_column("stale", pa.repeat(dataset.stale, len(batch)))

    return pa.RecordBatchReader.from_batches(schema, batches())


def count_removals(snapshot: Snapshot, tag: str | None) -> int:
    """How many rows `removals` gives."""
    of_each = (Decisions(snapshot, dataset) for dataset in chosen(snapshot.manifest, tag))
    return sum(each.removed[rows].size for each in of_each for rows, _ in each.logged())


def chosen(manifest: Manifest, tag: str | None) -> tuple[Dataset, ...]:
    """The dataset with a tag, or all of them."""
    return manifest.datasets if tag is None else (manifest.require(tag),)
