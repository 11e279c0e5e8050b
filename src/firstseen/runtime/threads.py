"""The local engine: threads, which scale because the kernels release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from firstseen.runtime.crew import Crew
from firstseen.runtime.progress import Display, Stage
from firstseen.runtime.tasks import R, Task, listener

_REDRAW_SECONDS = 0.1


class ThreadEngine:
    """Runs tasks on a pool of threads."""

    def __init__(self, workers: int, task_bytes: int, display: Display) -> None:
        self.workers = workers
        self.task_bytes = task_bytes
        self._display = display
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="firstseen")

    def prepare(self, folder: Path, load_kernels: Callable[[], None]) -> None:
        """Load the kernels on the calling thread, where Ctrl-C can interrupt the compiler."""
        load_kernels()

    def run(self, stage: str, tasks: Sequence[Task[R]], *, in_bytes: bool = False) -> list[R]:
        """Run all tasks. When this returns or raises, none of them is still running."""
        run = _Run(Stage(stage, sum(task.size for task in tasks), in_bytes), tasks)
        try:
            run.start(self._pool, self.workers)
            while not run.has_ended(_REDRAW_SECONDS):
                self._display(run.stage)
        finally:
            run.stopping = True
            while not run.has_ended(None):
                pass
        if run.failures:
            raise run.failures[0]
        self._display(run.stage)
        return run.results

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()


class _Run:
    """The state that the threads of one stage share."""

    def __init__(self, stage: Stage, tasks: Sequence[Task[Any]]) -> None:
        self.stage = stage
        self.results: list[Any] = [None] * len(tasks)
        self.failures: list[BaseException] = []
        self.stopping = False
        # Largest first, so that no big task starts when the other threads are about to go idle.
        self._waiting = deque(sorted(enumerate(tasks), key=lambda entry: -entry[1].size))
        self._lock = threading.Lock()
        self._crew = Crew(lambda: self._have_threads(self._most_threads))
        self._threads: list[Future[None]] = []

    def start(self, pool: ThreadPoolExecutor, workers: int) -> None:
        """Give each task a thread. Any other workers are woken only once a task has jobs."""
        self._pool, self._most_threads = pool, workers
        self._have_threads(min(workers, len(self.results)))

    def has_ended(self, seconds: float | None) -> bool:
        """Wait at most so long for all threads, including those that were woken meanwhile."""
        with self._lock:
            threads = self._threads.copy()
        return len(wait(threads, seconds).done) == len(self._threads)

    def _have_threads(self, count: int) -> None:
        with self._lock:
            while len(self._threads) < count:
                self._threads.append(self._pool.submit(self._work))

    def _work(self) -> None:
        try:
            with self._crew.on_tasks():
                for number, task in iter(self._take, None):
                    self.results[number] = self._perform(task)
            self._crew.help()
        except BaseException as failure:
            self.failures.append(failure)
            self.stopping = True

    def _take(self) -> tuple[int, Task[Any]] | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def _perform(self, task: Task[R]) -> R:
        unreported = task.size

        def advance(size: int, documents: int) -> None:
            nonlocal unreported
            if self.stopping:
                raise CancelledError
            with self._lock:
                size = min(size, unreported)
                unreported -= size
                self.stage.done += size
                self.stage.documents += documents

        listener.set(advance)
        result = task()
        advance(unreported, 0)
        return result
