"""What operations give back. With `--json`, the command line prints these fields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import asdict

from firstseen.corpus import PassedOver
from firstseen.corpus.sources import FileRecord
from firstseen.methods.settings import Settings
from firstseen.store.datasets.places import Change
from firstseen.store.history import Event
from firstseen.store.manifest import Dataset

#: `unchanged` if the index already had this content; `screened` if nothing is remembered.
IngestOutcome = Literal["ingested", "replaced", "unchanged", "screened"]


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What became of a dataset's documents."""

    dataset: str
    documents: int
    kept: int
    #: Removals that the dataset alone would also have made.
    removed_within: int
    removed_cross: int
    counters: dict[str, int]
    #: UTF-8 bytes of the compared text. None for bare keys, and where format 1 has no record.
    text_bytes: int | None = None
    kept_text_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class IngestReport(Figures):
    """The result of `ingest` or `dedup`."""

    outcome: IngestOutcome
    #: How many removals have their match in each dataset, this one included.
    matches: dict[str, int] = field(default_factory=dict)
    #: Whether this ingest made the index.
    created: bool = False
    files: int = 0
    #: Files beside the inputs that are not corpus files.
    passed_over: int = 0
    #: The first thousand of those, the ones that look like data first.
    passed_over_files: tuple[PassedOver, ...] = ()
    #: The first thousand bad records that were skipped, each with its file, line and cause.
    skipped: tuple[str, ...] = ()
    output: str | None = None
    removals: str | None = None
    #: The page that `dedup` wrote, if it was asked to.
    report: str | None = None
    #: The datasets that wait for `refresh`.
    stale: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class KeysReport(IngestReport):
    """The result of `ingest_keys`."""

    #: A NumPy array with one flag per row of keys.
    keep: Any = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class WithdrawReport:
    """The result of `withdraw`."""

    dataset: str
    documents: int
    reclaimed_bytes: int
    purged_files: int
    #: Output files that were left: they have been edited, or are another dataset's sources.
    spared_files: tuple[str, ...]
    #: The output folder, if it was left as it is.
    output: str | None = None
    stale: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PrioritizeReport:
    """The result of `prioritize`."""

    dataset: str
    priority: int
    #: All datasets, as they are now ordered.
    order: tuple[str, ...]
    stale: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CompactReport:
    """The result of `compact`."""

    merges: int
    segments_before: int
    segments_after: int
    bytes_before: int
    bytes_after: int


@dataclass(frozen=True, kw_only=True)
class Refreshed(Figures):
    """One dataset under its new decisions. The `paragraph` method's changes count lines."""

    returned: int
    newly_removed: int
    #: The first of those.
    changes: tuple[Change, ...]
    rewritten_files: tuple[str, ...]
    #: Why the dataset stays stale, if it does.
    problems: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RefreshReport:
    """The result of `refresh`."""

    dry_run: bool
    datasets: tuple[Refreshed, ...]
    stale: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class VerifyReport:
    """The result of `verify`. Each problem names a damaged file, or one missing from an output."""

    ok: bool
    files: int
    bytes: int
    problems: tuple[str, ...]
    #: Outputs that are not on this machine, where the dataset's sources are not either.
    unseen_outputs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DatasetStatus(Figures):
    """A live dataset."""

    #: Counts up in the order of first commits.
    rank: int
    priority: int = 0
    source: str | None
    output: str | None
    removals: str | None
    protected: bool
    stale: bool
    unfinished: str | None


@dataclass(frozen=True, kw_only=True)
class SegmentStatus:
    """A segment. Its units are documents, or lines for the `paragraph` method."""

    file: str
    level: int
    datasets: tuple[str, ...]
    units: int
    #: Units of withdrawn datasets, whose space `compact` reclaims.
    dead_units: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Status:
    """The state of an index."""

    index: str
    format_version: int
    key_scheme: int
    settings: Settings
    documents: int
    kept: int
    bytes: int
    #: Of all files, ids and removals included. None while there are no documents.
    bytes_per_document: float | None
    stale: tuple[str, ...]
    datasets: tuple[DatasetStatus, ...]
    segments: tuple[SegmentStatus, ...]
    history: tuple[Event, ...]


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """The record of an attributes step, kept as `_artifact.json` beside its files."""

    schema_version: int
    firstseen_version: str
    key_scheme: int
    kind: str
    parameters: dict[str, Any]
    #: The inputs' common folder.
    source_key: str
    inputs: tuple[FileRecord, ...]
    #: One for each input, in the same order.
    outputs: tuple[FileRecord, ...]
    counters: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class AttributesReport(Artifact):
    """The result of `attributes`: the record, and whether the step had to run."""

    outcome: Literal["written", "unchanged"]
    output: str
    warnings: tuple[str, ...] = ()


def figures(dataset: Dataset) -> dict[str, Any]:
    """The fields of `Figures`."""
    return {"dataset": dataset.tag, **asdict(dataset.counts)}
