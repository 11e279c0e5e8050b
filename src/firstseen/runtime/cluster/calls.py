"""One call to a worker, as the driver sees it: sent, heard from, and ended or lost."""

from __future__ import annotations

import importlib
import pickle
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from firstseen.errors import FirstseenError
from firstseen.runtime.cluster.nodes import name_of
from firstseen.runtime.cluster.worker import Failure, Report, Setup
from firstseen.runtime.tasks import Task

#: Versions that must be the same on every node: a label, a module, and a name in that module.
_VERSIONS = (
    ("firstseen", "firstseen.version", "__version__"),
    ("key scheme", "firstseen.methods.settings", "KEY_SCHEME"),
    ("manifest format", "firstseen.store.manifest_file", "MANIFEST_VERSION"),
    ("array format", "firstseen.runtime.header", "ARRAY_VERSION"),
    ("PyArrow", "pyarrow", "__version__"),
)
_REDRAW_SECONDS = 0.1
_GRACE_SECONDS = 1.0
_CANCEL_SECONDS = 30
#: How often a task may be lost with its worker before it is taken to be the cause.
ATTEMPTS = 5


def _entry_point() -> Any:
    """Ray sends a nested function's own code, so this one runs even without firstseen."""

    # The driver retries lost tasks itself. Ray would run the finished ones of a batch again too.
    @ray.remote(max_retries=0)
    def firstseen(versions: Any, call: bytes, shared: Any) -> Iterator[Any]:
        node_id = ray.get_runtime_context().get_node_id()
        for label, module, name, wanted in versions:
            try:
                found = getattr(importlib.import_module(module), name, None)
            except ImportError as error:
                yield node_id, f"cannot import {module} ({error})"
                return
            if found != wanted:
                yield node_id, f"has {label} {found}, and the driver has {wanted}"
                return
        worker = importlib.import_module("firstseen.runtime.cluster.worker")
        yield from worker.perform(*pickle.loads(call), shared)

    return firstseen


_ENTRY_POINT = _entry_point()


def pickled(value: object) -> bytes:
    """A pickle that may hold lambdas. A worker opens it only after checking its versions."""
    return bytes(cloudpickle.dumps(value))  # type: ignore[no-untyped-call]


class Call:
    """A batch that has been sent. `shared` refers to its shared arguments in Ray's object store."""

    def __init__(
        self, setup: Setup, tasks: Sequence[Task[Any]], shared: Any = (), **options: Any
    ) -> None:
        versions = [
            (label, module, name, getattr(importlib.import_module(module), name))
            for label, module, name in _VERSIONS
        ]
        call = pickled((setup, pickled(tasks)))
        self.stream = _ENTRY_POINT.options(**options).remote(versions, call, shared)
        self.started = time.monotonic()
        #: Why the worker is gone, if it is.
        self.loss: str | None = None

    def receive(self) -> Report | None:
        """The next report, or None at the end. A task's failure is raised here."""
        try:
            message = ray.get(next(self.stream))
        except StopIteration:
            return None
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if not isinstance(cause, RayError):
                raise
            first_line = str(cause).strip().partition("\n")[0]
            self.loss = first_line.partition(". ")[0].rstrip(".")
            return None
        if isinstance(message, Failure):
            if message.missing and message.missing.exists():
                raise unseen(message.node_id, message.missing)
            raise message.error
        if not isinstance(message, Report):
            node_id, problem = message
            raise FirstseenError(
                f"{name_of(node_id)} {problem}; install the same packages on every node"
            )
        return message


def with_news(calls: Collection[Call]) -> list[Call]:
    """Wait a moment for calls whose `receive` will not block."""
    by_stream = {call.stream: call for call in calls}
    ready, _ = ray.wait(list(by_stream), timeout=_REDRAW_SECONDS)
    return [by_stream[stream] for stream in ready]


def cancel(calls: Collection[Call]) -> None:
    """Stop calls, and wait for them, so that none writes into a folder as it is deleted."""
    # Ray 2.61 aborts the driver if a call is cancelled just as it ends. That is likely after a
    # failure, when several calls are ending. So first give them time to end by themselves.
    streams = {call.stream.completed(): call.stream for call in calls}
    _, running = ray.wait(list(streams), num_returns=len(streams), timeout=_GRACE_SECONDS)
    for end in running:
        ray.cancel(streams[end])
    ray.wait(running, num_returns=len(running), timeout=_CANCEL_SECONDS)


def unseen(node_id: str, what: object) -> FirstseenError:
    """The error for a node that does not share a path with the driver."""
    return FirstseenError(
        f"{name_of(node_id)} does not see {what}; the index, its scratch space, and local inputs "
        "and outputs must be on a file system that every node mounts at the same path"
    )
