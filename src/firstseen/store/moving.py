"""Following sources, outputs and logs that were moved or copied together with their index."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec.structs import replace

from firstseen.store.manifest import Dataset, Manifest


def moved(manifest: Manifest, old_root: Path, root: Path) -> Manifest:
    """A manifest that was written at `old_root`, with its locations as they are from `root`."""
    # If `a/x/index` is now `b/x/index`, then `a/x` has become `b/x`, or `a` has become `b`.
    renamings, old, new = [], old_root, root
    while old.name and old.name == new.name:
        old, new = old.parent, new.parent
        renamings.append((old, new))
    is_copy = old_root.exists() and not old_root.samefile(root)

    def followed(location: str | None) -> str | None:
        if location is None or (os.path.lexists(location) and not is_copy):
            return location
        for old_folder, new_folder in renamings:
            if Path(location).is_relative_to(old_folder):
                twin = new_folder / Path(location).relative_to(old_folder)
                if twin.exists():
                    return str(twin)
        return location

    def with_locations(dataset: Dataset) -> Dataset:
        return replace(
            dataset,
            source_root=followed(dataset.source_root),
            output=followed(dataset.output),
            removal_log=followed(dataset.removal_log),
        )

    return replace(manifest, datasets=tuple(map(with_locations, manifest.datasets)))
