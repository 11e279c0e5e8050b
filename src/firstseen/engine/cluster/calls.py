"""One call to a worker, as the driver sees it: sent, heard from, and ended or lost."""

from __future__ import annotations

import importlib
import time
from collections.abc import Collection, Iterator
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from firstseen.engine.cluster.batching import pickled
from firstseen.engine.cluster.nodes import name_of
from firstseen.engine.cluster.worker import Failure, Report, Setup
from firstseen.errors import FirstseenError

#: What decides the bytes that a node writes, and where to look it up.
_VERSIONS = (
    ("firstseen", "firstseen.version", "__version__"),
    ("key scheme", "firstseen.settings", "KEY_SCHEME"),
    ("format version", "firstseen.store.manifest", "FORMAT_VERSION"),
    ("PyArrow", "pyarrow", "__version__"),
)
_REDRAW_SECONDS = 0.1
_GRACE_SECONDS = 1.0
_CANCEL_SECONDS = 30
#: How often a task may be lost with its worker before it is taken to be the cause.
ATTEMPTS = 5


def _entry_point() -> Any:
    # A nested function is pickled whole, so it runs even where firstseen is missing or different.
    def firstseen(versions: Any, call: bytes, shared: Any) -> Iterator[Any]:
        import pickle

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
        worker = importlib.import_module("firstseen.engine.cluster.worker")
        yield from worker.perform(*pickle.loads(call), shared)

    # Ray's own retry would replay a whole batch, and expects the same reports from it.
    return ray.remote(max_retries=0)(firstseen)


_ENTRY_POINT = _entry_point()


class Call:
    """A batch on its way. `shared` is a reference into the object store, or empty."""

    def __init__(self, setup: Setup, packed: bytes, shared: Any = (), **options: Any) -> None:
        versions = [(*v, getattr(importlib.import_module(v[1]), v[2])) for v in _VERSIONS]
        call = pickled((setup, packed))
        self.stream = _ENTRY_POINT.options(**options).remote(versions, call, shared)
        self.started = time.monotonic()
        self.ended = False
        #: Why the worker is gone, if it is.
        self.loss: str | None = None

    def receive(self) -> Report | None:
        """The next report, or None at the end. A task's failure is raised here."""
        try:
            message = ray.get(next(self.stream))
        except StopIteration:
            self.ended = True
            return None
        except RayTaskError as error:
            if not isinstance(error.cause, RayError):
                raise
            self.ended, self.loss = True, _first_line(error.cause)
            return None
        except RayError as error:
            self.ended, self.loss = True, _first_line(error)
            return None
        if not isinstance(message, Report):
            node_id, problem = message
            raise FirstseenError(
                f"{name_of(node_id)} {problem}; install the same packages on every node"
            )
        if message.failure:
            raise _as_seen_here(message.failure)
        return message


def with_news(calls: Collection[Call]) -> list[Call]:
    """Wait a moment for calls whose `receive` will not block."""
    by_stream = {call.stream: call for call in calls}
    ready, _ = ray.wait(list(by_stream), timeout=_REDRAW_SECONDS)
    return [by_stream[stream] for stream in ready]


def cancel(calls: Collection[Call]) -> None:
    """Stop calls, and wait for them, so that nothing writes into folders about to be deleted."""
    # Ray (2.61) aborts the driver if a cancellation meets the call's own end. After a failure that
    # is likely: the failed call is ending, and so may be those sent with it. So let them end first.
    running = _still_running(calls, _GRACE_SECONDS)
    for call in running:
        ray.cancel(call.stream)
    _still_running(running, _CANCEL_SECONDS)


def _still_running(calls: Collection[Call], seconds: float) -> list[Call]:
    """Wait for calls to end, and give those that have not."""
    by_end = {call.stream.completed(): call for call in calls}
    if not by_end:
        return []
    _, pending = ray.wait(list(by_end), num_returns=len(by_end), timeout=seconds)
    return [by_end[end] for end in pending]


def unseen(node_id: str, what: object) -> FirstseenError:
    """The error for a node that does not share a path with the driver."""
    return FirstseenError(
        f"{name_of(node_id)} does not see {what}; the index, its scratch space, and local inputs "
        "and outputs must be on a file system that every node mounts at the same path"
    )


def _as_seen_here(failure: Failure) -> BaseException:
    if failure.missing and failure.missing.exists():
        return unseen(failure.node_id, failure.missing)
    return failure.error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
