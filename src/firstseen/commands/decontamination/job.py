"""What a user asks of a decontamination, checked and made absolute."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from msgspec.structs import replace

from firstseen.corpus import Reading
from firstseen.corpus.locations import public
from firstseen.corpus.memory import is_table
from firstseen.errors import SettingsError
from firstseen.methods.leaks.rule import Rule
from firstseen.pipeline.request import Location, Request, location, locations

if TYPE_CHECKING:
    from firstseen.corpus.memory.table import Table

#: Each value of a mapping is a location, several of them, or a table in memory.
Against: TypeAlias = Mapping[str, Any] | Location | Sequence[Location]

#: An equals sign after a slash belongs to the path, as in `data/split=test`.
_NAMED = re.compile(r"([^=/]*)=(.*)", re.DOTALL)


class Benchmark(NamedTuple):
    """A benchmark as it was named. Without `columns`, every string but the `id` is a field."""

    name: str
    inputs: tuple[str, ...]
    columns: tuple[str, ...] = ()
    #: What is read in place of `inputs`, which are then empty.
    table: Table | None = None


class Meaning(NamedTuple):
    """A model, and the least cosine of a match in meaning."""

    model: Any
    threshold: float


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run. `request` says what to read, where the corpus goes and how to run."""

    request: Request
    benchmarks: tuple[Benchmark, ...]
    rule: Rule
    #: Where to write `matches`, `items` and `report`, if they were asked for.
    side_files: dict[str, str]
    meaning: Meaning | None = None

    @property
    def is_repeatable(self) -> bool:
        """Whether no input or model is an object in memory, which a later run cannot know again."""
        tables = [self.request.table, *(each.table for each in self.benchmarks)]
        has_object = self.meaning and not isinstance(self.meaning.model, str | os.PathLike)
        return all(table is None for table in tables) and not has_object


def reading_for(reading: Reading) -> Reading:
    """How to read a corpus for its strings. Without text columns, that is all of them."""
    return replace(reading, mode="strings", keep_by=None, descending=False, tie_breakers=())


def benchmarks_of(against: Against) -> tuple[Benchmark, ...]:
    """The benchmarks in any of the forms that `decontaminate` takes."""
    if isinstance(against, Mapping):
        named = list(against.items())
    elif is_table(against):
        raise SettingsError('give a benchmark in memory a name, as in against={"quiz": table}')
    else:
        several = [against] if isinstance(against, str | os.PathLike) else against
        named = [_split_name(os.fspath(each)) for each in several]
    if not named:
        raise SettingsError("no benchmark given; name one with --against NAME=PATH")
    names = [name for name, _ in named]
    for name in names:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise SettingsError(f"{name!r} cannot name a benchmark; write --against NAME=PATH")
        if names.count(name) > 1:
            raise SettingsError(f"two benchmarks are called {name!r}; give each its own name")
    return tuple(_benchmark(name, given) for name, given in named)


def _split_name(text: str) -> tuple[str, str]:
    """A benchmark that is given no name takes that of its file or folder."""
    if found := _NAMED.fullmatch(text):
        return found[1], found[2]
    path = location(_split_columns(text)[0])
    return path.rpartition("/")[2].partition(".")[0], text


def _split_columns(text: str) -> tuple[str, tuple[str, ...]]:
    path, mark, listed = text.rpartition("#")
    if not mark or os.path.exists(text):
        return text, ()
    columns = [column.strip() for column in listed.split(",")]
    if not all(columns):
        raise SettingsError(f"{public(path)}: a column's name is empty; write PATH#question,answer")
    return path, tuple(dict.fromkeys(columns))


def _benchmark(name: str, given: Any) -> Benchmark:
    if isinstance(given, str | os.PathLike):
        path, columns = _split_columns(os.fspath(given))
        return Benchmark(name, locations(path), columns)
    if isinstance(given, Iterator) and not is_table(given):
        given = list(given)  # Only its elements tell rows from paths.
    if not is_table(given):
        return Benchmark(name, locations(given))
    from firstseen.corpus.memory.wrapping import wrapped

    return Benchmark(name, (), table=wrapped(given, Reading()))
