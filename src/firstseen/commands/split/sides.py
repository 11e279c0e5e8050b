"""Deciding a split: link the rows, deal out their chains, and check the two sides."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from firstseen.commands.common import admission
from firstseen.commands.common.reporting import about_listing
from firstseen.commands.common.screening import screen_release
from firstseen.commands.frames.finding import against_alone
from firstseen.commands.split.dealing import ImpossibleError, deal
from firstseen.corpus import Copy, Edit, Listing, Reading, Source, locate, rewrite
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.memory.table import Table
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.errors import InputError
from firstseen.methods import method_of
from firstseen.methods.settings import Settings, compares_parts
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.edits import Cleaning, cleanings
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
from firstseen.runtime.resources import open_engine
from firstseen.runtime.tasks import Task, advance
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.records import reading_under
from firstseen.store.manifest import UNIT_MASK, Manifest
from firstseen.store.snapshot import Snapshot

#: A few arrays with an entry for each row are held in memory.
MOST_ROWS = 4_000_000
_NAMES = ("train", "test")
#: Each round joins the few chains that still cross. Two or three are usual where any do.
_MOST_ROUNDS = 20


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


#: Lists one side as a release of its own.
_Alone = Callable[[Scanned, _Side], Listing]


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
        ExitStack() as stack,
    ):
        run = Run(engine, Path(name), Path(name))

        def listing_of(rows: Table) -> Listing:
            return stack.enter_context(listed(rows, reading, run.scratch, is_shared=is_shared))

        def alone(_: Scanned, side: _Side) -> Listing:
            rows = table.edited(side.edit(0, len(table)), reading)
            return listing_of(wrapped(rows, reading, scratch))

        listing = listing_of(table)
        _check_request(listing, reading, settings)
        release = release_to_sketch(run, listing, reading, settings, run.scratch)
        sides = _split(run, release, settings, test_size, seed, alone)
        train, test = (_Side(sides.path, side).edit(0, len(table)) for side in _NAMES)
        return table.edited(train, reading), table.edited(test, reading)


def of_files(request: Request, settings: Settings, test_size: float, seed: int) -> SplitReport:
    assert request.output
    step = Step("split", request, [settings, test_size, seed], is_cached=False)
    step.paths = [f"{side}/{path}" for side in _NAMES for path in step.paths]
    reading = reading_under(settings, request.reading)
    _check_request(step.listing, reading, settings)
    with step.running(reading, partial(load_sketch_kernels, settings)) as (run, release):
        sides = _split(run, release, settings, test_size, seed, partial(_files_alone, run))
        rows = sides.sketched.rows()
        wanted = [
            cleaning._replace(path=f"{side}/{cleaning.path}")
            for side in _NAMES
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


def _split(
    run: Run, release: Release, settings: Settings, test_size: float, seed: int, alone: _Alone
) -> _Sides:
    """Split a release. `test_size` is a share if it is below 1, and else a number of rows."""

    def linked_under(linking_settings: Settings) -> _Sides:
        sketched, roots, is_good = _link(run, release, linking_settings)
        for _ in range(_MOST_ROUNDS):
            is_test, largest = deal(roots, is_good, test_size, seed)
            flags = {"train": is_good & ~is_test, "test": is_test}
            arrayfile.save(path := run.new_path("sides"), flags)
            # Parts depend on a dataset's template, and each side has its own. So only the sides
            # themselves show whether a match crosses.
            pairs = _crossing(run, sketched, settings, path, alone)
            if not pairs.size:
                return _Sides(sketched, path, int(is_test.sum()), largest)
            roots = linking.joined(roots, pairs)
        raise ImpossibleError(
            f"matches still cross between the sides after {_MOST_ROUNDS} tries; give another --seed"
        )

    # It is safest to link all rows that are similar as a whole. Only where that joins too many, as
    # one long template does, must their parts and signs match too.
    loose = dataclasses.replace(settings, whole=True, signs=False)
    if settings.verify and loose != settings:
        with suppress(ImpossibleError):
            return linked_under(loose)
    return linked_under(settings)


def _link(run: Run, release: Release, settings: Settings) -> tuple[Scanned, Ints, Bools]:
    """Sketch a release. For each row, give the root of its chain, and whether it is good."""
    sketched, path = sketch_release(run, release, settings), run.new_path("roots")
    collected = collect(run, sketched, settings)
    if method_of(settings).compares_vectors:
        meaning.embed(run, release, settings, vectors := run.new_path("vectors"))
        meaning.compare(run, vectors, linking.link_vectors, vectors, settings.threshold, path)
    else:
        empty = Manifest(settings=settings)
        draft = admission.draft(empty, "split", collected.units, release.content, None)
        dataset = replace(draft, units_file=collected.units_file)
        snapshot = Snapshot(run.root, replace(empty, datasets=(dataset,)))
        meaning.compare(run, collected.keys, linking.link_sketches, snapshot, collected.keys, path)
    is_good = np.ones(collected.units, np.bool_)
    is_good[arrayfile.Mapped(run.root / collected.units_file.name)["skipped"]] = False
    return sketched, arrayfile.Mapped(path)["roots"], is_good


def _crossing(run: Run, sketched: Scanned, settings: Settings, path: Path, alone: _Alone) -> Ints:
    """The pairs of rows that `find_duplicates` matches across the sides, in either direction."""
    pairs = [np.empty((0, 2), np.int64)]
    if not compares_parts(settings):
        return pairs[0]
    reading, rows, releases = sketched.release.reading, {}, {}
    for side in _NAMES:
        rows[side] = np.flatnonzero(arrayfile.Mapped(path)[side])
        listing = replace(alone(sketched, _Side(path, side)), is_derived=True)
        releases[side] = release_to_sketch(run, listing, reading, settings, run.scratch)
    for earlier, later in permutations(_NAMES):
        state = Snapshot(run.root, Manifest(settings=settings))
        for side in earlier, later:
            state = screen_release(run, state.manifest, side, releases[side])
            state = run.one("decide", against_alone, state, run.new_path("removals"))
        found = Decisions(state, state.manifest.require(later)).removals
        matches = rows[earlier][found["match"] & UNIT_MASK]
        pairs.append(np.column_stack([rows[later][found["unit"]], matches]))
    return np.concatenate(pairs)


def _files_alone(run: Run, sketched: Scanned, side: _Side) -> Listing:
    """Write one side to scratch files, over those of any earlier try."""
    release, tasks = sketched.release, []
    wanted = cleanings(release.files, sketched.rows(), release.reading, side)
    for number, (source, cleaning) in enumerate(zip(release.listing.sources, wanted, strict=True)):
        # Folders such as `lang=en` can give a file its group.
        folders = [name for name in source.url.split("/")[:-1] if "=" in name]
        path = run.scratch.joinpath(side.name, str(number), *folders, Path(source.path).name)
        tasks.append(Task(_write, run.copies.of(source), cleaning, path, size=source.size))
    return Listing("", tuple(run.engine.run("write", tasks, in_bytes=True)), ())


def _write(copy: Copy, cleaning: Cleaning, path: Path) -> Source:
    def edit(first_row: int, count: int) -> Edit:
        return cleaning.edits.edit(cleaning.rows.start + first_row, count)

    disk.make_folder(path.parent)
    with copy.in_use(), path.open("wb") as file:
        rewrite(copy.source, file, edit, cleaning.reading, on_bytes=advance, scratch=path.parent)
    return replace(locate(str(path), ""), path=cleaning.path)
