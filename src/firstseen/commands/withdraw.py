"""Withdrawing a dataset. The commit needs no kernel, so heavier modules load only after it.

The commit erases all that the index knows of the dataset. Where work is to follow it, a note in
the scratch folder keeps what a retry needs to finish that work.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import xxhash

from firstseen.commands.reports import WithdrawReport
from firstseen.corpus.sources import FileRecord
from firstseen.runtime import disk
from firstseen.runtime.resources import Resources, open_engine
from firstseen.runtime.tasks import Engine
from firstseen.store import compaction, folder, history
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import Dataset


class _Note(msgspec.Struct):
    dataset: Dataset
    #: The output files, if they are to be deleted.
    outputs: list[FileRecord] = []
    #: Those of them that are some dataset's sources too, and so stay.
    sources: list[str] = []


def withdraw(
    root: Path,
    tag: str,
    lazy: bool,
    purge_output: bool,
    moved_to: Sequence[str],
    resources: Resources,
) -> WithdrawReport:
    """Forget a dataset in one manifest write. Its own files need not be intact."""
    note_path = (
        root / folder.SCRATCH / f"withdrawal-{xxhash.xxh3_128_hexdigest(ascii(tag).encode())}"
    )
    with folder.locked(root, f"withdraw {tag!r}") as locked, ExitStack() as stack:
        before = locked.manifest
        interrupted = None if before.find(tag) else _read_note(note_path)
        dataset = interrupted.dataset if interrupted else before.require(tag)
        purging = purge_output and bool(dataset.output)
        if purging or not lazy:
            engine = stack.enter_context(open_engine(resources))
            engine.prepare(root, lambda: None)  # An unfit cluster is refused before the commit.
        note = interrupted or (
            _note_for_purge(engine, locked, tag, moved_to) if purging else _Note(dataset)
        )

        if not interrupted:
            if purging or not lazy:
                disk.make_folder(note_path.parent, durable=True)
                disk.replace_file(
                    note_path, msgspec.json.encode(note), note_path.with_suffix(".new")
                )
            locked.commit(locked.manifest.withdrawn(tag))
            history.record(
                root, "withdraw", tag, dataset.removal_log, documents=dataset.counts.documents
            )

        # Only now: an index must never block documents that are in no output.
        purged, spared = _purge(engine, locked, note) if purging and note.outputs else (0, [])
        if not lazy:
            from firstseen.pipeline.indexing.merge import merge_segments
            from firstseen.pipeline.run import Run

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
            output=None if purge_output else dataset.output,
            stale=locked.manifest.stale_tags(),
        )


def _note_for_purge(
    engine: Engine, locked: LockedIndex, tag: str, moved_to: Sequence[str]
) -> _Note:
    """After the commit nothing else knows the output's files, so they have to be found now."""
    from firstseen.commands.common.relocating import with_moved_outputs
    from firstseen.pipeline.output.guard import Guard
    from firstseen.pipeline.output.publishing import gone, output_of
    from firstseen.store.snapshot import Snapshot

    snapshot = with_moved_outputs(engine, Snapshot(locked.root, locked.manifest), moved_to)
    dataset = snapshot.manifest.require(tag)
    output = output_of(snapshot, dataset)
    files = output.own_files()
    if not {file.path for file in files} & output.sizes().keys() and not dataset.unfinished:
        raise gone(dataset, "--outputs; or else withdraw without --purge-output")
    locked.commit(snapshot.manifest)
    return _Note(dataset, files, sorted(Guard(index=snapshot).inputs_among(output)))


def _read_note(path: Path) -> _Note | None:
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(path.read_bytes(), type=_Note)
    return None


def _purge(engine: Engine, locked: LockedIndex, note: _Note) -> tuple[int, list[str]]:
    from firstseen.pipeline.output.guard import lies_in
    from firstseen.pipeline.output.publishing import Output, owner_of

    url = note.dataset.output
    assert url
    # Before a retry, a live dataset may have moved in, and with the very same bytes.
    in_use = (dataset.output for dataset in locked.manifest.datasets if dataset.output)
    if any(lies_in(url, other) or lies_in(other, url) for other in in_use):
        return 0, []
    return Output(url, owner_of(locked.root, note.dataset.tag), note.outputs).purge(
        engine, note.sources
    )
