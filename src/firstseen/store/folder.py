"""The index folder: creating it, reading its manifest, and the one writer who may change it."""

from __future__ import annotations

import os
import re
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus.locations import public
from firstseen.errors import (
    FirstseenError,
    IndexBusyError,
    IndexDamagedError,
    SettingsError,
    damaged,
)
from firstseen.methods.settings import Settings
from firstseen.runtime import disk
from firstseen.runtime.header import check_cheaply
from firstseen.store import history, manifest_file
from firstseen.store.history import HISTORY
from firstseen.store.manifest import Dataset, File, Manifest, Segment
from firstseen.store.moving import moved

# None of these names looks like a corpus file, so an index may lie inside an input folder.
MANIFEST = "MANIFEST"
DATA = "data"
SCRATCH = "scratch"
_MANIFEST_DRAFT = "MANIFEST.new"
_MANIFEST_START = b'{"format":'
_IN_DATA = f"{DATA}/"
_LOCK = "LOCK"
_HOLDER = "HOLDER"
_ATTEMPT = "attempt-"

_remembered: ContextVar[dict[Path, Known] | None] = ContextVar("remembered", default=None)


@dataclass
class Known:
    """What has been learnt of an index's files. They never change, so it stays true."""

    #: The manifest that was last read or written, by its bytes.
    manifest: dict[bytes, Manifest] = field(default_factory=dict)
    #: The names of the files that have passed the cheap checks.
    present: set[str] = field(default_factory=set)
    #: Files' mappings, by name.
    mapped: dict[str, Any] = field(default_factory=dict)
    #: The files and blocks that have passed their checksums.
    passed: set[object] = field(default_factory=set)
    #: The names of the files that have passed with all their blocks.
    whole: set[str] = field(default_factory=set)
    #: What has been worked out from mapped files under some settings. It may hold their addresses.
    derived: dict[Settings, dict[object, Any]] = field(default_factory=dict)

    def about(self, names: set[str]) -> Known:
        """A copy without the files that are not named, as a mapping holds its file's space."""
        mapped, derived = self.mapped.copy(), {k: v.copy() for k, v in self.derived.items()}
        for name in self.mapped.keys() - names:
            del mapped[name]
            if name.startswith((f"{DATA}/units", f"{DATA}/removals")):
                derived.clear()
        present, passed, whole = self.present & names, self.passed & names, self.whole & names
        return Known(self.manifest, present, mapped, passed, whole, derived)


