"""The stages of an ingest, run on tables in a temporary folder: no lock, no sync and no commit."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen.commands.common.screening import screen_release
from firstseen.commands.frames.duplicates import Clusters, Duplicates, Side
from firstseen.corpus import Reading
from firstseen.corpus.buffers import offsets_from
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings, stored_bands
from firstseen.pipeline.indexing.sketch import release_to_sketch
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile, disk
from firstseen.runtime.arrays import Ints, Words
from firstseen.runtime.resources import Resources, open_engine
from firstseen.runtime.tasks import windows
from firstseen.store.datasets import removal_log
from firstseen.store.datasets.clustering import Clustering
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.records import load_sources, reading_under
from firstseen.store.datasets.tally import tally
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.rule.table import row_of
from firstseen.store.rule.weighing import Verdicts, Weighing
from firstseen.store.segment import KeySpan, Renumbering, SegmentReader
from firstseen.store.snapshot import Snapshot, seal

_AGAINST, _DATA = "`against`", "the table"
#: With `within=False`, so many rows of `against` are weighed for each key of a row. More share a
#: key only if they are near copies of each other or follow a template.
_MOST_HOLDERS = 256
_PAIRS_AT_ONCE = 1 << 20
_SPANS = ("start", "end", "match_start", "match_end")


def find_duplicates(
    data: Any,
    against: Any,
    reading: Reading,
    settings: Settings,
    scratch: Path | None,
    resources: Resources,
    within: bool = True,
) -> Duplicates:
    """Screen `data` as the dataset that follows `against`, if that is not None."""
    method = method_of(settings)
    if method.units is Units.KEYS:
        raise SettingsError("these settings are for bare keys; use Index.ingest_keys")
    if not within and against is None:
        raise SettingsError("within=False compares with another table alone; give `against`")
    if not within and method.units.are_spans:
        raise SettingsError(f"within=False needs whole documents, not {method.units.noun}s")
    if scratch:
        disk.make_folder(scratch)
    reading = reading_under(settings, reading)
    # A table's order matters only if its rows are compared with each other for the result.
    unordered = replace(reading, keep_by=None, descending=False, tie_breakers=())
    inputs = {_DATA: (wrapped(data, reading, scratch), reading if within else unordered)}
    if against is not None:
        inputs = {_AGAINST: (wrapped(against, reading, scratch), unordered), **inputs}

    is_shared = resources.get("ray") is not None
    with (
        tempfile.TemporaryDirectory(prefix="firstseen-", dir=scratch) as name,
        open_engine(resources) as engine,
    ):
        folder, manifest, sides = Path(name), Manifest(settings=settings), {}
        run = Run(engine, folder, folder)
        for tag, (table, its_reading) in inputs.items():
            with listed(table, its_reading, folder, is_shared=is_shared, called=tag) as listing:
                release = release_to_sketch(run, listing, its_reading, settings, folder)
                # Only the semantic method heeds this, and it counts every row of `against`.
                is_within = within and tag == _DATA
                after = screen_release(run, manifest, tag, release, within=is_within)
            if not within and not method.compares_vectors:
                after = run.one("decide", against_alone, after, run.new_path("removals"))
            manifest, sides[tag] = after.manifest, Side(table, its_reading, _removals(after, tag))
        dataset = manifest.require(_DATA)
        decisions = Decisions(after, dataset)
        change, skipped = decisions.edit(0, decisions.rows), load_sources(after, dataset).problems
        clusters = None if method.units.are_spans else _clusters(run, after)
        return Duplicates(sides[_DATA], sides.get(_AGAINST), change, clusters, settings, skipped)


def against_alone(snapshot: Snapshot, path: Path) -> Snapshot:
    """The state in which the last dataset has only its matches in the one before it, if any."""
    *earlier, dataset = snapshot.manifest.datasets
    # Under this rule, a candidate never gives way to its own match.
    settings = dataclasses.replace(snapshot.settings, rule="seen")
    state = snapshot.at(replace(snapshot.manifest, settings=settings))
    weighing = Weighing(state, len(earlier), row_of(state, dataset))
    found = [weighing.removals(Verdicts.undecided(0))]
    for rows, pairs in _candidates(state, dataset, earlier[0]) if earlier else ():
        found.append(weighing.removals(weighing.weigh([pairs], rows)[0], rows.start))
    arrayfile.save(
        path, {name: np.concatenate([each[name] for each in found]) for name in found[0]}
    )
    dataset = replace(dataset, removals_file=seal(snapshot.root, path))
    return snapshot.updated(replace(dataset, counts=tally(snapshot, dataset)))


def _candidates(state: Snapshot, dataset: Dataset, other: Dataset) -> Iterator[tuple[range, Ints]]:
    """Ranges of rows, each with pairs of a row and a row of `other` that has one of its keys.

    An index gives only a key's first holder, behind which a near copy of that one can hide.
    """
    bands = stored_bands(state.settings)
    starts = np.zeros((dataset.units, bands), np.int64)
    counts, holders = np.zeros_like(starts, np.int16), list[Ints]()
    for band in range(bands):
        (keys, rows), (held, by) = _postings(state, dataset, band), _postings(state, other, band)
        first, end = held.searchsorted(keys), held.searchsorted(keys, "right")
        starts[rows, band] = first + sum(map(len, holders))
        counts[rows, band] = np.minimum(end - first, _MOST_HOLDERS)
        holders.append(by)
    all_holders = np.concatenate(holders)
    for window in windows(dataset.units, _PAIRS_AT_ONCE // max(counts.sum(1).max(initial=0), 1)):
        lengths, some = counts[window].ravel(), range(window.start, window.stop)
        # Each run of holders counts up from its start.
        places = np.repeat(starts[window].ravel() - offsets_from(lengths)[:-1], lengths)
        candidates = all_holders[places + np.arange(places.size)]
        yield some, np.column_stack([np.repeat(some, counts[window].sum(1)), candidates])


def _postings(state: Snapshot, dataset: Dataset, band: int) -> tuple[Words, Ints]:
    """A dataset's keys of one band in ascending order, and their rows."""
    reader = SegmentReader(state, state.manifest.segment_of(dataset))
    count = reader.postings(band)
    keys, rows = np.empty(count, np.uint64), np.empty(count, np.int64)
    reader.read(band, KeySpan(0, 0), Renumbering.whole(dataset.units), keys, rows)
    return keys, rows


def _clusters(run: Run, snapshot: Snapshot) -> Clusters:
    clustering = Clustering(snapshot, run.room)
    span = clustering.span(snapshot.manifest.require(_DATA))
    roots = np.asarray(clustering.roots[span])
    # A clustering numbers the rows of `against` first, and the result numbers them last.
    ids = np.where(roots < span.start, roots + roots.size, roots - span.start)
    return Clusters(ids, np.asarray(clustering.copies[roots]))


def _removals(snapshot: Snapshot, tag: str) -> pa.Table:
    """A dataset's removal log, with just the columns that mean something for a table."""
    batches = removal_log.batches(snapshot, snapshot.manifest.require(tag))
    log = pa.Table.from_batches(batches, removal_log.schema(snapshot))
    log = log.append_column("against", pc.equal(log["match_dataset"], _AGAINST))
    spans = [name for name in _SPANS if name in log.column_names]
    return log.select(["row", "match_row", "similarity", "against", *spans])
