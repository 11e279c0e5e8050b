"""Withdrawing a dataset. Its own files need not be intact.

The commit erases all that the index knows of the dataset, but for the records of its outputs. A
note beside those keeps what a later `withdraw` needs to finish the work, or to purge them.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.common.outputs import (
    gone,
    moved_output,
    output_of,
    outputs_under,
    with_moved_outputs,
)
from firstseen.commands.reports import WithdrawReport
from firstseen.corpus import Source
from firstseen.errors import FirstseenError, IndexDamagedError
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.output.record import Owner
from firstseen.runtime.resources import Resources, open_engine
from firstseen.runtime.tasks import Engine
from firstseen.store import compaction, folder, history
from firstseen.store.folder import LockedIndex
from firstseen.store.snapshot import Snapshot

_ELSEWHERE = "--outputs; or else withdraw without --purge-output"


class _Withdrawn(msgspec.Struct, frozen=True):
    serial: int
    documents: int
    source_root: str | None
    output: str | None
    #: Whether a purge has found the output. After that, it is no fault if its files are gone.
    is_purged: bool = False


def withdraw(
    root: Path,
    tag: str,
    lazy: bool,
    purge_output: bool,
    moved_to: Sequence[str],
    resources: Resources,
) -> WithdrawReport:
    """Forget a dataset in one manifest write, or finish doing so."""
    owner = Owner(root, tag)
    with folder.locked(root, f"withdraw {tag!r}") as locked, open_engine(resources) as engine:
        before = locked.manifest
        engine.prepare(root, lambda: None)  # An unfit cluster is refused before the commit.
        if before.find(tag) or not (note := owner.note(_Withdrawn)):
            note = _commit(engine, locked, tag, purge_output, moved_to)
        state = Snapshot(root, locked.manifest)
        # Only now: an index must never block documents that are in no output.
        purged, spared = _purge(engine, state, owner, note, moved_to) if purge_output else (0, [])
        if not lazy:
            from firstseen.pipeline.indexing.sort import merge_segments
            from firstseen.pipeline.run import Run

            with locked.working():
                run = Run(engine, root, locked.attempt)
                merge_segments(run, locked, compaction.without(note.serial))
        _unmark(state, [tag, *state.manifest.stale_tags()])
        return WithdrawReport(
            dataset=tag,
            documents=note.documents,
            reclaimed_bytes=0 if lazy else before.size - locked.manifest.size,
            purged_files=purged,
            spared_files=tuple(spared),
            output=None if purge_output or note.is_purged else note.output,
            stale=locked.manifest.stale_tags(),
        )


def _commit(
    engine: Engine, locked: LockedIndex, tag: str, purge_output: bool, moved_to: Sequence[str]
) -> _Withdrawn:
    locked.manifest.require(tag)
    state = with_moved_outputs(engine, Snapshot(locked.root, locked.manifest), moved_to)
    dataset, owner = state.manifest.require(tag), Owner(locked.root, tag)
    if dataset.output:
        # Only a purge needs the record, which an earlier format kept in a file of the dataset's.
        with suppress(*[] if purge_output else [IndexDamagedError]):
            output = output_of(state, dataset)
            if purge_output and _has_none_left(output) and not dataset.unfinished:
                raise gone(tag, output.url, _ELSEWHERE)
            owner.save(output.record)
    documents = dataset.counts.documents
    note = _Withdrawn(dataset.serial, documents, dataset.source_root, dataset.output, purge_output)
    owner.save_note(note)
    after = state.manifest.withdrawn(tag)
    # An output that cannot be reached must not hold up a withdrawal. It is tried again at the end.
    with suppress(FirstseenError, OSError):
        _unmark(state, [tag, *after.stale_tags()])
    locked.commit(after)
    history.record(locked.root, "withdraw", tag, documents=documents)
    return note


def _unmark(state: Snapshot, tags: Sequence[str]) -> None:
    for tag in tags:
        for output in outputs_under(state, tag):
            output.unmark()


def _purge(
    engine: Engine, state: Snapshot, owner: Owner, note: _Withdrawn, moved_to: Sequence[str]
) -> tuple[int, list[str]]:
    """Delete the files of every output. Gives their count, and the files that had to stay."""
    purged, spared = 0, []
    for output in outputs_under(state, owner.name):
        paths = [file.path for file in output.own_files()] if note.source_root else []
        sources = [Source(corpus.join(note.source_root or "", path), path, 0, "") for path in paths]
        guard, is_main = Guard(sources=sources, index=state), output.url == note.output
        if _has_none_left(output):
            if moved := moved_output(engine, guard, output, moved_to, note.source_root):
                output.owner.save(moved.record)
                output.owner.forget(output.url)
                output = moved
            elif is_main and not note.is_purged:
                raise gone(owner.name, output.url, _ELSEWHERE)
            elif not is_main:
                continue  # It may have been deleted. If it has moved, --outputs can still find it.
        if is_main:
            owner.save_note(replace(note, is_purged=True))
        count, left = output.purge(engine, keep=guard.inputs_among(output))
        purged += count
        spared += left if is_main else [corpus.join(output.url, path) for path in left]
    return purged, spared


def _has_none_left(output: Output) -> bool:
    return not {file.path for file in output.own_files()} & output.files().keys()
