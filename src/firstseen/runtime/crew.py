"""Threads that have run out of tasks take on jobs from the tasks that are still running.

So one large file has work for every thread, and no thread is started beyond the workers.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from firstseen.runtime.tasks import advance, windows

T = TypeVar("T")
R = TypeVar("R")
#: Jobs may hold so much of the memory of each thread that has no task. It needs the rest to work.
_AHEAD_BYTES = 56 << 20

_crew: ContextVar[Crew | None] = ContextVar("crew", default=None)


class Job(NamedTuple, Generic[R]):
    """Work that any thread can do, and about how many bytes it and then its result hold."""

    size: int
    work: Callable[[], R]


def spread(jobs: Generator[Job[R], None, None]) -> closing[Generator[R, None, None]]:
    """Give the results of jobs in order. Idle threads of this thread's crew do some ahead.

    `jobs` is advanced by one thread at a time. Its failures, and those of the jobs, are raised in
    their turn. On leaving the block, no job is running and `jobs` is closed.
    """
    crew = _crew.get()
    return closing(crew.results(jobs) if crew else _one_by_one(jobs))


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Call a function, whose results are small, on each item. Idle threads take some of them."""
    if len(items) < 2:
        return [function(item) for item in items]
    with spread(Job(0, partial(function, item)) for item in items) as results:
        gathered = []
        for result in results:
            gathered.append(result)
            advance()  # A cancelled task stops here.
    return gathered


def in_windows(function: Callable[[slice], R], count: int) -> list[R]:
    """The same for each window of `count` items."""
    return side_by_side(function, list(windows(count)))


def _one_by_one(jobs: Generator[Job[R], None, None]) -> Generator[R, None, None]:
    with closing(jobs):
        for job in jobs:
            yield job.work()


class _Turn(Generic[R]):
    """A place in the order. Its outcome holds one result, or none if the jobs had run out."""

    def __init__(self) -> None:
        self.size = 0
        self.outcome: Future[list[R]] = Future()


class _Queue(Generic[R]):
    """The jobs of one call of `spread`."""

    def __init__(self, jobs: Iterator[Job[R]], lock: threading.RLock) -> None:
        self.jobs = jobs
        self.context = copy_context()
        #: Those that have been started, and whose results are not yet done with.
        self.turns: deque[_Turn[R]] = deque()
        #: False while a thread is advancing `jobs`, and once they have run out.
        self.is_ready = True
        self.changed = threading.Condition(lock)

    def start(self) -> _Turn[R]:
        self.is_ready = False
        self.turns.append(_Turn())
        return self.turns[-1]

    def has_result(self) -> bool:
        return bool(self.turns) and self.turns[0].outcome.done()


class Crew:
    """The threads of one stage. `call_helpers` is called whenever a task begins to have jobs."""

    def __init__(self, call_helpers: Callable[[], None]) -> None:
        self._call_helpers = call_helpers
        self._lock = threading.RLock()
        self._wanted = threading.Condition(self._lock)
        self._queues: list[_Queue[Any]] = []
        self._on_tasks = 0
        #: What the helpers allow, less the sizes of all turns. One huge job stops all work ahead.
        self._room_bytes = 0

    @contextmanager
    def on_tasks(self) -> Iterator[None]:
        """Count this thread as one that may need help."""
        token = _crew.set(self)
        with self._lock:
            self._on_tasks += 1
        try:
            yield
        finally:
            _crew.reset(token)
            with self._lock:
                self._on_tasks -= 1
                if not self._on_tasks:
                    self._wanted.notify_all()

    def help(self) -> None:
        """Do other threads' jobs until none of them is on a task."""
        with self._lock:
            self._room_bytes += _AHEAD_BYTES
        while True:
            with self._lock:
                self._wanted.wait_for(lambda: not self._on_tasks or self._in_need())
                if not self._on_tasks:
                    return
                queue = min(self._in_need(), key=lambda queue: len(queue.turns))
                turn = queue.start()
            queue.context.copy().run(self._perform, queue, turn)
            del queue, turn  # Or their results would be held while this thread waits.

    def results(self, jobs: Generator[Job[R], None, None]) -> Generator[R, None, None]:
        """What `spread` gives."""
        self._call_helpers()
        queue = _Queue(jobs, self._lock)
        with self._lock:
            self._queues.append(queue)
        try:
            while outcome := self._next_outcome(queue):
                yield outcome.pop()
                with self._lock:
                    self._room_bytes += queue.turns.popleft().size
                    self._wanted.notify()
        finally:
            with self._lock:
                self._queues.remove(queue)
                queue.changed.wait_for(lambda: all(turn.outcome.done() for turn in queue.turns))
                self._room_bytes += sum(turn.size for turn in queue.turns)
                self._wanted.notify()
            jobs.close()

    def _in_need(self) -> list[_Queue[Any]]:
        return [queue for queue in self._queues if queue.is_ready and self._room_bytes > 0]

    def _next_outcome(self, queue: _Queue[R]) -> list[R]:
        """Do jobs until the one whose turn it is has been done, by whichever thread."""

        def has_job() -> bool:
            return queue.is_ready and (not queue.turns or self._room_bytes > 0)

        while True:
            with self._lock:
                queue.changed.wait_for(lambda: queue.has_result() or has_job())
                if queue.has_result():
                    return queue.turns[0].outcome.result()
                turn = queue.start()
            self._perform(queue, turn)

    def _perform(self, queue: _Queue[R], turn: _Turn[R]) -> None:
        try:
            if (job := next(queue.jobs, None)) is None:
                turn.outcome.set_result([])
                return
            with self._lock:
                turn.size = job.size
                self._room_bytes -= job.size
                queue.is_ready = True
                queue.changed.notify()
                self._wanted.notify()
            turn.outcome.set_result([job.work()])
        except BaseException as failure:
            turn.outcome.set_exception(failure)
        finally:
            with self._lock:
                queue.changed.notify()
