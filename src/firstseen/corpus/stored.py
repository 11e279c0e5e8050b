"""The stored bytes of a file, wherever it is, and a run's copies of remote ones."""

from __future__ import annotations

import io
import shutil
import uuid
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from firstseen.corpus.locations import entry_at, is_local, reaching, readable
from firstseen.corpus.model import OnBytes
from firstseen.corpus.remote.base import Remote
from firstseen.corpus.remote.schemes import remote_at
from firstseen.corpus.sources import Entry, Source
from firstseen.errors import InputError
from firstseen.runtime import disk

_READ_BYTES = 1 << 20
#: Copies may take one part in this many of the space that is free when the first is asked for.
_FREE_SPACE_PARTS = 3
_BLOCK_BYTES = 8 << 20
#: A file up to this size is fetched once and whole, however it is read.
_SMALL_FILE_BYTES = 1 << 20
_LEAST_BLOCK_BYTES = 256 << 10
#: Small chunks share a block up to this size.
_SHARED_BLOCK_BYTES = 2 << 20
#: What the blocks of all the columns that are read side by side may take together.
_ALL_COLUMNS_BYTES = 24 << 20

_in_use: ContextVar[Copy | None] = ContextVar("copy in use", default=None)


class StoredFile(io.RawIOBase):
    """A file open for reading, whose every failure is an `InputError`, as is an early end.

    Args:
        scattered: Reads will jump about, as Parquet's do.
    """

    def __init__(self, url: str, *, scattered: bool = False) -> None:
        self._url = url
        self._position = 0
        self._file: io.FileIO | Blocks | None = None
        with reaching(url):
            if is_local(url):
                self._file = io.FileIO(url)
                self.size = self._file.seek(0, io.SEEK_END)
            else:
                self._file, self.size = _open_remote(url, scattered)

    def expect(self, chunks: Iterable[range], columns: int) -> None:
        """Say which ranges of bytes are each read in order, and how many of them in turn."""
        if isinstance(self._file, Blocks):
            self._file.expect(chunks, columns)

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
            while filled < len(target) and self._position < self.size:
                count = self._read_some(target[filled:])
                filled += count
                self._position += count
        return filled

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _read_some(self, target: memoryview) -> int:
        assert self._file is not None
        if isinstance(self._file, Blocks):
            part = self._file.read(self._position, len(target))
            target[: len(part)] = part
            return len(part)
        self._file.seek(self._position)
        if not (count := self._file.readinto(target)):
            raise ended_early(self._url, self._position, self.size)
        return count


class Blocks:
    """One version of a remote file, fetched in blocks so that small reads cost no request each.

    A block is held from its first read until all of it is read.

    Args:
        scattered: Reads jump about, so until `expect` says more, each fetches only its own bytes.
    """

    def __init__(self, remote: Remote, entry: Entry, *, scattered: bool) -> None:
        self._remote = remote
        self._entry = entry
        self._is_small = entry.size <= _SMALL_FILE_BYTES
        #: Where blocks start, and the file's end.
        self._cuts: list[int] | None = None
        if self._is_small or not scattered:
            self._cuts = [*range(0, entry.size, _BLOCK_BYTES), entry.size]
        #: By start, the least recently used first: a block, and how many of its bytes are unread.
        self._held: dict[int, tuple[memoryview, int]] = {}
        self._most_held = 1
        #: The last scattered read and its start. A footer's end is looked at twice.
        self._last = 0, memoryview(b"")

    def expect(self, chunks: Iterable[range], columns: int) -> None:
        """Fit the blocks to ranges that are each read in order, up to `columns` of them in turn.

        No block then reaches from a large chunk into another, where it would be fetched again.
        """
        if self._is_small:
            return
        size = self._entry.size
        share = _ALL_COLUMNS_BYTES // max(columns, 1)
        block_bytes = min(max(share, _LEAST_BLOCK_BYTES), _BLOCK_BYTES)
        shared_bytes = min(block_bytes, _SHARED_BLOCK_BYTES)
        cuts = [0]
        for start, end in sorted((chunk.start, min(chunk.stop, size)) for chunk in chunks):
            if end - cuts[-1] > shared_bytes:  # Otherwise it joins the small chunks before.
                cuts += range(max(start, cuts[-1]), end, block_bytes)
            if end - start > shared_bytes:
                cuts.append(end)
        # A damaged footer may leave gaps, and no block may grow with them.
        cuts = sorted({*cuts, size})
        self._cuts = [
            cut for start, end in pairwise(cuts) for cut in range(start, end, _BLOCK_BYTES)
        ]
        self._cuts.append(size)
        self._most_held = columns + 1

    def read(self, position: int, most_bytes: int) -> memoryview:
        """At least one byte from a position before the end."""
        if self._cuts is None:
            start, last = self._last
            if not start <= position < start + len(last):
                end = min(position + min(most_bytes, _BLOCK_BYTES), self._entry.size)
                start, last = self._last = position, self._fetch(position, end)
            return last[position - start :][:most_bytes]
        number = bisect_right(self._cuts, position)
        start, end = self._cuts[number - 1], self._cuts[number]
        if start not in self._held:
            if len(self._held) >= self._most_held:
                del self._held[next(iter(self._held))]
            self._held[start] = self._fetch(start, end), end - start
        block, unread = self._held.pop(start)
        part = block[position - start :][:most_bytes]
        if len(part) < unread or self._is_small:
            self._held[start] = block, unread - len(part)
        return part

    def close(self) -> None:
        """Let go of the blocks now, and not at a garbage collection."""
        self._held.clear()
        self._last = 0, memoryview(b"")

    def _fetch(self, start: int, end: int) -> memoryview:
        data = self._remote.fetch(self._entry, start, end)
        if len(data) < end - start:
            raise ended_early(self._entry.url, start + len(data), self._entry.size)
        if len(data) > end - start:
            raise InputError(
                f"{self._entry.url}: the server sent {len(data):,} bytes for a range of "
                f"{end - start:,}; download the file first"
            )
        return memoryview(data)


