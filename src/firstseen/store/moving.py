"""Following sources, outputs and logs that were moved or copied together with their index."""

from __future__ import annotations

import os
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
    is_copy = old_root != root and old_root.exists() and not old_root.samefile(root)
    if old_root == root or (os.path.lexists(location) and not is_copy):
        return location
    # If `a/x/index` is now `b/x/index`, then `a/x` has become `b/x`, or `a` has become `b`.
    old, new = old_root, root
    while old.name and old.name == new.name:
        old, new = old.parent, new.parent
        if Path(location).is_relative_to(old):
            twin = new / Path(location).relative_to(old)
            if twin.exists():
                return str(twin)
    return location
