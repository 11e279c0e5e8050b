"""From a request to its decisions, in scratch files. Nothing is published or committed here."""

from __future__ import annotations

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.artifacts.signatures import OpenArtifact
from firstseen.commands.common import admission
from firstseen.corpus import Listing
from firstseen.errors import OutputError
from firstseen.methods.settings import stored_bands
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.indexing.collect import collect
from firstseen.pipeline.indexing.decide import decided
from firstseen.pipeline.indexing.sketch import counters_of, sketch_release, sources_of
from firstseen.pipeline.indexing.sort import build_segment
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.logs import is_log_of
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.store.datasets.records import save_record
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot


def list_inputs(request: Request) -> Listing:
    """A request's input files. A glob never takes in the request's own results."""
    if request.listing is not None:
        return request.listing
    if request.table is not None:
        return Listing("", (), ())
    results = [place for place in (request.output, request.removals) if place]
    return corpus.discover(
        request.inputs,
        results,
        order=request.order,
        reading=request.reading,
    )


def check_destinations(
    request: Request,
    listing: Listing,
    output: Output | None,
    index: Snapshot | None = None,
    own: Dataset | None = None,
) -> None:
    """Have the guard look at each place that a request would write to."""
    inputs = (*request.inputs, request.signatures) if request.signatures else request.inputs
    guard = Guard(inputs, listing.sources, index, own)
    if output:
        guard.check_folder(output, request.overwrite, request.removals)
        if request.signatures and lies_in(request.signatures, output.url):
            raise OutputError(
                f"the output folder {output.url} holds the signatures; choose another"
            )
    for url in listing.excluded:
        # What a glob has left out must be this run's own. Anything else may be meant as input.
        if output and lies_in(url, output.url):
            is_own = not output.foreign_files()
        else:
            is_own = is_log_of(url, request.tag)
        if not is_own:
            raise OutputError(
                f"{url} is among the inputs, and would be overwritten; choose another"
            )
    if log := request.removals:
        may_replace = request.overwrite or is_log_of(log, request.tag)
        guard.check_file(log, "the removal log", may_replace=may_replace)


def screen_release(
    run: Run,
    manifest: Manifest,
    tag: str,
    release: Release,
    artifact: OpenArtifact | None = None,
    *,
    priority: int | None = None,
    is_rewritten: bool = False,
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
    bands = stored_bands(settings)
    segment = build_segment(
        run, dataset.member, bands, collected.keyed, collected.keys, collected.positions
    )
    disk.remove(collected.keys)
    after = manifest.ingested(dataset, segment)
    return decided(run, Snapshot(run.root, after), after.require(tag))
