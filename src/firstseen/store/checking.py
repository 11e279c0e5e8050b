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
_WHOLE = "whole"


def affordable(
    snapshot: Snapshot, datasets: Sequence[Dataset], keys: int = 0
) -> list[File | Segment]:
    """The files of some datasets to check when screening so many keys, the smallest first."""
    serials = {dataset.serial for dataset in datasets}
    found: dict[File, File | Segment] = {
        file: file for each in datasets for file in (each.units_file, each.removals_file) if file
    }
    for segment in snapshot.manifest.segments:
        if any(member.serial in serials for member in segment.members):
            found[segment.file] = segment
    chosen, left = [], LEAST_ALLOWANCE + _BYTES_PER_KEY * keys
    # What has been checked before costs nothing.
    unchecked = (file for file in found if (_WHOLE, file.name) not in snapshot.passed)
    for file in sorted(unchecked, key=lambda file: file.size):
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
        snapshot.passed.add((_WHOLE, file.name))


def pinned_and_checked(root: Path) -> Snapshot:
    """The current state for a reader, with its smaller files checked."""
    snapshot = Snapshot.pinned(root)
    check_whole(snapshot, affordable(snapshot, snapshot.manifest.datasets))
    return snapshot
