"""A recipe, once it is read and checked, and the places of its files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Reading
from firstseen.methods.settings import Settings


class Entry(NamedTuple):
    """A dataset, as the recipe lists it. Locations are absolute."""

    tag: str
    inputs: tuple[str, ...]
    reading: Reading


@dataclass(frozen=True)
class Folder:
    """A step's part of the work folder. It may be that of a step which has left the recipe."""

    number: int
    path: Path

    @property
    def index(self) -> Path:
        return self.path / "index"

    @property
    def files(self) -> Path:
        """Holds a folder for each dataset, unless the step is the last."""
        return self.path / "files"

    @property
    def stamps(self) -> Path:
        """Holds a file for each dataset that the step has begun."""
        return self.path / "stamps"


@dataclass(frozen=True, kw_only=True)
class Step:
    """What both kinds of step have.

    Attributes:
        output: Gets a folder for each dataset.
        text_columns: Read in place of the datasets' own.
    """

    name: str
    folder: Folder
    output: str
    text_columns: tuple[str, ...] | None

    @property
    def number(self) -> int:
        return self.folder.number

    def output_of(self, tag: str) -> str:
        return corpus.join(self.output, tag)

    def reading_of(self, entry: Entry) -> Reading:
        return replace(entry.reading, text_columns=self.text_columns or entry.reading.text_columns)


@dataclass(frozen=True, kw_only=True)
class IndexStep(Step):
    """A step that removes copies, with an index of its own."""

    settings: Settings


@dataclass(frozen=True, kw_only=True)
class DecontaminationStep(Step):
    """A step that removes benchmark leaks. `rule` has keywords of `decontaminate`."""

    against: dict[str, str]
    rule: dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """Datasets in order, and the steps that each goes through."""

    path: Path
    output: str
    work: Path
    entries: tuple[Entry, ...]
    steps: tuple[Step, ...]

    def folders(self) -> list[Folder]:
        """Those of its steps, and of any further steps that it once had."""
        names = (path.name.removeprefix("step-") for path in self.work.glob("step-*"))
        count = max([len(self.steps), *(int(name) for name in names if name.isdecimal())])
        return [folder_of(self.work, number) for number in range(1, count + 1)]

    def step_of(self, folder: Folder) -> Step | None:
        return self.steps[folder.number - 1] if folder.number <= len(self.steps) else None


def folder_of(work: Path, number: int) -> Folder:
    """The folder of a step, which is known by its place in the recipe."""
    return Folder(number, work / f"step-{number}")
