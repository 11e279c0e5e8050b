"""Groups a stage's tasks into batches, because a call to a worker costs more than a small task."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from firstseen.runtime.tasks import Task

#: A batch should run for at least this long, or the cost of the call outweighs the work.
_LEAST_SECONDS = 0.05
#: This bounds the size of a call and of its reports.
_MOST_TASKS = 1024


class Backlog:
    """The numbers of the tasks that wait, largest first.

    A batch is half of one worker's share of them. So batches shrink, and workers end together.
    """

    def __init__(self, sizes: Sequence[int], workers: int) -> None:
        self._weights = [max(size, 1) for size in sizes]
        self._waiting = deque(sorted(range(len(sizes)), key=lambda number: -sizes[number]))
        self._left = sum(self._weights)
        self._workers = workers
        self._least_weight = 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def take(self) -> list[int]:
        """The next batch."""
        room = max(self._left / (2 * self._workers), self._least_weight)
        batch = [self._waiting.popleft()]
        room -= self._weights[batch[0]]
        while self._waiting and len(batch) < _MOST_TASKS:
            room -= self._weights[self._waiting[0]]
            if room < 0:
                break
            batch.append(self._waiting.popleft())
        self._left -= self._weight(batch)
        return batch

    def timed(self, batch: Sequence[int], seconds: float) -> None:
        """Learn from a finished batch how much work fills the least time, up to twice its own."""
        seconds = max(seconds, _LEAST_SECONDS / 2)
        self._least_weight = self._weight(batch) * _LEAST_SECONDS / seconds

    def put_back(self, batch: Sequence[int]) -> None:
        """Have these tasks run next."""
        self._waiting.extendleft(reversed(batch))
        self._left += self._weight(batch)

    def _weight(self, batch: Sequence[int]) -> int:
        return sum(self._weights[number] for number in batch)


class Shared(NamedTuple):
    """Stands in for an argument that several tasks have, by its place in the list of those."""

    place: int


def split_shared(tasks: Sequence[Task[Any]]) -> tuple[list[Task[Any]], list[Any]]:
    """Take out the objects that several tasks have as arguments, so that they are sent once."""
    uses = Counter(id(value) for task in tasks for value in task.arguments)
    shared: list[Any] = []
    stand_ins: dict[int, Shared] = {}
    light_tasks = []
    for task in tasks:
        for value in task.arguments:
            is_small = isinstance(value, int | float | str | None)
            if not is_small and uses[id(value)] > 1 and id(value) not in stand_ins:
                stand_ins[id(value)] = Shared(len(shared))
                shared.append(value)
        arguments = [stand_ins.get(id(value), value) for value in task.arguments]
        light_tasks.append(Task(task.function, *arguments, size=task.size))
    return light_tasks, shared
