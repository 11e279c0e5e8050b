"""From a TOML file to a recipe. Every mistake names its key."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from firstseen import corpus
from firstseen.commands.decontamination.job import benchmarks_of
from firstseen.commands.recipes.recipe import (
    DecontaminationStep,
    Entry,
    IndexStep,
    Recipe,
    Step,
    folder_of,
)
from firstseen.corpus import Reading
from firstseen.errors import InputError, SettingsError
from firstseen.methods.leaks.rule import Rule
from firstseen.methods.settings import Overrides, Settings
from firstseen.pipeline.request import location
from firstseen.store.folder import local_path

_NAMES = str | list[str]
_TABLES = list[dict[str, Any]]
#: The keys of each kind of table, with their types.
_TOP = {"output": str, "work": str, "datasets": _TABLES, "steps": _TABLES}
_DATASET = {
    "tag": str,
    "inputs": _NAMES,
    "text_column": _NAMES,
    "id_column": str,
    "keep_by": _NAMES,
    "on_error": str,
    "format": str,
    "delimiter": str,
}
_INDEX_STEP = {**get_type_hints(Overrides), "preset": str, "text_column": _NAMES}
_DECONTAMINATION_STEP = {
    **get_type_hints(Rule),
    "decontaminate": dict[str, str],
    "text_column": _NAMES,
}
#: A tag names folders. Listings pass over those that start with a dot.
_TAG = re.compile(r"[^./\\][^/\\]{0,99}")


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
        output = _located(path, top["output"])
        work = local_path(_located(path, top.get("work", "work")), "work")
        entries: dict[str, Entry] = {}
        for number, table in enumerate(top["datasets"], 1):
            with _in(f"dataset {number}"):
                entry = _entry(path, table)
                # Some file systems take `Wiki` and `wiki` for one folder.
                if entries.setdefault(entry.tag.casefold(), entry) is not entry:
                    raise SettingsError(f"an earlier dataset has the tag {entry.tag!r} too")
        steps = []
        for number, table in enumerate(top["steps"], 1):
            with _in(f"step {number}"):
                is_last = number == len(top["steps"])
                steps.append(_step(path, table, work, number, output if is_last else None))
    return Recipe(path, output, work, tuple(entries.values()), tuple(steps))


def _entry(recipe: Path, table: dict[str, Any]) -> Entry:
    _check_keys(table, _DATASET, required=("tag", "inputs"))
    options = dict(table)
    tag, inputs = options.pop("tag"), _listed(options.pop("inputs"))
    if not (_TAG.fullmatch(tag) and tag.isprintable()):
        raise SettingsError(
            f"tag {tag!r} cannot name a folder; give up to 100 characters, with no slash and no "
            "dot at the start"
        )
    return Entry(tag, tuple(_located(recipe, each) for each in inputs), Reading.parse(**options))


def _step(recipe: Path, table: dict[str, Any], work: Path, number: int, output: str | None) -> Step:
    folder, options = folder_of(work, number), dict(table)
    # Against both kinds first, so that a misspelt `decontaminate` gets the right suggestion.
    _check_keys(table, _INDEX_STEP | _DECONTAMINATION_STEP)
    own_keys = _DECONTAMINATION_STEP if "decontaminate" in table else _INDEX_STEP
    if others := table.keys() - own_keys.keys():
        relation = "cannot be in one step with" if "decontaminate" in table else "goes only with"
        raise SettingsError(f"{min(others)} {relation} decontaminate")
    common: dict[str, Any] = {
        "folder": folder,
        "output": output or str(folder.files),
        "text_columns": _listed(options.pop("text_column", [])) or None,
    }
    if "decontaminate" not in table:
        settings = Settings.preset(options.pop("preset", "default"), **options)
        return IndexStep(name=settings.method, settings=settings, **common)
    against = {name: _located(recipe, path) for name, path in options.pop("decontaminate").items()}
    benchmarks_of(against), Rule(**options)  # Each refuses bad values.
    return DecontaminationStep(name="decontaminate", against=against, rule=options, **common)


def _check_keys(
    table: Mapping[str, Any], types: Mapping[str, Any], required: tuple[str, ...] = ()
) -> None:
    for key, value in table.items():
        if key not in types:
            (nearest,) = get_close_matches(key, types, n=1, cutoff=0)
            raise SettingsError(f"unknown key {key!r}; the nearest valid one is {nearest!r}")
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
    """A location, where a relative path starts at the recipe's folder."""
    if place and corpus.is_local(place):
        return location(recipe.parent / os.path.expanduser(place))
    return location(place)
