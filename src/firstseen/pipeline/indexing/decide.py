"""The decide stage: apply the rule to a dataset's candidates, from the index alone.

Chunks of positions are weighed side by side, into one scratch file of verdicts. Under the rule
`kept`, pairs within the dataset then have one pass in order. Last, chunks of units write the
removals file, and chunks of rows count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from firstseen.pipeline.indexing.keep_by import inverted
from firstseen.pipeline.indexing.screen import read_candidates, screen
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile, disk
from firstseen.runtime.arrayfile import Blank, Mapped, Shapes
from firstseen.runtime.arrays import Ints
from firstseen.runtime.crew import in_windows
from firstseen.runtime.jit import expect
from firstseen.runtime.tasks import Task, windows
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store.checking import check_whole
from firstseen.store.datasets.decisions import Decisions, matches_by_dataset
from firstseen.store.datasets.tally import counts_from, tally_rows
from firstseen.store.kernels import blocks
from firstseen.store.kernels.screen import distinct, list_candidates, mix_bands
from firstseen.store.manifest import Dataset, File
from firstseen.store.rule import kernels as rule_kernels
from firstseen.store.rule.table import row_of
from firstseen.store.rule.weighing import Verdicts, Weighing
from firstseen.store.snapshot import Snapshot


def expect_kernels() -> None:
    """Name the kernels that sorting and deciding a dataset with duplicates calls."""
    expect(rule_kernels.weigh, rule_kernels.weigh_in_order, blocks.encode, blocks.decode)
    expect(mix_bands, list_candidates, distinct, rule_kernels.name_holders)


def decided(run: Run, snapshot: Snapshot, dataset: Dataset) -> Snapshot:
    """The state with one dataset's removals and figures worked out."""
    chunks = run.chunks(dataset.units)
    verdicts = _weighed(run, snapshot, dataset, chunks)
    dataset = replace(dataset, removals_file=_removals(run, snapshot, dataset, chunks, verdicts))
    rows = run.chunks(Decisions(snapshot, dataset).rows)
    sums = _added(run.each("count", rows, tally_rows, snapshot, dataset))
    return snapshot.updated(replace(dataset, counts=counts_from(snapshot, dataset, sums)))


def matches_of(run: Run, snapshot: Snapshot, dataset: Dataset) -> dict[str, int]:
    """What `matches_by_dataset` gives, with a task for each chunk of rows."""
    rows = run.chunks(Decisions(snapshot, dataset).rows)
    sums = _added(run.each("count", rows, matches_by_dataset, snapshot, dataset))
    return {each.tag: sums[each.tag] for each in snapshot.manifest.datasets if each.tag in sums}


def _added(parts: Sequence[dict[str, int]]) -> Counter[str]:
    sums = Counter[str]()
    for part in parts:
        sums.update(part)
    return sums


def _weighing(snapshot: Snapshot, dataset: Dataset) -> Weighing:
    return Weighing(snapshot, len(snapshot.manifest.before(dataset)), row_of(snapshot, dataset))


def _weighed(run: Run, snapshot: Snapshot, dataset: Dataset, chunks: Sequence[range]) -> Path:
    """A scratch file with the verdict of each position."""
    paths, starts = screen(run, snapshot, dataset, chunks)
    verdicts = Blank(run.new_path("verdicts"), _verdict_shapes(dataset.units))
    waiting = [(chunk, run.new_path("waiting")) for chunk in chunks]
    shared = run.room, snapshot, dataset, verdicts, paths
    tasks = [
        Task(_weigh, *shared, starts[:, number : number + 2], chunk, path, size=len(chunk))
        for number, (chunk, path) in enumerate(waiting)
    ]
    has_waiting = run.engine.run("decide", tasks)
    for path in dict.fromkeys(paths):
        disk.remove(path)
    if not any(has_waiting):
        return verdicts.path
    waiting = [place for place, has_any in zip(waiting, has_waiting, strict=True) if has_any]
    final = run.new_path("verdicts")
    run.one("decide", _weigh_in_order, run.room, snapshot, dataset, verdicts.path, waiting, final)
    for path in (verdicts.path, *(path for _, path in waiting)):
        disk.remove(path)
    return final


def _verdict_shapes(units: int) -> Shapes:
    fields = Verdicts.undecided(0)._asdict()
    return {name: (array.dtype, (units,)) for name, array in fields.items()}


