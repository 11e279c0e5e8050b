"""The manifest: the one small file that says what an index holds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import msgspec
import xxhash
from msgspec import Struct
from msgspec.structs import replace

from firstseen.errors import DatasetError, IndexDamagedError
from firstseen.settings import KEY_SCHEME, Settings

FORMAT_VERSION = 1

#: A unit is named by one integer: its dataset's rank or serial above these bits, its number below.
UNIT_BITS = 40
UNIT_MASK = (1 << UNIT_BITS) - 1


class File(Struct, frozen=True):
    """An immutable array file, named relative to the index folder."""

    name: str
    size: int
    checksum: str


class Member(Struct, frozen=True):
    """One ingest's share of a segment. It is dead once no dataset has its serial."""

    serial: int
    rank: int
    units: int


class Segment(Struct, frozen=True):
    """The postings of its members, whose units are numbered consecutively in rank order."""

    file: File
    level: int
    members: tuple[Member, ...]

    @property
    def units(self) -> int:
        return sum(member.units for member in self.members)


class Counts(Struct, frozen=True):
    """A dataset's figures under its recorded decisions."""

    documents: int = 0
    kept: int = 0
    removed_within: int = 0
    removed_cross: int = 0
    counters: dict[str, int] = {}


class Dataset(Struct, frozen=True, kw_only=True):
    """A live dataset. Its rank is the serial of the first ingest under its tag."""

    tag: str
    rank: int
    serial: int
    units: int
    #: A digest of the inputs and of the options that say how to read them.
    content: str
    counts: Counts = Counts()
    #: None for a dataset of bare keys, which has no fingerprints, ids or sources.
    units_file: File | None = None
    sources_file: File | None = None
    #: None only while the dataset is being decided.
    removals_file: File | None = None
    outputs_file: File | None = None
    source_root: str | None = None
    output: str | None = None
    removal_log: str | None = None
    protected: bool = False
    stale: bool = False
    unfinished: Literal["replace", "refresh"] | None = None

    @property
    def member(self) -> Member:
        return Member(self.serial, self.rank, self.units)

    def files(self) -> list[File]:
        files = self.units_file, self.sources_file, self.removals_file, self.outputs_file
        return [file for file in files if file]


class Manifest(Struct, frozen=True, kw_only=True):
    """One state of an index. Datasets and segments are in order of rank."""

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

    def stale_tags(self) -> tuple[str, ...]:
        return tuple(dataset.tag for dataset in self.datasets if dataset.stale)

    def segment_of(self, dataset: Dataset) -> Segment:
        return next(segment for segment in self.segments if dataset.member in segment.members)

    def updated(self, dataset: Dataset) -> Manifest:
        """With a changed record of an ingest that is already there."""
        datasets = (dataset if old.serial == dataset.serial else old for old in self.datasets)
        return replace(self, datasets=tuple(datasets))

    def withdrawn(self, rank: int) -> Manifest:
        """Without the dataset of this rank. Later ones go stale; wholly dead segments go."""
        datasets = tuple(
            replace(dataset, stale=True) if dataset.rank > rank else dataset
            for dataset in self.datasets
            if dataset.rank != rank
        )
        live = {dataset.serial for dataset in datasets}
        segments = (s for s in self.segments if any(m.serial in live for m in s.members))
        return replace(self, datasets=datasets, segments=tuple(segments))

    def ingested(self, dataset: Dataset, segment: Segment) -> Manifest:
        """With a new ingest, in place of any earlier one of the same rank."""
        rest = self.withdrawn(dataset.rank).merged((), (segment,))
        datasets = sorted((*rest.datasets, dataset), key=lambda each: each.rank)
        return replace(rest, datasets=tuple(datasets), next_serial=dataset.serial + 1)

    def merged(self, old: tuple[Segment, ...], new: tuple[Segment, ...]) -> Manifest:
        """With some segments in place of others."""
        segments = [segment for segment in self.segments if segment not in old] + list(new)
        segments.sort(key=lambda segment: (segment.members[0].rank, segment.members[0].serial))
        return replace(self, segments=tuple(segments))


class _Version(Struct):
    format: int


class _Envelope(_Version):
    checksum: str
    manifest: msgspec.Raw


def encode(manifest: Manifest) -> bytes:
    """The bytes of the manifest file."""
    body = msgspec.json.encode(manifest)
    envelope = _Envelope(FORMAT_VERSION, xxhash.xxh3_128_hexdigest(body), msgspec.Raw(body))
    return msgspec.json.encode(envelope) + b"\n"


def decode(data: bytes, name: str) -> Manifest:
    """Parse and check the bytes of the manifest file called `name`."""
    try:
        _check_version(name, "format", msgspec.json.decode(data, type=_Version).format)
        envelope = msgspec.json.decode(data, type=_Envelope)
        if xxhash.xxh3_128_hexdigest(bytes(envelope.manifest)) != envelope.checksum:
            raise damaged(name, "its checksum does not match")
        manifest = msgspec.json.decode(envelope.manifest, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(name, str(error)) from None
    _check_version(name, "key scheme", manifest.key_scheme, KEY_SCHEME)
    return manifest


def damaged(name: object, cause: str) -> IndexDamagedError:
    """The error for a file of the index that is not what it should be."""
    return IndexDamagedError(f"{name} is damaged: {cause}; restore it from a backup")


def _check_version(name: str, what: str, found: int, known: int = FORMAT_VERSION) -> None:
    if found > known:
        raise IndexDamagedError(
            f"{name} has {what} version {found}, and this firstseen reads up to version {known}; "
            "upgrade firstseen"
        )
    if found < 1:
        raise damaged(name, f"there is no {what} version {found}")
