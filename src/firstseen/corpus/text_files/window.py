"""The part of a text file that is in memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from firstseen.corpus.compression import DAMAGE, decompressed
from firstseen.corpus.formats import codec_of
from firstseen.corpus.model import MAX_RECORD_BYTES
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bytes

_READ_BYTES = 1 << 20


class Window:
    """Plain bytes, from the first that has not been passed.

    Attributes:
        position, line: Where `data` starts.
        line_end: The byte that lines are counted by.
        is_last: Whether `data` reaches the end.
    """

    def __init__(self, url: str, file: StoredFile, block_bytes: int, stop: int | None) -> None:
        self._url, self._file, self._block_bytes, self._stop = url, file, block_bytes, stop
        self._stream = decompressed(file, codec_of(url))
        self._reported = self.position = file.tell()
        self.data = pa.allocate_buffer(0)
        self.line, self.line_end = 1, ord("\n")
        self.is_last = False

    @property
    def array(self) -> Bytes:
        """The data, as kernels take it."""
        return np.frombuffer(self.data, np.uint8)

    def line_at(self, index: int) -> int:
        """The line of a byte of the data."""
        return self.line + int(np.count_nonzero(self.array[:index] == self.line_end))

    def advance(self, count: int) -> None:
        """Pass some bytes."""
        self.line, self.position = self.line_at(count), self.position + count
        self.data = self.data[count:]

    def progress(self) -> int:
        """The stored bytes that have been read since the last call."""
        before, self._reported = self._reported, self._file.tell()
        return self._reported - before

    def extend(self) -> None:
        """Read on, because the data holds no whole record. Earlier buffers stay as they are."""
        held = len(self.data)
        if held > MAX_RECORD_BYTES:
            raise self.error(
                f"no end of the record within {MAX_RECORD_BYTES >> 20} MiB; if it is not that "
                "large, look there for a quote that is never closed"
            )
        # Doubling keeps a long record's cost linear.
        size = min(held + max(self._block_bytes, held), MAX_RECORD_BYTES + 1)
        if self._stop is not None and size >= self._stop - self.position:
            size, self.is_last = self._stop - self.position, True
        buffer = pa.allocate_buffer(size)
        space = memoryview(buffer).cast("B")
        space[:held] = self.array.data
        try:
            while held < size and (count := self._stream.readinto(space[held:][:_READ_BYTES])):
                held += count
        except DAMAGE as cause:
            self.data = buffer[:held]
            raise self.error(
                f"the {codec_of(self._url)} data is truncated or damaged ({cause}); "
                "fetch or write the file again",
                held,
            ) from cause
        self.data, self.is_last = buffer[:held], self.is_last or held < size

    def error(self, problem: str, index: int = 0) -> InputError:
        """The error for a problem at a byte of the data."""
        return InputError(f"{self._url}: line {self.line_at(index)}: {problem}")


@contextmanager
def window_on(
    url: str, block_bytes: int, start: int = 0, stop: int | None = None
) -> Iterator[Window]:
    """An empty window at the start of a file. Only a plain file can be given a range."""
    with StoredFile(url) as file:
        file.seek(start)
        yield Window(url, file, block_bytes, stop)
