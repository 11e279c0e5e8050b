"""The guard: before any work, it refuses a destination that would harm something of value."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from pathlib import Path

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.locations import entry_at
from firstseen.errors import OutputError
from firstseen.pipeline.output.publishing import Output
from firstseen.store.datasets.records import load_sources
from firstseen.store.folder import MANIFEST, is_index, is_index_file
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

    def check_folder(self, output: Output, overwrite: bool) -> None:
        """Refuse an output folder that holds, or lies in, something else of value."""
        url, name = output.url, "the output folder"
        _check_writable(url)
        self._check_clear(url, name, self.own.output if self.own else None)
        if overwrite and (foreign := output.foreign_files()):
            _check_holds_no_index(output, foreign)
            self._check_holds_no_source(url, name)
            for what, place in ("working", os.getcwd()), ("home", os.path.expanduser("~")):
                if lies_in(place, url):
                    raise OutputError(
                        f"--overwrite would empty the {what} folder; choose another output"
                    )
        self.check_links(output)

    def check_file(self, url: str, name: str, *, may_replace: bool) -> None:
        """Refuse a place for a single file, which messages call `name`."""
        if corpus.is_local(url) and os.path.isdir(url):
            raise OutputError(f"{url} is a folder; give the name of a file")
        _check_writable(url.rpartition("/")[0] or "/")
        self._check_clear(url, name, self.own.removal_log if self.own else None)
        if entry_at(url):
            self._check_holds_no_source(url, name)
            if not may_replace:
                raise taken(url)

    def check_links(self, output: Output) -> None:
        """Refuse an output whose recorded files are now, by way of a link, someone's input."""
        if paths := self.inputs_among(output, through_links=True):
            url = corpus.join(output.url, min(paths))
            raise OutputError(f"{url} leads to an input, {corpus.place_of(url)}; remove the link")

    def inputs_among(self, output: Output, *, through_links: bool = False) -> set[str]:
        """Those of the owner's files that this run reads, or that a live dataset was read from."""
        urls = {file.path: corpus.join(output.url, file.path) for file in output.own_files()}
        places = {path: corpus.place_of(url) for path, url in urls.items()}
        if through_links:
            places = {path: place for path, place in places.items() if place != urls[path]}
        if not places:
            return set()
        inputs = {source.url for source in self.sources} | {
            url for _, url in self._recorded_sources()
        }
        if through_links:  # An input that was named by this very path is an output made input.
            inputs -= set(urls.values())
        taken_places = set(map(corpus.place_of, inputs))
        return {path for path, place in places.items() if place in taken_places}

    def outputs(self) -> list[str]:
        """The output folders of the index's datasets."""
        return [dataset.output for dataset in self._datasets() if dataset.output]

    def _check_clear(self, url: str, name: str, recorded: str | None) -> None:
        """`recorded` is where the run's own dataset has put the same thing before."""
        folders = [("the index", str(self.index.root))] if self.index else []
        others = [("an input", source.url) for source in self.sources]
        is_again = recorded and corpus.place_of(recorded) == corpus.place_of(url)
        for dataset in self._datasets():
            if dataset.output and not (is_again and dataset.output == recorded):
                folders.append((f"the output of dataset {dataset.tag!r}", dataset.output))
            if dataset.source_root and dataset != self.own:
                others.append((f"the sources of dataset {dataset.tag!r}", dataset.source_root))
            if dataset.removal_log and dataset != self.own:
                others.append((f"the removal log of dataset {dataset.tag!r}", dataset.removal_log))
        inputs = [("the input, where a retry would take it for more input", i) for i in self.inputs]
        places = _Places()
        for what, place in [*inputs, *folders, *_indexes_around(url)]:
            if places.lies_in(url, place):
                relation = "is the same as" if lies_in(place, url) else "is inside"
                raise OutputError(f"{name} {url} {relation} {what}; choose another place")
        for what, place in [*others, *folders]:
            places.check_outside(url, name, what, place)

    def _check_holds_no_source(self, url: str, name: str) -> None:
        """This looks at every recorded source, so it is only for a place that is not empty."""
        places = _Places()
        for tag, source in self._recorded_sources():
            places.check_outside(url, name, f"an input of dataset {tag!r}", source)

    def _recorded_sources(self) -> Iterator[tuple[str, str]]:
        for dataset in self._datasets():
            if self.index and dataset.source_root:
                for file in load_sources(self.index, dataset).files:
                    yield dataset.tag, corpus.join(dataset.source_root, file.path)

    def _datasets(self) -> Sequence[Dataset]:
        return self.index.manifest.datasets if self.index else ()


