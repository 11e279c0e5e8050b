"""A JSON Lines file as blocks of whole lines. Reading and rewriting count rows by this alone."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.compression import DAMAGE, Reader, decompressed
from firstseen.corpus.contents import ARRAY_START, INDENTED_START
from firstseen.corpus.formats import LFS_POINTER, NOT_FETCHED, codec_of
from firstseen.corpus.jsonl.kernels import LINE, find_records
from firstseen.corpus.model import MAX_BATCH_ROWS, MAX_RECORD_BYTES, MEND_OR_SKIP
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bytes, Ints

_LF = 10
_HEAD_BYTES = 4096
_LINE_END_BYTES = len(b"\r\n")
#: How files start whose lines are not records, so that skipping bad ones would lose the data.
_NOT_LINES = {
    re.escape(LFS_POINTER): NOT_FETCHED,
    rb"\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0]": (
        "UTF-16 or UTF-32, not UTF-8; convert it, for example with iconv"
    ),
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh|\xfd7zXZ|PAR1": (
        "compressed or Parquet data, not text; give the name the ending of its format"
    ),
    rb".*\}\r\{": "text whose lines end in CR alone; convert it, for example with tr '\\r' '\\n'",
    ARRAY_START.pattern: (
        "a JSON array, not JSON Lines; name the file .json, or write one object per line"
    ),
    INDENTED_START.pattern: (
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


def too_large(line: int) -> str:
    """The problem of an oversized record."""
    return f"line {line}: the record is larger than {MAX_RECORD_BYTES >> 20} MiB"


def blocks(url: str, block_bytes: int, skip_bad: bool) -> Generator[Block, None, None]:
    """A file's records, about `block_bytes` at a time, in blocks that the data alone decides."""
    codec = codec_of(url)
    with StoredFile(url) as file:
        window = _Window(decompressed(file, codec), block_bytes)
        reported = 0
        try:
            for block in _split(url, window, skip_bad):
                position = file.tell()
                yield block._replace(stored_bytes=position - reported)
                reported = position
        except DAMAGE as cause:
            raise InputError(
                f"{url}: line {window.line_reached()}: the {codec} data is truncated or damaged "
                f"({cause}); fetch or write the file again"
            ) from cause


class _Window:
    """The part of a stream that is in memory. Lines before `at` have been handed out."""

    def __init__(self, stream: Reader, block_bytes: int) -> None:
        self._stream = stream
        self._block_bytes = block_bytes
        self.data = pa.allocate_buffer(0)
        self.at = 0
        self.line = 1
        self.is_last = False

    def rest(self) -> Bytes:
        """The bytes from `at`."""
        return np.frombuffer(self.data, np.uint8)[self.at :]

    def line_reached(self) -> int:
        """The line in which the bytes read so far end."""
        return self.line + int(np.count_nonzero(self.rest() == _LF))

    def refill(self) -> None:
        """Read on into a new buffer, as earlier blocks may still be in use."""
        rest = self.rest()
        # Doubling keeps a long line's cost linear.
        size = len(rest) + max(self._block_bytes, len(rest))
        buffer = pa.allocate_buffer(min(size, MAX_RECORD_BYTES + _LINE_END_BYTES))
        space = np.frombuffer(buffer, np.uint8)
        filled = len(rest)
        space[:filled] = rest
        del rest
        self.data, self.at = buffer[:filled], 0
        if filled > self._block_bytes:
            # The pool would keep each buffer that a long line has outgrown.
            pa.default_memory_pool().release_unused()
        try:
            while filled < len(space) and not self.is_last:
                # Decoders make a bytes object of what is asked for, and lose it on damage.
                count = self._stream.readinto(space[filled : filled + (1 << 20)].data)
                filled += count
                self.is_last = not count
        finally:
            self.data = buffer[:filled]

    def take_records(self) -> Ints:
        """Hand out whole lines, and return those that are records."""
        records = np.empty((MAX_BATCH_ROWS, 4), np.int64)
        data = np.frombuffer(self.data, np.uint8)
        count, self.at, self.line = find_records(data, self.at, self.line, self.is_last, records)
        return records[:count].copy()

    def drop_line(self) -> None:
        """Pass the end of the unfinished line without holding it."""
        while not self.is_last:
            self.at = len(self.data)
            self.refill()
            if (line_ends := self.rest() == _LF).any():
                self.at = int(line_ends.argmax()) + 1
                self.line += 1
                return
        self.at = len(self.data)


def _split(url: str, window: _Window, skip_bad: bool) -> Iterator[Block]:
    while len(window.data) < _HEAD_BYTES and not window.is_last:
        window.refill()
    head = window.rest()[:_HEAD_BYTES].tobytes().removeprefix(codecs.BOM_UTF8)
    for start, problem in _NOT_LINES.items():
        if re.match(start, head):
            raise InputError(f"{url}: line 1: this is {problem}")
    while True:
        while len(records := window.take_records()):
            yield Block(window.data, records, 0)
        if window.is_last:
            return
        if len(window.data) - window.at < MAX_RECORD_BYTES + _LINE_END_BYTES:
            window.refill()
            continue
        if not skip_bad:
            raise InputError(f"{url}: {too_large(window.line)}; {MEND_OR_SKIP}")
        records = np.zeros((1, 4), np.int64)
        records[0, LINE] = window.line
        yield Block(pa.allocate_buffer(0), records, 0, oversized=True)
        window.drop_line()
