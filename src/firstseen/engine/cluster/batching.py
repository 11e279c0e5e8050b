"""Cuts a stage's tasks into batches, as a call to a worker costs more than many a task."""

from __future__ import annotations

import io
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ray.cloudpickle import CloudPickler

from firstseen.engine.tasks import Task

#: Work that takes this long hides the cost of the call.
_WORTHWHILE_SECONDS = 0.05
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
        self._worthwhile = 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def take(self) -> list[int]:
        """The next batch."""
        room = max(self._left / (2 * self._workers), self._worthwhile)
        batch = [self._waiting.popleft()]
        weight = self._weights[batch[0]]
        while (
            self and len(batch) < _MOST_TASKS and weight + self._weights[self._waiting[0]] <= room
        ):
            batch.append(self._waiting.popleft())
            weight += self._weights[batch[-1]]
        self._left -= weight
        return batch

    def timed(self, batch: Sequence[int], seconds: float) -> None:
        """Learn from a finished batch how small one may be."""
        self._worthwhile = self._weight(batch) * min(_WORTHWHILE_SECONDS / max(seconds, 1e-9), 2)

    def put_back(self, batch: Sequence[int]) -> None:
        """Have these tasks run next."""
        self._waiting.extendleft(reversed(batch))
        self._left += self._weight(batch)

    def _weight(self, batch: Sequence[int]) -> int:
        return sum(self._weights[number] for number in batch)


class Packer:
    """Pickles batches without the arguments that tasks share, which travel once, as `shared`."""

    def __init__(self, tasks: Sequence[Task[Any]]) -> None:
        arguments = [value for task in tasks for value in _objects_in(task.arguments)]
        uses = Counter(map(id, arguments))
        self.shared = list({id(v): v for v in arguments if uses[id(v)] > 1}.values())
        self._places = {id(value): place for place, value in enumerate(self.shared)}

    def pack(self, tasks: object) -> bytes:
        """The bytes that a worker turns back into these tasks."""
        stream = io.BytesIO()
        _Pickler(stream, self._places).dump(tasks)  # type: ignore[no-untyped-call]
        return stream.getvalue()


def pickled(value: object) -> bytes:
    """A pickle that may hold lambdas."""
    return Packer([]).pack(value)


class _Pickler(CloudPickler):
    def __init__(self, stream: io.BytesIO, places: dict[int, int]) -> None:
        self._places = places
        super().__init__(stream)  # type: ignore[no-untyped-call]

    def persistent_id(self, value: Any) -> int | None:
        return self._places.get(id(value))


def _objects_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if type(value) is tuple:
            yield from _objects_in(value)
        elif not isinstance(value, int | float | str | None):
            yield value
