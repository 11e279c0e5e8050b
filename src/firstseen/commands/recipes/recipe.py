"""A recipe, and how it is read from a TOML file. Every mistake names its key."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import msgspec
from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.decontamination.job import Benchmark, benchmarks_of
from firstseen.commands.filtering.api import Block
from firstseen.corpus import Reading
from firstseen.corpus.reading import FileOptions
from firstseen.corpus.remote.secrets import public
from firstseen.errors import InputError, SettingsError, check_whole
from firstseen.methods.leaks.rule import Rule
from firstseen.methods.settings import Overrides, Settings, check_indexable
from firstseen.pipeline.request import location
from firstseen.store.folder import local_path

#: What the funnel and the log call a dataset as it came, in place of a step's name.
RAW = "raw"

_NAMES = str | list[str]
_TABLES = list[dict[str, Any]]
#: The keys of each kind of table, with their types.
_TOP = {
    "output": str,
    "work": str,
    "tokenizer": str,
    "breakdown": str,
    "annotate": bool,
    "datasets": _TABLES,
    "steps": _TABLES,
}
_DATASET = {
    "tag": str,
    "inputs": _NAMES,
    "text_column": _NAMES,
    "id_column": str,
    "keep_by": _NAMES,
    "on_error": str,
    **get_type_hints(FileOptions),
}
_ANY_STEP = {"name": str, "datasets": _NAMES, "text_column": _NAMES}
_STEPS = {
    "filter": {"filter": dict[str, Any]},
    "decontaminate": {"decontaminate": dict[str, str], **get_type_hints(Rule)},
    "method": {"preset": str, **get_type_hints(Overrides)},
}
_FILTER = {
    "block": dict[str, _NAMES],
    "block_urls": dict[str, _NAMES],
    "block_domains": dict[str, _NAMES],
    "block_texts": _NAMES,
    "min_chars": int,
}
_LISTS = {
    "block": "values",
    "block_urls": "urls",
    "block_domains": "domains",
    "block_texts": "texts",
}
#: A tag names folders. Listings pass over those that start with a dot.
_TAG = re.compile(r"[^./\\][^/\\]{0,99}")


class Entry(NamedTuple):
    """A dataset, as the recipe lists it. Locations are absolute."""

    tag: str
    inputs: tuple[str, ...]
    reading: Reading
    #: Whether it has the key `text_column`.
    names_text: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """What every kind of step has.

    Attributes:
        number: Its place in the file, from 1.
        tags: The datasets that it applies to.
        text_columns: Read in place of the datasets' own.
        options: Its own keys, as the file has them.
    """

    number: int
    name: str
    tags: frozenset[str]
    text_columns: tuple[str, ...] | None
    options: dict[str, Any]

    def reading_of(self, entry: Entry) -> Reading:
        return replace(entry.reading, text_columns=self.text_columns or entry.reading.text_columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class IndexStep(Step):
    """A step that removes copies, with an index of its own."""

    settings: Settings


@dataclass(frozen=True, kw_only=True, eq=False)
class DecontaminationStep(Step):
    """A step that removes documents which hold a benchmark's item."""

    benchmarks: tuple[Benchmark, ...]
    rule: Rule


@dataclass(frozen=True, kw_only=True, eq=False)
class FilterStep(Step):
    """A step that removes what lists name."""

    blocks: tuple[Block, ...]
    min_chars: int


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Datasets in order, and steps in the order that they run.

    Attributes:
        tokenizer: A file, or a name at Hugging Face.
    """

    path: Path
    output: str
    work: Path
    entries: tuple[Entry, ...]
    steps: tuple[Step, ...]
    tokenizer: Path | str | None
    breakdown: str | None
    annotate: bool

    def output_of(self, tag: str) -> str:
        return corpus.join(self.output, tag)

    def folder_of(self, number: int) -> Path:
        """A step's part of the work folder."""
        return self.work / f"step-{number}"


def read_recipe(given: str | os.PathLike[str]) -> Recipe:
    """Read a recipe, and check all that needs no look at other files."""
    path = local_path(given, "the recipe")
    try:
        top = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: the recipe cannot be read: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}") from None
    with _in(str(path)):
        _check_keys(top, _TOP, required=("output", "datasets", "steps"))
        entries: dict[str, Entry] = {}
        for number, table in enumerate(top["datasets"], 1):
            with _in(f"dataset {number}"):
                entry = _entry(path, table)
                # Some file systems take `Wiki` and `wiki` for one folder.
                if entries.setdefault(entry.tag.casefold(), entry) is not entry:
                    raise SettingsError(f"an earlier dataset has the tag {entry.tag!r} too")
        tags, steps = [entry.tag for entry in entries.values()], list[Step]()
        named = [table["name"] for table in top["steps"] if "name" in table]
        for number, table in enumerate(top["steps"], 1):
            with _in(f"step {number}"):
                taken = [RAW, *named, *(step.name for step in steps)]
                steps.append(_step(path, table, number, tags, taken))
        return Recipe(
            path=path,
            output=_located(path, top["output"]),
            work=local_path(_located(path, top.get("work", "work")), "work"),
            entries=tuple(entries.values()),
            # A step that removes for content goes first. After a step that removes copies, it
            # could take the only one that is left, or miss a leak that a cut has broken up.
            steps=tuple(sorted(steps, key=lambda step: isinstance(step, IndexStep))),
            tokenizer=_tokenizer(path, top["tokenizer"]) if "tokenizer" in top else None,
            breakdown=top.get("breakdown"),
            annotate=top.get("annotate", False),
        )


