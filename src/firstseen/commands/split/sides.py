"""Deciding a split: link the rows, and deal out whole chains until the test side is full."""

from __future__ import annotations

import dataclasses
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from firstseen.commands.common import admission
from firstseen.commands.common.reporting import about_listing
from firstseen.corpus import Edit, Listing, Reading
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.errors import InputError
from firstseen.methods import method_of
from firstseen.methods.settings import Settings, compares_parts
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.edits import cleanings
from firstseen.pipeline.indexing import linking, meaning
from firstseen.pipeline.indexing.collect import collect
from firstseen.pipeline.indexing.sketch import (
    load_sketch_kernels,
    release_to_sketch,
    sketch_release,
)
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Scanned
from firstseen.pipeline.step import Step
from firstseen.runtime import arrayfile, disk
from firstseen.runtime.arrays import Bools, Ints
from firstseen.runtime.phrases import counted
from firstseen.runtime.resources import open_engine
from firstseen.store.datasets.records import reading_under
from firstseen.store.manifest import Manifest
from firstseen.store.snapshot import Snapshot

#: A few arrays with an entry for each row are held in memory.
MOST_ROWS = 4_000_000
#: The test side may miss its size by this share of all rows, or by this share of itself if less.
_SLACK_OF_ALL, _SLACK_OF_TEST = 0.02, 0.2


@dataclass(frozen=True, kw_only=True)
class SplitReport:
    """The result of `split` for files."""

    documents: int
    train: int
    test: int
    #: The documents in the largest set that matches join.
    largest_chain: int
    output: str
    #: The first thousand bad records that were skipped, each with its file, line and cause.
    skipped: tuple[str, ...]
    warnings: tuple[str, ...]


class _Sides(NamedTuple):
    """A release that has been split. The file at `path` flags the rows of `train` and `test`."""

    sketched: Scanned
    path: Path
    test: int
    largest_chain: int


class _Side(NamedTuple):
    """The edits that leave one side."""

    path: Path
    name: str

    def edit(self, first_row: int, count: int) -> Edit:
        return Edit(arrayfile.Mapped(self.path)[self.name][first_row : first_row + count].copy())


class _Impossible(InputError):
    """No choice of chains has the asked size."""


def of_table(
    data: Any, request: Request, settings: Settings, test_size: float, seed: int
) -> tuple[Any, Any]:
    reading, scratch = reading_under(settings, request.reading), request.scratch
    if scratch:
        disk.make_folder(scratch)
    table, is_shared = wrapped(data, reading, scratch), request.resources.get("ray") is not None
    with (
        tempfile.TemporaryDirectory(prefix="firstseen-", dir=scratch) as name,
        open_engine(request.resources) as engine,
        listed(table, reading, Path(name), is_shared=is_shared) as listing,
    ):
        run = Run(engine, Path(name), Path(name))
        _check_request(listing, reading, settings)
        release = release_to_sketch(run, listing, reading, settings, run.scratch)
        sides = _split(run, release, settings, test_size, seed)
        train, test = (_Side(sides.path, side).edit(0, len(table)) for side in ("train", "test"))
        return table.edited(train, reading), table.edited(test, reading)


def of_files(request: Request, settings: Settings, test_size: float, seed: int) -> SplitReport:
    assert request.output
    step = Step("split", request, [settings, test_size, seed], is_cached=False)
    step.paths = [f"{side}/{path}" for side in ("train", "test") for path in step.paths]
    reading = reading_under(settings, request.reading)
    _check_request(step.listing, reading, settings)
    with step.running(reading, partial(load_sketch_kernels, settings)) as (run, release):
        sides = _split(run, release, settings, test_size, seed)
        rows = sides.sketched.rows()
        wanted = [
            cleaning._replace(path=f"{side}/{cleaning.path}")
            for side in ("train", "test")
            for cleaning in cleanings(release.files, rows, reading, _Side(sides.path, side))
        ]
        step.deliver(run, wanted, {})
    return SplitReport(
        documents=sides.sketched.documents,
        train=sides.sketched.documents - sides.test,
        test=sides.test,
        largest_chain=sides.largest_chain,
        output=request.output,
        skipped=sides.sketched.problems(),
        warnings=tuple(about_listing(step.listing)),
    )


def _check_request(listing: Listing, reading: Reading, settings: Settings) -> None:
    """Refuse too many rows, and missing options."""
    if method_of(settings).compares_vectors:
        meaning.check_request(listing, reading, settings)
    elif meaning.has_more_rows(listing, reading, MOST_ROWS):
        raise InputError(
            f"split takes at most {MOST_ROWS:,} rows; for more, sample a test set, and remove its "
            "matches from the rest with `ingest` or `decontaminate`"
        )


