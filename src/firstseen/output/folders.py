"""Folders that results go to: local ones through the doorway to storage, others through fsspec."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from firstseen import corpus, disk
from firstseen.errors import FirstseenError, OutputError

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

    def sizes(self) -> dict[str, int]:
        """Every other file. A link counts as a file, whatever it points to."""
        sizes, waiting = {}, [""] if self._path.exists() else []
        while waiting:
            prefix = waiting.pop()
            for entry in list(os.scandir(self._path / prefix)):
                if entry.name.startswith(WORK_PREFIX) and not prefix:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                else:
                    sizes[prefix + entry.name] = entry.stat(follow_symlinks=False).st_size
        return sizes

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


class RemoteFolder:
    """A prefix in an object store, with the same methods. An object appears whole or not at all."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._system, self._path = corpus.file_system(url, writing=True)

    def create(self, path: str = "") -> None:
        pass  # A prefix exists as soon as an object has it.

    def work_names(self) -> list[str]:
        tops = {path.partition("/")[0] for path in self._all_sizes()}
        return [name for name in tops if name.startswith(WORK_PREFIX)]

    def sizes(self) -> dict[str, int]:
        return {p: size for p, size in self._all_sizes().items() if not p.startswith(WORK_PREFIX)}

    def read(self, path: str) -> bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            return bytes(self._system.cat_file(f"{self._path}/{path}"))
        return None

    @contextmanager
    def writing(self, path: str) -> Iterator[Sink]:
        def write_at(_: int, data: memoryview) -> None:
            with self._reaching():
                file.write(data)

        with self._reaching():
            file = self._system.open(f"{self._path}/{path}", "wb", block_size=_UPLOAD_BYTES)
        try:
            yield Sink(write_at)
        finally:
            with self._reaching():
                file.close()

    def put(self, path: str, data: bytes) -> None:
        with self._reaching():
            self._system.pipe_file(f"{self._path}/{path}", data)

    def move(self, targets: Mapping[str, str]) -> None:
        # The `_file` calls take a name as it is, where `mv` and `rm` would expand brackets.
        with self._reaching():
            for source, target in targets.items():
                self._system.cp_file(f"{self._path}/{source}", f"{self._path}/{target}")
                self._system.rm_file(f"{self._path}/{source}")

    def remove(self, paths: Iterable[str]) -> None:
        for path in list(paths):
            target = f"{self._path}/{path}"
            with self._reaching():
                for name in self._system.find(target) if path.startswith(WORK_PREFIX) else [target]:
                    with suppress(FileNotFoundError):
                        self._system.rm_file(name)

    def settle(self, paths: Iterable[str]) -> None:
        pass  # A store answers a request only once it has lasting effect.

    def _all_sizes(self) -> dict[str, int]:
        with self._reaching():
            found = self._system.find(self._path, detail=True)
        prefix = f"{self._path.rstrip('/')}/"
        return {
            name.removeprefix(prefix): detail["size"]
            for name, detail in found.items()
            if name.startswith(prefix) and not name.endswith("/")
        }

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (FirstseenError, MemoryError):
            raise
        except Exception as cause:  # The drivers' errors share no narrower class.
            reason = str(cause) or type(cause).__name__
            raise OutputError(f"{self.url}: cannot be written: {reason}") from cause


Folder = LocalFolder | RemoteFolder


def folder_at(url: str) -> Folder:
    """The folder at an absolute path or a URL."""
    return LocalFolder(url) if corpus.is_local(url) else RemoteFolder(url)
