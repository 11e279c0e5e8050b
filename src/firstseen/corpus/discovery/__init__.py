"""From files, folders and globs to a sorted list of input files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from firstseen.corpus.discovery.choosing import chosen, refuse_logged_tables, split_ranks
from firstseen.corpus.formats import FORMATS, format_named
from firstseen.corpus.locations import (
    Child,
    absolute,
    children,
    entry_at,
    is_also_folder,
    is_local,
    join,
    missing,
    place_of,
    proper_names,
    reaching,
    readable,
    split,
)
from firstseen.corpus.reading import Reading
from firstseen.corpus.remote import hub
from firstseen.corpus.sources import (
    Entry,
    Listing,
    PassedOver,
    Source,
    is_bookkeeping,
    looks_like_data,
)
from firstseen.errors import InputError, SettingsError

_GLOB_SYNTAX = re.compile(r"[*?[]")


class _Found(NamedTuple):
    """An input file, and its url as the arguments spell it, from which it gets its path."""

    spelt: str
    entry: Entry


def discover(
    inputs: Sequence[str | os.PathLike[str]],
    excluding: Iterable[str | os.PathLike[str]] = (),
    *,
    order: str | None = None,
    reading: Reading | None = None,
) -> Listing:
    """List the input files that some files, folders and globs name. Each must name at least one.

    Args:
        excluding: Files and folders that no glob enters, unless it starts inside one.
        order: By default, evaluation splits come before the rest if there is a training split.
            `arguments` sorts files by the first argument that names them. Then, or with `paths`
            alone, they are sorted by path.
        reading: How they will be read. Its format and text columns tell data from other files.
    """
    if not inputs or not all(map(os.fspath, inputs)):
        raise InputError("no input given; name a file, a folder or a glob")
    if order not in (None, "paths", "arguments"):
        raise SettingsError(f"order must be paths or arguments, not {order!r}")
    hub.forget_branches()
    off_limits = [place_of(place) for place in excluding]
    arguments = [_Argument(absolute(each), off_limits, reading or Reading()) for each in inputs]
    if not any(argument.found for argument in arguments):
        raise InputError(f"{absolute(inputs[0])}: no input files; the formats are {FORMATS}")
    root = _common_folder([argument.folder for argument in arguments])
    depth = len(proper_names(split(root)[1]))
    ranks = {_source(file, depth): number for number, file in _once_each(arguments)}
    if order != "arguments":
        paths = [source.path for source in ranks]
        ranks = dict(zip(ranks, [0] * len(paths) if order else split_ranks(paths), strict=True))
    sources = tuple(sorted(ranks, key=lambda source: (ranks[source], source.path.encode())))
    _check_distinct(sources)

    read = {file.entry.url for argument in arguments for file in argument.found}
    passed = {file for argument in arguments for file in argument.passed if file.url not in read}
    excluded = {url for argument in arguments for url in argument.excluded}
    with reaching(root):
        return Listing(hub.pinned(root), sources, tuple(sorted(passed)), tuple(sorted(excluded)))


class _Argument:
    """What one file, folder or glob stands for.

    Attributes:
        folder: The folder that it names, or that holds the file, or where the glob starts.
    """

    def __init__(self, url: str, off_limits: list[str], reading: Reading) -> None:
        self._reading = reading
        self.found: list[_Found] = []
        self.passed: list[PassedOver] = []
        self.excluded: list[str] = []
        entry = entry_at(url)
        top, names = split(url)
        if entry and _stands_for_a_file(entry, reading.format):
            self.folder = top + "/".join(names[:-1])
            self._take_named(url, names[-1], entry)
            return

        self.folder, self._pattern = (url, []) if entry else _split_glob(url)
        start = place_of(self.folder)
        self._off_limits = [p for p in off_limits if self._pattern and not _lies_in(start, p)]
        # In an object store, `a//b` and `a/b` are two files that are spelt alike.
        self._files: list[tuple[str, Child]] = []
        self._candidates: list[str] = []
        self._folders: dict[str, list[Child]] = {}
        self._walk(self.folder, Child("", True, entry), _Glob(self._pattern), frozenset())
        refuse_logged_tables(self.folder, self._folders, self._candidates)
        self._choose()
        if not self.found:
            raise InputError(f"{url}: {self._why_none()}; the formats are {FORMATS}")

    def _take_named(self, url: str, name: str, entry: Entry) -> None:
        if name == "_SUCCESS":  # A shell expands `clean/*` to the marker too.
            self.passed.append(PassedOver(entry.url, entry.size, False))
        elif self._reading.format or format_named(name):
            self.found.append(_Found(url, readable(entry, url)))
        else:
            raise InputError(f"{url}: not a format that firstseen reads; the formats are {FORMATS}")

    def _choose(self) -> None:
        """Sort the files that the walk met into inputs and the rest."""
        stored_at = {url: c.entry.url if c.entry else url for url, c in self._files}
        inputs = chosen(self._candidates, stored_at, self._reading)
        for url, child in self._files:
            if url in inputs:
                self.found.append(_Found(url, readable(child.entry or entry_at(url), url)))
            else:
                self.passed.append(_passed_over(url, child))

    def _why_none(self) -> str:
        problem = "no input file matches" if self._pattern else "no input files in this folder"
        if self.excluded:
            problem += f" outside {min(self.excluded)}, where this run writes"
        if self.passed:
            example = min(self.passed, key=lambda file: (not file.looks_like_data, file.url))
            problem += f" ({len(self.passed)} passed over, such as {example.url})"
        return problem

    def _walk(self, url: str, folder: Child, glob: _Glob, above: frozenset[str]) -> None:
        """Take in the files below a folder. `above` holds the folders entered, against loops."""
        place = place_of(url)
        if place in above:
            return
        inside = folder.inside
        if inside is None:
            stored_at = folder.entry.url if folder.entry else url
            inside = children(stored_at, deep=glob.enters_every_folder)
        self._folders[url] = inside
        for child in inside:
            below, rest = join(url, child.name), glob.after(child.name)
            if not (rest.is_alive if child.is_folder else rest.is_match):
                continue
            if is_bookkeeping(child.name, child.is_folder):
                rest = glob.after(child.name, only_if_spelt=True)
            if self._is_off_limits(below):
                self.excluded.append(below)
            elif child.is_folder and rest.is_alive:
                self._walk(below, child, rest, above | {place})
            elif child.is_folder:
                self.passed.append(PassedOver(below, 0, False))
            else:
                self._files.append((below, child))
                if rest.is_match:
                    self._candidates.append(below)

    def _is_off_limits(self, url: str) -> bool:
        if not self._off_limits:
            return False
        place = place_of(url)
        return any(_lies_in(place, other) for other in self._off_limits)


def _stands_for_a_file(entry: Entry, format: str | None) -> bool:
    """Where an object and a prefix share a name, the object is meant only if it holds input."""
    if entry.is_folder:
        return False
    holds_input = entry.size > 0 and bool(format or format_named(split(entry.url)[1][-1]))
    return holds_input or not is_also_folder(entry.url)


def _lies_in(place: str, folder: str) -> bool:
    return place == folder or place.startswith(f"{folder.rstrip('/')}/")


def _passed_over(url: str, child: Child) -> PassedOver:
    if child.entry:
        url, size = child.entry.url, child.entry.size
    else:
        size = os.path.getsize(url) if os.path.exists(url) else 0  # A link may lead nowhere.
    return PassedOver(url, size, looks_like_data(child.name, size))


def _split_glob(url: str) -> tuple[str, list[str]]:
    """A glob's fixed folder and the pattern below it. A name that exists is never a pattern."""
    top, names = split(url)
    for index, name in enumerate(names):
        if _GLOB_SYNTAX.search(name) and not entry_at(top + "/".join(names[: index + 1])):
            folder = top + "/".join(names[:index]).rstrip("/")
            entry = entry_at(folder)
            if entry is None or not (entry.is_folder or is_also_folder(folder)):
                raise InputError(f"{url}: no input file matches, as there is no folder {folder}")
            return folder, proper_names(names[index:])
    raise missing(url)