@contextmanager
def remembering() -> Iterator[None]:
    """Have the operations in this block open and check each file of an index only once."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def known_of(root: Path) -> Known:
    """What earlier operations have learnt, which is nothing outside `remembering`."""
    remembered = _remembered.get()
    return Known() if remembered is None else remembered.setdefault(root, Known())


def local_path(location: str | os.PathLike[str], what: str = "the index") -> Path:
    """An absolute path for something that has to be memory-mapped."""
    text = os.fspath(location)
    if text in ("", "file://"):
        raise SettingsError(f"the path of {what} is empty; give a folder")
    if not corpus.is_local(path := corpus.absolute(text)):
        raise SettingsError(
            f"{what} cannot be at {public(text)}: it is memory-mapped, so give a folder on a "
            "local or shared file system"
        )
    return Path(path)


def exists(root: Path) -> bool:
    """Whether there is an index here, even a damaged one."""
    return (root / MANIFEST).exists() or (root / HISTORY).exists() or any(root.glob(f"{DATA}/*.fs"))


def is_index_file(path: str) -> bool:
    """Whether a relative path is one that only the data of some index has."""
    return bool(re.search(rf"(^|/){DATA}/[a-z]+-[0-9a-f]{{32}}\.fs\Z", path))


def is_index(root: Path) -> bool:
    """Like `exists`, but sure of it: other programs have files called MANIFEST too."""
    with suppress(OSError), open(root / MANIFEST, "rb") as file:
        if file.read(len(_MANIFEST_START)) == _MANIFEST_START:
            return True
    return any(is_index_file(path.as_posix()) for path in root.glob(f"{DATA}/*.fs"))


def create(root: Path, settings: Settings, *, exist_ok: bool = False) -> None:
    """Make an empty index, in a folder that is new, empty, or left by an interrupted `create`."""
    ours = {_LOCK, _HOLDER, _MANIFEST_DRAFT, "lost+found"}
    if not exists(root) and root.exists() and not (root.is_dir() and set(os.listdir(root)) <= ours):
        raise FirstseenError(f"{root} exists and is not an index; choose a new or empty folder")
    disk.make_durable_folder(root)
    with lock_folder(root, "create"):
        if not exists(root):
            data = manifest_file.encode(Manifest(settings=settings))
            disk.replace_file(root / MANIFEST, data, root / _MANIFEST_DRAFT)
        elif not exist_ok:
            raise FirstseenError(f"there is already an index at {root}; open it instead")


def discard_if_unused(root: Path) -> None:
    """Undo `create`, unless there has been work since. The folder itself stays."""
    with lock_folder(root, "discard"):
        if read_manifest(root).next_serial or (root / SCRATCH).exists():
            return
        for name in (DATA, MANIFEST, _LOCK):
            disk.remove(root / name)


def bytes_on_disk(root: Path) -> int:
    """The size of the data files, with those that wait to be swept. The caller holds the lock."""
    return sum(path.stat().st_size for path in root.glob(f"{DATA}/*.fs"))


def read_manifest(root: Path) -> Manifest:
    """The current manifest, without a look at the files that it names."""
    known, data = known_of(root), manifest_bytes(root)
    manifest = known.manifest.get(data) or manifest_file.decode(data, str(root / MANIFEST))
    known.manifest = {data: manifest}
    old_root = history.last_place(root)
    return moved(manifest, old_root, root) if old_root and old_root != root else manifest


def manifest_bytes(root: Path) -> bytes:
    """The file that changes with every commit."""
    try:
        return (root / MANIFEST).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        if exists(root):
            raise damaged(root / MANIFEST, "it is missing") from None
        raise FirstseenError(
            f"there is no index at {root}; check the path, or create one with `firstseen ingest`"
        ) from None


def open_manifest(root: Path) -> Manifest:
    """The current manifest, once every file that it names has passed the cheap checks."""
    present = known_of(root).present
    while True:
        manifest = read_manifest(root)
        try:
            for file in manifest.files():
                if file.name not in present:
                    check_cheaply(root / file.name, file.size)
                    present.add(file.name)
        except IndexDamagedError:
            if read_manifest(root) == manifest:
                raise  # Otherwise a writer has just committed, and swept up the file.
        else:
            return manifest


class LockedIndex:
    """An index under its lock. `attempt` is a scratch folder that no other run ever uses."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self.manifest = read_manifest(root)
        self.attempt = scratch / f"{_ATTEMPT}{uuid.uuid4().hex}"
        # The history will soon name only the new place, so a move has to be committed first.
        self._has_moved = history.last_place(root) not in (None, root)

    def commit(self, manifest: Manifest) -> None:
        """Make `manifest` the state of the index, adopting the scratch files that it names."""
        if manifest == self.manifest and not self._has_moved:
            return
        # A crash among these steps leaves files that no manifest names. The next writer sweeps.
        new = {file for file in manifest.files() if not file.name.startswith(_IN_DATA)}
        if new:
            disk.make_folder(self.root / DATA, durable=True)
            for file in sorted(new, key=lambda each: each.name):
                disk.sync(self.root / file.name)
                disk.rename(self.root / file.name, self.root / _adopted(file).name)
            disk.sync(self.root / DATA)
            manifest = replace(
                manifest,
                datasets=tuple(
                    _adopted_dataset(d) if new.intersection(d.files()) else d
                    for d in manifest.datasets
                ),
                segments=tuple(map(_adopted_segment, manifest.segments)),
            )
        # The commit is the rename in here. Once the folder is synced, it survives a power loss.
        data = manifest_file.encode(manifest)
        disk.replace_file(self.root / MANIFEST, data, self.root / _MANIFEST_DRAFT)
        self.manifest, self._has_moved = manifest, False
        known_of(self.root).manifest = {data: manifest}

    def sweep(self) -> None:
        """Delete the files in `data` that the manifest does not name."""
        # From the disk: after a failed commit, only the disk knows whether the rename happened.
        named = {file.name for file in read_manifest(self.root).files()}
        if (remembered := _remembered.get()) is not None:
            remembered[self.root] = known_of(self.root).about(named)
        there = os.listdir(self.root / DATA) if (self.root / DATA).is_dir() else ()
        if unnamed := {_IN_DATA + name for name in there if name.endswith(".fs")} - named:
            disk.sync(self.root)  # No power loss may bring back a manifest that names them.
            for name in sorted(unnamed):
                disk.remove(self.root / name)

    def clear_attempts(self) -> None:
        """Delete the scratch files of this and earlier runs, except sketches for a retry."""
        disk.remove(self.root / _MANIFEST_DRAFT)
        for path in list(self.root.glob(f"{SCRATCH}/{_ATTEMPT}*")):
            with suppress(OSError):  # A dead driver's task may still be writing in there.
                disk.remove(path)
        with suppress(OSError):
            (self.root / SCRATCH).rmdir()

    @contextmanager
    def working(self, *, dry_run: bool = False) -> Iterator[None]:
        """Check the index and make `attempt`. All but a dry run tidy up before and after."""
        open_manifest(self.root)
        if dry_run:
            with disk.leaving_no_empty(self.attempt.parent):
                try:
                    disk.make_folder(self.attempt)
                    yield
                finally:
                    disk.remove(self.attempt)
            return
        self.clear_attempts()
        self.sweep()
        try:
            disk.make_folder(self.attempt)
            yield
        finally:
            self.clear_attempts()
            self.sweep()


