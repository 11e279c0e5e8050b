"""Rewriting a JSON Lines file. What stays is copied byte for byte, escapes in cut texts too."""

from __future__ import annotations

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import concatenated, gather, offsets_of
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
from firstseen.corpus.text_files.writing import Part, spelt, write_parts
from firstseen.errors import InputError
from firstseen.runtime.arrays import Ints
from firstseen.runtime.crew import Job

_QUOTE = ord('"')


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the edited records to `sink`. Blank lines go."""
    url = source.url

    def jobs() -> Generator[Job[Part], None, None]:
        done = 0
        with closing(blocks(url, reading.batch_bytes, reading.skip_bad)) as found:
            for block in found:
                change = edit(done, len(block.records))
                done += len(block.records)
                size = len(block.data) + change.nbytes
                yield Job(size, partial(_part, url, block, change, reading))

    return write_parts(url, sink, jobs())


def _part(url: str, block: Block, change: Edit, reading: Reading) -> Part:
    kept = b""
    if change.keep.any():
        kept = _kept(url, block, change, reading.text_columns[0])
        if change.appended is not None:
            _refuse_taken_names(url, block, change.appended.schema.names)
            kept = _with_members(kept, change.appended.filter(pa.array(change.keep)))
    return Part(kept, len(block.records), block.stored_bytes)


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
        parts += [f",{json.dumps(name)}:".encode(), spelt(values, null="null")]
    members = concatenated(*parts)
    offsets, added = offsets_of(members), np.frombuffer(members.buffers()[2], np.uint8)
    longer = pa.allocate_buffer(len(lines) + offsets[-1])
    space = np.frombuffer(longer, np.uint8)
    return longer[: append_members(np.frombuffer(lines, np.uint8), added, offsets, space)]
