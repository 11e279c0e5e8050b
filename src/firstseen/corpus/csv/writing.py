"""Rewriting a CSV file. The header and the rows that stay are copied byte for byte."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import concatenated, gather, lengths_of
from firstseen.corpus.csv.kernels import END, FIRST, IS_QUOTED, PAST, START, STOP
from firstseen.corpus.csv.rows import Block, Header, blocks, header_of, texts_of
from firstseen.corpus.files import Rewriting
from firstseen.corpus.model import Edit, name_taken
from firstseen.corpus.reading import Reading, column_named
from firstseen.corpus.tables.editing import edited
from firstseen.corpus.text_files import bytes_of, encoding_like, spelt, stretches
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bools

#: A cut can leave a text that would be read as something else without quotes.
_NEEDS_QUOTES = r'^"|\r$|^$'
#: A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = r"^\s*[-=+@]"


def rewrite(rewriting: Rewriting) -> None:
    """Write the header and the edited rows. Blank lines go."""
    url, reading = rewriting.source.url, rewriting.reading
    header = header_of(url, reading)
    texts = [column_named(name, header.names) for name in reading.text_columns[:1]]
    columns = [header.names.index(name) for name in texts if name in header.names]

    def apply(block: Block, change: Edit, first_row: int) -> pa.Buffer | bytes:
        return _kept(block, header, change) if change.keep.any() else b""

    with encoding_like(url, rewriting.sink) as write:
        write(_header_line(url, header, rewriting.edit(0, 0)))
        rewriting.run(blocks(url, header, columns, reading.batch_bytes), apply, write)


def _header_line(url: str, header: Header, change: Edit) -> bytes:
    if change.appended is not None and header.is_plain_text:
        raise InputError(f"{url}: plain text cannot take more columns; save it as JSON Lines")
    if change.appended is None or not header.stop:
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
            _cut_fields(block, header, change),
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


def _cut_fields(block: Block, header: Header, change: Edit) -> pa.Array:
    """The text field of each kept row, as it is to be written."""
    assert change.cuts is not None
    whole = texts_of(block.data, block.fields[0])
    table = edited(pa.table({"text": whole}), Edit(change.keep, change.cuts), Reading())
    texts, whole = table["text"].combine_chunks(), whole.filter(change.keep)
    if header.is_plain_text:
        return texts

    def matching(values: pa.Array, pattern: str) -> Bools:
        return np.asarray(pc.match_substring_regex(values, pattern))

    is_cut = lengths_of(texts) < lengths_of(whole)
    lost_start = np.isin(np.flatnonzero(change.keep), change.cuts[change.cuts[:, 1] == 0, 0])
    is_new_formula = matching(texts, _FORMULA) & (lost_start | ~matching(whole, _FORMULA))
    texts = pc.if_else(is_new_formula, concatenated(b"'", texts), texts)
    needs_quotes = header.has_quoting & is_cut & matching(texts, _NEEDS_QUOTES)
    has_quotes = block.fields[0][change.keep, IS_QUOTED] > 0
    quoted = concatenated(b'"', pc.replace_substring(texts, b'"', b'""'), b'"')
    return pc.if_else(has_quotes | needs_quotes, quoted, texts)
