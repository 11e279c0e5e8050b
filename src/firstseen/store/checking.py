"""Checking the files that decisions rest on, as far as that costs little beside the work itself."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from firstseen.store.manifest import Dataset, File, Segment
from firstseen.store.segment import SegmentReader
from firstseen.store.snapshot import Snapshot

#: So much is checked whatever the work. It takes a few milliseconds.
LEAST_ALLOWANCE = 32 << 20
#: A checksum passes over this many bytes in about a tenth of the time that screening a key takes.
_BYTES_PER_KEY = 24


def affordable(
    snapshot: Snapshot, datasets: Sequence[Dataset], keys: int = 0
) -> list[File | Segment]:
    """The files of some datasets to check when screening so many keys, the smallest first."""
    # What has been checked before costs nothing.
    found: dict[File, File | Segment] = {
        file: file
        for each in datasets
        for file in (each.units_file, each.removals_file)
        if file and file.name not in snapshot.whole
    }
    serials = {dataset.serial for dataset in datasets}
    for segment in snapshot.manifest.segments:
        if segment.file.name not in snapshot.whole and any(
            m.serial in serials for m in segment.members
        ):
            found[segment.file] = segment
    chosen, left = [], LEAST_ALLOWANCE + _BYTES_PER_KEY * keys
    for file in sorted(found, key=lambda file: file.size):
        if (left := left - file.size) >= 0:
            chosen.append(found[file])
    return chosen


def check_whole(snapshot: Snapshot, files: Sequence[File | Segment]) -> None:
    """Raise the error that names the first of these files to fail a checksum."""
    for file in files:
        if isinstance(file, Segment):
            SegmentReader(snapshot, file).check_blocks()
            file = file.file
        snapshot.checked(file)
        snapshot.whole.add(file.name)


def pinned_and_checked(root: Path) -> Snapshot:
    """The current state for a reader, with its smaller files checked."""
    snapshot = Snapshot.pinned(root)
    check_whole(snapshot, affordable(snapshot, snapshot.manifest.datasets))
    return snapshot
