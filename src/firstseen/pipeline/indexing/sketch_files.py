"""Sketch files: what was learnt from one piece of input, kept so that a retry can reuse it.

A sketch file has a group of flat arrays for each batch. They are those of a units file, with
`keys`, `keyed` and any sort keys besides. The units of a long text may take several groups, and
only the last of those has its row.

The summary, in a file beside it, holds its digest. So neither needs a sync: what a power loss
spoils is sketched again.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from firstseen import corpus
from firstseen.corpus import Batch
from firstseen.corpus.buffers import lengths_of, offsets_of
from firstseen.methods import method_of
from firstseen.methods.settings import Settings
from firstseen.methods.sketch import Sketch
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of, packed
from firstseen.runtime.arrays import Array
from firstseen.runtime.engine import advance
from firstseen.store.datasets.records import LISTED_PROBLEMS


class Summary(msgspec.Struct):
    """The sizes and counts of one sketch file."""

    #: Of each array, over all batches.
    lengths: dict[str, int] = {}
    rows: int = 0
    keyed: int = 0
    ids: int = 0
    without_text: int = 0
    truncated: int = 0
    skipped: int = 0
    problems: list[str] = []
    has_text_field: bool = False
    #: The named columns for which no record has a value. None while there is no record.
    unfilled: frozenset[str] | None = None
    fields_seen: tuple[str, ...] = ()
    #: Whether no text depends on how chats are read.
    is_plain: bool = True
    digest: str = ""

    def count(self, batch: Batch, sketch: Sketch, arrays: dict[str, Array]) -> None:
        """Add a batch."""
        has_text = sketch.keyed
        if "spared" in arrays:
            has_text = sketch.spared | (np.diff(sketch.unit_starts) > 0)
        self.lengths = {name: self.lengths.get(name, 0) + len(arrays[name]) for name in arrays}
        self.keyed += int(np.count_nonzero(sketch.keyed))
        self.ids += len(batch.ids) - batch.ids.null_count
        self.without_text += len(has_text) - int(has_text.sum()) - len(batch.problems)
        self.truncated += sketch.truncated
        self.count_records(batch)

    def count_records(self, batch: Batch) -> None:
        """Add what is known of a batch without sketching it."""
        self.rows += len(batch.ids)
        self.skipped += len(batch.problems)
        listed = sorted(batch.problems)[: LISTED_PROBLEMS - len(self.problems)]
        self.problems += [batch.problems[row] for row in listed]
        self.is_plain &= batch.is_plain
        self.has_text_field |= batch.has_text_field
        self.unfilled = batch.unfilled if self.unfilled is None else self.unfilled & batch.unfilled
        self.fields_seen = self.fields_seen or batch.fields_seen


def reusable(path: Path) -> Summary | None:
    """The summary of a sketch file that is there and whole."""
    try:
        summary = msgspec.json.decode(_summary_path(path).read_bytes(), type=Summary)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
    is_whole = path.exists() and corpus.digest(str(path), lambda _: advance()) == summary.digest
    return summary if is_whole else None


def write(path: Path, batches: Iterable[tuple[Batch, Sketch]], settings: Settings) -> Summary:
    """Write a sketch file and its summary, unless `batches` raises."""
    summary, digest, draft = Summary(), xxhash.xxh3_128(), draft_of(path)
    try:
        with disk.Writer(draft, create=True) as writer:
            end = 0
            for batch, sketch in batches:
                arrays = _arrays_of(batch, sketch, settings)
                summary.count(batch, sketch, arrays)
                message = packed(arrays).data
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


def _summary_path(path: Path) -> Path:
    return path.with_suffix(".summary")


def _arrays_of(batch: Batch, sketch: Sketch, settings: Settings) -> dict[str, Array]:
    """An array of starts leaves out its first entry, which is 0, so that batches can be joined."""
    arrays = {
        "keys": sketch.keys,
        "keyed": sketch.keyed,
        "fingerprints": sketch.fingerprints,
        "skipped": np.array(sorted(batch.problems), np.int64),
        "text_bytes": lengths_of(batch.texts).astype(np.uint32),
        "has_id": np.asarray(batch.ids.is_valid()),
    }
    arrays["id_starts"], arrays["id_bytes"] = _flattened(batch.ids)
    if method_of(settings).has_spans:
        arrays["unit_starts"] = sketch.unit_starts[1:]
        arrays["spans"], arrays["spared"] = sketch.spans, sketch.spared
    if sketch.char_spans is not None:
        arrays["char_spans"] = sketch.char_spans
    if batch.sort_keys is not None:
        arrays["sort_key_starts"], arrays["sort_key_bytes"] = _flattened(batch.sort_keys)
    return arrays


def _flattened(strings: pa.Array) -> tuple[Array, Array]:
    """Where each value of a large string or binary array ends, and the bytes of all of them."""
    offsets, data = offsets_of(strings), np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    return offsets[1:] - offsets[0], data[offsets[0] : offsets[-1]]
