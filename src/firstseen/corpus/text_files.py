"""What the formats of text share: going through plain bytes, and writing some of them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import binary_over, offsets_of
from firstseen.corpus.compression import DAMAGE, compressor, decompressed
from firstseen.corpus.formats import LFS_POINTER, NOT_FETCHED, codec_of
from firstseen.corpus.model import MAX_RECORD_BYTES, Sink
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bytes, Ints

_READ_BYTES = 1 << 20
_HEAD_BYTES = 4096
_MOST_HELD_BYTES = MAX_RECORD_BYTES + len(b"\r\n")
#: How files start that are not UTF-8 text. Skipping their bad records would lose all the data.
_NOT_TEXT = {
    re.escape(LFS_POINTER): NOT_FETCHED,
    rb"\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0]|\0\0\xfe\xff": (
        "UTF-16 or UTF-32; save it as UTF-8, or convert it with iconv"
    ),
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|PAR1\x15|PK\x03\x04": (
        "compressed, Parquet or a spreadsheet; give the name the ending of its format"
    ),
}


class Window:
    """The plain bytes that are in memory, from the first that has not been passed.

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

    @property
    def is_full(self) -> bool:
        """Whether it holds as much as the largest record can take."""
        return len(self.data) >= _MOST_HELD_BYTES

    def line_at(self, index: int) -> int:
        """The line of a byte of the data."""
        return self.line + int(np.count_nonzero(self.array[:index] == self.line_end))

    def advance(self, count: int, line: int | None = None) -> None:
        """Pass some bytes. A caller that knows the `line` after them spares the counting."""
        self.line, self.position = line or self.line_at(count), self.position + count
        self.data = self.data[count:]

    def progress(self) -> int:
        """The stored bytes that have been read since the last call."""
        before, self._reported = self._reported, self._file.tell()
        return self._reported - before

    def extend(self) -> None:
        """Read on into a new buffer, as earlier blocks may still be in use."""
        if self.is_full:
            raise self.error(
                f"no end of the record within {MAX_RECORD_BYTES >> 20} MiB; if it is not that "
                "large, look there for a quote that is never closed"
            )
        held = len(self.data)
        # Doubling keeps a long record's cost linear.
        size = min(held + max(self._block_bytes, held), _MOST_HELD_BYTES)
        if self._stop is not None and size >= self._stop - self.position:
            size, self.is_last = self._stop - self.position, True
        buffer = pa.allocate_buffer(size)
        space = memoryview(buffer).cast("B")
        space[:held] = self.array.data
        self.data = buffer[:held]
        if held > self._block_bytes:
            # The pool would keep each buffer that a long record has outgrown.
            pa.default_memory_pool().release_unused()
        try:
            # Decoders make a bytes object of what is asked for, and lose it on damage.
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

    def check_start(self, refusals: Mapping[bytes, str]) -> None:
        """Read the start, and refuse it if it is not text or matches one of some patterns."""
        while len(self.data) < _HEAD_BYTES and not self.is_last:
            self.extend()
        head = self.array[:_HEAD_BYTES].tobytes().removeprefix(codecs.BOM_UTF8)
        for start, problem in {**_NOT_TEXT, **refusals}.items():
            if re.match(start, head):
                raise self.error(f"this is {problem}")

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


@contextmanager
def encoding_like(url: str, sink: Sink) -> Iterator[Callable[[bytes | pa.Buffer], None]]:
    """A function that writes plain bytes to `sink`, in the codec of the file at `url`.

    They make one stream, since some readers silently stop at the end of the first.
    """
    stream = compressor(codec) if (codec := codec_of(url)) else None

    def write(plain: bytes | pa.Buffer) -> None:
        if len(plain):
            data: Any = memoryview(plain).cast("B")
            sink.write(stream.compress(data) if stream else data)

    yield write
    if stream:
        sink.write(stream.flush())


def stretches(data: pa.Buffer, starts: Ints, ends: Ints) -> pa.Array:
    """Some ascending ranges of bytes that do not overlap, as `large_binary`."""
    bounds = np.column_stack([starts, ends]).ravel()
    return binary_over(data, bounds).take(np.arange(0, len(bounds), 2))


def bytes_of(values: pa.Array) -> pa.Buffer:
    """The values of a `large_binary` array, end to end."""
    offsets = offsets_of(values)
    return values.buffers()[2][offsets[0] : offsets[-1]]


def spelt(values: pa.Array, null: str) -> pa.Array:
    """Appended booleans or integers as `large_binary`. Arrow spells them as JSON does."""
    return values.cast(pa.large_string()).fill_null(null).cast(pa.large_binary())