def _once_each(arguments: list[_Argument]) -> list[tuple[int, _Found]]:
    """Each file with the number of the first argument that names it.

    Where links give a file several names, it keeps its own, or else the first.
    """
    names: dict[str, list[tuple[int, _Found]]] = {}
    for number, argument in enumerate(arguments):
        for file in argument.found:
            url = file.entry.url
            real = os.path.realpath(url) if is_local(url) else url
            names.setdefault(real, []).append((number, file))
    chosen = []
    for real, named in names.items():
        files = sorted(file for _, file in named)
        chosen.append((named[0][0], next((f for f in files if f.entry.url == real), files[0])))
    return chosen


def _common_folder(folders: list[str]) -> str:
    tops, paths = zip(*map(split, folders), strict=True)
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    shared = [names[0] for names in levels]
    if len(set(tops)) > 1 or not (shared or tops[0] in ("/", "memory://")):
        raise InputError(
            f"{min(folders)} and {max(folders)} have no folder in common; "
            "the inputs of one run must be on one file system or in one bucket"
        )
    return str(tops[0] + "/".join(shared).rstrip("/"))


def _source(file: _Found, root_depth: int) -> Source:
    url, names = file.entry.url, proper_names(split(file.spelt)[1])[root_depth:]
    try:
        url.encode()
    except UnicodeEncodeError:
        raise InputError(f"{url!r}: the name is not valid UTF-8; rename it") from None
    if ".." in names:
        raise InputError(f"{url}: with `..` in its name, it would leave an output; rename it")
    return Source(url, "/".join(names), file.entry.size, file.entry.stamp)


