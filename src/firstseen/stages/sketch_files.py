"""Sketch files: what was learnt from one piece of input, kept so that a retry can reuse it.

A sketch file is a series of Arrow IPC streams with a row per record. Its summary, beside it,
holds its digest. So neither needs a sync: what a power loss spoils is sketched again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from firstseen import corpus, disk
from firstseen.arrays import Array, Bools
from firstseen.corpus import Batch
from firstseen.datasets.records import LISTED_PROBLEMS
from firstseen.engine import advance
from firstseen.sketch import Sketch
from firstseen.store.arrayfile import draft_of

_UNIT_ARRAYS = ("keys", "fingerprints", "keyed", "spans")


class Summary(msgspec.Struct):
    """The sizes and counts of one sketch file."""

    rows: int = 0
    units: int = 0
    keyed: int = 0
    ids: int = 0
    id_bytes: int = 0
    sort_key_bytes: int = 0
    without_text: int = 0
    truncated: int = 0
    skipped: int = 0
    problems: list[str] = []
    has_text_field: bool = False
    #: The named columns for which no record has a value. None while there is no record.
    unfilled: frozenset[str] | None = None
    fields_seen: tuple[str, ...] = ()
    digest: str = ""

    def count(self, batch: Batch, sketch: Sketch) -> None:
        """Add a batch."""
        has_text = sketch.keyed
        if len(sketch.spared):
            has_text = sketch.spared | (np.diff(sketch.unit_starts) > 0)
        self.rows += len(batch.ids)
        self.units += len(sketch.keys)
        self.keyed += int(np.count_nonzero(sketch.keyed))
        self.ids += len(batch.ids) - batch.ids.null_count
        self.id_bytes += flatten(batch.ids)[1].size
        self.sort_key_bytes += 0 if batch.sort_keys is None else flatten(batch.sort_keys)[1].size
        self.without_text += len(has_text) - int(has_text.sum()) - len(batch.problems)
        self.truncated += sketch.truncated
        self.skipped += len(batch.problems)
        listed = sorted(batch.problems)[: LISTED_PROBLEMS - len(self.problems)]
        self.problems += [batch.problems[row] for row in listed]
        self.has_text_field |= batch.has_text_field
        self.unfilled = batch.unfilled & (
            batch.unfilled if self.unfilled is None else self.unfilled
        )
        self.fields_seen = self.fields_seen or batch.fields_seen


class Sketched(NamedTuple):
    """One batch of a sketch file. Its `sketch.truncated` is 0: the summary has the total."""

    ids: pa.Array
    sort_keys: pa.Array | None
    skipped: Bools
    sketch: Sketch


def reusable(path: Path) -> Summary | None:
    """The summary of a sketch file that is there and whole."""
    try:
        summary = msgspec.json.decode(_summary_path(path).read_bytes(), type=Summary)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
    is_whole = path.exists() and corpus.digest(str(path), lambda _: advance()) == summary.digest
    return summary if is_whole else None


def write(path: Path, batches: Iterable[tuple[Batch, Sketch]]) -> Summary:
    """Write a sketch file and its summary, unless `batches` raises."""
    summary, digest, draft = Summary(), xxhash.xxh3_128(), draft_of(path)
    try:
        with disk.Writer(draft, create=True) as writer:
            end = 0
            for batch, sketch in batches:
                summary.count(batch, sketch)
                message = _encode(batch, sketch)
                writer.write_at(end, message)
                digest.update(message)
                end += len(message)
        disk.rename(draft, path)
        summary.digest = digest.hexdigest()
        disk.write_file(draft, msgspec.json.encode(summary))
        disk.rename(draft, _summary_path(path))
    finally:
        draft.unlink(missing_ok=True)
    return summary


def read(path: Path) -> Iterator[Sketched]:
    """The batches of a sketch file."""
    with pa.memory_map(str(path)) as file:
        while file.tell() < file.size():
            for batch in pa.ipc.open_stream(file):
                yield _decode(batch)
                advance()


def flatten(strings: pa.Array) -> tuple[Array, Array]:
    """Where each value of a large string or binary array ends, and the bytes of all of them."""
    _, offset_buffer, data = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    return offsets[1:] - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def _summary_path(path: Path) -> Path:
    return path.with_suffix(".summary")


def _encode(batch: Batch, sketch: Sketch) -> memoryview:
    skipped = np.zeros(len(batch.ids), np.uint8)
    skipped[list(batch.problems)] = 1
    columns = {"id": batch.ids, "skipped": pa.array(skipped)}
    if batch.sort_keys is not None:
        columns["sort_key"] = batch.sort_keys
    if len(sketch.spared):
        columns["spared"] = pa.array(sketch.spared.view(np.uint8))
    for name in _UNIT_ARRAYS if len(sketch.spared) else _UNIT_ARRAYS[:-1]:
        values = getattr(sketch, name)
        per_unit = pa.array(values.view(np.uint8) if values.ndim == 1 else values.reshape(-1))
        if values.ndim == 2:
            per_unit = pa.FixedSizeListArray.from_arrays(per_unit, values.shape[1])
        columns[name] = pa.LargeListArray.from_arrays(sketch.unit_starts, per_unit)
    table, stream = pa.record_batch(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_batch(table)
    return memoryview(stream.getvalue()).cast("B")


def _decode(batch: pa.RecordBatch) -> Sketched:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))

    def flags(values: pa.Array) -> Bools:
        return np.asarray(values.to_numpy()).view(np.bool_)

    def matrix(name: str) -> Array:
        per_unit = columns[name].values
        return np.asarray(per_unit.values.to_numpy().reshape(-1, per_unit.type.list_size))

    has_lines = "spans" in columns
    sketch = Sketch(
        unit_starts=columns["keys"].offsets.to_numpy(),
        keys=matrix("keys"),
        fingerprints=matrix("fingerprints"),
        keyed=flags(columns["keyed"].values),
        spans=matrix("spans") if has_lines else np.empty((0, 2), np.uint32),
        spared=flags(columns["spared"]) if has_lines else np.empty(0, np.bool_),
        truncated=0,
    )
    return Sketched(columns["id"], columns.get("sort_key"), flags(columns["skipped"]), sketch)
