"""The screen stage: find each unit's candidates, the first holders of its keys."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from firstseen.errors import damaged
from firstseen.methods.settings import stored_bands
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile
from firstseen.runtime.tasks import Task
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store import checking
from firstseen.store.holders import Holders
from firstseen.store.kernels.screen import distinct, list_candidates
from firstseen.store.manifest import Dataset
from firstseen.store.segment import KeySpan, Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot


def screen(run: Run, snapshot: Snapshot, dataset: Dataset, chunk_bits: int) -> list[Path]:
    """Write files of candidates for a dataset whose postings are in a segment.

    Each has `pairs` of a position and a holder, and `starts`, with a row per key span that says
    where the pairs of each chunk of `2**chunk_bits` positions start.
    """
    earlier, bands = snapshot.manifest.before(dataset), stored_bands(snapshot.settings)
    groups = run.span_groups(dataset.units, bands, sum(each.units for each in earlier))
    paths = [run.new_path("candidates") for _ in groups]
    tasks = [
        Task(_screen_spans, run.room, snapshot, dataset, chunk_bits, spans, path)
        for spans, path in zip(groups, paths, strict=True)
    ]
    # Damage that a check finds stops the stage, so the check can run beside the screening.
    if files := checking.affordable(snapshot, earlier, dataset.units * bands):
        tasks.append(Task(checking.check_whole, snapshot, files))
    run.engine.run("screen", tasks)
    return paths


def _screen_spans(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    chunk_bits: int,
    spans: Sequence[tuple[int, KeySpan]],
    path: Path,
) -> None:
    workspace, holders = Workspace(room), Holders(snapshot, dataset, dataset.units)
    place = len(snapshot.manifest.before(dataset))
    reader = SegmentReader(snapshot, snapshot.manifest.segment_of(dataset))
    own = Renumbering.of(reader.members, {dataset.serial: 0})
    starts = np.zeros((len(spans), (dataset.units >> chunk_bits) + 2), np.int64)
    lists = []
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
            counts, pairs = np.zeros(starts.shape[1], np.int64), np.empty((0, 2), np.int64)
            list_candidates(keys, positions, earliest, place, chunk_bits, counts[1:], pairs)
            cursors = counts.cumsum()
            starts[number] = cursors + (starts[number - 1, -1] if number else 0)
            pairs = workspace.array(2 * int(cursors[-1]), np.int64).reshape(-1, 2)
            list_candidates(keys, positions, earliest, place, chunk_bits, cursors, pairs)
            lists.append(pairs)

    shapes = {"starts": (np.int64, starts.shape), "pairs": (np.int64, (int(starts[-1, -1]), 2))}
    with arrayfile.building(path, shapes) as put:
        put("starts", 0, starts)
        for first, pairs in zip(starts[:, 0].tolist(), lists, strict=True):
            put("pairs", first, pairs)
