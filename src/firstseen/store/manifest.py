"""The manifest: the one small file that says what an index holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from firstseen.errors import DatasetError
from firstseen.methods.settings import KEY_SCHEME, Settings, compares_parts, follows_matches

#: A unit is named by one integer: its dataset's serial above these bits, its number below.
UNIT_BITS = 40
UNIT_MASK = (1 << UNIT_BITS) - 1


class Stored(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A part of the manifest's file. Format 1's fields have no default, so are always written."""


class File(Stored, frozen=True):
    """An immutable array file, named relative to the index folder."""

    name: str
    size: int
    checksum: str


class Member(Stored, frozen=True):
    """One ingest's share of a segment. It is dead once no dataset has its serial."""

    serial: int
    rank: int
    units: int


class Segment(Stored, frozen=True):
    """The postings of its members, whose units are numbered one member after another."""

    file: File
    level: int
    members: tuple[Member, ...]

    @property
    def units(self) -> int:
        return sum(member.units for member in self.members)


class Counts(Stored, frozen=True):
    """A dataset's figures under its recorded decisions."""

    documents: int
    kept: int
    removed_within: int
    removed_cross: int
    counters: dict[str, int]
    #: None where they were not recorded.
    text_bytes: int | None = None
    kept_text_bytes: int | None = None


class Dataset(Stored, frozen=True, kw_only=True):
    """A live dataset. Its rank is the serial of the first ingest under its tag."""

    tag: str
    rank: int
    serial: int
    units: int
    #: A digest of the inputs and of the options that say how to read them.
    content: str
    counts: Counts
    #: None for a dataset of bare keys, which has no fingerprints, ids or sources.
    units_file: File | None
    sources_file: File | None
    #: None only while the dataset is being decided.
    removals_file: File | None
    #: Only formats 1 and 2 have it. `pipeline.output.record` has taken its place.
    outputs_file: File | None
    source_root: str | None
    output: str | None
    removal_log: str | None
    protected: bool
    stale: bool
    unfinished: Literal["replace", "refresh"] | None
    priority: int = 0
    #: The format of the release that ingested it. Formats 1 and 2 both count as 2.
    ingested_in: int = 2

    @property
    def member(self) -> Member:
        return Member(self.serial, self.rank, self.units)

    def files(self) -> list[File]:
        files = self.units_file, self.sources_file, self.removals_file, self.outputs_file
        return [file for file in files if file]


class Manifest(Struct, frozen=True, kw_only=True):
    """One state of an index. The order of `datasets` is the order that the rule follows."""

    key_scheme: int = KEY_SCHEME
    settings: Settings
    next_serial: int = 0
    datasets: tuple[Dataset, ...] = ()
    segments: tuple[Segment, ...] = ()

    def files(self) -> Iterator[File]:
        yield from (segment.file for segment in self.segments)
        for dataset in self.datasets:
            yield from dataset.files()

    @property
    def size(self) -> int:
        """The bytes of all files. Datasets share a file if their contents are the same."""
        return sum(file.size for file in set(self.files()))

    def find(self, tag: str) -> Dataset | None:
        return next((dataset for dataset in self.datasets if dataset.tag == tag), None)

    def require(self, tag: str) -> Dataset:
        if dataset := self.find(tag):
            return dataset
        raise DatasetError(f"the index has no dataset {tag!r}; `firstseen status` lists its tags")

    def live_serials(self) -> set[int]:
        return {dataset.serial for dataset in self.datasets}

    @property
    def has_parts(self) -> bool:
        """Whether any dataset was stored with its documents' parts."""
        return compares_parts(self.settings) and any(d.ingested_in >= 3 for d in self.datasets)

    def stale_tags(self) -> tuple[str, ...]:
        return tuple(dataset.tag for dataset in self.datasets if dataset.stale)

    def segment_of(self, dataset: Dataset) -> Segment:
        return next(segment for segment in self.segments if dataset.member in segment.members)

    def updated(self, *datasets: Dataset) -> Manifest:
        """With changed records of ingests that are already there."""
        changed = {dataset.serial: dataset for dataset in datasets}
        return replace(
            self, datasets=tuple([changed.get(old.serial, old) for old in self.datasets])
        )

    def before(self, dataset: Dataset) -> tuple[Dataset, ...]:
        """The datasets that come before one. Their number is its *place*."""
        return self.datasets[: [each.serial for each in self.datasets].index(dataset.serial)]

    def arranged(self, datasets: Sequence[Dataset]) -> Manifest:
        """With just these datasets, in this order. Segments that hold none of them go.

        A dataset that was there goes stale, unless the same ones come before it as before.
        """
        pairs = zip(self.datasets, datasets, strict=False)
        unmoved = len(list(takewhile(lambda pair: pair[0].serial == pair[1].serial, pairs)))
        old, live = self.live_serials(), {dataset.serial for dataset in datasets}
        moved = (replace(d, stale=True) if d.serial in old else d for d in datasets[unmoved:])
        segments = (s for s in self.segments if any(m.serial in live for m in s.members))
        return replace(self, datasets=(*datasets[:unmoved], *moved), segments=tuple(segments))

    def withdrawn(self, tag: str) -> Manifest:
        """Without a dataset."""
        return self.arranged([dataset for dataset in self.datasets if dataset.tag != tag])

    def ingested(self, dataset: Dataset, segment: Segment) -> Manifest:
        """With a new ingest, in place of any earlier one under its tag."""
        datasets = [other for other in self.datasets if other.tag != dataset.tag] + [dataset]
        arranged = self.arranged(_in_order(datasets))
        if follows_matches(self.settings) and any(each.stale for each in arranged.before(dataset)):
            # Its decisions rest on those of earlier datasets, which are about to change.
            arranged = arranged.updated(replace(dataset, stale=True))
        return replace(arranged.merged((), (segment,)), next_serial=dataset.serial + 1)

    def prioritized(self, priorities: Mapping[str, int]) -> Manifest:
        """With other priorities for some tags. `compaction.before_reordering` has to come first."""
        changed = [replace(d, priority=priorities.get(d.tag, d.priority)) for d in self.datasets]
        return self.arranged(_in_order(changed))

    def merged(self, old: tuple[Segment, ...], new: tuple[Segment, ...]) -> Manifest:
        """With some segments in place of others."""
        segments = [segment for segment in self.segments if segment not in old] + list(new)
        segments.sort(key=lambda segment: (segment.members[0].rank, segment.members[0].serial))
        return replace(self, segments=tuple(segments))


def _in_order(datasets: Sequence[Dataset]) -> list[Dataset]:
    return sorted(datasets, key=lambda dataset: (-dataset.priority, dataset.rank))
