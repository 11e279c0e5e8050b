"""The stored bytes of a file, wherever it is."""

from __future__ import annotations

import functools
import io
from typing import Any

import xxhash

from firstseen.corpus.locations import entry_at, is_local, reaching, readable
from firstseen.corpus.model import OnBytes
from firstseen.corpus.remote.schemes import remote_at
from firstseen.errors import InputError

_DIGEST_BLOCK_BYTES = 1 << 20
#: (bytes per request, blocks remembered). Parquet reads from each of its columns in turn.
_IN_ORDER = (8 << 20, 1)
_SCATTERED = (2 << 20, 12)


class StoredFile(io.RawIOBase):
    """A file open for reading, whose every failure is an `InputError`, as is an early end.

    A remote file is fetched in aligned blocks, so that requests follow bytes and not reads.
    fsspec's own block cache would keep its blocks after closing, until a garbage collection.
    """

    def __init__(self, url: str, *, scattered: bool = False) -> None:
        self._url = url
        self._position = 0
        self._file: io.FileIO | None = None
        self._block_bytes, blocks = _SCATTERED if scattered else _IN_ORDER
        self._block = functools.lru_cache(blocks)(self._fetch)
        with reaching(url):
            if is_local(url):
                self._file = io.FileIO(url)
                self.size = self._file.seek(0, io.SEEK_END)
            else:
                self._entry = readable(entry_at(url), url)
                self._remote = remote_at(self._entry.url)
                self.size = self._entry.size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer`, short only at the end of the file."""
        target = memoryview(buffer).cast("B")
        filled = 0
        with reaching(self._url):
            while filled < len(target) and (count := self._read_some(target[filled:])):
                filled += count
                self._position += count
        return filled

    def close(self) -> None:
        self._block.cache_clear()
        if self._file is not None:
            self._file.close()
        super().close()

    def _read_some(self, target: memoryview) -> int:
        if self._position >= self.size:
            return 0
        if self._file is not None:
            self._file.seek(self._position)
            if not (count := self._file.readinto(target)):
                raise self._ended_at(self._position)
            return count
        number, offset = divmod(self._position, self._block_bytes)
        part = self._block(number)[offset : offset + len(target)]
        target[: len(part)] = part
        return len(part)

    def _fetch(self, number: int) -> memoryview:
        start = number * self._block_bytes
        end = min(start + self._block_bytes, self.size)
        data = self._remote.fetch(self._entry, start, end)
        if len(data) < end - start:
            raise self._ended_at(start + len(data))
        if len(data) > end - start:
            raise InputError(
                f"{self._url}: the server sent {len(data):,} bytes for a range of {end - start:,}; "
                "download the file first"
            )
        return memoryview(data)

    def _ended_at(self, position: int) -> InputError:
        return InputError(
            f"{self._url}: it ended after {position:,} of its {self.size:,} bytes, so it has "
            "changed or the transfer broke off; run the command again"
        )


def digest(url: str, on_bytes: OnBytes | None = None) -> str:
    """The XXH3-128 of a file's bytes, in hexadecimal. `on_bytes` hears of each block read."""
    state = xxhash.xxh3_128()
    block = memoryview(bytearray(_DIGEST_BLOCK_BYTES))
    with StoredFile(url) as file:
        while count := file.readinto(block):
            state.update(block[:count])
            if on_bytes:
                on_bytes(count)
    return state.hexdigest()
