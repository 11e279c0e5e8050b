"""One state of an index, with its files mapped on demand."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from firstseen.errors import IndexDamagedError, damaged
from firstseen.runtime.arrayfile import Mapped
from firstseen.store import folder
from firstseen.store.manifest import Dataset, File, Manifest


class Snapshot:
    """A manifest and its files. Tasks take one; it crosses processes without its mappings."""

    def __init__(self, root: Path, manifest: Manifest, known: folder.Known | None = None) -> None:
        self.root = root
        self.manifest = manifest
        self.settings = manifest.settings
        self._known = known = known or folder.known_of(root)
        self._mapped: dict[str, Mapped] = known.mapped
        self.passed, self.whole = known.passed, known.whole
        self.derived = known.derived.setdefault(self.settings, {})

    @classmethod
    def pinned(cls, root: Path) -> Snapshot:
        """The current state with every file mapped, so that no writer can take one away."""
        while True:
            snapshot = cls(root, folder.open_manifest(root))
            try:
                for file in snapshot.manifest.files():
                    snapshot.map(file)
            except IndexDamagedError:
                if folder.read_manifest(root) == snapshot.manifest:
                    raise
            else:
                return snapshot

    def map(self, file: File) -> Mapped:
        """The arrays of a file."""
        if file.name not in self._mapped:
            try:
                # Two threads may get here together. Both must use the mapping that is kept.
                self._mapped.setdefault(file.name, Mapped(self.root / file.name))
            except FileNotFoundError:
                raise damaged(self.root / file.name, "it is missing") from None
        return self._mapped[file.name]

    def checked(self, file: File) -> Mapped:
        """The arrays of a file that has passed its checksum."""
        mapped = self.map(file)
        if file.name not in self.passed:
            if mapped.checksum() != file.checksum:
                raise damaged(mapped.path, "its checksum does not match")
            self.passed.add(file.name)
        return mapped

    def at(self, manifest: Manifest) -> Snapshot:
        """Another state of the same index. Files never change, so what is known of them holds."""
        return Snapshot(self.root, manifest, self._known)

    def updated(self, dataset: Dataset) -> Snapshot:
        """The state with a changed record of one dataset."""
        return self.at(self.manifest.updated(dataset))

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.root, self.manifest)


def seal(root: Path, path: Path, checksum: str | None = None) -> File:
    """The manifest's record of a finished file. A reader's scratch file keeps its whole path."""
    mapped = Mapped(path)
    name = path.relative_to(root) if path.is_relative_to(root) else path
    return File(name.as_posix(), mapped.size, checksum or mapped.checksum())
