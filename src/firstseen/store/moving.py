"""Following sources, outputs and logs that were moved or copied together with their index."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from firstseen.store.manifest import Dataset, Manifest


def moved(manifest: Manifest, old_root: Path, root: Path) -> Manifest:
    """A manifest that was written at `old_root`, with its locations as they are from `root`."""

    def with_locations(old: Dataset) -> Dataset:
        return replace(
            old,
            source_root=old.source_root and followed(old.source_root, old_root, root),
            output=old.output and followed(old.output, old_root, root),
            removal_log=old.removal_log and followed(old.removal_log, old_root, root),
        )

    return replace(manifest, datasets=tuple(map(with_locations, manifest.datasets)))


def followed(location: str, old_root: Path, root: Path) -> str:
    """A location that was recorded at `old_root`, as it is from `root`."""
    if os.path.lexists(location) and not is_copy(old_root, root):
        return location
    return next(filter(os.path.exists, twins_of(location, old_root, root)), location)


def is_copy(old_root: Path, root: Path) -> bool:
    """Whether `root` was copied from `old_root`, and not moved."""
    return old_root != root and old_root.exists() and not old_root.samefile(root)


def twins_of(location: str, old_root: Path, root: Path) -> Iterator[str]:
    """Where a location would be, if a folder above both it and `old_root` had gone along."""
    # If `a/x/index` is now `b/x/index`, then `a/x` has become `b/x`, or `a` has become `b`.
    old, new = old_root, root
    while old != new and old.name == new.name:
        old, new = old.parent, new.parent
        if Path(location).is_relative_to(old):
            yield str(new / Path(location).relative_to(old))
