"""The Ray engine. Its modules import Ray, so they are loaded only when a cluster is asked for.

Tasks travel in batches, as a call to a worker costs more than a small task. When a worker or a
node dies, Ray runs its batch again.
"""

from __future__ import annotations

import importlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from firstseen.errors import FirstseenError
from firstseen.runtime.budget import LEAST_TASK_BYTES, usable_cpus
from firstseen.runtime.cluster import connection, worker
from firstseen.runtime.cluster.worker import Done, Failure, Setup, Shared
from firstseen.runtime.progress import Display, Stage
from firstseen.runtime.tasks import R, Task

#: How often a batch may be lost with its worker before it is taken to be the cause.
ATTEMPTS = 5
#: How long a cluster may be without a node for the tasks, while an autoscaler replaces them.
VACANCY_SECONDS = 120.0
_NODE_CHECK_SECONDS = 2.0
_REDRAW_SECONDS = 0.1
#: A network file system may show a change late, and a node may be dead before Ray says so.
_PAUSE_SECONDS = 0.4
_GRACE_SECONDS, _CANCEL_SECONDS = 1, 30
#: This bounds the size of a call and of its results.
_MOST_TASKS = 1024
#: Versions that must be the same on every node: a label, a module, and a name in that module.
_VERSIONS = (
    ("firstseen", "firstseen.version", "__version__"),
    ("key scheme", "firstseen.methods.settings", "KEY_SCHEME"),
    ("manifest format", "firstseen.store.manifest_file", "MANIFEST_VERSION"),
    ("array format", "firstseen.runtime.header", "ARRAY_VERSION"),
    ("PyArrow", "pyarrow", "__version__"),
)


@contextmanager
def open_cluster(
    address: str, workers: int | None, budget_bytes: int | None, display: Display
) -> Iterator[RayEngine]:
    """Connect, and size the tasks for the nodes that are there."""
    with connection.connected(address, workers or usable_cpus()):
        nodes = connection.able_nodes(LEAST_TASK_BYTES)
        yield RayEngine(connection.fit(nodes, workers, budget_bytes), display)


class RayEngine:
    """Runs tasks in Ray's worker processes, with at most `workers` batches in flight."""

    def __init__(self, sizing: connection.Sizing, display: Display) -> None:
        self.workers, self.task_bytes, self._reserved_bytes = sizing
        self._display = display
        self._setup = Setup()
        self._versions = [
            (label, module, name, getattr(importlib.import_module(module), name))
            for label, module, name in _VERSIONS
        ]

    def prepare(self, folder: Path, load_kernels: Callable[[], None]) -> None:
        """Check each node and load the kernels there, unless that has been done."""
        old, loader = self._setup, _pickled(load_kernels)
        self._setup = Setup(folder, tuple(dict.fromkeys((*old.loaders, loader))))
        if self._setup != old:
            self._check_nodes(None if folder == old.folder else folder)

    def run(self, stage: str, tasks: Sequence[Task[R]], *, in_bytes: bool = False) -> list[R]:
        """Run all tasks. A failure or Ctrl-C cancels the rest, and waits for them to stop."""
        progress = Stage(stage, sum(task.size for task in tasks), in_bytes)
        light_tasks, shared = _split_shared(tasks)
        options = {"shared": shared and ray.put(shared), "memory": self._reserved_bytes}
        results: list[Any] = [None] * len(tasks)
        running: dict[Any, list[int]] = {}

        def take_in() -> None:
            call = self._next_ended(running, progress)
            numbers, done = running.pop(call), _outcome(call)
            if isinstance(done, str):
                raise FirstseenError(
                    f"a {stage} task lost its Ray worker {ATTEMPTS} times ({done}); see Ray's "
                    "logs, and if nodes ran out of memory, give a smaller --memory or --workers"
                )
            for number, result in zip(numbers, done.results, strict=True):
                results[number] = result
                progress.done += tasks[number].size
            progress.documents += done.documents
            self._display(progress)

        with _cancelling(running):
            for numbers in _batches([task.size for task in tasks], self.workers):
                if len(running) == self.workers:
                    take_in()
                running[self._send([light_tasks[n] for n in numbers], **options)] = numbers
            while running:
                take_in()
        return results

    def _send(self, tasks: Sequence[Task[Any]], shared: Any = (), **options: Any) -> Any:
        call = _pickled((self._setup, _pickled(tasks)))
        return _ENTRY_POINT.options(**options).remote(self._versions, call, shared)

    def _next_ended(self, calls: Collection[Any], progress: Stage) -> Any:
        """Wait for a call, but give up if no node can run it: Ray would wait for ever."""
        node_seen_at = time.monotonic()
        while not (ended := ray.wait(list(calls), timeout=_REDRAW_SECONDS)[0]):
            self._display(progress)
            if (waited := time.monotonic() - node_seen_at) > _NODE_CHECK_SECONDS:
                if connection.able_nodes(self._reserved_bytes):
                    node_seen_at = time.monotonic()
                elif waited > VACANCY_SECONDS:
                    raise connection.no_node(self._reserved_bytes)
        return ended[0]

    def _check_nodes(self, folder: Path | None) -> None:
        """Get a worker on each node ready, which also fills that node's cache of kernels.

        Each node must see the same files as the driver in `folder`, if there is one.
        """
        passed, failures = set[str](), Counter[str]()
        while waiting := {n.id for n in connection.able_nodes(self._reserved_bytes)} - passed:
            expected = Done([worker.sample_of(folder)], 0)
            answers = self._ask(waiting, Task(worker.sample_of, folder))
            passed |= {node_id for node_id in waiting if answers[node_id] == expected}
            if waiting <= passed:
                return
            # Another process may be writing to the folder. A round in which it did does not count.
            if [worker.sample_of(folder)] == expected.results:
                failures.update(waiting - passed)
            for node_id, answer in answers.items():
                if failures[node_id] >= ATTEMPTS and isinstance(answer, str):
                    raise FirstseenError(
                        f"{connection.name_of(node_id)} cannot run a worker ({answer}); "
                        "see Ray's logs there, or take it out of the cluster"
                    )
                if failures[node_id] >= ATTEMPTS:
                    raise _unseen(node_id, f"the driver's files in {folder}")
            time.sleep(_PAUSE_SECONDS)

    def _ask(self, node_ids: Collection[str], task: Task[str]) -> dict[str, Done | str]:
        """Run a task on each node."""
        answers, running = {}, dict[Any, str]()
        with _cancelling(running):
            for node_id in node_ids:
                # Ask for no CPU, so that this does not wait for another job on that node.
                there = NodeAffinitySchedulingStrategy(node_id, soft=False)
                call = self._send([task], num_cpus=0, max_retries=0, scheduling_strategy=there)
                running[call] = node_id
            while running:
                call = self._next_ended(running, Stage("prepare", 1, False))
                node_id = running.pop(call)
                answers[node_id] = _outcome(call)
        return answers