def check_results(
    guard: Guard,
    output: Output | None,
    side_files: Mapping[str, tuple[str, bool]],
    excluded: Sequence[str],
    overwrite: bool,
    may_be_repeat: bool = False,
) -> None:
    """Have the guard look at each place that a run would write to.

    Args:
        side_files: By keyword, each one's url and whether it holds nothing but the run's own file.
        excluded: The results that a glob among the inputs has reached, and left out.
        may_be_repeat: A side file may hold just what the run will write, so it passes for now.
    """
    places = {f"--{kind}": url for kind, (url, _) in side_files.items()}
    if output:
        guard.check_folder(output, overwrite)
        places["the output folder"] = output.url
        for read in guard.inputs:
            _Places().check_outside(output.url, "the output folder", "an input", read)
    for (name, url), (other_name, other) in permutations(places.items(), 2):
        if lies_in(other, url):
            raise OutputError(f"{name} {url} and {other_name} overlap; give each its own place")
    for url in excluded:
        # What a glob has left out must be this run's own. Anything else may be meant as input.
        if output and lies_in(url, output.url):
            is_own = not output.foreign_files()
        else:
            is_own = all(is_free for place, is_free in side_files.values() if lies_in(url, place))
        if not is_own:
            raise OutputError(
                f"{url} is among the inputs, and would be overwritten; choose another"
            )
    for kind, (url, is_free) in side_files.items():
        guard.check_file(url, f"--{kind}", may_replace=overwrite or is_free or may_be_repeat)


def taken(url: str) -> OutputError:
    """The error for a file that only `--overwrite` may replace."""
    return OutputError(f"{url} exists; choose another name, or give --overwrite")


def lies_in(url: str, folder: str) -> bool:
    """Whether `url` is `folder` or below it, as spelt or with links followed."""
    return _Places().lies_in(url, folder)


class _Places:
    """Compares places. Thousands of them share a few folders, so each is looked at only once."""

    def __init__(self) -> None:
        self._links_to, self._place_of = cache(self._find_links), cache(self._find_place)

    def lies_in(self, url: str, folder: str) -> bool:
        return _is_below(url, folder) or _is_below(self._place_of(url), self._place_of(folder))

    def check_outside(self, url: str, name: str, what: str, place: str) -> None:
        """Refuse a destination that holds a place, or a link without which it would be cut off."""
        for step in (place, *map(os.path.dirname, self._links_to(place))):
            if self.lies_in(step, url):
                raise OutputError(f"{name} {url} would overwrite {what} ({place}); choose another")

    def _find_place(self, url: str) -> str:
        is_tidy = url.startswith("/") and not url.startswith("//") and url == os.path.normpath(url)
        return url if is_tidy and not self._links_to(url) else corpus.place_of(url)

    def _find_links(self, place: str) -> tuple[str, ...]:
        """The links among a local place and the folders above it."""
        if not place or not corpus.is_local(place):
            return ()
        above = self._links_to(place.rpartition("/")[0])
        return (*above, place) if os.path.islink(place) else above


def _is_below(url: str, folder: str) -> bool:
    return f"{url}/".startswith(f"{folder.rstrip('/')}/")


def _indexes_around(url: str) -> Iterator[tuple[str, str]]:
    """Any index, this run's or not, that a place lies in."""
    if corpus.is_local(url):
        place = Path(corpus.place_of(url))
        yield from ((f"the index at {p}", str(p)) for p in (place, *place.parents) if is_index(p))


def _check_holds_no_index(output: Output, paths: Sequence[str]) -> None:
    for path in paths:
        url = corpus.join(output.url, path)
        is_manifest = path.rpartition("/")[2] == MANIFEST and corpus.is_local(url)
        if is_index_file(path) or (is_manifest and is_index(Path(url).parent)):
            raise OutputError(
                f"--overwrite would delete an index ({url}); choose another output, or delete "
                "the index yourself"
            )


def _check_writable(folder: str) -> None:
    if not corpus.is_local(folder):
        corpus.file_system(folder, writing=True)
        return
    holder = next(path for path in (Path(folder), *Path(folder).parents) if path.exists())
    if not holder.is_dir():
        raise OutputError(f"{holder} is a file, where a folder is needed; choose another place")
    if not os.access(holder, os.W_OK):
        raise OutputError(f"{holder} is not writable; choose another place")
