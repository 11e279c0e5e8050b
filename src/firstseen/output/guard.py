"""Refusals that come before any work: results must not land on what something else needs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from firstseen import corpus
from firstseen.corpus import Listing
from firstseen.datasets import removal_log
from firstseen.errors import OutputError
from firstseen.store.manifest import Dataset


@dataclass(frozen=True)
class Neighbours:
    """What a run must not harm.

    Attributes:
        inputs: The input arguments, made absolute.
        datasets: The live datasets whose recorded files this run has no right to.
    """

    inputs: Sequence[str]
    listing: Listing
    index: Path | None = None
    datasets: Sequence[Dataset] = ()

    def check_output(self, url: str, log: str | None = None) -> None:
        """Refuse an output folder that holds, or lies in, something else of value."""
        _check_writable(url, is_folder=True)
        self._check_outside(url, "the output folder")
        for what, place in self._valuables(log):
            if lies_in(place, url):
                raise OutputError(
                    f"the output folder {url} would overwrite {what} ({place}); choose another"
                )

    def check_overwrite(self, url: str) -> None:
        """Refuse `--overwrite` for a folder that is surely named by mistake."""
        for what, place in [("the working", os.getcwd()), ("the home", os.path.expanduser("~"))]:
            if lies_in(place, url):
                raise OutputError(f"--overwrite would empty {what} folder; choose another output")

    def check_log(self, url: str, tag: str, overwrite: bool) -> None:
        """Refuse a place for the removal log, unless it is free or holds this dataset's log."""
        _check_writable(url, is_folder=False)
        self._check_outside(url, "the removal log")
        for what, place in self._valuables(None):
            if lies_in(place, url):
                raise OutputError(f"the removal log {url} would overwrite {what}; choose another")
        if not overwrite and not removal_log.is_free(url, tag):
            raise OutputError(f"{url} exists; choose another removal log, or give --overwrite")

    def _check_outside(self, url: str, name: str) -> None:
        holders = [
            ("the input, where a retry would take it for more input", i) for i in self.inputs
        ]
        holders += [("the index", str(self.index))] if self.index else []
        holders += [
            (f"the output of dataset {d.tag!r}", d.output) for d in self.datasets if d.output
        ]
        for what, place in holders:
            if lies_in(url, place):
                relation = "is the same as" if lies_in(place, url) else "is inside"
                raise OutputError(f"{name} {url} {relation} {what}; choose another place")

    def _valuables(self, log: str | None) -> Iterator[tuple[str, str]]:
        yield from (("an input", source.url) for source in self.listing.sources)
        places = [("the removal log", log), ("the index", self.index and str(self.index))]
        for dataset in self.datasets:
            places.append((f"the output of dataset {dataset.tag!r}", dataset.output))
            places.append((f"the sources of dataset {dataset.tag!r}", dataset.source_root))
            places.append((f"the removal log of dataset {dataset.tag!r}", dataset.removal_log))
        yield from ((what, place) for what, place in places if place)


def lies_in(url: str, folder: str) -> bool:
    """Whether `url` is `folder` or below it, as spelt or with links followed."""
    pairs = (url, folder), (real(url), real(folder))
    return any(f"{inner}/".startswith(f"{outer.rstrip('/')}/") for inner, outer in pairs)


def real(url: str) -> str:
    """A local path with links followed, or a URL as it is."""
    return os.path.realpath(url) if corpus.is_local(url) else url


def _check_writable(url: str, *, is_folder: bool) -> None:
    if not corpus.is_local(url):
        corpus.file_system(url, writing=True)
        return
    path = Path(url)
    if not is_folder and path.is_dir():
        raise OutputError(f"{url} is a folder; give a file name, such as removals.parquet")
    holder = next(p for p in ([path] if is_folder else []) + list(path.parents) if p.exists())
    if not holder.is_dir():
        raise OutputError(f"{holder} is a file, where a folder is needed; choose another place")
    if not os.access(holder, os.W_OK):
        raise OutputError(f"{holder} is not writable; choose another place")