def _entry_point() -> Any:
    """Ray sends a nested function's own code, so this one runs even without firstseen."""

    @ray.remote(max_retries=ATTEMPTS - 1)
    def firstseen(versions: Any, call: bytes, shared: Any) -> Any:
        node_id = ray.get_runtime_context().get_node_id()
        for label, module, name, wanted in versions:
            try:
                found = getattr(importlib.import_module(module), name, None)
            except ImportError as error:
                return node_id, f"cannot import {module} ({error})"
            if found != wanted:
                return node_id, f"has {label} {found}, and the driver has {wanted}"
        return importlib.import_module("firstseen.runtime.cluster.worker").perform(call, shared)

    return firstseen


_ENTRY_POINT = _entry_point()


def _outcome(call: Any) -> Done | str:
    """An ended call's results, or why its worker was lost. A task's failure is raised here."""
    try:
        answer = ray.get(call)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if not isinstance(cause, RayError):
            raise
        first_line = str(cause).strip().partition("\n")[0]
        return first_line.partition(". ")[0].rstrip(".")
    if isinstance(answer, Done):
        return answer
    if isinstance(answer, Failure):
        if answer.missing and answer.missing.exists():
            raise _unseen(answer.node_id, answer.missing)
        raise answer.error
    node_id, problem = answer
    name = connection.name_of(node_id)
    raise FirstseenError(f"{name} {problem}; install the same packages on every node")


@contextmanager
def _cancelling(calls: Collection[Any]) -> Iterator[None]:
    """Stop the calls that are left, and wait, so that none writes into a deleted folder."""
    try:
        yield
    finally:
        # Ray 2.61 aborts the driver if a call is cancelled just as it ends. That is likely after a
        # failure, when several calls are ending. So first give them time to end by themselves.
        _, running = ray.wait(list(calls), num_returns=len(calls), timeout=_GRACE_SECONDS)
        for call in running:
            ray.cancel(call)
        ray.wait(running, num_returns=len(running), timeout=_CANCEL_SECONDS)


def _batches(sizes: Sequence[int], workers: int) -> Iterator[list[int]]:
    """Tasks' numbers, largest first, in batches of half of one worker's share of what is left.

    So batches shrink, and the workers end together.
    """
    weights = [max(size, 1) for size in sizes]
    batch, weight, left = list[int](), 0, sum(weights)
    for number in sorted(range(len(sizes)), key=lambda number: -sizes[number]):
        is_full = weight + weights[number] > left / (2 * workers) or len(batch) == _MOST_TASKS
        if batch and is_full:
            yield batch
            batch, weight, left = [], 0, left - weight
        batch.append(number)
        weight += weights[number]
    if batch:
        yield batch


def _split_shared(tasks: Sequence[Task[Any]]) -> tuple[list[Task[Any]], list[Any]]:
    """Take out the objects that several tasks have as arguments, so that they are sent once."""
    arguments = [value for task in tasks for value in task.arguments]
    uses = Counter(id(v) for v in arguments if not isinstance(v, int | float | str | None))
    shared = {id(value): value for value in arguments if uses[id(value)] > 1}
    stand_ins = {key: Shared(place) for place, key in enumerate(shared)}
    light_tasks = [
        Task(task.function, *(stand_ins.get(id(value), value) for value in task.arguments))
        for task in tasks
    ]
    return light_tasks, list(shared.values())


def _pickled(value: object) -> bytes:
    """A pickle that may hold lambdas. A worker opens it only after checking its versions."""
    return bytes(cloudpickle.dumps(value))  # type: ignore[no-untyped-call]


def _unseen(node_id: str, what: object) -> FirstseenError:
    return FirstseenError(
        f"{connection.name_of(node_id)} does not see {what}; the index, its scratch space, and "
        "local inputs and outputs must be on a file system that every node mounts at the same path"
    )
