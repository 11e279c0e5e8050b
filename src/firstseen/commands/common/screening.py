"""From a request to its decisions, in scratch files. Nothing is published or committed here."""

from __future__ import annotations

from msgspec.structs import replace

from firstseen.commands.artifacts.signatures import OpenArtifact
from firstseen.commands.common import admission
from firstseen.methods import method_of
from firstseen.methods.settings import stored_bands
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.indexing.collect import collect
from firstseen.pipeline.indexing.decide import decided
from firstseen.pipeline.indexing.sketch import counters_of, sketch_release, sources_of
from firstseen.pipeline.indexing.sort import build_segment
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.store.datasets.records import save_record
from firstseen.store.manifest import Manifest
from firstseen.store.snapshot import Snapshot


def screen_release(
    run: Run,
    manifest: Manifest,
    tag: str,
    release: Release,
    artifact: OpenArtifact | None = None,
    *,
    priority: int | None = None,
    is_rewritten: bool = False,
    within: bool = True,
) -> Snapshot:
    """The state that the index would have with the release in it, under this tag."""
    settings = manifest.settings
    stored = artifact.sketches_of(run, release.files) if artifact else ()
    sketched = sketch_release(run, release, settings, stored, is_rewritten=is_rewritten)
    collected = collect(run, sketched, settings)
    draft = admission.draft(manifest, tag, collected.units, release.content, priority)
    dataset = replace(
        draft,
        counts=replace(draft.counts, counters=counters_of(settings, sketched)),
        units_file=collected.units_file,
        sources_file=save_record(run.root, run.new_path("sources"), sources_of(sketched)),
        source_root=release.listing.root or None,
    )
    if method_of(settings).compares_vectors:
        from firstseen.pipeline.indexing.meaning import decided_by_meaning

        return decided_by_meaning(run, manifest, dataset, release, within)
    bands = stored_bands(settings)
    segment = build_segment(
        run, dataset.member, bands, collected.keyed, collected.keys, collected.positions
    )
    disk.remove(collected.keys)
    after = manifest.ingested(dataset, segment)
    return decided(run, Snapshot(run.root, after), after.require(tag))
