"""The screen stage: find each unit's candidates, the first holders of its keys."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from firstseen.errors import damaged
from firstseen.methods.settings import stored_bands
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of
from firstseen.runtime.arrays import Ints
from firstseen.runtime.tasks import Task, advance
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store import checking
from firstseen.store.holders import Holders
from firstseen.store.kernels.screen import distinct, list_candidates
from firstseen.store.manifest import Dataset
from firstseen.store.segment import KeySpan, Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot

_PAIR_BYTES = 16


def screen(
    run: Run, snapshot: Snapshot, dataset: Dataset, chunks: Sequence[range]
) -> tuple[list[Path], Ints]:
    """Write the candidates of a dataset whose postings are in a segment, as files of bare pairs.

    A pair is a position and a holder. For each key span, this gives its file, and a row that says
    where the pairs of each chunk of positions start there.
    """
    earlier, bands = snapshot.manifest.before(dataset), stored_bands(snapshot.settings)
    groups = run.span_groups(dataset.units, bands, sum(each.units for each in earlier))
    files = [(spans, run.new_path("candidates")) for spans in groups]
    tasks = [Task(_screen_spans, run.room, snapshot, dataset, chunks, *file) for file in files]
    # Damage that a check finds stops the stage, so the checks can run beside the screening.
    unchecked = checking.affordable(snapshot, earlier, dataset.units * bands)
    count = min(len(unchecked), len(tasks))
    checks = [Task(checking.check_whole, snapshot, unchecked[at::count]) for at in range(count)]
    results: list[Ints] = run.engine.run("screen", [*tasks, *checks])  # type: ignore[list-item]
    return [path for spans, path in files for _ in spans], np.concatenate(results[: len(tasks)])


def read_candidates(paths: Sequence[Path], bounds: Ints, workspace: Workspace) -> Ints:
    """Copy one chunk's pairs. A large dataset has too many files for each task to map them all."""
    pairs = workspace.array(2 * int(np.diff(bounds).sum()), np.int64).reshape(-1, 2)
    filled = 0
    for path, (first, end) in zip(paths, bounds.tolist(), strict=True):
        if count := end - first:
            with open(path, "rb") as file:
                file.seek(first * _PAIR_BYTES)
                if file.readinto(pairs[filled : filled + count].data) != count * _PAIR_BYTES:
                    raise damaged(path, "it ends too soon")
            filled += count
            advance()
    return pairs


def _screen_spans(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    chunks: Sequence[range],
    spans: Sequence[tuple[int, KeySpan]],
    path: Path,
) -> Ints:
    """Write a file of pairs. Gives a row for each span, of where each chunk's pairs start."""
    workspace, holders = Workspace(room), Holders(snapshot, dataset, dataset.units)
    place, chunk_bits = len(snapshot.manifest.before(dataset)), (len(chunks[0]) - 1).bit_length()
    reader = SegmentReader(snapshot, snapshot.manifest.segment_of(dataset))
    own = Renumbering.of(reader.members, {dataset.serial: 0})
    starts, written = np.zeros((len(spans), len(chunks) + 1), np.int64), 0
    with disk.Writer(draft_of(path), create=True) as writer:
        for number, (band, span) in enumerate(spans):
            count = reader.count(band, span, own)
            with workspace.borrowing() as borrow:
                keys, positions = borrow(count, np.uint64), borrow(count, np.int64)
                if reader.read(band, span, own, keys, positions) != count:
                    raise damaged(reader.path, f"band {band} has wrong counts")
                queries = borrow(count, np.uint64)
                queries = queries[: distinct(keys, queries)]
                earliest = borrow(queries.size, np.int64)
                holders.find_earliest(band, queries, earliest)

                # Once to count the pairs of each chunk, and once to put them in their places.
                postings = keys, positions, earliest, place, chunk_bits
                counts = np.zeros(len(chunks) + 1, np.int64)
                list_candidates(*postings, counts[1:], np.empty((0, 2), np.int64))
                cursors = counts.cumsum()
                starts[number], total = written + cursors, int(cursors[-1])
                pairs = borrow(2 * total, np.int64)
                list_candidates(*postings, cursors, pairs.reshape(-1, 2))
                writer.write_at(written * _PAIR_BYTES, pairs.view(np.uint8).data)
                written += total
    disk.rename(writer.path, path)
    return starts
