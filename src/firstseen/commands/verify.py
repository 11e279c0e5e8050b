"""Verify: read every byte of an index, and name what is damaged. It takes no lock."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.common.outputs import (
    output_of,
)
from firstseen.commands.reports import VerifyReport
from firstseen.errors import FirstseenError, IndexDamagedError, damaged
from firstseen.methods.settings import stored_bands, whole_bands
from firstseen.pipeline.run import Run
from firstseen.runtime.header import check_cheaply
from firstseen.runtime.resources import Resources, open_engine
from firstseen.runtime.tasks import Engine, Task, windows
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store import folder
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.records import load_sources
from firstseen.store.datasets.tally import tally
from firstseen.store.manifest import UNIT_BITS, Dataset, File, Manifest, Segment
from firstseen.store.segment import Geometry, KeySpan, Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot


def verify(root: Path, resources: Resources) -> VerifyReport:
    """Check the checksums, order and counts of every file."""
    with open_engine(resources) as engine:
        while True:
            try:
                manifest = folder.read_manifest(root)
            except IndexDamagedError as error:
                return VerifyReport(ok=False, files=0, bytes=0, problems=(str(error),))
            problems = _problems(engine, root, manifest)
            # A file may also be missing because a writer has committed since.
            if not problems or folder.read_manifest(root) == manifest:
                files = len(set(manifest.files()))
                unseen = tuple(d.output for d in manifest.datasets if d.output and _is_away(d))
                return VerifyReport(
                    ok=not problems,
                    files=files,
                    bytes=manifest.size,
                    problems=problems,
                    unseen_outputs=unseen,
                )


def _problems(engine: Engine, root: Path, manifest: Manifest) -> tuple[str, ...]:
    run, snapshot = Run(engine, root, root), Snapshot(root, manifest)
    run.prepare()
    files = list(dict.fromkeys(manifest.files()))
    tasks = [Task(_attempt, _check_file, snapshot, file, size=file.size) for file in files]
    found = dict(zip(files, engine.run("checksum", tasks, in_bytes=True), strict=True))

    owners, tasks = [], []
    for segment in manifest.segments:
        range_bits = Geometry.for_units(segment.units).range_bits
        spans = run.spans(segment.units, stored_bands(manifest.settings), range_bits)
        for span in [] if found[segment.file] else spans:
            owners.append(segment.file)
            size = segment.file.size // len(spans)
            tasks.append(Task(_attempt, _check_span, run.room, snapshot, segment, *span, size=size))
    for dataset in manifest.datasets:
        if dataset.removals_file and not any(found[file] for file in dataset.files()):
            owners.append(dataset.removals_file)
            tasks.append(Task(_attempt, _check_dataset, snapshot, dataset))
    for file, problem in zip(owners, engine.run("verify", tasks, in_bytes=True), strict=True):
        found[file] = found[file] or problem
    with_outputs = (d for d in manifest.datasets if d.output and not (d.unfinished or _is_away(d)))
    of_outputs = (_lacking(snapshot, d) for d in with_outputs if not any(map(found.get, d.files())))
    return tuple(filter(None, [*found.values(), *of_outputs]))


def _is_away(dataset: Dataset) -> bool:
    """Whether the index is far from a dataset's files, as a backup on another machine is."""
    places = os.path.dirname(dataset.output or ""), dataset.source_root or ""
    return all(corpus.is_local(place) and not os.path.exists(place) for place in places)


def _lacking(snapshot: Snapshot, dataset: Dataset) -> str | None:
    """The index blocks a dataset's text, so its output must hold it. The files are not read."""
    try:
        output = output_of(snapshot, dataset)
        paths = output.lacking(file.path for file in load_sources(snapshot, dataset).files)
    except (FirstseenError, OSError) as error:
        return f"the output of dataset {dataset.tag!r} cannot be checked: {error}"
    if not paths:
        return None
    more = f", and so are {len(paths) - 1:,} more" if paths[1:] else ""
    return (
        f"{corpus.join(output.url, paths[0])} is missing or changed{more}; repeat the ingest of "
        f"{dataset.tag!r}, or name the output's new folder with `firstseen refresh --outputs`"
    )


def _attempt(check: Callable[..., None], *arguments: Any) -> str | None:
    try:
        check(*arguments)
    except IndexDamagedError as error:
        return str(error)
    return None


def _check_file(snapshot: Snapshot, file: File) -> None:
    try:
        check_cheaply(snapshot.root / file.name, file.size)
        snapshot.checked(file)
    except OSError as error:
        path = snapshot.root / file.name
        raise IndexDamagedError(f"{path} cannot be read: {error.strerror or error}") from None


def _check_span(room: Room, snapshot: Snapshot, segment: Segment, band: int, span: KeySpan) -> None:
    reader, workspace = SegmentReader(snapshot, segment), Workspace(room)
    members = [[member.serial, member.rank, member.units] for member in segment.members]
    if snapshot.map(segment.file)["members"].tolist() != members:
        raise damaged(reader.path, "it holds other datasets than the manifest says")
    bands = whole_bands(snapshot.settings)  # A dataset with parts has one more.
    totals = {reader.postings(each) for each in range(min(bands, reader.bands))}
    if reader.bands not in (bands, bands + 1) or totals != {min(*totals, segment.units)}:
        raise damaged(reader.path, "its bands do not each have one posting for each unit with keys")
    everyone = Renumbering.whole(segment.units)
    for key_range in span.ranges(reader.geometry.range_bits):
        block = KeySpan(key_range, reader.geometry.range_bits)
        count = reader.count(band, block, everyone)
        with workspace.borrowing() as borrow:
            keys, numbers = borrow(count, np.uint64), borrow(count, np.int64)
            if reader.read(band, block, everyone, keys, numbers) != count:
                raise damaged(reader.path, f"block {key_range} of band {band} has a wrong count")
            for window in windows(count - 1):
                key, next_key = keys[window], keys[1:][window]
                is_repeat = (next_key == key) & (numbers[1:][window] <= numbers[window])
                if np.any((next_key < key) | is_repeat):
                    raise damaged(reader.path, f"block {key_range} of band {band} is out of order")


def _check_dataset(snapshot: Snapshot, dataset: Dataset) -> None:
    decisions, sources = Decisions(snapshot, dataset), load_sources(snapshot, dataset)
    path = decisions.removals.path
    live = list(snapshot.manifest.live_serials())
    for window in windows(decisions.removed.size):
        units = decisions.removed[window.start : window.stop + 1]
        matches = decisions.removals["match"][window]
        if np.any(units[1:] <= units[:-1]) or units[0] < 0 or units[-1] >= dataset.units:
            raise damaged(path, "its removals are out of order")
        if not dataset.stale and not np.isin(matches >> UNIT_BITS, live).all():
            raise damaged(path, "it names a match in a dataset that is gone")
    has_rows = not dataset.sources_file or sum(sources.rows) == decisions.rows
    counts = tally(snapshot, dataset)
    if dataset.counts.text_bytes is None:
        counts = replace(counts, text_bytes=None, kept_text_bytes=None)
    if not has_rows or counts != dataset.counts:
        raise damaged(path, f"it disagrees with the counts of dataset {dataset.tag!r}")