def _entry(recipe: Path, table: dict[str, Any]) -> Entry:
    _check_keys(table, _DATASET, required=("tag", "inputs"))
    options = dict(table)
    tag, inputs = options.pop("tag"), options.pop("inputs")
    if not (_TAG.fullmatch(tag) and tag.isprintable()):
        raise SettingsError(
            f"tag {tag!r} cannot name a folder; give up to 100 characters, with no slash and no "
            "dot at the start"
        )
    located = tuple(_located(recipe, each) for each in _listed(inputs))
    return Entry(tag, located, Reading.parse(**options), "text_column" in table)


def _step(
    recipe: Path, table: dict[str, Any], number: int, tags: list[str], taken_names: list[str]
) -> Step:
    kind = next((kind for kind in _STEPS if kind in table), "method")
    # Against every kind first, so that a misspelt `decontaminate` gets the right hint.
    _check_keys(
        table, {key: t for keys in (_ANY_STEP, *_STEPS.values()) for key, t in keys.items()}
    )
    options = {key: value for key, value in table.items() if key not in _ANY_STEP}
    for key in options:
        if key not in _STEPS[kind]:
            relation = "cannot be in one step with" if kind != "method" else "goes only with"
            raise SettingsError(f"{key} {relation} {'decontaminate' if kind == 'method' else kind}")
    common: dict[str, Any] = {
        "number": number,
        "tags": _matching(table.get("datasets", "*"), tags),
        "text_columns": _listed(table.get("text_column", [])) or None,
        "options": dict(options),
    }
    if kind == "filter":
        _check_keys(options[kind], _FILTER)
        check_whole("min_chars", options[kind].get("min_chars", 1), 1)
        return FilterStep(
            name=_name(table, kind, taken_names),
            blocks=tuple(_blocks(recipe, options[kind])),
            min_chars=options[kind].get("min_chars", 0),
            **common,
        )
    if kind == "decontaminate":
        against = {name: _beside(recipe, path) for name, path in options.pop(kind).items()}
        return DecontaminationStep(
            name=_name(table, kind, taken_names),
            benchmarks=benchmarks_of(against),
            rule=Rule(**options),
            **common,
        )
    check_indexable(options.get("method", ""))
    settings = Settings.preset(options.pop("preset", "default"), **options)
    return IndexStep(name=_name(table, settings.method, taken_names), settings=settings, **common)


def _blocks(recipe: Path, table: dict[str, Any]) -> Iterator[Block]:
    """A filter's lists. The log names each as the recipe does."""
    for key, kind in _LISTS.items():
        by_column = {None: table.get(key, [])} if kind == "texts" else table.get(key, {})
        for column, paths in by_column.items():
            for path in _listed(paths):
                yield Block.at(kind, column, _beside(recipe, path))._replace(name=public(path))


def _name(table: dict[str, Any], kind: str, taken: list[str]) -> str:
    """A step's name. `taken` has all that the file gives, and those of the earlier steps."""
    if "name" in table:
        if taken.count(table["name"]) > 1:
            raise SettingsError(f"the name {table['name']!r} is taken; give each step its own")
        return str(table["name"])
    names = (f"{kind}-{number}" if number > 1 else kind for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _matching(patterns: str | list[str], tags: list[str]) -> frozenset[str]:
    """The tags that some patterns name. One that names none would let data pass unchecked."""
    matching = set[str]()
    for pattern in _listed(patterns):
        found = [tag for tag in tags if tag == pattern or fnmatchcase(tag, pattern)]
        if not found:
            raise SettingsError(f"in datasets, {pattern!r} matches no tag{_hint(pattern, tags)}")
        matching.update(found)
    return frozenset(matching)


def _tokenizer(recipe: Path, given: str) -> Path | str:
    path = local_path(_located(recipe, given), "the tokenizer")
    if path.is_dir():
        return path / "tokenizer.json"
    return path if path.exists() or given.endswith(".json") else given


def _check_keys(
    table: Mapping[str, Any], types: Mapping[str, Any], required: tuple[str, ...] = ()
) -> None:
    for key, value in table.items():
        if key not in types:
            # In TOML, a key belongs to the table whose heading is above it.
            misplaced = "; put it at the top of the file, above every table" * (key in _TOP)
            raise SettingsError(f"unknown key {key!r}{misplaced or _hint(key, list(types))}")
        try:
            msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            hint = f"; start each with [[{key}]]" if types[key] is _TABLES else ""
            raise SettingsError(f"{key} has the wrong type: {error}{hint}") from None
        if value in ("", [], {}):
            raise SettingsError(f"{key} is empty")
    for key in required:
        if key not in table:
            raise SettingsError(f"the key {key!r} is missing")


def _hint(word: str, valid: Sequence[str]) -> str:
    near = get_close_matches(word, valid, n=1, cutoff=0.75)
    return f"; the nearest valid one is {near[0]!r}" if near else ""


@contextmanager
def _in(place: str) -> Iterator[None]:
    """Say where a mistake is."""
    try:
        yield
    except SettingsError as error:
        raise SettingsError(f"{place}: {error}") from None


def _listed(names: str | list[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _located(recipe: Path, place: str) -> str:
    return location(_beside(recipe, place))


def _beside(recipe: Path, place: str) -> str:
    """A path or a URL, where a relative path starts at the recipe's folder."""
    is_path = place and corpus.is_local(place) and "://" not in place
    return str(recipe.parent / os.path.expanduser(place)) if is_path else place
