"""The decide stage: apply the rule to a dataset's candidates, from the index alone."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from firstseen import disk
from firstseen.datasets.decisions import tally
from firstseen.engine import Task, advance
from firstseen.rules.weighing import REMOVAL_TYPES, Weighing, table_of
from firstseen.stages.run import Run
from firstseen.stages.screen import screen
from firstseen.store import arrayfile
from firstseen.store.arrayfile import Mapped
from firstseen.store.manifest import Dataset, File
from firstseen.store.snapshot import Snapshot, seal


def decided(run: Run, snapshot: Snapshot, dataset: Dataset) -> Snapshot:
    """The state with one dataset's removals and figures worked out."""
    chunk_bits, chunks = run.chunks(dataset.units)
    candidates = screen(run, snapshot, dataset, chunk_bits)
    parts = [run.new_path("decided") for _ in chunks]
    tasks = [
        Task(_decide, snapshot, dataset, candidates, number, chunk, parts[number], size=len(chunk))
        for number, chunk in enumerate(chunks)
    ]
    run.engine.run("decide", tasks)
    removals = run.one("decide", _join, run.root, parts, run.new_path("removals"))
    for path in candidates + parts:
        disk.remove(path)
    dataset = replace(dataset, removals_file=removals)
    counts = run.one("decide", tally, snapshot, dataset)
    return snapshot.updated(replace(dataset, counts=counts))


def _decide(
    snapshot: Snapshot,
    dataset: Dataset,
    candidate_paths: Sequence[Path],
    number: int,
    chunk: range,
    path: Path,
) -> None:
    earlier = snapshot.manifest.before(dataset)
    table = table_of(snapshot, (*earlier, dataset))
    fingerprints = np.empty((len(chunk), 0), np.uint64)
    if dataset.units_file:
        fingerprints = snapshot.map(dataset.units_file)["fingerprints"][chunk.start : chunk.stop]
    weighing = Weighing(snapshot.settings, table, len(earlier), fingerprints, chunk.start)
    for candidates in map(Mapped, candidate_paths):
        for first, end in candidates["starts"][:, number : number + 2].tolist():
            weighing.weigh(candidates["pairs"][first:end])
        advance()
    arrayfile.save(path, weighing.removals())


def _join(root: Path, chunk_paths: Sequence[Path], path: Path) -> File:
    chunks = [Mapped(chunk_path) for chunk_path in chunk_paths]
    total = sum(chunk["unit"].size for chunk in chunks)
    shapes = {name: (kind, (total,)) for name, kind in REMOVAL_TYPES.items()}
    with arrayfile.building(path, shapes, durable=True) as put:
        at = 0
        for chunk in chunks:
            for name in REMOVAL_TYPES:
                put(name, at, chunk[name])
            at += chunk["unit"].size
            advance()
    return seal(root, path)
