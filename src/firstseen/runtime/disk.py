"""The one doorway through which the index and local outputs are changed.

Nothing else writes, syncs, renames or removes them, so tests can fail each step in turn.
"""

from __future__ import annotations

import ctypes
import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

_START_WRITE_OUT = 2  # SYNC_FILE_RANGE_WRITE
_WORTH_STARTING_BYTES = 128 << 10
_sync_file_range = getattr(ctypes.CDLL(None), "sync_file_range", None)  # Linux only

#: Set in cluster workers. The driver's sync cannot reach another machine's cache, so there each
#: durable file is synced by whoever wrote to it.
sync_on_close = False


class Writer:
    """An open file. Several writers may fill different parts of one file at the same time.

    Bytes of a `durable` file start on their way to the disk at once, so that the `sync` before
    the commit has little left to wait for.
    """

    def __init__(self, path: Path, *, create: bool = False, durable: bool = False) -> None:
        self.path = path
        self._durable = durable
        flags = os.O_WRONLY | (os.O_CREAT | os.O_TRUNC if create else 0)
        self._descriptor = os.open(path, flags, 0o666)

    def write_at(self, offset: int, data: bytes | memoryview) -> None:
        """Write all of `data`, a flat run of bytes."""
        rest, at = memoryview(data), offset
        try:
            while rest:
                written = os.pwrite(self._descriptor, rest, at)
                rest, at = rest[written:], at + written
        except OSError as error:
            error.filename = str(self.path)
            raise
        if self._durable and _sync_file_range and len(data) >= _WORTH_STARTING_BYTES:
            span = ctypes.c_int64(offset), ctypes.c_int64(len(data))
            _sync_file_range(self._descriptor, *span, _START_WRITE_OUT)

    def resize(self, size: int) -> None:
        """Set the length. New bytes are zero."""
        os.ftruncate(self._descriptor, size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        os.close(self._descriptor)
        if self._durable and sync_on_close and error is None:
            sync(self.path)


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's entries, survive a power loss."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder, and have no need to.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP) or not path.is_dir():
            error.filename = str(path)
            raise
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> None:
    """Move a file in one step, over any file at `target`."""
    os.replace(source, target)


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it is there. Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_folder(path: Path, *, durable: bool = False) -> None:
    """Create a folder and any missing parents."""
    if not path.is_dir():
        make_folder(path.parent, durable=durable)
        path.mkdir(exist_ok=True)
        if durable:
            sync(path.parent)


def make_durable_folder(path: Path) -> None:
    """Make a folder that survives a power loss, even if an interrupted run began to make it."""
    # Folders are made and synced from the top down, so only the deepest may be unsynced.
    deepest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not os.path.ismount(deepest):
        with suppress(PermissionError):
            sync(deepest.parent)
    make_folder(path, durable=True)


@contextmanager
def leaving_no_empty(path: Path) -> Iterator[None]:
    """Afterwards, delete a folder and its parents if they are new and have stayed empty."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        yield
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()


def write_file(path: Path, data: bytes) -> None:
    """Create a small file, without syncing it."""
    with Writer(path, create=True) as writer:
        writer.write_at(0, data)


def replace_file(path: Path, data: bytes, draft: Path) -> None:
    """Swap in new contents by way of `draft`: a crash leaves the old file or the new, whole."""
    write_file(draft, data)
    sync(draft)
    rename(draft, path)
    sync(path.parent)
