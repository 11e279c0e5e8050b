"""What an ingest has to do, worked out before it changes anything."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.common import admission
from firstseen.commands.common.screening import check_destinations, list_inputs
from firstseen.commands.common.tables import check_replacement
from firstseen.corpus import Listing
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings
from firstseen.pipeline.output.publishing import Output, gone, output_of, owner_of
from firstseen.pipeline.request import Request
from firstseen.store.datasets.records import load_sources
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
    settings = request.choice.for_index(before.settings, is_empty=not before.manifest.datasets)
    old = before.manifest.find(request.tag)
    if method_of(settings).units is Units.KEYS:
        raise SettingsError(f"the index at {before.root} holds bare keys; use Index.ingest_keys")
    admission.check_finished(before.manifest, request.tag if request.replace else None)
    # A dry run has no right to a dataset's files, and a replacement goes to the same places.
    own = None if request.dry_run else old
    if own and request.replace:
        check_replacement(request, own)
        if (
            own.output
            and not (request.output or own.unfinished)
            and output_of(before, own).is_gone()
        ):
            raise gone(own, "`firstseen refresh --outputs`; or else give --output")
        request = dataclasses.replace(
            request,
            output=request.output or own.output,
            removals=request.removals or own.removal_log,
        )
    output = Output(request.output, owner_of(before.root, request.tag)) if request.output else None
    has_recorded_output = False
    if own and own.output and output and corpus.place_of(own.output) == corpus.place_of(output.url):
        output, has_recorded_output = output_of(before, own), True
    if old and not request.replace:
        request = _read_as_before(request, before, old)
    listing = list_inputs(request)
    check_destinations(request, listing, output, before, own)
    if output and not old:
        output.check_free(request.overwrite)
    return Plan(request, listing, settings, before, old, output, has_recorded_output)


def _read_as_before(request: Request, before: Snapshot, old: Dataset) -> Request:
    """A retry need not repeat the format and the delimiter."""
    given, stored = request.reading, load_sources(before, old).reading
    reading = replace(
        given, format=given.format or stored.format, delimiter=given.delimiter or stored.delimiter
    )
    return dataclasses.replace(request, reading=reading)
