"""The guard: before any work, it refuses a destination that would harm something of value."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.locations import entry_at
from firstseen.datasets.records import load_sources
from firstseen.errors import OutputError
from firstseen.output.publishing import Output
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


@dataclass(frozen=True)
class Guard:
    """What one run must not harm. No flag lifts these refusals.

    Attributes:
        inputs: The input arguments, made absolute.
        sources: The files that those name.
        own: The dataset of the `index` whose recorded output and log this run may write again.
    """

    inputs: Sequence[str] = ()
    sources: Sequence[Source] = ()
    index: Snapshot | None = None
    own: Dataset | None = None

    def check_folder(self, output: Output, overwrite: bool, log: str | None = None) -> None:
        """Refuse an output folder that holds, or lies in, something else of value."""
        url = output.url
        _check_writable(url)
        self._check_clear(url, "the output folder", self.own.output if self.own else None)
        if log and lies_in(log, url):
            raise OutputError(
                f"the output folder {url} would overwrite the removal log ({log}); choose another"
            )
        if overwrite and output.foreign_files():
            self._check_holds_no_source(url, "the output folder")
            for what, place in ("working", os.getcwd()), ("home", os.path.expanduser("~")):
                if lies_in(place, url):
                    raise OutputError(
                        f"--overwrite would empty the {what} folder; choose another output"
                    )

    def check_file(self, url: str, name: str, *, may_replace: bool) -> None:
        """Refuse a place for a single file, which messages call `name`."""
        if corpus.is_local(url) and os.path.isdir(url):
            raise OutputError(f"{url} is a folder; give the name of a file")
        _check_writable(url.rpartition("/")[0] or "/")
        self._check_clear(url, name, self.own.removal_log if self.own else None)
        if entry_at(url):
            self._check_holds_no_source(url, name)
            if not may_replace:
                raise OutputError(f"{url} exists; choose another name, or give --overwrite")

    def _check_clear(self, url: str, name: str, recorded: str | None) -> None:
        """`recorded` is where the run's own dataset has put the same thing before."""
        is_again = recorded and corpus.place_of(recorded) == corpus.place_of(url)
        folders = [
            ("the input, where a retry would take it for more input", i) for i in self.inputs
        ]
        for what, place in [*folders, *self._folders(recorded if is_again else None)]:
            if lies_in(url, place):
                relation = "is the same as" if lies_in(place, url) else "is inside"
                raise OutputError(f"{name} {url} {relation} {what}; choose another place")
        valuables = [("an input", source.url) for source in self.sources]
        for what, place in [*valuables, *self._folders(recorded if is_again else None)]:
            _check_outside(url, name, what, place)
        for dataset in self._datasets():
            if dataset != self.own:
                _check_outside(
                    url, name, f"the sources of dataset {dataset.tag!r}", dataset.source_root
                )
                _check_outside(
                    url, name, f"the removal log of dataset {dataset.tag!r}", dataset.removal_log
                )

    def _check_holds_no_source(self, url: str, name: str) -> None:
        """This looks at every recorded source, so it is only for a place that is not empty."""
        for dataset in self._datasets():
            assert self.index
            for file in load_sources(self.index, dataset).files:
                source = corpus.join(dataset.source_root or "", file.path)
                _check_outside(url, name, f"an input of dataset {dataset.tag!r}", source)

    def _folders(self, excepted: str | None) -> Iterator[tuple[str, str]]:
        if self.index:
            yield "the index", str(self.index.root)
        for dataset in self._datasets():
            if dataset.output and dataset.output != excepted:
                yield f"the output of dataset {dataset.tag!r}", dataset.output

    def _datasets(self) -> Sequence[Dataset]:
        return self.index.manifest.datasets if self.index else ()


def lies_in(url: str, folder: str) -> bool:
    """Whether `url` is `folder` or below it, as spelt or with links followed."""
    pairs = (url, folder), (corpus.place_of(url), corpus.place_of(folder))
    return any(f"{inner}/".startswith(f"{outer.rstrip('/')}/") for inner, outer in pairs)


def _check_outside(url: str, name: str, what: str, place: str | None) -> None:
    if place and lies_in(place, url):
        raise OutputError(f"{name} {url} would overwrite {what} ({place}); choose another")


def _check_writable(folder: str) -> None:
    if not corpus.is_local(folder):
        corpus.file_system(folder, writing=True)
        return
    holder = next(path for path in (Path(folder), *Path(folder).parents) if path.exists())
    if not holder.is_dir():
        raise OutputError(f"{holder} is a file, where a folder is needed; choose another place")
    if not os.access(holder, os.W_OK):
        raise OutputError(f"{holder} is not writable; choose another place")