@contextmanager
def locked(root: Path, operation: str, *, dry_run: bool = False) -> Iterator[LockedIndex]:
    """Lock the index. A dry run on a read-only one takes no lock, and works elsewhere."""
    manifest_bytes(root)  # No lock file in a folder that is no index.
    if dry_run and not os.access(root, os.W_OK):
        with tempfile.TemporaryDirectory(prefix="firstseen-") as scratch:
            yield LockedIndex(root, Path(scratch))
        return
    with lock_folder(root, operation):
        index = LockedIndex(root, root / SCRATCH)
        # The last writer may have died before it synced a commit that this one goes on to rely on.
        disk.sync(root)
        yield index


@contextmanager
def lock_folder(root: Path, operation: str) -> Iterator[None]:
    """Be a folder's one writer, or say who is."""
    import filelock  # Slow to import, and readers never need it.

    lock = filelock.FileLock(root / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        holder = "another process"
        with suppress(FileNotFoundError):
            holder = (root / _HOLDER).read_text("utf-8", "replace") or holder
        raise IndexBusyError(
            f"{root} is locked by {holder}; try again when it has ended. On a file system without "
            f"flock, a crash leaves the lock behind: if that process is gone, delete {root / _LOCK}"
        ) from None
    try:
        since = datetime.now(UTC).isoformat(timespec="seconds")
        holder = f"process {os.getpid()} on {socket.gethostname()} ({operation}, since {since})"
        with suppress(OSError):  # A full disk must not stop the withdrawal that would free it.
            disk.write_file(root / _HOLDER, holder.encode())
        yield
    finally:
        try:
            with suppress(OSError):  # The work is done, and the next writer overwrites it.
                disk.remove(root / _HOLDER)
        finally:
            lock.release()


def _adopted(file: File) -> File:
    """A file under its lasting name, which depends only on its kind and its bytes."""
    if file.name.startswith(_IN_DATA):
        return file
    kind = Path(file.name).name.partition("-")[0]
    return replace(file, name=f"{DATA}/{kind}-{file.checksum}.fs")


def _adopted_segment(segment: Segment) -> Segment:
    return replace(segment, file=_adopted(segment.file))


def _adopted_dataset(dataset: Dataset) -> Dataset:
    return replace(
        dataset,
        units_file=dataset.units_file and _adopted(dataset.units_file),
        sources_file=dataset.sources_file and _adopted(dataset.sources_file),
        removals_file=dataset.removals_file and _adopted(dataset.removals_file),
        outputs_file=dataset.outputs_file and _adopted(dataset.outputs_file),
    )
