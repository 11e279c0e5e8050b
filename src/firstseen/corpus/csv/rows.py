"""A CSV file as a header and blocks of rows. Reading and rewriting count rows by this alone."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import binary_over
from firstseen.corpus.csv.kernels import FIELDS, FIRST, MISQUOTED, PAST, STOP, find_rows, unquote
from firstseen.corpus.formats import TABLE, format_of
from firstseen.corpus.model import MAX_BATCH_ROWS
from firstseen.corpus.reading import Reading
from firstseen.corpus.text_files.window import Window, window_on
from firstseen.runtime.arrays import Bools, Ints

_LF, _CR, _TAB = b"\n\r\t"
#: The header has to end within this many bytes.
_HEAD_BYTES = 1 << 20
_NOT_CSV = {
    rb"\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0]": (
        "this is UTF-16 or UTF-32; save it as UTF-8, or convert it with iconv"
    ),
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|PAR1\x15|PK\x03\x04": (
        "this is compressed, Parquet or a spreadsheet; give the name the ending of its format"
    ),
}
#: What may come before the header: a byte-order mark, and Excel's line that names the delimiter.
_PREAMBLE = re.compile(rb"(?:%s)?(?:sep=([,;|\t])(?=[\r\n]))?" % codecs.BOM_UTF8)


class Header(NamedTuple):
    """The start of a file, up to its first row of data.

    Attributes:
        names: Without spaces around them. There are none in a file without a line.
        data: The plain bytes, with the end of the line.
        stop: Where in those the last name ends.
    """

    names: list[str]
    delimiter: int
    line_end: int
    data: bytes
    stop: int


class Block(NamedTuple):
    """Consecutive rows.

    Attributes:
        rows, fields: Positions in `data`, as `find_rows` gives them.
        position, line: Where `data` starts.
        is_bad: For each row. The fields of a bad one are empty.
        stored_bytes: Progress through the stored file since the last block.
    """

    data: pa.Buffer
    rows: Ints
    fields: Ints
    position: int
    line: int
    is_bad: Bools
    stored_bytes: int


def header_of(url: str, reading: Reading) -> Header:
    """The header, under the delimiter that shows the text columns, or else the most columns."""
    with window_on(url, _HEAD_BYTES) as window:
        window.extend()
    head = window.data.to_pybytes()
    for start, problem in _NOT_CSV.items():
        if re.match(start, head):
            raise window.error(problem)
    preamble = _PREAMBLE.match(head)
    assert preamble
    usual = b"\t,;" if format_of(url, reading.format) is TABLE["tsv"] else b",;\t"
    delimiters = reading.delimiter.encode() if reading.delimiter else preamble[1] or usual
    first_end = re.search(rb"\r*\n|\r", head)
    line_end = _CR if first_end and first_end[0] == b"\r" else _LF
    found = [_header_under(window, preamble.end(), each, line_end) for each in delimiters]
    if not (headers := [header for header in found if header]):
        raise window.error(f"the header does not end within {_HEAD_BYTES >> 20} MiB")
    texts = set(reading.text_columns)
    return max(headers, key=lambda header: (texts <= set(header.names), len(header.names)))


def _header_under(window: Window, start: int, delimiter: int, line_end: int) -> Header | None:
    data, rows = window.data[start:], np.zeros((1, 5), np.int64)

    def find(columns: int) -> tuple[int, int, Ints]:
        fields, array = np.zeros((columns, 1, 3), np.int64), window.array[start:]
        slots = np.arange(columns)
        return *find_rows(array, delimiter, line_end, window.is_last, slots, rows, fields), fields

    count, end, _ = find(0)
    if not (count or window.is_last):
        return None
    # With a spare slot, as a line of spaces is a row where there is only one.
    fields = find(rows[0, FIELDS] + 1)[2][:-1, 0]
    names = [name.decode(errors="replace").strip() for name in texts_of(data, fields).to_pylist()]
    plain = window.data[: start + end].to_pybytes()
    return Header(names, delimiter, line_end, plain, start + int(rows[0, STOP]))


def blocks(
    url: str,
    header: Header,
    columns: Sequence[int],
    block_bytes: int,
    span: range | None = None,
    line: int = 1,
) -> Generator[Block, None, None]:
    """A file's rows with the fields of some columns, in blocks that the data alone decides.

    Args:
        span, line: Of a plain file, only the rows in these bytes, which start on this line.
    """
    slots = np.full(len(header.names), -1, np.int64)
    slots[list(columns)] = range(len(columns))
    start, stop = (span.start, span.stop) if span else (0, None)
    with window_on(url, block_bytes, start, stop) as window:
        window.line, window.line_end = line, header.line_end
        if not start:
            while len(window.data) < len(header.data) and not window.is_last:
                window.extend()
            window.advance(len(header.data))
        while len(window.data) or not window.is_last:
            rows = np.empty((MAX_BATCH_ROWS, 5), np.int64)
            fields = np.empty((len(columns), MAX_BATCH_ROWS, 3), np.int64)
            count, end = find_rows(
                window.array, header.delimiter, header.line_end, window.is_last, slots, rows, fields
            )
            if count:
                rows, fields = rows[:count], fields[:, :count]
                is_bad = rows[:, FIELDS] != len(slots)
                # Much TSV is written without quoting, so there a quote may just be text.
                if header.delimiter != _TAB:
                    is_bad |= rows[:, MISQUOTED] > 0
                fields[:, is_bad] = 0
                data, progress = window.data[:end], window.progress()
                yield Block(data, rows, fields, window.position, window.line, is_bad, progress)
            window.advance(end)
            if count < MAX_BATCH_ROWS and not window.is_last:
                window.extend()


def texts_of(data: pa.Buffer, fields: Ints) -> pa.Array:
    """The texts of some fields, as `large_binary`."""
    texts = pa.allocate_buffer(int((fields[:, PAST] - fields[:, FIRST]).sum()))
    offsets = np.zeros(len(fields) + 1, np.int64)
    space = np.frombuffer(texts, np.uint8)
    unquote(np.frombuffer(data, np.uint8), np.ascontiguousarray(fields), space, offsets)
    return binary_over(texts, offsets)
