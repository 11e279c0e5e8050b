"""What runs in a Ray worker: it gets ready, performs a batch of tasks, and reports as it goes."""

from __future__ import annotations

import io
import os
import pickle
import threading
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import ray

from firstseen import disk
from firstseen.engine.tasks import Task, listener
from firstseen.errors import FirstseenError

_REPORT_SECONDS = 0.5
#: The pickled loaders that this process has called.
_loaded: set[bytes] = set()


class Setup(NamedTuple):
    """What a worker needs before its first task. Every batch has it, for nodes that join late."""

    folder: Path | None = None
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
    failure: Failure | None = None


def perform(setup: Setup, packed: bytes, shared: Sequence[Any] = ()) -> Iterator[Report]:
    """Run tasks on a second thread, so that this one is free to report and to be cancelled."""
    disk.sync_on_close = True
    batch = _Batch(ray.get_runtime_context().get_node_id())
    thread = threading.Thread(target=batch.work, args=(setup, packed, shared), daemon=True)
    try:
        thread.start()
        while not batch.ended.wait(_REPORT_SECONDS):
            yield batch.take_report()
        yield batch.take_report()
    finally:
        batch.stopping = True
        thread.join()


class _Batch:
    """The state that a worker's two threads share."""

    def __init__(self, node_id: str) -> None:
        self.stopping = False
        self.ended = threading.Event()
        self._node_id = node_id
        self._report = Report()
        self._lock = threading.Lock()

    def take_report(self) -> Report:
        with self._lock:
            report = self._report
            self._report = Report(size=report.size, documents=report.documents)
        return report

    def work(self, setup: Setup, packed: bytes, shared: Sequence[Any]) -> None:
        listener.set(self._advance)
        try:
            _get_ready(setup)
            for task in _Unpacker(packed, shared).tasks():
                self._advance(0, 0)
                result = task()
                with self._lock:
                    self._report.finished.append((result, self._report.documents))
                    self._report.size = self._report.documents = 0
        except BaseException as error:
            if not isinstance(error, FirstseenError | OSError):
                error.add_note(f"In a Ray worker:\n{traceback.format_exc()}")
            failure = Failure(error, self._node_id, _missing_path(error))
            with self._lock:
                self._report.failure = failure
        finally:
            self.ended.set()

    def _advance(self, size: int, documents: int) -> None:
        if self.stopping:
            raise CancelledError
        with self._lock:
            self._report.size += size
            self._report.documents += documents


class _Unpacker(pickle.Unpickler):
    """Reads tasks in which each shared argument is only its place in `shared`."""

    def __init__(self, packed: bytes, shared: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(packed))
        self._shared = shared

    def persistent_load(self, place: int) -> Any:
        return self._shared[place]

    def tasks(self) -> list[Task[Any]]:
        return list(self.load())


def _get_ready(setup: Setup) -> None:
    if setup.folder:
        setup.folder.stat()
    for loader in setup.loaders:
        if loader not in _loaded:
            pickle.loads(loader)()
            _loaded.add(loader)


def _missing_path(error: BaseException) -> Path | None:
    """The topmost part that is missing here, of the path that an error is about."""
    # Messages about a file start with its path.
    named = getattr(error, "filename", None) or str(error).partition(": ")[0]
    path = Path(str(named))
    parts = (*reversed(path.parents), path) if path.is_absolute() else ()
    return next((part for part in parts if not os.path.lexists(part)), None)
