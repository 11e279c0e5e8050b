"""Withdrawing a dataset. The commit needs no kernel, so heavier modules load only after it.

The commit erases all that the index knows of the dataset. Where work is to follow it, a note in
the scratch folder keeps what a retry needs to finish that work.
"""

from __future__ import annotations

from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import xxhash

from firstseen import disk
from firstseen.engine import Engine, Resources, open_engine
from firstseen.reports import FileRecord, WithdrawReport
from firstseen.store import compaction, folder, history
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset


class _Note(msgspec.Struct):
    dataset: Dataset
    #: The output files, if they are to be deleted.
    outputs: list[FileRecord] = []


def withdraw(
    root: Path, tag: str, lazy: bool, purge_output: bool, resources: Resources
) -> WithdrawReport:
    """Forget a dataset in one manifest write. Its own files need not be intact."""
    note_path = (
        root / folder.SCRATCH / f"withdrawal-{xxhash.xxh3_128_hexdigest(ascii(tag).encode())}"
    )
    with folder.locked(root, f"withdraw {tag!r}") as locked, ExitStack() as stack:
        before = locked.manifest
        interrupted = None if before.find(tag) else _read_note(note_path)
        note = interrupted or _note_on(locked, before.require(tag), purge_output)
        dataset, purging = note.dataset, purge_output and bool(note.outputs)
        if purging or not lazy:
            engine = stack.enter_context(open_engine(resources))
            engine.prepare(root, lambda: None)  # An unfit cluster is refused before the commit.

        if not interrupted:
            if purging or not lazy:
                disk.make_folder(note_path.parent, durable=True)
                disk.replace_file(
                    note_path, msgspec.json.encode(note), note_path.with_suffix(".new")
                )
            locked.commit(before.withdrawn(tag))
            history.record(root, "withdraw", tag, documents=dataset.counts.documents)

        # Only now: an index must never block documents that are in no output.
        purged, spared = _purge(engine, locked, note) if purging else (0, [])
        if not lazy:
            from firstseen.stages.merge import merge_segments
            from firstseen.stages.run import Run

            with locked.working():
                run = Run(engine, root, locked.attempt)
                merge_segments(run, locked, compaction.without(dataset.serial))
        disk.remove(note_path)
        with suppress(OSError):
            note_path.parent.rmdir()
        return WithdrawReport(
            dataset=tag,
            documents=dataset.counts.documents,
            reclaimed_bytes=0 if lazy else before.size - locked.manifest.size,
            purged_files=purged,
            spared_files=tuple(spared),
            stale=locked.manifest.stale_tags(),
        )


def _note_on(locked: LockedIndex, dataset: Dataset, purge_output: bool) -> _Note:
    if not purge_output:
        return _Note(dataset)
    from firstseen.datasets.records import load_outputs
    from firstseen.store.snapshot import Snapshot

    return _Note(dataset, load_outputs(Snapshot(locked.root, locked.manifest), dataset))


def _read_note(path: Path) -> _Note | None:
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(path.read_bytes(), type=_Note)
    return None


def _purge(engine: Engine, locked: LockedIndex, note: _Note) -> tuple[int, list[str]]:
    from firstseen.output.guard import lies_in
    from firstseen.output.publishing import Output, owner_of

    url = note.dataset.output
    assert url
    # Before a retry, a live dataset may have moved in, and with the very same bytes.
    in_use = (dataset.output for dataset in locked.manifest.datasets if dataset.output)
    if any(lies_in(url, other) or lies_in(other, url) for other in in_use):
        return 0, []
    return Output(url, owner_of(locked.root, note.dataset.tag), note.outputs).purge(engine)
