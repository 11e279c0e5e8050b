"""Rewriting a JSON Lines file. What stays is copied byte for byte, escapes in cut texts too."""

from __future__ import annotations

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from firstseen.arrays import Ints
from firstseen.corpus.buffers import concatenated, gather, offsets_of
from firstseen.corpus.compression import Packing
from firstseen.corpus.formats import codec_of
from firstseen.corpus.jsonl.kernels import (
    BODY,
    END,
    LINE,
    START,
    append_members,
    copy_without_cuts,
    enter_members,
)
from firstseen.corpus.jsonl.lines import Block, blocks
from firstseen.corpus.model import Edit, Editor, Means, Sink, name_taken
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import Source
from firstseen.crew import Job, spread
from firstseen.errors import InputError

_QUOTE = ord('"')


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the edited records to `sink`. Blank lines go."""
    url, packing = source.url, Packing(sink, codec_of(source.url))

    def encode(block: Block, change: Edit) -> tuple[memoryview, int, int]:
        kept = _edited(url, block, change, reading) if change.keep.any() else b""
        return packing.prepared(kept), len(block.records), block.stored_bytes

    def jobs() -> Generator[Job[tuple[memoryview, int, int]], None, None]:
        first = 0
        with closing(blocks(url, reading.batch_bytes, reading.skip_bad)) as found:
            for block in found:
                change = edit(first, len(block.records))
                first += len(block.records)
                yield Job(len(block.data) + change.nbytes, partial(encode, block, change))

    done = reached = 0
    with spread(jobs()) as parts:
        for part, rows, stored_bytes in parts:
            packing.write(part)
            done, reached = done + rows, reached + stored_bytes
            yield done, reached
    packing.finish()


def _edited(url: str, block: Block, change: Edit, reading: Reading) -> pa.Buffer:
    kept = _kept(url, block, change, reading.text_columns[0])
    if change.appended is None:
        return kept
    _refuse_taken_names(url, block, change.appended.schema.names)
    return _with_members(kept, change.appended.filter(pa.array(change.keep)))


def _kept(url: str, block: Block, change: Edit, name: str) -> pa.Buffer:
    """The bytes of a block that stay."""
    if change.cuts is None or not len(change.cuts):
        return gather(block.data, block.records[change.keep][:, [START, END]].ravel())
    is_cut = np.zeros(len(block.records), np.bool_)
    is_cut[change.cuts[:, 0]] = True
    is_cut &= change.keep
    records = block.records[is_cut]
    strings = _strings_at(block, records, [name])
    if "." in name:
        strings = np.where(strings < 0, _strings_at(block, records, name.split(".")), strings)
    if np.any(strings < 0):
        raise InputError(
            f"{url}: line {records[strings.argmin(), LINE]}: no string {name!r} to cut; "
            "the file changed after it was read, so run again"
        )
    by_row = np.zeros(len(block.records), np.int64)
    by_row[is_cut] = strings
    kept = pa.allocate_buffer(block.records[-1, END] - block.records[0, START])
    keep, cuts = np.ascontiguousarray(change.keep), np.ascontiguousarray(change.cuts, np.int64)
    space = np.frombuffer(kept, np.uint8)
    return kept[: copy_without_cuts(block.array, block.records, keep, by_row, cuts, space)]


def _strings_at(block: Block, records: Ints, steps: Sequence[str]) -> Ints:
    """The opening quote of each record's string at a path, or -1."""
    positions = _values_at(block, records, steps)
    return np.where(block.array[positions] == _QUOTE, positions, -1)


def _values_at(block: Block, records: Ints, steps: Sequence[str]) -> Ints:
    """Where each record's value at a path starts, or -1."""
    positions, ends = records[:, BODY].copy(), records[:, END].copy()
    for step in steps:
        enter_members(block.array, positions, ends, np.array(list(map(ord, step)), np.int64))
    return positions


def _refuse_taken_names(url: str, block: Block, names: Sequence[str]) -> None:
    for name in names:
        if (is_taken := _values_at(block, block.records, [name]) >= 0).any():
            line = block.records[is_taken.argmax(), LINE]
            raise InputError(f"{url}: line {line}: {name_taken(name)}")


def _with_members(lines: pa.Buffer, columns: pa.RecordBatch) -> pa.Buffer:
    """Records, each with its row of `columns` before its closing brace."""
    parts: list[pa.Array | bytes] = []
    for name, values in zip(columns.schema.names, columns.columns, strict=True):
        # Arrow spells booleans and integers as JSON does.
        spelt = values.cast(pa.large_string()).fill_null("null").cast(pa.large_binary())
        parts += [f",{json.dumps(name)}:".encode(), spelt]
    members = concatenated(*parts)
    offsets, added = offsets_of(members), np.frombuffer(members.buffers()[2], np.uint8)
    longer = pa.allocate_buffer(len(lines) + offsets[-1])
    space = np.frombuffer(longer, np.uint8)
    return longer[: append_members(np.frombuffer(lines, np.uint8), added, offsets, space)]
