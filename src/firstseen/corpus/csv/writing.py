"""Rewriting a CSV file. The header and the rows that stay are copied byte for byte."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import concatenated, gather, lengths_of
from firstseen.corpus.csv.kernels import END, FIRST, IS_QUOTED, PAST, START, STOP
from firstseen.corpus.csv.rows import Block, Header, blocks, header_of, texts_of
from firstseen.corpus.model import Edit, Editor, Means, Sink, name_taken
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.editing import edited
from firstseen.corpus.text_files.writing import Part, bytes_of, spelt, stretches, write_parts
from firstseen.errors import InputError
from firstseen.runtime.crew import Job

#: A cut can leave a text that would be read as something else without quotes.
_NEEDS_QUOTES = r'^"|\r$|^$'


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the header and the edited rows to `sink`. Blank lines go."""
    url, name = source.url, reading.text_columns[0]
    header = header_of(url, reading)
    columns = [header.names.index(name)] if name in header.names else []

    def part_of(block: Block, change: Edit) -> Part:
        kept = _kept(block, header, change) if change.keep.any() else b""
        return Part(kept, len(block.rows), block.stored_bytes)

    def jobs() -> Generator[Job[Part], None, None]:
        yield Job(0, partial(Part, _header_line(url, header, edit(0, 0))))
        done = 0
        with closing(blocks(url, header, columns, reading.batch_bytes)) as found:
            for block in found:
                change = edit(done, len(block.rows))
                done += len(block.rows)
                yield Job(len(block.data) + change.nbytes, partial(part_of, block, change))

    return write_parts(url, sink, jobs())


def _header_line(url: str, header: Header, change: Edit) -> bytes:
    if change.appended is None or not header.names:
        return header.data
    added = b""
    for name in change.appended.schema.names:
        if name in header.names:
            raise InputError(f"{url}: {name_taken(name)}")
        added += bytes([header.delimiter]) + name.encode()
    return header.data[: header.stop] + added + header.data[header.stop :]


def _kept(block: Block, header: Header, change: Edit) -> pa.Buffer:
    """The bytes that a block's rows become."""
    data, rows = block.data, block.rows[change.keep]
    if change.cuts is not None and len(change.cuts):
        fields = block.fields[0][change.keep]
        parts = [
            stretches(data, rows[:, START], fields[:, FIRST]),
            _cut_fields(block, change),
            stretches(data, fields[:, PAST], rows[:, STOP]),
        ]
    elif change.appended is not None:
        parts = [stretches(data, rows[:, START], rows[:, STOP])]
    else:
        return gather(data, rows[:, [START, END]].ravel())
    if change.appended is not None:
        for values in change.appended.filter(pa.array(change.keep)).columns:
            parts += [bytes([header.delimiter]), spelt(values, null="")]
    return bytes_of(concatenated(*parts, stretches(data, rows[:, STOP], rows[:, END])))


def _cut_fields(block: Block, change: Edit) -> pa.Array:
    """The text field of each kept row, as it is to be written."""
    whole = texts_of(block.data, block.fields[0])
    table = edited(pa.table({"text": whole}), Edit(change.keep, change.cuts), Reading())
    texts = table["text"].combine_chunks()
    is_cut = lengths_of(texts) < lengths_of(whole)[change.keep]
    needs_quotes = is_cut & np.asarray(pc.match_substring_regex(texts, _NEEDS_QUOTES))
    has_quotes = block.fields[0][change.keep, IS_QUOTED] > 0
    quoted = concatenated(b'"', pc.replace_substring(texts, b'"', b'""'), b'"')
    return pc.if_else(has_quotes | needs_quotes, quoted, texts)
