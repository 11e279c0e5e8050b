"""From files, folders and globs to a sorted list of input files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from firstseen.corpus.formats import FORMATS, format_named, format_of
from firstseen.corpus.locations import (
    Entry,
    absolute,
    children,
    entry_at,
    is_local,
    join,
    missing,
    split,
)
from firstseen.corpus.sources import Listing, Source
from firstseen.errors import InputError

_GLOB_SYNTAX = re.compile(r"[*?[]")
#: Folders in which Spark, Delta Lake and archivers keep files that only look like data.
_BOOKKEEPING_FOLDER = re.compile(
    r"_(temporary|delta_log|change_data|spark_metadata|metadata)|__MACOSX|__pycache__"
)
#: JSON files that describe a dataset.
_BOOKKEEPING_FILE = re.compile(
    r"(dataset_(infos?|dict)|state|(.*\.)?(metadata|manifest)|croissant|datapackage"
    r"|readme|checksums?|_.*)\.json",
    re.IGNORECASE,
)


def discover(inputs: Sequence[str | os.PathLike[str]]) -> Listing:
    """List the input files that some files, folders and globs name. Each must name at least one."""
    if not inputs or not all(map(os.fspath, inputs)):
        raise InputError("no input given; name a file, a folder or a glob")
    folders: list[str] = []
    found: dict[str, Entry] = {}
    passed_over: set[str] = set()
    for url in map(absolute, inputs):
        folder, entries = _expand(url, passed_over)
        folders.append(folder)
        found.update((entry.url, entry) for entry in entries)
    if not found:
        raise InputError(f"{absolute(inputs[0])}: no input files; the formats are {FORMATS}")
    root = _common_folder(folders)
    depth = len(split(root)[1])
    sources = [
        Source(entry.url, "/".join(split(entry.url)[1][depth:]), entry.size, entry.stamp)
        for entry in _once_each(list(found.values()))
    ]
    return Listing(root, tuple(sorted(sources, key=_order)), len(passed_over - found.keys()))


def _expand(url: str, passed_over: set[str]) -> tuple[str, list[Entry]]:
    """One argument's folder and its input files."""
    entry = entry_at(url)
    if entry and not entry.is_folder:
        top, names = split(url)
        parent = top + "/".join(names[:-1])
        # A shell expands `clean/*` to the marker too.
        if names[-1] == "_SUCCESS":
            passed_over.add(url)
            return parent, []
        format_of(url)
        return parent, [entry]
    folder, pattern = (url, []) if entry else _split_glob(url)
    passed: set[str] = set()
    entries = list(_walk(folder, pattern, {0}, frozenset(), passed))
    if not entries:
        others = f" ({len(passed)} passed over, such as {min(passed)})" if passed else ""
        problem = "no input file matches" if pattern else "no input files in this folder"
        raise InputError(f"{url}: {problem}{others}; the formats are {FORMATS}")
    passed_over |= passed
    return folder, entries


def _split_glob(url: str) -> tuple[str, list[str]]:
    """A glob's fixed folder and the pattern below it. A name that exists is never a pattern."""
    folder, names = split(url)
    for index, name in enumerate(names):
        if _GLOB_SYNTAX.search(name) and not entry_at(join(folder, name)):
            entry = entry_at(folder)
            if entry is None or not entry.is_folder:
                raise InputError(f"{url}: no input file matches, as there is no folder {folder}")
            return folder, names[index:]
        folder = join(folder, name)
    raise missing(url)


def _walk(
    folder: str, pattern: list[str], places: set[int], above: frozenset[str], passed: set[str]
) -> Iterator[Entry]:
    """The input files below `folder`.

    `places` are the indexes into `pattern` that the path so far can have reached. The index
    past its end is a match, and takes in everything below. `above` holds the folders entered.
    """
    real = _real(folder)
    if real in above:
        return
    places = _past_double_stars(pattern, places)
    for name, is_folder, entry in children(folder):
        url = join(folder, name)
        reached = _step(pattern, places, name)
        if not (reached if is_folder else len(pattern) in reached):
            continue
        if _is_bookkeeping(name, is_folder):
            reached = _step_by_name(pattern, places, name)
        if is_folder and reached:
            yield from _walk(url, pattern, reached, above | {real}, passed)
        elif len(pattern) in reached and format_named(name):
            entry = entry or entry_at(url)
            if entry is None:
                raise missing(url)
            yield entry
        else:
            passed.add(url)


def _past_double_stars(pattern: list[str], places: set[int]) -> set[int]:
    """Add the places that are reached when `**` stands for no folder at all."""
    places = set(places)
    for place, part in enumerate(pattern):
        if place in places and part == "**":
            places.add(place + 1)
    return places


def _step(pattern: list[str], places: set[int], name: str) -> set[int]:
    reached = set()
    for place in places:
        if place == len(pattern) or pattern[place] == "**":
            reached.add(place)
        elif name == pattern[place] or fnmatchcase(name, pattern[place]):
            reached.add(place + 1)
    return reached


def _step_by_name(pattern: list[str], places: set[int], name: str) -> set[int]:
    """Like `_step`, through those parts only that spell out the name or its leading dot."""
    spelt = {
        place
        for place, part in enumerate(pattern)
        if place in places and (part == name or part.startswith("."))
    }
    return _step(pattern, spelt, name)


def _is_bookkeeping(name: str, is_folder: bool) -> bool:
    known = _BOOKKEEPING_FOLDER if is_folder else _BOOKKEEPING_FILE
    return name.startswith(".") or bool(known.fullmatch(name))


def _real(url: str) -> str:
    return os.path.realpath(url) if is_local(url) else url


def _once_each(entries: list[Entry]) -> list[Entry]:
    """One name for each file that links give several: its own, or else the first."""
    chosen: dict[str, Entry] = {}
    for entry in sorted(entries):
        real = _real(entry.url)
        if real not in chosen or real == entry.url:
            chosen[real] = entry
    return list(chosen.values())


def _common_folder(folders: list[str]) -> str:
    tops, paths = zip(*map(split, folders), strict=True)
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    shared = [names[0] for names in levels]
    if len(set(tops)) > 1 or not (shared or is_local(folders[0])):
        raise InputError(
            f"{min(folders)} and {max(folders)} have no folder in common; "
            "the inputs of one run must be on one file system or in one bucket"
        )
    return str(tops[0] + "/".join(shared))


def _order(source: Source) -> bytes:
    try:
        source.url.encode()
    except UnicodeEncodeError:
        raise InputError(f"{source.url!r}: the name is not valid UTF-8; rename it") from None
    return source.path.encode()
