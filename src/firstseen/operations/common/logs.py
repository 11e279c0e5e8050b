"""Staging a removal log, and making sure that it replaces no other."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import xxhash

from firstseen import corpus, disk
from firstseen.datasets import removal_log
from firstseen.operations.common.request import Request
from firstseen.output.logs import check_log_replaceable
from firstseen.stages.run import Run
from firstseen.store.folder import SCRATCH
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


def stage_log(run: Run, snapshot: Snapshot, dataset: Dataset, is_preview: bool = False) -> Path:
    """Write a dataset's removal log into the scratch folder."""
    return run.one("log", removal_log.write, snapshot, dataset, run.new_path("log"), is_preview)


def stage_requested_log(
    run: Run, snapshot: Snapshot, request: Request, recorded: str | None = None
) -> Path | None:
    """Stage any log that a request asks for, unless another run's is in its place.

    `recorded` is where the dataset under this tag has its log now.
    """
    if not (url := request.removals):
        return None
    staged = stage_log(run, snapshot, snapshot.manifest.require(request.tag), request.dry_run)
    is_own = recorded and corpus.place_of(recorded) == corpus.place_of(url)
    if not (request.overwrite or is_own or _claim_of(run, request).exists()):
        check_log_replaceable(staged, url)
    return staged


def claim_log(run: Run, request: Request) -> None:
    """Note in the index that a log is being published, for a retry to know it for its own."""
    if request.removals and not request.dry_run:
        claim = _claim_of(run, request)
        disk.replace_file(claim, b"", run.new_path("claim"))
        disk.sync(run.root)


def release_log(run: Run, request: Request) -> None:
    """Delete that note, once the manifest names the log."""
    with suppress(OSError):
        disk.remove(_claim_of(run, request))


def _claim_of(run: Run, request: Request) -> Path:
    name = xxhash.xxh3_128_hexdigest(ascii((request.tag, request.removals)).encode())
    return run.root / SCRATCH / f"log-{name}"
