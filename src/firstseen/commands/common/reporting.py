"""The report at the end of an ingest, with warnings of results that users should not miss."""

from __future__ import annotations

import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np

from firstseen.commands.reports import IngestOutcome, IngestReport, figures
from firstseen.corpus import Listing
from firstseen.corpus.formats import FORMATS
from firstseen.methods import method_of
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.indexing.decide import matches_of
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.runtime.phrases import size
from firstseen.store.datasets.decisions import Decisions, follow
from firstseen.store.datasets.records import LISTED_PROBLEMS, load_sources
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.snapshot import Snapshot

#: Shares say little about a handful of documents.
_LEAST_REMOVALS = 10
_LARGE_CLUSTER_SHARE = 0.1
_SAMPLED_REMOVALS = 4096
_LONGEST_CHAIN = 64
#: A warning names so many files.
_NAMED = 5


def report_on(
    run: Run, snapshot: Snapshot, request: Request, release: Release, outcome: IngestOutcome
) -> IngestReport:
    """The report on the dataset that a request gave."""
    manifest, dataset = snapshot.manifest, snapshot.manifest.require(request.tag)
    listing = release.listing
    passed_over = sorted(listing.passed_over, key=lambda file: not file.looks_like_data)
    index = None if outcome == "screened" else snapshot.root
    return IngestReport(
        **figures(dataset),
        outcome=outcome,
        matches=matches_of(run, snapshot, dataset),
        files=len(listing.sources),
        passed_over=len(listing.passed_over),
        passed_over_files=tuple(passed_over[:LISTED_PROBLEMS]),
        skipped=load_sources(snapshot, dataset).problems,
        output=request.output,
        removals=request.removals,
        stale=manifest.stale_tags(),
        warnings=(
            *about_listing(listing),
            *about_release(run, snapshot, dataset, index),
            *_about_columns(snapshot, dataset),
            *about_staleness(manifest),
        ),
    )


def about_listing(listing: Listing) -> list[str]:
    """Warn of files that look like data and were not read."""
    missed = [
        f"{file.url} ({size(file.size)})" for file in listing.passed_over if file.looks_like_data
    ]
    if not missed:
        return []
    advice = f"name such a file to have it read; the formats are {FORMATS}"
    return [f"passed over what looks like data: {_some(missed)}; {advice}"]


def about_release(run: Run, snapshot: Snapshot, dataset: Dataset, index: Path | None) -> list[str]:
    """Warn of files whose texts are all empty, and of a dataset that loses much."""
    warnings = []
    if dataset.counts.counters["input/documents_without_text"] and (
        paths := run.one("decide", _files_without_text, snapshot, dataset)
    ):
        warnings.append(
            f"no record has text in {_some(paths)}, so all of those are kept; leave such files out "
            "of the inputs, or name their text with --text-column"
        )
    return warnings + _about_losses(run, snapshot, dataset, index)


def _files_without_text(snapshot: Snapshot, dataset: Dataset) -> list[str]:
    sources, sizes = load_sources(snapshot, dataset), Decisions(snapshot, dataset).text_bytes
    if sizes is None:
        return []
    spans = zip(sources.files, pairwise(sources.first_rows()), strict=True)
    return [file.path for file, (first, end) in spans if first < end and not sizes[first:end].any()]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _about_columns(snapshot: Snapshot, dataset: Dataset) -> list[str]:
    """Warn if a dataset's text came from other columns than that of the index's oldest one."""
    oldest = min(snapshot.manifest.datasets, key=lambda each: each.rank)
    own, first = (load_sources(snapshot, each).reading.text_columns for each in (dataset, oldest))
    if own == first:
        return []
    return [
        f"dataset {dataset.tag!r} was compared by {', '.join(own)}, but {oldest.tag!r} by "
        f"{', '.join(first)}; if those do not hold the same thing, ingest it again with "
        "--text-column and --replace"
    ]


def _about_losses(run: Run, snapshot: Snapshot, dataset: Dataset, index: Path | None) -> list[str]:
    """Warn if most of a dataset was removed, or much of it falls in one cluster.

    `index` is where the dataset can be looked at afterwards, if anywhere.
    """
    counts, causes = dataset.counts, []
    removed = counts.documents - counts.kept
    if removed >= _LEAST_REMOVALS and 2 * removed > counts.documents:
        causes.append(f"{removed / counts.documents:.0%} of its documents were removed")
    removals = Decisions(snapshot, dataset).removed.size
    could_be_large = removals >= max(_LEAST_REMOVALS, _LARGE_CLUSTER_SHARE * dataset.units)
    share = run.one("clusters", _largest_cluster_share, snapshot, dataset) if could_be_large else 0
    if share >= _LARGE_CLUSTER_SHARE:
        unit = method_of(snapshot.settings).units.noun
        causes.append(f"one cluster holds about {share:.0%} of its {unit}s")
    if not causes:
        return []
    remedy = "the log that --removals writes names each match"
    if index:
        command = ["firstseen", "clusters", "--index", str(index), "--dataset", dataset.tag]
        remedy = f"to see why, run: {shlex.join(command)}"
    return [f"dataset {dataset.tag!r}: {', and '.join(causes)}; {remedy}"]


def about_staleness(manifest: Manifest) -> list[str]:
    """Warn while some dataset's output follows a history that has changed."""
    if not (stale := manifest.stale_tags()):
        return []
    return [
        f"stale datasets: {', '.join(map(repr, stale))}; text that they hold may be in no output, "
        "or in two, until you run `firstseen refresh`"
    ]


def _largest_cluster_share(snapshot: Snapshot, dataset: Dataset) -> float:
    """Estimated from evenly spaced removals, so that the cost does not grow with the dataset."""
    matches = Decisions(snapshot, dataset).removals["match"]
    roots = matches[:: -(-matches.size // _SAMPLED_REMOVALS)]
    for _ in range(_LONGEST_CHAIN):
        roots, before = follow(snapshot, roots), roots
        if np.array_equal(roots, before):
            break
    largest = np.unique(roots, return_counts=True)[1].max() * matches.size / roots.size
    return float(largest / dataset.units) if largest >= _LEAST_REMOVALS else 0.0
