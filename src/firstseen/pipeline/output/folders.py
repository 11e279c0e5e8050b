"""Folders that results go to: local ones through the doorway to storage, others through fsspec."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.remote.schemes import reason_for, remote_at
from firstseen.errors import FirstseenError, OutputError
from firstseen.runtime import disk

#: The start of the names that firstseen uses in an output folder while it works.
WORK_PREFIX = ".firstseen-"
DRAFT = f"{WORK_PREFIX}draft"
_UPLOAD_BYTES = 16 << 20


class Sink:
    """A file being written, with the size and digest of what has gone in."""

    closed = False  # Arrow asks.

    def __init__(self, write_at: Callable[[int, memoryview], object]) -> None:
        self._write_at = write_at
        self.size = 0
        self.digest = xxhash.xxh3_128()

    def write(self, data: bytes, /) -> None:
        view = memoryview(data).cast("B")
        self._write_at(self.size, view)
        self.digest.update(view)
        self.size += len(view)


class LocalFolder:
    """A folder on this machine. Paths are relative to it."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._path = Path(url)

    def create(self, path: str = "") -> None:
        """Make the folder, or one inside it."""
        disk.make_durable_folder(self._path)
        disk.make_folder(self._path / path)

    def work_names(self) -> list[str]:
        """firstseen's own hidden files and folders."""
        return [path.name for path in self._path.glob(f"{WORK_PREFIX}*")]

    def files(self) -> dict[str, Source]:
        """Every other file. A link counts as a file, whatever it points to."""
        files, waiting = {}, [""] if self._path.is_dir() else []
        while waiting:
            prefix = waiting.pop()
            for entry in list(os.scandir(self._path / prefix)):
                if entry.name.startswith(WORK_PREFIX) and not prefix:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                else:
                    files[prefix + entry.name] = self._source(prefix + entry.name)
        return files

    def behind_link(self, path: str) -> Source | None:
        """A file that `files` does not list, as a folder on its way is a link."""
        try:
            return self._source(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_linked_folder(self, path: str) -> bool:
        """Whether one of `files` leads to a folder."""
        return (self._path / path).is_dir()

    def read(self, path: str) -> bytes | None:
        """A small file's bytes, if it is there."""
        return (self._path / path).read_bytes() if (self._path / path).is_file() else None

    @contextmanager
    def writing(self, path: str) -> Iterator[Sink]:
        """Create a file in a folder that exists."""
        with disk.Writer(self._path / path, create=True, durable=True) as writer:
            yield Sink(writer.write_at)

    def put(self, path: str, data: bytes) -> None:
        """Write a small file at the top, whole and durably."""
        disk.replace_file(self._path / path, data, self._path / DRAFT)

    def move(self, targets: Mapping[str, str]) -> None:
        """Give finished files their names, durably."""
        for source, target in targets.items():
            disk.sync(self._path / source)
            disk.make_folder((self._path / target).parent)
            disk.rename(self._path / source, self._path / target)
        self.settle(targets.values())

    def remove(self, paths: Iterable[str]) -> None:
        """Delete files or folders durably, with the folders that this leaves empty."""
        present = [path for path in paths if os.path.lexists(self._path / path)]
        for path in present:
            disk.remove(self._path / path)
            for parent in Path(path).parents[:-1]:
                with suppress(OSError):
                    (self._path / parent).rmdir()
        self.settle(present)

    def settle(self, paths: Iterable[str]) -> None:
        """Make it survive a power loss that each of these files is there, or that it is not."""
        holders = {self._path / parent for path in paths for parent in Path(path).parents}
        for folder in sorted(filter(Path.is_dir, holders)):
            disk.sync(folder)

    def _source(self, path: str) -> Source:
        status = (self._path / path).lstat()
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        return Source(corpus.join(self.url, path), path, status.st_size, stamp)


class RemoteFolder:
    """A prefix in an object store, with the same methods. An object appears whole or not at all."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._remote = remote_at(url, writing=True)
        self._system, self._path = self._remote.system, self._remote.path

    def create(self, path: str = "") -> None:
        pass  # A prefix exists as soon as an object has it.

    def work_names(self) -> list[str]:
        # A killed writer may have left nothing but an unfinished upload.
        with self._reaching():
            paths = [*self._all_sizes(), *(upload.name for upload in self._remote.uploads())]
        return sorted({path.partition("/")[0] for path in paths if path.startswith(WORK_PREFIX)})

    def files(self) -> dict[str, Source]:
        with self._reaching():
            entries = self._remote.listing(deep=True).items()
        return {
            path: Source(corpus.join(self.url, path), path, entry.size, entry.stamp)
            for path, entry in entries
            if not path.startswith(WORK_PREFIX)
        }

    def behind_link(self, path: str) -> Source | None:
        return None

    def is_linked_folder(self, path: str) -> bool:
        return False

    def read(self, path: str) -> bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            return bytes(self._system.cat_file(f"{self._path}/{path}"))
        return None

    @contextmanager
    def writing(self, path: str) -> Iterator[Sink]:
        def write_at(position: int, data: memoryview) -> None:
            with self._reaching():
                self._remote.fit_parts(file, position)
                file.write(data)

        with self._reaching():
            file = self._system.open(f"{self._path}/{path}", "wb", block_size=_UPLOAD_BYTES)
        try:
            yield Sink(write_at)
            with self._reaching():
                file.close()
        except BaseException:
            with suppress(Exception):  # The first failure is the one to report.
                file.discard()
            with suppress(AttributeError):
                file.closed = True  # Or the garbage collector would finish the upload.
            raise

    def put(self, path: str, data: bytes) -> None:
        with self._reaching():
            self._system.pipe_file(f"{self._path}/{path}", data)

    def move(self, targets: Mapping[str, str]) -> None:
        with self._reaching():
            # A large object is copied in parts, so a run that was killed here left an upload too.
            names = {*targets, *targets.values()}
            self._abort_uploads(lambda name: name in names)
            sizes = self._all_sizes() if len(targets) > 1 else {}

            def copy(source: str) -> None:
                self._remote.copy(source, targets[source], sizes.get(source))

            self._remote.side_by_side(copy, targets)
            self._remote.delete(targets.keys())

    def remove(self, paths: Iterable[str]) -> None:
        names = set(paths)
        with self._reaching():
            # Only firstseen's own names can be folders.
            if work := {name for name in names if name.startswith(WORK_PREFIX)}:
                self._abort_uploads(lambda name: name.partition("/")[0] in work)
                names -= work
                names |= {name for name in self._all_sizes() if name.partition("/")[0] in work}
            self._remote.delete(names)

    def settle(self, paths: Iterable[str]) -> None:
        pass  # A store answers a request only once it has lasting effect.

    def _abort_uploads(self, is_ours: Callable[[str], bool]) -> None:
        for upload in self._remote.uploads():
            if is_ours(upload.name):
                self._remote.abort(upload)

    def _all_sizes(self) -> dict[str, int]:
        with self._reaching():
            return {name: entry.size for name, entry in self._remote.listing(deep=True).items()}

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (FirstseenError, MemoryError):
            raise
        except Exception as cause:  # The drivers' errors share no narrower class.
            reason = reason_for(cause, writing=True)
            raise OutputError(f"{self.url}: cannot be written: {reason}") from cause


Folder = LocalFolder | RemoteFolder


def folder_at(url: str) -> Folder:
    """The folder at an absolute path or a URL."""
    return LocalFolder(url) if corpus.is_local(url) else RemoteFolder(url)
