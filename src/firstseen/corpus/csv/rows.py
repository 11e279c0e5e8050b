"""A CSV file as a header and blocks of rows. Reading and rewriting count rows by this alone."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import binary_over
from firstseen.corpus.csv.kernels import (
    FIELDS,
    FIRST,
    MISQUOTED,
    PAST,
    START,
    STOP,
    find_rows,
    unquote,
)
from firstseen.corpus.formats import TABLE, format_of
from firstseen.corpus.model import MAX_BATCH_ROWS
from firstseen.corpus.reading import Reading
from firstseen.corpus.text_files import Window, window_on
from firstseen.runtime.arrays import Bools, Ints

_LF, _CR, TAB = b"\n\r\t"
#: The header has to end within this many bytes.
_HEAD_BYTES = 1 << 20
#: What may come before the header: a byte-order mark, and Excel's line that names the delimiter.
_PREAMBLE = re.compile(rb"(?:%s)?(?:sep=([,;|\t])(?=[\r\n]))?" % codecs.BOM_UTF8)
#: The first line, and its end. A line break inside a quoted field is not that.
_FIRST_LINE = re.compile(rb'(?:(?:\A|[,;|\t])"(?:[^"]|"")*+"(?=[,;|\t\r\n])|[^\r\n])*+(\r*\n|\r)')


class Header(NamedTuple):
    """The start of a file, up to its first row of data.

    Attributes:
        names: Without spaces around them. There are none in a file without a line.
        delimiter: In plain text, the same as `line_end`.
        data: The plain bytes, with the end of the line.
        stop: Where in those the last name ends; 0 if they have no names.
    """

    names: list[str]
    delimiter: int
    line_end: int
    has_quoting: bool
    data: bytes
    stop: int

    @property
    def distinct_names(self) -> list[str]:
        """The names. One that is repeated has its column's number after it."""
        return [f"{a}.{n}" if a in self.names[:n] else a for n, a in enumerate(self.names)]

    @property
    def is_plain_text(self) -> bool:
        """Whether each line is a text, and nothing else."""
        return self.delimiter == self.line_end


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

    @property
    def sizes(self) -> tuple[int, int, int]:
        """As `files.Rows` has them."""
        return len(self.rows), len(self.data), self.stored_bytes

    def lines_of(self, header: Header, column: int = START) -> Ints:
        """The line on which each row starts, or has another of its positions."""
        line_ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == header.line_end)
        return self.line + line_ends.searchsorted(self.rows[:, column])


def header_of(url: str, reading: Reading) -> Header:
    """The header, under the delimiter that shows the text columns, or else the most columns."""
    with window_on(url, _HEAD_BYTES) as window:
        window.check_start({})
    head, format = window.data.to_pybytes(), format_of(url, reading.format)
    if format is TABLE["txt"]:
        line_end = _CR if b"\r" in head and b"\n" not in head else _LF
        mark = codecs.BOM_UTF8 if head.startswith(codecs.BOM_UTF8) else b""
        return Header([*reading.text_columns, "text"][:1], line_end, line_end, False, mark, 0)
    preamble = _PREAMBLE.match(head)
    assert preamble
    usual = b",;\t" if format is not TABLE["tsv"] else b"\t,;" if reading.header else b"\t"
    delimiters = reading.delimiter.encode() if reading.delimiter else preamble[1] or usual
    first_line = _FIRST_LINE.match(head[preamble.end() :])
    line_end = _CR if first_line and first_line[1] == b"\r" else _LF
    start = Header([], 0, line_end, reading.quoting != "none", preamble[0], 0)
    found = [_with_names(window, start._replace(delimiter=each)) for each in delimiters]
    if not (headers := [header for header in found if header]):
        raise window.error(f"the header does not end within {_HEAD_BYTES >> 20} MiB")
    if not reading.header:
        # A text can have more of some sign than its row has delimiters, so the first is taken.
        header = max(headers, key=lambda header: len(header.names) > 1)
        numbers = list(map(str, range(len(header.names))))
        return start._replace(names=numbers, delimiter=header.delimiter)
    texts = set(map(str.casefold, reading.text_columns))
    return max(headers, key=lambda h: (texts <= set(map(str.casefold, h.names)), len(h.names)))


def _with_names(window: Window, header: Header) -> Header | None:
    """A header that has just the preamble, with the first row after it; None if that has no end."""
    start, rows = len(header.data), np.zeros((1, 5), np.int64)
    data, dialect = window.data[start:], (header.delimiter, header.line_end, header.has_quoting)

    def find(columns: int) -> tuple[int, int, Ints]:
        fields, array = np.zeros((columns, 1, 3), np.int64), window.array[start:]
        return *find_rows(array, *dialect, window.is_last, np.arange(columns), rows, fields), fields

    count, end, _ = find(0)
    if not (count or window.is_last):
        return None
    # With a spare slot, as a line of spaces is a row where there is only one.
    fields = find(rows[0, FIELDS] + 1)[2][:-1, 0]
    names = [name.decode(errors="replace").strip() for name in texts_of(data, fields).to_pylist()]
    plain = window.data[: start + end].to_pybytes()
    return header._replace(names=names, data=plain, stop=start + int(rows[0, STOP]))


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
    dialect = header.delimiter, header.line_end, header.has_quoting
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
            count, end = find_rows(window.array, *dialect, window.is_last, slots, rows, fields)
            if count:
                rows, fields = rows[:count], fields[:, :count]
                is_bad = rows[:, FIELDS] != len(slots)
                # Much TSV is written without quoting, so there a quote may just be text.
                if header.delimiter != TAB:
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
