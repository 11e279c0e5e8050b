"""Rewriting a JSON array. What stays is copied byte for byte, with its indentation."""

from __future__ import annotations

import json
from collections.abc import Generator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import concatenated, lengths_of
from firstseen.corpus.json_array.elements import Elements, parts
from firstseen.corpus.json_array.kernels import find_elements
from firstseen.corpus.jsonl.writing import _kept, _refuse_taken_names
from firstseen.corpus.model import Editor, Means, Sink
from firstseen.corpus.prefetch import prefetched
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import Source
from firstseen.corpus.text_files.writing import Packer, bytes_of, spelt, stretches


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the array of the edited records to `sink`."""
    url, packer = source.url, Packer(source.url, sink)
    done = reached = 0
    is_empty = True
    with prefetched(parts(url, reading.batch_bytes), int(means.read_ahead)) as ready:
        for part in ready:
            if not isinstance(part, Elements):
                packer.write(part)
                continue
            block = part.block
            change = edit(done, len(block.records))
            if change.keep.any():
                kept = _kept(url, block, change, reading.text_columns[0])
                if is_empty and (done or not change.keep[0]):
                    kept = kept[kept.to_pybytes().index(b",") + 1 :]  # Now the first element.
                if change.appended is not None:
                    _refuse_taken_names(url, block, change.appended.schema.names)
                    columns = change.appended.filter(pa.array(change.keep))
                    kept = _with_members(kept, is_empty, columns)
                packer.write(kept)
                is_empty = False
            done, reached = done + len(block.records), reached + block.stored_bytes
            yield done, reached
    packer.finish()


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
