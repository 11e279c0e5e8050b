"""Rewriting a JSON array. What stays is copied byte for byte, with its indentation."""

from __future__ import annotations

import json
from collections.abc import Generator
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import concatenated, lengths_of
from firstseen.corpus.json_array.elements import Elements, parts
from firstseen.corpus.json_array.kernels import find_elements
from firstseen.corpus.jsonl.lines import Block
from firstseen.corpus.jsonl.writing import _kept, _refuse_taken_names
from firstseen.corpus.model import Edit, Editor, Means, Sink
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import Source
from firstseen.corpus.text_files.writing import Part, bytes_of, spelt, stretches, write_parts
from firstseen.runtime.crew import Job


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the array of the edited records to `sink`."""
    url = source.url

    def part_of(block: Block, change: Edit, first_row: int, is_first: bool) -> Part:
        """`is_first` says that no earlier element is kept."""
        kept: pa.Buffer = b""
        if change.keep.any():
            kept = _kept(url, block, change, reading.text_columns[0])
            if is_first and (first_row or not change.keep[0]):
                kept = kept[kept.to_pybytes().index(b",") + 1 :]  # Now the first element.
            if change.appended is not None:
                _refuse_taken_names(url, block, change.appended.schema.names)
                kept = _with_members(kept, is_first, change.appended.filter(pa.array(change.keep)))
        return Part(kept, len(block.records), block.stored_bytes)

    def jobs() -> Generator[Job[Part], None, None]:
        done, is_first = 0, True
        with closing(parts(url, reading.batch_bytes)) as found:
            for part in found:
                if not isinstance(part, Elements):
                    yield Job(len(part), partial(Part, part))
                    continue
                block, change = part.block, edit(done, len(part.block.records))
                size = len(block.data) + change.nbytes
                yield Job(size, partial(part_of, block, change, done, is_first))
                done, is_first = done + len(block.records), is_first and not change.keep.any()

    return write_parts(url, sink, jobs())


def _with_members(elements: pa.Buffer, is_first: bool, columns: pa.RecordBatch) -> pa.Buffer:
    """Objects, each with its row of `columns` after its last member."""
    array, bounds = np.frombuffer(elements, np.uint8), np.empty((len(columns), 2), np.int64)
    find_elements(array, is_first, bounds, array.copy())
    ends = bounds[:, 1]
    starts = np.concatenate([[0], ends[:-1]])
    unclosed = stretches(elements, starts, ends - 1).view(pa.large_string())
    heads = pc.ascii_rtrim_whitespace(unclosed).view(pa.large_binary())
    comma = pc.if_else(pc.ends_with(heads, b"{"), b"", b",").cast(pa.large_binary())
    members = []
    for name, values in zip(columns.schema.names, columns.columns, strict=True):
        members += [comma, f"{json.dumps(name)}:".encode(), spelt(values, null="null")]
        comma = b","
    tails = stretches(elements, starts + lengths_of(heads), ends)
    return bytes_of(concatenated(heads, *members, tails))
