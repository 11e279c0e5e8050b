"""Staging and publishing a removal log, so that it never replaces another index's.

A log's bytes name only its tag. So a log that no manifest names is known by a *claim*, an empty
file. That lies in the index for an ingest that has not committed yet, and in the user's cache
folder for a run that commits nothing.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import xxhash

from firstseen import corpus
from firstseen.corpus.locations import entry_at
from firstseen.pipeline.output.guard import taken
from firstseen.pipeline.output.saving import publish_file
from firstseen.pipeline.request import Request
from firstseen.pipeline.run import Run
from firstseen.pipeline.throwaway import user_cache
from firstseen.runtime import disk
from firstseen.store import history
from firstseen.store.datasets import removal_log
from firstseen.store.folder import SCRATCH
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


def stage_log(run: Run, snapshot: Snapshot, dataset: Dataset) -> Path:
    """Write a dataset's removal log into the scratch folder."""
    return run.one("log", removal_log.write, snapshot, dataset, run.new_path("log"))


def stage_requested_log(
    run: Run, snapshot: Snapshot, request: Request, recorded: str | None = None
) -> Path | None:
    """Stage any log that a request asks for, unless a different one of another run is in its place.

    `recorded` is where the dataset under this tag has its log now.
    """
    if not (url := request.removals):
        return None
    staged = stage_log(run, snapshot, snapshot.manifest.require(request.tag))
    if entry_at(url) and not request.overwrite and not _index_claim(run, request).exists():
        own = [recorded, *history.logs_left_by(run.root, request.tag)]
        is_own = corpus.place_of(url) in {corpus.place_of(place) for place in own if place}
        digest = corpus.digest(url)
        if not (
            is_own or _user_claim(url, digest).exists() or digest == corpus.digest(str(staged))
        ):
            raise taken(url)
    return staged


def publish_log(run: Run, request: Request, staged: Path | None, *, commits: bool) -> None:
    """Claim a staged log, and put it in its place. After a commit, call `release_log`."""
    if not (staged and request.removals):
        return
    user_claim = _user_claim(request.removals, corpus.digest(str(staged)))
    if commits:
        disk.replace_file(_index_claim(run, request), b"", run.new_path("claim"))
        disk.sync(run.root)
    with suppress(OSError):  # Without it, replacing this log later needs --overwrite.
        if commits:
            user_claim.unlink()
        else:
            user_claim.parent.mkdir(parents=True, exist_ok=True)
            user_claim.touch()
    publish_file(staged, request.removals)


def release_log(run: Run, request: Request) -> None:
    """Delete the claim on a log that the manifest now names."""
    with suppress(OSError):
        disk.remove(_index_claim(run, request))


def _index_claim(run: Run, request: Request) -> Path:
    return run.root / SCRATCH / f"log-{_name_for(request.tag, request.removals)}"


def _user_claim(url: str, digest: str) -> Path:
    return user_cache() / "logs" / _name_for(corpus.place_of(url), digest)


def _name_for(*parts: str | None) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())