def _weigh(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    file: Blank,
    paths: Sequence[Path],
    bounds: Ints,
    chunk: range,
    waiting_path: Path,
) -> bool:
    """Write a chunk's verdicts so far. Gives whether it has left pairs for the pass in order."""
    workspace = Workspace(room)
    pairs = read_candidates(paths, bounds, workspace)
    verdicts, waiting = _weighing(snapshot, dataset).weigh([pairs], chunk, workspace.array)
    with file.filling() as put:
        for name, values in verdicts._asdict().items():
            put(name, chunk.start, values)
    if len(waiting):
        arrayfile.save(waiting_path, {"pairs": waiting})
    return bool(len(waiting))


def _weigh_in_order(
    room: Room,
    snapshot: Snapshot,
    dataset: Dataset,
    so_far: Path,
    waiting: Sequence[tuple[range, Path]],
    final: Path,
) -> None:
    """Only the pairs that wait need one thread. All threads copy the verdicts in and out."""
    allocate, earlier = Workspace(room).array, Mapped(so_far)
    arrays = {name: allocate(dataset.units, earlier[name].dtype) for name in Verdicts._fields}

    def copy_in(window: slice) -> None:
        for name, values in arrays.items():
            values[window] = earlier[name][window]

    def copy_out(window: slice) -> None:
        for name, values in arrays.items():
            put(name, window.start, values[window])

    in_windows(copy_in, dataset.units)
    pair_lists = ((chunk, Mapped(path)["pairs"]) for chunk, path in waiting)
    _weighing(snapshot, dataset).weigh_in_order(Verdicts(**arrays), pair_lists, allocate)
    with arrayfile.building(final, _verdict_shapes(dataset.units)) as put:
        in_windows(copy_out, dataset.units)


def _removals(
    run: Run, snapshot: Snapshot, dataset: Dataset, chunks: Sequence[range], verdicts: Path
) -> File:
    """Turn the verdicts into a removals file. Each chunk first counts, to learn its place there."""
    positions = _positions(run, snapshot, dataset)
    arguments = snapshot, dataset, verdicts, positions
    counted = run.each("decide", chunks, _count_removals, *arguments)
    starts, lengths = [], Counter[str]()
    for _, more in counted:
        starts.append(lengths.copy())
        lengths.update(more)
    shapes = {name: (dtype, (lengths[name],)) for name, dtype in counted[0][0].items()}
    file = Blank(run.new_path("removals"), shapes, durable=True)
    tasks = [
        Task(_write_removals, *arguments, chunk, file, start, size=len(chunk))
        for chunk, start in zip(chunks, starts, strict=True)
    ]
    run.engine.run("decide", tasks)
    for path in filter(None, (verdicts, positions)):
        disk.remove(path)
    return run.seal(file.path)


def _positions(run: Run, snapshot: Snapshot, dataset: Dataset) -> Path | None:
    """A scratch file with each unit's position, if the dataset has an order of its own."""
    if not (file := dataset.units_file) or "order" not in snapshot.map(file):
        return None
    run.one("decide", check_whole, snapshot, [file])
    return inverted(run, partial(_order_of, snapshot, file), dataset.units)


def _order_of(snapshot: Snapshot, units_file: File) -> Ints:
    return snapshot.map(units_file)["order"]


def _by_unit(path: Path, positions: Path | None, chunk: range) -> Iterator[tuple[int, Verdicts]]:
    """The verdicts of a chunk of units, some at a time, each time with the first unit's number."""
    file = Mapped(path)
    verdicts = Verdicts(*(file[name] for name in Verdicts._fields))
    position_of = Mapped(positions)["positions"] if positions else None
    for window in windows(len(chunk)):
        units = slice(chunk.start + window.start, chunk.start + window.stop)
        yield units.start, verdicts.at(units if position_of is None else position_of[units])


def _count_removals(
    snapshot: Snapshot, dataset: Dataset, verdicts: Path, positions: Path | None, chunk: range
) -> tuple[dict[str, str], Counter[str]]:
    """The type of each array of the removals file, and this chunk's share of its length."""
    weighing = _weighing(snapshot, dataset)
    types = {name: a.dtype.str for name, a in weighing.removals(Verdicts.undecided(0)).items()}
    parts = _by_unit(verdicts, positions, chunk)
    return types, _added([weighing.lengths(some) for _, some in parts])


def _write_removals(
    snapshot: Snapshot,
    dataset: Dataset,
    verdicts: Path,
    positions: Path | None,
    chunk: range,
    file: Blank,
    start: Counter[str],
) -> None:
    weighing, at = _weighing(snapshot, dataset), start.copy()
    with file.filling() as put:
        for first_unit, some in _by_unit(verdicts, positions, chunk):
            for name, values in weighing.removals(some, first_unit).items():
                put(name, at[name], values)
                at[name] += len(values)
