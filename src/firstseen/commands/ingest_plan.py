"""What an ingest has to do, worked out before it changes anything."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.common import admission
from firstseen.commands.common.outputs import gone, log_of, output_of, reader_of
from firstseen.commands.common.tables import check_replacement
from firstseen.corpus import Listing, PassedOver
from firstseen.corpus.formats import format_named
from firstseen.corpus.reading import FileOptions
from firstseen.errors import InputError, SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings
from firstseen.pipeline.output.guard import Guard, check_results
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.output.record import Owner
from firstseen.pipeline.output.saving import SideFile
from firstseen.pipeline.request import Request
from firstseen.store.datasets.records import Sources, load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class Action(Enum):
    """The four things that an ingest can turn out to be."""

    #: The tag is free.
    NEW = auto()
    #: The tag's dataset gives way to this release.
    REPLACE = auto()
    #: The index has this release. Only what is missing from its output and log is written.
    RETRY = auto()
    #: The index has this release, and its cleaned files are wanted in another folder too.
    COPY = auto()


@dataclass(frozen=True)
class Plan:
    """A request that has passed every check that needs no text."""

    request: Request
    listing: Listing
    settings: Settings
    before: Snapshot
    #: The dataset that has the tag now.
    old: Dataset | None
    output: Output | None
    log: SideFile | None
    #: Whether `output` is the folder that `old` records.
    has_recorded_output: bool

    def action(self, content: str) -> Action:
        """What to do, once the digest of the release is known."""
        if not admission.is_retry(self.old, content, self.request.replace):
            return Action.REPLACE if self.old else Action.NEW
        if self.has_recorded_output or not self.output:
            return Action.RETRY
        return Action.REPLACE if self.request.replace and not self.request.dry_run else Action.COPY


def plan_ingest(before: Snapshot, request: Request) -> Plan:
    """Hold a request to an index's settings and state, and to the guard."""
    settings = request.choice.for_index(
        before.settings, is_empty=not before.manifest.datasets, has_parts=before.manifest.has_parts
    )
    old, root, tag = before.manifest.find(request.tag), before.root, request.tag
    if method_of(settings).units is Units.KEYS:
        raise SettingsError(f"the index at {root} holds bare keys; use Index.ingest_keys")
    admission.check_finished(before.manifest, tag if request.replace else None)
    # A dry run has no right to a dataset's files, and a replacement goes to the same places.
    own = None if request.dry_run else old
    if own and request.replace:
        request = _to_the_same_places(request, before, own)
    if old and not request.replace:
        request, listing = _as_before(request, old, load_sources(before, old))
    else:
        listing = request.list_inputs()

    url, output = request.output, None
    has_recorded_output = bool(
        url and own and own.output and corpus.place_of(own.output) == corpus.place_of(url)
    )
    if own and has_recorded_output:
        output = output_of(before, own)
    elif url:
        output = Output(reader_of(root, tag) if request.dry_run else Owner(root, tag), url)
    log = log_of(root, tag, request.removals, own, request.dry_run) if request.removals else None
    guard = Guard(
        [*request.inputs, *filter(None, [request.signatures])], listing.sources, before, own
    )
    side_files = {"removals": (log.url, log.is_free())} if log else {}
    check_results(guard, output, side_files, listing.excluded, request.overwrite, bool(old))
    if output and not has_recorded_output:
        paths = [source.path for source in listing.sources]
        output.check_free(request.overwrite, paths if old and output.is_marked() else ())
    return Plan(request, listing, settings, before, old, output, log, has_recorded_output)


def _to_the_same_places(request: Request, before: Snapshot, old: Dataset) -> Request:
    check_replacement(request, old)
    if old.output and not (request.output or old.unfinished):
        output = output_of(before, old)
        if output.is_gone():
            raise gone(old.tag, old.output, "`firstseen refresh --outputs`; or else give --output")
        request = dataclasses.replace(request, marker=request.marker and output.record.has_marker)
    return dataclasses.replace(
        request, output=request.output or old.output, removals=request.removals or old.removal_log
    )


def _as_before(request: Request, old: Dataset, recorded: Sources) -> tuple[Request, Listing]:
    """A retry need not repeat the options for files, and takes the files in their recorded order.

    An earlier format passed over some kinds of file that are read or refused today. Those stay out.
    """
    unsaid = {
        name: getattr(recorded.reading, name)
        for name in FileOptions.__annotations__
        if getattr(request.reading, name) == getattr(type(request.reading)(), name)
    }
    request = dataclasses.replace(request, reading=replace(request.reading, **unsaid))
    try:
        listing = request.list_inputs()
    except InputError:
        if old.ingested_in >= 3 or request.inputs != (old.source_root,):
            raise
        found = (corpus.locate(request.inputs[0], file.path) for file in recorded.files)
        return request, Listing(request.inputs[0], tuple(found), ())
    places = {file.path: place for place, file in enumerate(recorded.files)}
    kinds = {format_named(path) for path in places}
    left_out = [
        source
        for source in listing.sources
        if old.ingested_in < 3
        and format_named(source.path) not in kinds
        and source.url not in request.inputs
    ]
    sources = [source for source in listing.sources if source not in left_out]
    if request.order is None:
        sources.sort(key=lambda source: places.get(source.path, len(places)))
    passed_over = (*listing.passed_over, *(PassedOver(s.url, s.size, True) for s in left_out))
    return request, replace(listing, sources=tuple(sources), passed_over=passed_over)
