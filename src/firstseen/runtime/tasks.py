"""What a task is, and what every engine offers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

Result = TypeVar("Result", covariant=True)
R = TypeVar("R")
#: So many rows of a few arrays are small enough to work on in memory.
WINDOW_ITEMS = 1 << 18


class Task(Generic[Result]):
    """A call of a module-level function with small, picklable arguments and result.

    It must be safe to run twice, even at the same time. `size` is its share of the stage's
    progress. Tasks of one stage often share an argument, as the same object.
    """

    def __init__(self, function: Callable[..., Result], *arguments: Any, size: int = 1) -> None:
        self.function = function
        self.arguments = arguments
        self.size = size

    def __call__(self) -> Result:
        return self.function(*self.arguments)


class Engine(Protocol):
    """Somewhere to run tasks."""

    #: How many tasks can run at once.
    workers: int
    #: The anonymous memory that one task may use.
    task_bytes: int

    def prepare(self, folder: Path, load_kernels: Callable[[], None]) -> None:
        """Make sure that every worker sees `folder` and can run the kernels."""

    def run(self, stage: str, tasks: Sequence[Task[R]], *, in_bytes: bool = False) -> list[R]:
        """Run all tasks and give their results in order, or raise the first failure."""


#: Engines set this around a task. The listener raises to cancel it.
listener: ContextVar[Callable[[int, int], None]] = ContextVar(
    "listener", default=lambda _size, _documents: None
)


def advance(size: int = 0, documents: int = 0) -> None:
    """Report progress from inside a task. This is also where a cancelled task stops."""
    listener.get()(size, documents)


def windows(count: int, most: int | None = None) -> Iterator[slice]:
    """Cut `count` items into slices of bounded size. A cancelled task stops between two."""
    step = min(most or WINDOW_ITEMS, WINDOW_ITEMS)
    for first in range(0, count, step):
        yield slice(first, min(first + step, count))
        advance()
