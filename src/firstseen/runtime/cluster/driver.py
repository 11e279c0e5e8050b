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

from firstseen.errors import FirstseenError
from firstseen.runtime.budget import LEAST_TASK_BYTES, usable_cpus
from firstseen.runtime.cluster import calls, nodes
from firstseen.runtime.cluster.batching import Backlog, split_shared
from firstseen.runtime.cluster.calls import ATTEMPTS, Call, pickled
from firstseen.runtime.cluster.checks import check_nodes
from firstseen.runtime.cluster.connection import connected
from firstseen.runtime.cluster.worker import Report, Setup
from firstseen.runtime.progress import Display, Stage
from firstseen.runtime.tasks import R, Task

#: How long a cluster may be without a node for the tasks, while an autoscaler replaces them.
VACANCY_SECONDS = 120.0
_NODE_CHECK_SECONDS = 2.0


@contextmanager
def open_cluster(
    address: str, workers: int | None, budget_bytes: int | None, display: Display
) -> Iterator[RayEngine]:
    """Connect, and size the tasks for the nodes that are there."""
    with connected(address, workers or usable_cpus()):
        sizing = nodes.fit(nodes.able_nodes(LEAST_TASK_BYTES), workers, budget_bytes)
        yield RayEngine(sizing, display)


class RayEngine:
    """Runs tasks in Ray's worker processes, with at most `workers` batches in flight."""

    def __init__(self, sizing: nodes.Sizing, display: Display) -> None:
        self.workers, self.task_bytes, self._reserved_bytes = sizing
        self._display = display
        self._setup = Setup()

    def prepare(self, folder: Path, load_kernels: Callable[[], None]) -> None:
        """Check each node and load the kernels there, unless that has been done."""
        loaders, loader = self._setup.loaders, pickled(load_kernels)
        setup = Setup(folder, loaders if loader in loaders else (*loaders, loader))
        if setup != self._setup:
            compared = None if folder == self._setup.folder else folder
            check_nodes(setup, compared, self._reserved_bytes, self._display)
            self._setup = setup

    def run(self, stage: str, tasks: Sequence[Task[R]], *, in_bytes: bool = False) -> list[R]:
        """Run all tasks. A failure or Ctrl-C cancels the rest, and waits for them to stop."""
        progress = Stage(stage, sum(task.size for task in tasks), in_bytes)
        run = _Run(progress, tasks, self._setup, self.workers, self._reserved_bytes)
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
    """A batch in flight: its tasks' numbers, how many are finished, and the next one's progress."""

    numbers: list[int]
    finished: int = 0
    size: int = 0
    documents: int = 0


class _Run:
    """The driver's state during one stage."""

    def __init__(
        self, stage: Stage, tasks: Sequence[Task[Any]], setup: Setup, workers: int, reserved: int
    ) -> None:
        self.results: list[Any] = [None] * len(tasks)
        self.flights: dict[Call, _Flight] = {}
        self._stage, self._setup = stage, setup
        self._workers, self._reserved = workers, reserved
        self._backlog = Backlog([task.size for task in tasks], workers)
        self._tasks, shared = split_shared(tasks)
        self._shared = ray.put(shared) if shared else ()
        self._losses = Counter[int]()
        self._node_seen_at = time.monotonic()

    def step(self) -> bool:
        """Send batches to idle workers, and read their reports. False once all is done."""
        while self._backlog and len(self.flights) < self._workers:
            numbers = self._backlog.take()
            batch = [self._tasks[number] for number in numbers]
            call = Call(self._setup, batch, self._shared, num_cpus=1, memory=self._reserved)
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
                self._record(flight, Report())  # Take back the lost task's progress.
                self._retry(unfinished, call.loss)
            else:
                self._backlog.timed(flight.numbers, time.monotonic() - call.started)
        self._check_for_nodes()
        return True

    def _record(self, flight: _Flight, report: Report) -> None:
        for result, documents in report.finished:
            number = flight.numbers[flight.finished]
            flight.finished += 1
            self.results[number] = result
            self._stage.done += self._tasks[number].size
            self._stage.documents += documents
        size = 0
        if report.size:  # A task is running. It may not count more than its own size.
            size = min(report.size, self._tasks[flight.numbers[flight.finished]].size)
        self._stage.done += size - flight.size
        self._stage.documents += report.documents - flight.documents
        flight.size, flight.documents = size, report.documents

    def _retry(self, numbers: list[int], reason: str | None) -> None:
        self._losses[numbers[0]] += 1  # Only the first was running.
        if self._losses[numbers[0]] == ATTEMPTS:
            raise FirstseenError(
                f"a {self._stage.name} task lost its Ray worker {ATTEMPTS} times ({reason}); see "
                "Ray's logs, and if nodes ran out of memory, give a smaller --memory or --workers"
            )
        logging.getLogger("firstseen").warning(
            "%s: lost a Ray worker (%s); its unfinished tasks run again", self._stage.name, reason
        )
        self._backlog.put_back(numbers)

    def _check_for_nodes(self) -> None:
        """Give up if no node can run the tasks. Ray would keep them waiting for ever."""
        waited = time.monotonic() - self._node_seen_at
        if waited > _NODE_CHECK_SECONDS:
            if nodes.able_nodes(self._reserved):
                self._node_seen_at = time.monotonic()
            elif waited > VACANCY_SECONDS:
                raise nodes.no_node(self._reserved)
