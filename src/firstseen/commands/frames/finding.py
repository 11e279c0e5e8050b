"""The stages of an ingest, run on tables in a temporary folder: no lock, no sync and no commit."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen.commands.common.screening import screen_release
from firstseen.commands.frames.duplicates import Clusters, Duplicates, Side
from firstseen.corpus import Reading
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings
from firstseen.pipeline.indexing.sketch import release_to_sketch
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.resources import Resources, open_engine
from firstseen.store.datasets import removal_log
from firstseen.store.datasets.clustering import Clustering
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.records import load_sources, reading_under
from firstseen.store.manifest import Manifest
from firstseen.store.snapshot import Snapshot

_AGAINST, _DATA = "`against`", "the table"
_SPANS = ("start", "end", "match_start", "match_end")


def find_duplicates(
    data: Any,
    against: Any,
    reading: Reading,
    settings: Settings,
    scratch: Path | None,
    resources: Resources,
) -> Duplicates:
    """Screen `data` as the dataset that follows `against`, if that is not None."""
    if method_of(settings).units is Units.KEYS:
        raise SettingsError("these settings are for bare keys; use Index.ingest_keys")
    if scratch:
        disk.make_folder(scratch)
    reading = reading_under(settings, reading)
    inputs = {_DATA: (wrapped(data, reading, scratch), reading)}
    if against is not None:
        # Only its texts and groups matter, so it needs no other column.
        of_texts = replace(reading, keep_by=None, descending=False, tie_breakers=())
        inputs = {_AGAINST: (wrapped(against, of_texts, scratch), of_texts), **inputs}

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
                after = screen_release(run, manifest, tag, release)
            manifest, sides[tag] = after.manifest, Side(table, its_reading, _removals(after, tag))
        dataset = manifest.require(_DATA)
        decisions = Decisions(after, dataset)
        change, skipped = decisions.edit(0, decisions.rows), load_sources(after, dataset).problems
        clusters = None if method_of(settings).units.are_spans else _clusters(run, after)
        return Duplicates(sides[_DATA], sides.get(_AGAINST), change, clusters, settings, skipped)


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
