"""The experiment of PUFFER's paper: equal releases through the index stage, in one process.

A fifth of the documents are repeats. A release's time covers sorting, screening, the synced commit
and any merges, but not making its keys, which are no part of the measured memory either. At the
end, one more release is screened as a dry run, before and after `compact --full`. A dry run also
sorts the release, so its time against the empty index is given too.

Each experiment has a results file of its own, which is saved after every release.
"""

from __future__ import annotations

import multiprocessing
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import stream
from benchmarks.harness import Bench, Row, log, require, require_linux, timed
from benchmarks.watch import peak_anonymous_bytes
from firstseen import FirstseenError, Index, Settings

#: Documents by bands. Sixteen bands of a billion documents would take 132 GB.
EXPERIMENTS = {2: 1_000_000_000, 16: 200_000_000}
RELEASES = 40
#: For the estimate of disk space: a stored posting, one being sorted, and a document's removals.
POSTING_BYTES, SPILL_BYTES, REMOVAL_BYTES = 8.5, 24, 5

#: Calls a function in the measured process. Gives its result, and the peak MB meanwhile.
Measure = Callable[..., tuple[Any, float]]


def run(bench: Bench) -> None:
    """Run the experiment that the options describe, or else both usual ones."""
    require_linux("anonymous memory")
    releases = bench.releases or bench.size(RELEASES, 6)
    plans = {}
    for bands in [bench.bands or 16] if bench.bands or bench.documents else EXPERIMENTS:
        usual = EXPERIMENTS.get(bands, EXPERIMENTS[16] * 16 // bands)
        documents = bench.documents or bench.size(usual, usual // 2000)
        if documents < releases:
            raise FirstseenError(f"{releases} releases need at least as many --documents")
        plans[bands] = documents // releases
        _check_disk(bench, releases, plans[bands], bands)
    rows = [_experiment(bench, releases, each, bands) for bands, each in plans.items()]
    turned = [{"": name, **{f"{r['Bands']} bands": r[name] for r in rows}} for name in rows[0]]
    bench.report("scale", "The index stage at scale", [r for r in turned if r[""] != "Bands"])


def _check_disk(bench: Bench, releases: int, each: int, bands: int) -> None:
    # A full compaction holds the old segments and the new one at once.
    per_document = bands * (2 * POSTING_BYTES + SPILL_BYTES / releases) + REMOVAL_BYTES
    with bench.scratch() as folder:
        needed, free = per_document * releases * each, shutil.disk_usage(folder).free
    if needed > 0.95 * free:
        raise FirstseenError(
            f"{releases * each:,} documents at {bands} bands need {needed / 1e9:,.0f} GB and "
            f"{bench.data} has {free / 1e9:,.0f} GB free; choose another --data, or give "
            f"--bands {bands} --documents {int(0.9 * free / per_document)}"
        )


def _experiment(bench: Bench, releases: int, each: int, bands: int) -> Row:
    context = multiprocessing.get_context("spawn")
    with bench.scratch() as folder, ProcessPoolExecutor(1, context) as process:
        pid = process.submit(os.getpid).result()

        def measure(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
            call = process.submit(function, *arguments)
            peak = peak_anonymous_bytes(pid, call.done)
            return call.result(), peak / 1e6

        measure(_warm_up, folder / "warm-up", bands)
        index = Index.create(folder / "index", Settings.for_keys(bands))
        return _grow_and_compact(bench, measure, index, releases, each)


def _grow_and_compact(
    bench: Bench, measure: Measure, index: Index, releases: int, each: int
) -> Row:
    bands, documents = index.settings.bands, releases * each
    name, title = f"scale-{bands}-bands", f"Releases of {each:,} documents at {bands} bands"

    def dry_run(start: int) -> float:
        return median(
            measure(_ingest, index, start, each, True)[0] for _ in range(bench.repeats(3))
        )

    unopposed, rows = dry_run(0), []
    for number in range(releases):
        seconds, peak = measure(_ingest, index, number * each, each, False)
        rows.append({"Release": number + 1, "Seconds": seconds, "Peak MB": peak, **_state(index)})
        bench.save("releases", title, rows, name)
        log(f"{title}: {number + 1} of {releases} in {seconds:.1f} s, {peak:.0f} MB")

    times = [row["Seconds"] for row in rows]
    summary = {
        "Bands": bands,
        **_state(index),
        "Releases": releases,
        "Seconds in all": sum(times),
        "Documents/s": documents / sum(times),
        "Seconds per release, median": median(times),
        "Seconds per release, longest": max(times),
        "Peak anonymous MB": max(row["Peak MB"] for row in rows),
        "Dry run against the empty index, seconds": unopposed,
        "Dry run before `compact --full`, seconds": dry_run(documents),
    }
    bench.save("summary", title, [summary], name)
    seconds, peak = measure(_compact, index)
    summary |= {
        "Dry run after it, seconds": dry_run(documents),
        "`compact --full`, seconds": seconds,
        "`compact --full`, peak anonymous MB": peak,
    }
    bench.save("summary", title, [summary], name)
    return summary


def _state(index: Index) -> Row:
    status = index.status()
    merged = sum(event.figures["units"] for event in status.history if event.operation == "merge")
    return {
        "Documents": status.documents,
        "Segments": len(status.segments),
        "Bytes per document, postings": sum(s.bytes for s in status.segments) / status.documents,
        "Bytes per document, all": status.bytes / status.documents,
        "Segment writes per key": 1 + merged / status.documents,
    }


def _warm_up(path: Path, bands: int) -> None:
    stream.indexed(path, 600, 6, bands)


def _ingest(index: Index, start: int, count: int, dry_run: bool) -> float:
    keys = stream.keys(start, count, index.settings.bands)
    seconds, report = timed(index.ingest_keys, keys, str(start), dry_run=dry_run)
    require(np.array_equal(report.keep, stream.is_new(start, count)), "just new documents stay")
    return seconds


def _compact(index: Index) -> float:
    return timed(index.compact, full=True)[0]
