"""A JSON Lines file as blocks of whole lines. Reading and rewriting count rows by this alone."""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.contents import ARRAY_START, INDENTED_START
from firstseen.corpus.jsonl.kernels import LINE, find_records
from firstseen.corpus.model import MAX_BATCH_ROWS, MAX_RECORD_BYTES, MEND_OR_SKIP
from firstseen.corpus.text_files import Window, window_on
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bytes, Ints

#: How files start whose lines are not records, so that skipping bad ones would lose the data.
_NOT_LINES = {
    rb".*\}\r\{": "text whose lines end in CR alone; convert it, for example with tr '\\r' '\\n'",
    ARRAY_START: "a JSON array, not JSON Lines; name the file .json, or write one object per line",
    INDENTED_START: (
        "JSON spread over several lines; write one object per line, for example with jq -c ."
    ),
}


class Block(NamedTuple):
    """Consecutive records.

    Attributes:
        records: (n, 4) positions in `data` and line numbers, by the columns that `kernels` names.
        stored_bytes: Progress through the stored file since the last block.
        oversized: The one record is beyond the limit, and its bytes are not here.
    """

    data: pa.Buffer
    records: Ints
    stored_bytes: int
    oversized: bool = False

    @property
    def array(self) -> Bytes:
        """The data, as kernels take it."""
        return np.frombuffer(self.data, np.uint8)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """As `files.Rows` has them."""
        return len(self.records), len(self.data), self.stored_bytes


def too_large(line: int) -> str:
    """The problem of an oversized record."""
    return f"line {line}: the record is larger than {MAX_RECORD_BYTES >> 20} MiB"


def blocks(url: str, block_bytes: int, skip_bad: bool) -> Generator[Block, None, None]:
    """A file's records, about `block_bytes` at a time, in blocks that the data alone decides."""
    with window_on(url, block_bytes) as window:
        window.check_start(_NOT_LINES)
        while len(window.data) or not window.is_last:
            records = np.empty((MAX_BATCH_ROWS, 4), np.int64)
            count, end, line = find_records(window.array, 0, window.line, window.is_last, records)
            if count:
                yield Block(window.data[:end], records[:count].copy(), window.progress())
            window.advance(end, line)
            if count == MAX_BATCH_ROWS or window.is_last:
                continue
            if not window.is_full:
                window.extend()
            elif skip_bad:
                records[0], records[0, LINE] = 0, line
                yield Block(pa.allocate_buffer(0), records[:1], window.progress(), oversized=True)
                _pass_line(window)
            else:
                raise InputError(f"{url}: {too_large(line)}; {MEND_OR_SKIP}")


def _pass_line(window: Window) -> None:
    """Pass the end of the unfinished line without holding it."""
    while not window.is_last:
        window.advance(len(window.data), window.line)
        window.extend()
        if (line_ends := window.array == window.line_end).any():
            window.advance(int(line_ends.argmax()) + 1)
            return
    window.advance(len(window.data))
