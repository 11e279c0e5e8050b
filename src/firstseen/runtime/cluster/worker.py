"""What runs in a Ray worker: it gets ready, performs a batch of tasks, and reports as it goes."""

from __future__ import annotations

import os
import pickle
import threading
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import ray

from firstseen.errors import FirstseenError
from firstseen.runtime import disk
from firstseen.runtime.cluster.batching import Shared
from firstseen.runtime.tasks import listener

_REPORT_SECONDS = 0.5


class Setup(NamedTuple):
    """What a worker needs before its first task. Every batch has it, for nodes that join late."""

    folder: Path | None = None
    #: Pickled functions that load kernels.
    loaders: tuple[bytes, ...] = ()


class Failure(NamedTuple):
    """An exception, and the path behind it if that is missing on the node."""

    error: BaseException
    node_id: str
    missing: Path | None


@dataclass
class Report:
    """What a batch has done since its last report. Results come in the order of its tasks."""

    #: Each finished task's result, and the documents that it counted.
    finished: list[tuple[Any, int]] = field(default_factory=list)
    #: All that the running task has counted so far.
    size: int = 0
    documents: int = 0


def perform(setup: Setup, packed: bytes, shared: Sequence[Any]) -> Iterator[Report | Failure]:
    """Run tasks on a second thread, so that this one is free to report and to be cancelled."""
    disk.sync_on_close = True
    batch = _Batch()
    with ThreadPoolExecutor(1) as thread:
        try:
            work = thread.submit(batch.work, setup, packed, shared)
            while wait([work], _REPORT_SECONDS).not_done:
                yield batch.take_report()
        finally:
            batch.stopping = True
    if (error := work.exception()) is None:
        yield batch.take_report()
        return
    if not isinstance(error, FirstseenError | OSError):
        error.add_note("In a Ray worker:\n" + "".join(traceback.format_exception(error)))
    yield Failure(error, ray.get_runtime_context().get_node_id(), _missing_path(error))


class _Batch:
    """The state that a worker's two threads share."""

    def __init__(self) -> None:
        self.stopping = False
        self._report = Report()
        self._lock = threading.Lock()

    def take_report(self) -> Report:
        with self._lock:
            report = self._report
            self._report = Report(size=report.size, documents=report.documents)
        return report

    def work(self, setup: Setup, packed: bytes, shared: Sequence[Any]) -> None:
        listener.set(self._advance)
        if setup.folder:
            setup.folder.stat()  # Fails on a node that does not see it.
        for loader in setup.loaders:
            _load_kernels(loader)
        for task in pickle.loads(packed):
            self._advance(0, 0)  # Stop here if the batch has been cancelled.
            arguments = [
                shared[value.place] if isinstance(value, Shared) else value
                for value in task.arguments
            ]
            result = task.function(*arguments)
            with self._lock:
                self._report.finished.append((result, self._report.documents))
                self._report.size = self._report.documents = 0

    def _advance(self, size: int, documents: int) -> None:
        if self.stopping:
            raise CancelledError
        with self._lock:
            self._report.size += size
            self._report.documents += documents


@cache
def _load_kernels(loader: bytes) -> None:
    pickle.loads(loader)()


def _missing_path(error: BaseException | None) -> Path | None:
    """If a system error about a file led to this one, the topmost part of its path that is gone."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    if error is None or not os.path.isabs(str(error.filename)):
        return None
    path = Path(error.filename)
    missing = [part for part in (path, *path.parents) if not os.path.lexists(part)]
    return missing[-1] if missing else None
