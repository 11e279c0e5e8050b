"""The engine itself: it hands batches of tasks to a cluster, and replaces those that are lost."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from firstseen.engine.cluster import calls, nodes
from firstseen.engine.cluster.batching import Backlog, Packer, pickled
from firstseen.engine.cluster.calls import ATTEMPTS, Call
from firstseen.engine.cluster.checks import check_nodes
from firstseen.engine.cluster.connection import connected
from firstseen.engine.cluster.worker import Report, Setup
from firstseen.engine.resources import usable_cpus
from firstseen.engine.tasks import R, Task
from firstseen.errors import FirstseenError
from firstseen.progress import Display, Stage

#: How long a cluster may be without a node for the tasks, while an autoscaler replaces them.
VACANCY_SECONDS = 120.0
_ROLL_CALL_SECONDS = 2.0


@contextmanager
def open_cluster(
    address: str, workers: int | None, budget_bytes: int | None, display: Display
) -> Iterator[RayEngine]:
    """Connect, and size the tasks for the nodes that are there."""
    with connected(address, workers or usable_cpus()):
        yield RayEngine(*nodes.fit(workers, budget_bytes), display)


class RayEngine:
    """Runs tasks in Ray's worker processes, with at most `workers` batches in flight."""

    def __init__(self, workers: int, task_bytes: int, display: Display) -> None:
        self.workers = workers
        self.task_bytes = task_bytes
        self._display = display
        self._setup = Setup()

    def prepare(self, folder: Path, load_kernels: Callable[[], None]) -> None:
        """Check each node and load the kernels there, unless that has been done."""
        loaders = dict.fromkeys([*self._setup.loaders, pickled(load_kernels)])
        if (setup := Setup(folder, tuple(loaders))) != self._setup:
            compared = None if folder == self._setup.folder else folder
            check_nodes(setup, compared, self.task_bytes, self._display)
            self._setup = setup

    def run(self, stage: str, tasks: Sequence[Task[R]], *, in_bytes: bool = False) -> list[R]:
        """Run all tasks. A failure or Ctrl-C cancels the rest, and waits for them to stop."""
        progress = Stage(stage, sum(task.size for task in tasks), in_bytes)
        run = _Run(progress, tasks, self._setup, self.workers, self.task_bytes)
        try:
            while run.step():
                if progress.done < progress.total:
                    self._display(progress)
        finally:
            calls.cancel(run.flights)
        self._display(progress)
        return run.results


@dataclass
class _Flight:
    """A batch's task numbers, how many are finished, and what the next one has counted."""

    numbers: list[int]
    finished: int = 0
    size: int = 0
    documents: int = 0


class _Run:
    """The driver's books for one stage."""

    def __init__(
        self, stage: Stage, tasks: Sequence[Task[Any]], setup: Setup, workers: int, task_bytes: int
    ) -> None:
        self.results: list[Any] = [None] * len(tasks)
        self.flights: dict[Call, _Flight] = {}
        self._stage, self._tasks, self._setup = stage, tasks, setup
        self._workers, self._task_bytes = workers, task_bytes
        self._backlog = Backlog([task.size for task in tasks], workers)
        self._packer = Packer(tasks)
        self._shared = ray.put(self._packer.shared) if self._packer.shared else ()
        self._losses = Counter[int]()
        self._staffed = time.monotonic()

    def step(self) -> bool:
        """Send what there is room for, and take in news. False once all is done."""
        while self._backlog and len(self.flights) < self._workers:
            numbers = self._backlog.take()
            packed = self._packer.pack([self._tasks[number] for number in numbers])
            call = Call(self._setup, packed, self._shared, num_cpus=1, memory=self._task_bytes)
            self.flights[call] = _Flight(numbers)
        if not self.flights:
            return False
        for call in calls.with_news(self.flights):
            flight = self.flights[call]
            if report := call.receive():
                self._record(flight, report)
                continue
            del self.flights[call]
            if unfinished := flight.numbers[flight.finished :]:
                self._record(flight, Report())  # Its running task starts from nothing again.
                self._retry(unfinished, call.loss)
            else:
                self._backlog.timed(flight.numbers, time.monotonic() - call.started)
        self._check_staffed()
        return True

    def _record(self, flight: _Flight, report: Report) -> None:
        for result, documents in report.finished:
            number = flight.numbers[flight.finished]
            flight.finished += 1
            self.results[number] = result
            self._stage.done += self._tasks[number].size
            self._stage.documents += documents
        size = report.size and min(report.size, self._tasks[flight.numbers[flight.finished]].size)
        self._stage.done += size - flight.size
        self._stage.documents += report.documents - flight.documents
        flight.size, flight.documents = size, report.documents

    def _retry(self, numbers: list[int], reason: str | None) -> None:
        self._losses[numbers[0]] += 1
        if self._losses[numbers[0]] == ATTEMPTS:
            raise FirstseenError(
                f"a {self._stage.name} task lost its Ray worker {ATTEMPTS} times ({reason}); see "
                "Ray's logs, and if nodes ran out of memory, give a smaller --memory or --workers"
            )
        logging.getLogger("firstseen").warning(
            "%s: lost a Ray worker (%s); its unfinished tasks run again", self._stage.name, reason
        )
        self._backlog.put_back(numbers)

    def _check_staffed(self) -> None:
        """Ray would keep tasks waiting for ever for a node that can hold them."""
        if (unconfirmed := time.monotonic() - self._staffed) > _ROLL_CALL_SECONDS:
            if nodes.able_nodes(self._task_bytes):
                self._staffed = time.monotonic()
            elif unconfirmed > VACANCY_SECONDS:
                raise nodes.no_node(self._task_bytes)
