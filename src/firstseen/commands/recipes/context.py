"""What the parts of one run share."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from firstseen.commands.recipes.recipe import Recipe
from firstseen.commands.recipes.results import Action
from firstseen.errors import FirstseenError
from firstseen.runtime.phrases import counted
from firstseen.runtime.resources import Resources
from firstseen.runtime.tasks import Engine


@dataclass
class Context:
    """One run of a recipe.

    Attributes:
        engine: Threads on this machine, to read and delete a few files between operations.
        resources: Those of the operations.
    """

    recipe: Recipe
    engine: Engine
    resources: Resources
    done: list[Action] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note_skipped(self, tag: str, count: int, examples: Sequence[str]) -> None:
        """Warn of a dataset's bad records, if any were skipped."""
        if count:
            skipped = counted(count, "bad record")
            self.warnings.append(f"dataset {tag!r}: skipped {skipped}, such as {examples[0]}")

    @contextmanager
    def doing(self, *actions: Action) -> Iterator[None]:
        """Announce actions, and have an error say which step it came from."""
        for action in actions if self.resources.get("progress") else ():
            logging.getLogger("firstseen").info("%s", action)
        try:
            yield
        except FirstseenError as error:
            raise type(error)(f"{actions[0]}: {error}") from error
        self.done += actions
