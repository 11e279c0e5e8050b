"""Who may enter an index, under which rank, and what an ingest of any kind reports."""

from __future__ import annotations

from msgspec.structs import replace

from firstseen.commands.common.outputs import (
    unmark_outdated,
)
from firstseen.errors import DatasetError, check_whole
from firstseen.methods.settings import Settings
from firstseen.store import history
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Counts, Dataset, Manifest
from firstseen.store.manifest_file import MANIFEST_VERSION
from firstseen.store.snapshot import Snapshot


def check_tag(tag: str) -> None:
    """Refuse a tag that cannot be stored."""
    if not isinstance(tag, str) or not tag:
        raise DatasetError(f"a dataset's tag must be text that is not empty, not {tag!r}")
    try:
        tag.encode()
    except UnicodeEncodeError:
        raise DatasetError(f"the tag {tag!r} is not valid UTF-8; choose another") from None


def check_priority(priority: int | None) -> None:
    """Refuse a priority that is given and cannot be stored."""
    if priority is not None:
        check_whole("priority", priority, -(2**31), 2**31)


def check_finished(manifest: Manifest, replacing: str | None = None) -> None:
    """Refuse to go on while some dataset's output may disagree with the index."""
    for dataset in manifest.datasets:
        if dataset.unfinished and dataset.tag != replacing:
            command = "refresh" if dataset.unfinished == "refresh" else "ingest --replace"
            raise DatasetError(
                f"dataset {dataset.tag!r} is unfinished: its {dataset.unfinished} was interrupted; "
                f"run `firstseen {command}` again, or withdraw it"
            )


def is_retry(existing: Dataset | None, content: str, replacing: bool) -> bool:
    """Whether the index has just this content under the tag. Other content needs `replacing`."""
    if existing and existing.content == content and not existing.unfinished:
        return True
    if existing and not replacing:
        raise DatasetError(
            f"the tag {existing.tag!r} is in use for other content (other files, bytes or "
            "columns); choose a new tag, or give --replace to swap the dataset"
        )
    return False


def draft(manifest: Manifest, tag: str, units: int, content: str, priority: int | None) -> Dataset:
    """The record of a new ingest. A replacement keeps the old one's place and protection."""
    serial, old = manifest.next_serial, manifest.find(tag)
    rank, protected = (old.rank, old.protected) if old else (serial, False)
    if priority is None:
        priority = old.priority if old else 0
    return Dataset(
        tag=tag,
        rank=rank,
        serial=serial,
        units=units,
        content=content,
        counts=Counts(0, 0, 0, 0, {}),
        units_file=None,
        sources_file=None,
        removals_file=None,
        outputs_file=None,
        source_root=None,
        output=None,
        removal_log=None,
        protected=protected,
        stale=False,
        unfinished=None,
        priority=priority,
        ingested_in=MANIFEST_VERSION,
    )


def commit(
    locked: LockedIndex, manifest: Manifest, tag: str, settings: Settings, protect: bool
) -> None:
    """Commit an ingest, or whatever a retry of one changes."""
    dataset, old = manifest.require(tag), locked.manifest.find(tag)
    manifest = manifest.updated(replace(dataset, protected=dataset.protected or protect))
    unmark_outdated(Snapshot(locked.root, locked.manifest), manifest)
    locked.commit(replace(manifest, settings=settings))
    if not old or old.serial != dataset.serial:
        counts, operation = dataset.counts, "replace" if old else "ingest"
        history.record(locked.root, operation, tag, documents=counts.documents, kept=counts.kept)
