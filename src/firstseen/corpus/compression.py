"""The codecs around whole files."""

from __future__ import annotations

import bz2
import io
import lzma
import sys
from collections.abc import Callable
from typing import Any, Protocol

from isal import igzip, isal_zlib

from firstseen.corpus.stored import StoredFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

#: What the decoders raise for data that is damaged or cut short.
DAMAGE: Any = (EOFError, OSError, isal_zlib.error, lzma.LZMAError, zstd.ZstdError)

_INPUT_BYTES = 64 << 10
_OUTPUT_BYTES = 1 << 20
_GZIP_FRAMING = 16 + 15
#: The default preset, 6, needs 94 MB for each file that is being written; this one needs 32.
_XZ_PRESET = 3


class Reader(Protocol):
    """A stream of plain bytes."""

    def readinto(self, buffer: memoryview, /) -> int:
        """Read some bytes; 0 at the end."""


class Compressor(Protocol):
    """What all the codecs' compressor objects offer."""

    def compress(self, data: Any, /) -> bytes:
        """Take bytes, and give whatever output is ready."""

    def flush(self) -> bytes:
        """End the stream."""


def decompressed(file: StoredFile, codec: str | None) -> Reader:
    """The plain bytes of all of a file's concatenated streams. A file of no bytes has none."""
    if codec is None or not file.size:
        return file
    if codec == "gzip":
        return igzip.IGzipFile(fileobj=file, mode="rb")  # type: ignore[no-untyped-call]
    if codec == "zstd":
        window = zstd.DecompressionParameter.window_log_max
        return zstd.ZstdFile(file, options={window: window.bounds()[1]})
    return _Streams(file, bz2.BZ2Decompressor if codec == "bzip2" else lzma.LZMADecompressor)


def compressor(codec: str) -> Compressor:
    """A compressor whose output holds no time or name."""
    if codec == "gzip":
        return isal_zlib.compressobj(wbits=_GZIP_FRAMING)
    if codec == "zstd":
        return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
    return bz2.BZ2Compressor() if codec == "bzip2" else lzma.LZMACompressor(preset=_XZ_PRESET)


class _Streams(io.RawIOBase):
    """Concatenated bzip2 or xz streams.

    `bz2.open` and `lzma.open` end silently where a later stream is damaged or follows padding.
    """

    def __init__(
        self, file: StoredFile, start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
    ) -> None:
        self._file = file
        self._start = start
        self._stream = start()

    def readinto(self, buffer: Any) -> int:
        plain = b""
        while not plain:
            stored = b""
            if self._stream.eof:
                if not (stored := self._after_padding()):
                    return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (stored := self._file.read(_INPUT_BYTES)):
                raise EOFError("the file ends in the middle of a stream")
            plain = self._stream.decompress(stored, min(len(buffer), _OUTPUT_BYTES))
        buffer[: len(plain)] = plain
        return len(plain)

    def _after_padding(self) -> bytes:
        stored = self._stream.unused_data.lstrip(b"\0")
        while not stored and (more := self._file.read(_INPUT_BYTES)):
            stored = more.lstrip(b"\0")
        return stored
