"""The local engine: threads, which scale because the kernels release the GIL."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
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
        threads = []
        # Only a task that passes through a file has jobs for threads without a task of their own.
        wanted = self.workers if in_bytes and tasks else min(self.workers, len(tasks))
        try:
            for _ in range(wanted):
                threads.append(self._pool.submit(run.work))
            while wait(threads, _REDRAW_SECONDS).not_done:
                self._display(run.stage)
        finally:
            run.stopping = True
            wait(threads)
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
        self._waiting = iter(sorted(enumerate(tasks), key=lambda entry: -entry[1].size))
        self._lock = threading.Lock()
        self._crew = Crew()

    def work(self) -> None:
        try:
            with self._crew.on_tasks():
                for number, task in self._waiting:
                    self.results[number] = self._perform(task)
            self._crew.help()
        except BaseException as failure:
            self.failures.append(failure)
            self.stopping = True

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
