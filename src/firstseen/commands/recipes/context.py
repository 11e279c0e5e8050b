"""What the parts of one run share, and what a run leaves in the work folder for the next.

All that is worked out about a dataset, but for the indexes, goes into the *cache*: a folder for
each result, named by what the result was made from. So no result is ever out of date, and one that
is missing or damaged is simply made again.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from firstseen import corpus
from firstseen.commands.recipes.recipe import IndexStep, Recipe
from firstseen.commands.recipes.results import Action
from firstseen.corpus import Listing, Reading
from firstseen.corpus.sources import FileRecord
from firstseen.errors import FirstseenError
from firstseen.pipeline.checksum import cached_name
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import Mapped

T = TypeVar("T")
_CACHE, _RESULT, _DIGEST = "cache", "result.json", "DIGEST"
_NAME = re.compile("[a-z]+-[0-9a-f]{32}")
_FLAG = re.compile(
    r"(?<= )--((text|id)-column|(keep|group)-by|format|delimiter|quoting|roles|min-words"
    r"|block(-\w+)?)\b"
)
_LAST_RUN = "last-run"
#: The array file in the folder of a result.
ARRAYS = "arrays"


class Files(NamedTuple):
    """A dataset's files, as they came or as a step has written them."""

    listing: Listing
    records: tuple[FileRecord, ...]

    def identity(self) -> object:
        """All that tells them from other files. Hive folders give values to their columns."""
        return self.records, [name for name in self.listing.root.split("/") if "=" in name]


class Visit(Struct, frozen=True):
    """One dataset in one step.

    Attributes:
        decisions: The name of a result in the cache, or a digest of what the step's index holds.
        reads_text: Whether the step reads the dataset's own text, so that its cuts shorten that.
    """

    step: int
    name: str
    has_index: bool
    decisions: str
    reads_text: bool = True


class Trail(Struct, frozen=True):
    """One dataset's way through a recipe.

    Attributes:
        rows: How many each file has, bad records included.
        census, account: Names in the cache.
    """

    tag: str
    root: str
    reading: Reading
    files: tuple[FileRecord, ...]
    rows: tuple[int, ...]
    census: str
    visits: tuple[Visit, ...]
    account: str = ""

    def first_rows(self) -> list[int]:
        """The number of each file's first row among all raw rows, and then the total."""
        return list(accumulate(self.rows, initial=0))


class Cached(NamedTuple, Generic[T]):
    """A result, and the folder that has its arrays and tables."""

    folder: Path
    result: T

    def arrays(self) -> Mapped:
        """Its array file."""
        return Mapped(self.folder / ARRAYS)


class Cache:
    """The cache of a work folder."""

    def __init__(self, work: Path) -> None:
        self._root = work / _CACHE
        self._used = set[str]()

    def get(self, name: str, kind: type[T]) -> Cached[T] | None:
        """A result, if it is there and whole."""
        folder = self._root / name
        self._used.add(name)
        with suppress(FileNotFoundError, msgspec.DecodeError):
            if (folder / _DIGEST).read_bytes() == _digest_of(folder):
                return Cached(
                    folder, msgspec.json.decode((folder / _RESULT).read_bytes(), type=kind)
                )
        return None

    def put(self, name: str, make: Callable[[Path], T]) -> Cached[T]:
        """Make a result in an empty folder. The digest takes the place of a sync."""
        folder = self._root / name
        self._used.add(name)
        disk.remove(folder)
        disk.make_folder(folder)
        result = make(folder)
        disk.write_file(folder / _RESULT, msgspec.json.encode(result))
        disk.write_file(folder / _DIGEST, _digest_of(folder))
        return Cached(folder, result)

    def sweep(self) -> None:
        """Delete the results that this run has not asked for."""
        for folder in sorted(self._root.glob("*")):
            if _NAME.fullmatch(folder.name) and folder.name not in self._used:
                disk.remove(folder)


def _digest_of(folder: Path) -> bytes:
    paths = sorted(path for path in folder.iterdir() if path.name != _DIGEST)
    return msgspec.json.encode({path.name: corpus.digest(str(path)) for path in paths})


def name_of(kind: str, *made_from: object) -> str:
    """The name in the cache of a result that depends on just these things."""
    return f"{kind}-{cached_name(*made_from)}"


def last_trails(work: Path) -> dict[str, Trail]:
    """Those of the last run that finished, by tag. Losing them changes no output."""
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        trails = msgspec.json.decode((work / _LAST_RUN).read_bytes(), type=list[Trail])
        return {trail.tag: trail for trail in trails}
    return {}


def save_trails(work: Path, trails: Sequence[Trail]) -> None:
    """Mark a run as finished."""
    save(work / _LAST_RUN, msgspec.json.encode(trails))


def save(path: Path, data: bytes) -> None:
    """Replace a small file in one step, unless it is as it should be."""
    if not path.is_file() or path.read_bytes() != data:
        disk.replace_file(path, data, path.with_name(f".{path.name}.new"))


@dataclass
class Context:
    """One run of a recipe. A dry one goes the same way, and only notes its actions."""

    recipe: Recipe
    is_dry: bool
    announces: bool
    cache: Cache
    actions: list[Action] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _worked_on: set[tuple[str | None, int]] = field(default_factory=set)

    def has_worked_on(self, tag: str, step: int) -> bool:
        """Whether this run has an action for a dataset at a step, or one that shares its files."""
        shared = {each.number for each in self.recipe.steps if not isinstance(each, IndexStep)}
        steps = shared if step in shared else {step}
        return any((tag, number) in self._worked_on for number in steps)

    def note(self, action: Action) -> None:
        """Add an action to the report, and announce it."""
        self.actions.append(action)
        if action.action != "follow":
            self._worked_on.add((action.dataset, action.step))
        if self.announces and not self.is_dry:
            logging.getLogger("firstseen").info("%s", action)


@contextmanager
def during(place: object) -> Iterator[None]:
    """Have an error say which part of the recipe it came from."""
    try:
        yield
    except FirstseenError as error:
        raise type(error)(f"{place}: {in_keys(str(error))}") from error


def in_keys(message: str) -> str:
    """Another command's message, with a recipe's keys in place of flags that `run` lacks."""
    message = message.replace("--on-error skip", 'on_error = "skip"')
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_"), message)