def _split(run: Run, release: Release, settings: Settings, test_size: float, seed: int) -> _Sides:
    """Split a release. `test_size` is a share if it is below 1, and else a number of rows."""
    if compares_parts(settings):
        # It is safest to link rows that are similar as a whole, whatever their parts. Only where
        # that joins too many, as one long template does, must their parts match too.
        with suppress(_Impossible):
            return _split(run, release, dataclasses.replace(settings, whole=True), test_size, seed)
    sketched, roots = sketch_release(run, release, settings), run.new_path("roots")
    collected, path = collect(run, sketched, settings), run.new_path("sides")
    if method_of(settings).compares_vectors:
        meaning.embed(run, release, settings, vectors := run.new_path("vectors"))
        meaning.compare(run, vectors, linking.link_vectors, vectors, settings.threshold, roots)
    else:
        empty = Manifest(settings=settings)
        draft = admission.draft(empty, "split", collected.units, release.content, None)
        dataset = replace(draft, units_file=collected.units_file)
        snapshot = Snapshot(run.root, replace(empty, datasets=(dataset,)))
        meaning.compare(run, collected.keys, linking.link_sketches, snapshot, collected.keys, roots)
    units = run.root / collected.units_file.name
    return _Sides(sketched, path, *run.one("split", _deal, roots, units, test_size, seed, path))


def _deal(
    roots_path: Path, units: Path, test_size: float, seed: int, path: Path
) -> tuple[int, int]:
    """Write the sides. Gives the size of the test side, and that of the largest chain."""
    roots = arrayfile.Mapped(roots_path)["roots"]
    is_good = np.ones(roots.size, np.bool_)
    is_good[arrayfile.Mapped(units)["skipped"]] = False
    sizes = np.bincount(roots[is_good], minlength=roots.size)
    rows, largest = int(sizes.sum()), int(sizes.max(initial=0))
    wanted = max(round(test_size * rows if test_size < 1 else test_size), 1)
    if wanted >= rows:
        raise InputError(
            f"a test side of {wanted:,} leaves none of the {counted(rows, 'row')} for training"
        )
    slack = max(int(min(_SLACK_OF_ALL * rows, _SLACK_OF_TEST * wanted)), 1)
    is_test = choose(sizes, wanted, slack, seed)[roots] & is_good
    test = int(is_test.sum())
    if abs(test - wanted) > slack or not 0 < test < rows:
        raise _Impossible(
            f"no split has about {wanted:,} of the {rows:,} rows on the test side: a chain of "
            f"matches joins {largest:,} rows, from row {sizes.argmax()} on, and the nearest size "
            f"is {test:,}; remove the duplicates first, raise --threshold, compare only the "
            "columns that differ, or ask for another size"
        )
    arrayfile.save(path, {"train": is_good & ~is_test, "test": is_test})
    return test, largest


def choose(sizes: Ints, wanted: int, slack: int, seed: int) -> Bools:
    """Flag chains at random whose sizes add up to `wanted`, to within `slack` if any can.

    A chain of more than `slack` rows would be much of the test side, so it goes there only if the
    smaller ones are too few.
    """
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    small, large = order[sizes[order] <= slack], order[sizes[order] > slack]
    is_chosen = np.zeros(sizes.size, np.bool_)
    lacking = wanted - int(sizes[small].sum())
    is_chosen[large[_adding_up(sizes[large].tolist(), lacking, wanted)]] = True
    room = wanted - int(sizes[is_chosen].sum())
    while (small := small[sizes[small] <= room]).size:
        count = sizes[small].cumsum().searchsorted(room, "right")
        is_chosen[small[:count]] = True
        room, small = room - int(sizes[small[:count]].sum()), small[count:]
    return is_chosen


def _adding_up(sizes: list[int], least: int, most: int) -> list[int]:
    """Indexes of sizes whose sum is the lowest from `least` to `most`, or else the nearest."""
    # For each sum: the index of the size with which it was first reached, or -1.
    reached_by = np.full(2 * most + 1, -1)
    reached_by[0] = len(sizes)
    for index, size in enumerate(sizes if least > 0 else ()):
        is_new = (reached_by[:-size] >= 0) & (reached_by[size:] < 0)
        reached_by[size:][is_new] = index
    sums = np.flatnonzero(reached_by >= 0)
    total, indexes = sums[np.maximum(least - sums, sums - most).clip(0).argmin()], []
    while total:
        indexes.append(int(reached_by[total]))
        total -= sizes[indexes[-1]]
    return indexes
