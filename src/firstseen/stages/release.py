"""From a release's files to its decisions, in scratch files. Nothing is committed here."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from firstseen import disk
from firstseen.datasets.decisions import tally
from firstseen.datasets.records import content_of, save_record
from firstseen.operations import admission
from firstseen.settings import stored_bands
from firstseen.stages import indexing
from firstseen.stages import sketch as sketching
from firstseen.stages.collect import collect
from firstseen.stages.run import Run
from firstseen.stages.sketch import Release, Stored, Survey
from firstseen.store.manifest import Counts, Dataset, Manifest
from firstseen.store.snapshot import Snapshot


def screen_release(
    run: Run,
    manifest: Manifest,
    tag: str,
    release: Release,
    survey: Survey,
    stored: Sequence[Stored] | None = None,
) -> Snapshot:
    """The state that the index would have with the release in it, under this tag."""
    sketches = sketching.sketch_release(run, release, survey, stored)
    collected = collect(run, release, sketches)
    sources = sketching.sources_of(release, survey.files, sketches)
    dataset = replace(
        admission.draft(manifest, tag, collected.units, content_of(release.reading, survey.files)),
        counts=Counts(counters=sketching.counters_of(release.settings, sketches)),
        units_file=collected.units_file,
        sources_file=save_record(run.root, run.new_path("sources"), sources),
        source_root=release.listing.root,
    )
    bands = stored_bands(release.settings)
    segment = indexing.build_segment(
        run, dataset.member, bands, collected.keyed, collected.keys, collected.positions
    )
    disk.remove(collected.keys)
    return decided(run, manifest.ingested(dataset, segment), dataset)


def decided(run: Run, manifest: Manifest, dataset: Dataset) -> Snapshot:
    """The state with one dataset's removals and figures worked out from the index."""
    removals = indexing.decide(run, Snapshot(run.root, manifest), dataset)
    dataset = replace(dataset, removals_file=removals)
    counts = run.one("decide", tally, Snapshot(run.root, manifest), dataset)
    return Snapshot(run.root, manifest.updated(replace(dataset, counts=counts)))