def _check_distinct(sources: Sequence[Source]) -> None:
    urls: dict[str, str] = {}
    for source in sources:
        if (other := urls.setdefault(source.path, source.url)) != source.url:
            raise InputError(
                f"{other} and {source.url} would both be {source.path} in an output; "
                "rename one, or read them in separate runs"
            )


class _Glob:
    """What is left to match of a pattern, after the names that led to some file or folder.

    Args:
        parts: The pattern, split at its slashes. With none, everything matches.
        reached: The indexes into `parts` that those names can have led to. The index past the end
            is a match, and takes in everything below.
    """

    def __init__(self, parts: Sequence[str], reached: Iterable[int] = (0,)) -> None:
        self._parts = parts
        self._reached = set(reached)

    @property
    def is_alive(self) -> bool:
        """Whether something below may match."""
        return bool(self._reached)

    @property
    def is_match(self) -> bool:
        """Whether the names so far are a match."""
        return len(self._parts) in self._reached

    @property
    def enters_every_folder(self) -> bool:
        """Whether something may match in any folder below, however deep."""
        return any(map(self._takes_any_names, self._reached))

    def after(self, name: str, *, only_if_spelt: bool = False) -> _Glob:
        """What is left after one more name.

        With `only_if_spelt`, a part must spell out the name or its leading dot.
        """
        reached = set()
        for index in self._past_double_stars():
            part = self._parts[index] if index < len(self._parts) else ""
            if only_if_spelt and part != name and not part.startswith("."):
                continue
            if self._takes_any_names(index):
                reached.add(index)
            elif name == part or fnmatchcase(name, part):
                reached.add(index + 1)
        return _Glob(self._parts, reached)

    def _takes_any_names(self, index: int) -> bool:
        return index == len(self._parts) or self._parts[index] == "**"

    def _past_double_stars(self) -> set[int]:
        """With the indexes that are reached when `**` stands for no folder at all."""
        reached = set(self._reached)
        for index, part in enumerate(self._parts):
            if index in reached and part == "**":
                reached.add(index + 1)
        return reached