def ended_early(url: str, position: int, size: int) -> InputError:
    """The error for a file with fewer bytes than it was said to have."""
    return InputError(
        f"{url}: it ended after {position:,} of its {size:,} bytes, so it has changed or the "
        "transfer broke off; run the command again"
    )


class Copy(NamedTuple):
    """A source, and where a run keeps its bytes between reads. It changes no result.

    Attributes:
        path: None for a local source, and for one that there is no room for.
    """

    source: Source
    path: Path | None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Have `StoredFile` open the copy if it is there, and else the listed version."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)

    def fetch(self, on_bytes: OnBytes) -> None:
        """Make the copy, if there is room for one."""
        if self.path is None or self.path.exists():
            return
        draft = self.path.with_suffix(f".{uuid.uuid4().hex}")  # A task may run twice at once.
        with self.in_use(), disk.Writer(draft, create=True) as writer:
            position = 0
            for part in _parts(self.source.url):
                writer.write_at(position, part)
                position += len(part)
                on_bytes(len(part))
        disk.rename(draft, self.path)

    def discard(self) -> None:
        """Free the copy's space. Any later read goes to the store."""
        if self.path is not None:
            disk.remove(self.path)


class Copies:
    """Shares out room among a run's remote sources, in a folder that all its workers see."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room_bytes: int | None = None
        self._paths: dict[Source, Path] = {}

    def of(self, source: Source) -> Copy:
        """The same copy each time. Sources get room in the order in which they are asked for."""
        if not is_local(source.url) and source not in self._paths:
            if self._room_bytes is None:
                self._room_bytes = shutil.disk_usage(self._folder).free // _FREE_SPACE_PARTS
            if source.size <= self._room_bytes:
                self._room_bytes -= source.size
                self._paths[source] = self._folder / f"copy-{len(self._paths)}"
        return Copy(source, self._paths.get(source))


def digest(url: str, on_bytes: OnBytes | None = None) -> str:
    """The XXH3-128 of a file's bytes, in hexadecimal. `on_bytes` hears of each block read."""
    state = xxhash.xxh3_128()
    for part in _parts(url):
        state.update(part)
        if on_bytes:
            on_bytes(len(part))
    return state.hexdigest()


def _parts(url: str) -> Iterator[memoryview]:
    """A file's bytes in order. Each part is overwritten by the next."""
    buffer = memoryview(bytearray(_READ_BYTES))
    with StoredFile(url) as file:
        while count := file.readinto(buffer):
            yield buffer[:count]


def _open_remote(url: str, scattered: bool) -> tuple[io.FileIO | Blocks, int]:
    copy = _in_use.get()
    if copy is not None and copy.source.url == url:
        entry = Entry(url, False, copy.source.size, copy.source.stamp)
        if copy.path is not None:
            with suppress(FileNotFoundError):
                return io.FileIO(copy.path), entry.size
    else:
        entry = readable(entry_at(url), url)
    return Blocks(remote_at(entry.url), entry, scattered=scattered), entry.size
