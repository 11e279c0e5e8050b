"""The stored bytes of a file, wherever it is, and a run's copies of remote ones."""

from __future__ import annotations

import io
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from firstseen.corpus.locations import entry_at, is_local, reaching, readable
from firstseen.corpus.model import OnBytes
from firstseen.corpus.remote.blocks import Blocks, ended_early
from firstseen.corpus.remote.schemes import remote_at
from firstseen.corpus.sources import Entry, Source
from firstseen.runtime import disk

_READ_BYTES = 1 << 20
#: Copies may take one part in this many of the space that is free when the first is asked for.
_FREE_SPACE_PARTS = 3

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
