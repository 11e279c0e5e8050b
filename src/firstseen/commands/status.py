"""Status: what an index holds, from its manifest and history alone. It loads no array library."""

from __future__ import annotations

from pathlib import Path

from firstseen.commands.reports import DatasetStatus, SegmentStatus, Status, figures
from firstseen.store import folder, history
from firstseen.store.manifest_file import version_in


def status(root: Path) -> Status:
    """The state of the index, once its files have passed the cheap checks."""
    manifest = folder.open_manifest(root)
    tags = {dataset.serial: dataset.tag for dataset in manifest.datasets}
    documents = sum(dataset.counts.documents for dataset in manifest.datasets)
    datasets = tuple(
        DatasetStatus(
            **figures(dataset),
            rank=dataset.rank,
            priority=dataset.priority,
            source=dataset.source_root,
            output=dataset.output,
            removals=dataset.removal_log,
            protected=dataset.protected,
            stale=dataset.stale,
            unfinished=dataset.unfinished,
        )
        for dataset in manifest.datasets
    )
    segments = tuple(
        SegmentStatus(
            file=segment.file.name,
            level=segment.level,
            datasets=tuple(tags[m.serial] for m in segment.members if m.serial in tags),
            units=segment.units,
            dead_units=sum(m.units for m in segment.members if m.serial not in tags),
            bytes=segment.file.size,
        )
        for segment in manifest.segments
    )
    return Status(
        index=str(root),
        format_version=version_in(folder.manifest_bytes(root)),
        key_scheme=manifest.key_scheme,
        settings=manifest.settings,
        documents=documents,
        kept=sum(dataset.counts.kept for dataset in manifest.datasets),
        bytes=manifest.size,
        bytes_per_document=round(manifest.size / documents, 1) if documents else None,
        stale=manifest.stale_tags(),
        datasets=datasets,
        segments=segments,
        history=history.read(root),
    )
