"""The decide stage: apply the rule to a dataset's candidates, from the index alone."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from firstseen.pipeline.indexing.screen import screen
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile, disk
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Ints
from firstseen.runtime.tasks import Task, windows
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store.datasets.tally import tally
from firstseen.store.kernels.screen import NOBODY
from firstseen.store.manifest import Dataset
from firstseen.store.rule.table import row_of
from firstseen.store.rule.weighing import Allocate, Verdicts, Weighing
from firstseen.store.snapshot import Snapshot, seal


def decided(run: Run, snapshot: Snapshot, dataset: Dataset) -> Snapshot:
    """The state with one dataset's removals and figures worked out."""
    chunk_bits, chunks = run.chunks(dataset.units)
    candidates = screen(run, snapshot, dataset, chunk_bits)
    parts = [(chunk, run.new_path("decided")) for chunk in chunks]
    tasks = [
        Task(_weigh, run.room, snapshot, dataset, candidates, number, chunk, path, size=len(chunk))
        for number, (chunk, path) in enumerate(parts)
    ]
    run.engine.run("decide", tasks)
    dataset = run.one("decide", _join, run.room, snapshot, dataset, parts, run.new_path("removals"))
    for path in candidates + [path for _, path in parts]:
        disk.remove(path)
    return snapshot.updated(dataset)


def _weighing(snapshot: Snapshot, dataset: Dataset) -> Weighing:
    return Weighing(snapshot, len(snapshot.manifest.before(dataset)), row_of(snapshot, dataset))


def _weigh(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    candidate_paths: Sequence[Path],
    number: int,
    chunk: range,
    path: Path,
) -> None:
    pair_lists = [
        candidates["pairs"][first:end]
        for candidates in map(Mapped, candidate_paths)
        for first, end in candidates["starts"][:, number : number + 2].tolist()
    ]
    verdicts, waiting = _weighing(snapshot, dataset).weigh(pair_lists, chunk, Workspace(room).array)
    arrayfile.save(path, verdicts._asdict() | {"waiting": waiting})


def _join(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    parts: Sequence[tuple[range, Path]],
    path: Path,
) -> Dataset:
    """Finish what needs the whole dataset, write its removals file, and count."""
    weighing, allocate = _weighing(snapshot, dataset), Workspace(room).array
    files = [(chunk, Mapped(part)) for chunk, part in parts]
    verdicts = Verdicts.undecided(dataset.units, allocate)
    for chunk, file in files:
        for name, values in verdicts._asdict().items():
            values[chunk.start : chunk.stop] = file[name]
    if weighing.follows_matches:
        weighing.weigh_in_order(verdicts, [(c, file["waiting"]) for c, file in files], allocate)

    positions = _positions(snapshot, dataset, allocate)
    total = sum(np.count_nonzero(verdicts.matches[w] != NOBODY) for w in windows(dataset.units))
    no_removals = weighing.removals(Verdicts.undecided(0))
    shapes = {name: (array.dtype, (int(total),)) for name, array in no_removals.items()}
    with arrayfile.building(path, shapes, durable=True) as put:
        at = 0
        for units in windows(dataset.units):
            some = verdicts.at(units if positions is None else positions[units])
            removals = weighing.removals(some, units.start)
            for name, values in removals.items():
                put(name, at, values)
            at += removals["unit"].size
    dataset = replace(dataset, removals_file=seal(snapshot.root, path))
    return replace(dataset, counts=tally(snapshot, dataset))


def _positions(snapshot: Snapshot, dataset: Dataset, allocate: Allocate) -> Ints | None:
    """Each unit's position, if the dataset has an order of its own."""
    if not dataset.units_file or "order" not in snapshot.map(dataset.units_file):
        return None
    order, positions = (
        snapshot.checked(dataset.units_file)["order"],
        allocate(dataset.units, np.int64),
    )
    for window in windows(dataset.units):
        positions[order[window]] = np.arange(window.start, window.stop)
    return positions
