"""The removal log: a row for each removal, naming its match."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import corpus, disk
from firstseen.corpus.locations import entry_at
from firstseen.corpus.stored import StoredFile
from firstseen.datasets.decisions import Decisions
from firstseen.datasets.naming import Names
from firstseen.engine import advance
from firstseen.errors import InputError
from firstseen.output.folders import folder_at
from firstseen.stages.run import Run
from firstseen.store.arrayfile import draft_of
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

_ROWS_PER_GROUP = 1 << 16
_COPY_BYTES = 8 << 20
_TAG_KEY = b"firstseen.dataset"


def schema(snapshot: Snapshot) -> pa.Schema:
    """The log's columns. The `paragraph` method adds spans, in bytes of UTF-8."""
    place = list(Names(snapshot).schema)
    match = [field.with_name(f"match_{field.name}") for field in place]
    similarity = pa.field("similarity", pa.float64())
    return pa.schema([*place[:4], *match[:4], similarity, *place[4:], *match[4:]])


def batches(snapshot: Snapshot, dataset: Dataset) -> Iterator[pa.RecordBatch]:
    """One dataset's log, in the order of its files and rows."""
    names, removals = Names(snapshot), Decisions(snapshot, dataset).removals
    columns = schema(snapshot)
    for first in range(0, removals["unit"].size, _ROWS_PER_GROUP):
        rows = slice(first, first + _ROWS_PER_GROUP)
        place = names.of_units(dataset, removals["unit"][rows]).columns
        match = names.of_matches(removals["match"][rows]).columns
        # Six digits are all that the stored 32-bit estimate has.
        similarity = pa.array(removals["similarity"][rows].astype(np.float64).round(6))
        if not dataset.units_file:
            similarity = pa.nulls(len(similarity), pa.float64())
        arrays = [*place[:4], *match[:4], similarity, *place[4:], *match[4:]]
        yield pa.record_batch(arrays, schema=columns)
        advance()


def stage(run: Run, snapshot: Snapshot, dataset: Dataset) -> Path:
    """Write a dataset's log into the scratch folder."""
    return run.one("log", _write, snapshot, dataset, run.new_path("log"))


def publish(staged: Path, url: str) -> None:
    """Put a staged log in its place, whole or not at all."""
    parent, _, name = url.rpartition("/")
    folder, draft = folder_at(parent or "/"), f".{name}.draft"
    folder.create()
    try:
        with open(staged, "rb") as source, folder.writing(draft) as sink:
            while data := source.read(_COPY_BYTES):
                sink.write(data)
        folder.move({draft: name})
    finally:
        folder.remove([draft])


def is_free(url: str, tag: str) -> bool:
    """Whether there is nothing at `url`, or only this dataset's log."""
    return not entry_at(url) or tag_in(url) == tag


def discard(url: str, tag: str) -> None:
    """Delete a log, if it is still this dataset's."""
    if tag_in(url) == tag:
        parent, _, name = url.rpartition("/")
        folder_at(parent or "/").remove([name])


def tag_in(url: str) -> str | None:
    """Whose log the file at `url` is, if it is one."""
    try:
        with StoredFile(corpus.absolute(url)) as file:
            tag = (pq.read_metadata(file).metadata or {}).get(_TAG_KEY)
    except (InputError, OSError, pa.ArrowException):
        return None
    return None if tag is None else str(tag.decode(errors="replace"))


def _write(snapshot: Snapshot, dataset: Dataset, path: Path) -> Path:
    draft, columns = draft_of(path), schema(snapshot).with_metadata({_TAG_KEY: dataset.tag})
    with pq.ParquetWriter(str(draft), columns, compression="zstd") as writer:
        for batch in batches(snapshot, dataset):
            writer.write_batch(batch)
    disk.rename(draft, path)
    return path
