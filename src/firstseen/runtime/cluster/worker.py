"""What runs in a Ray worker: it gets ready, and performs a batch of tasks."""

from __future__ import annotations

import os
import pickle
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import ray
import xxhash

from firstseen.errors import FirstseenError
from firstseen.runtime import disk
from firstseen.runtime.tasks import listener

_SAMPLE_BYTES = 1 << 16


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


class Done(NamedTuple):
    """The results of a batch's tasks, and the documents that they counted."""

    results: list[Any]
    documents: int


class Shared(NamedTuple):
    """Stands in for an argument that several tasks have, by its place in the list of those."""

    place: int


def perform(call: bytes, shared: Sequence[Any]) -> Done | Failure:
    """Run a batch. Ray cancels it by raising KeyboardInterrupt."""
    disk.sync_on_close = True
    results, documents = [], 0

    def count(_size: int, more: int) -> None:
        nonlocal documents
        documents += more

    listener.set(count)
    try:
        setup, pickled_tasks = pickle.loads(call)
        _get_ready(setup)
        for task in pickle.loads(pickled_tasks):
            arguments = [shared[v.place] if isinstance(v, Shared) else v for v in task.arguments]
            results.append(task.function(*arguments))
    except Exception as error:
        if not isinstance(error, FirstseenError | OSError):
            error.add_note("In a Ray worker:\n" + "".join(traceback.format_exception(error)))
        return Failure(error, ray.get_runtime_context().get_node_id(), _missing_path(error))
    return Done(results, documents)


@lru_cache(maxsize=1)
def _get_ready(setup: Setup) -> None:
    if setup.folder:
        setup.folder.stat()  # Fails on a node that does not see it.
    for loader in setup.loaders:
        pickle.loads(loader)()


def sample_of(folder: Path | None) -> str:
    """A digest of the names and first bytes of the files directly in a folder."""
    digest = xxhash.xxh3_128()
    for path in sorted(folder.iterdir()) if folder else ():
        with suppress(FileNotFoundError, IsADirectoryError, PermissionError), open(path, "rb") as f:
            digest.update(os.fsencode(path.name) + f.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _missing_path(error: BaseException | None) -> Path | None:
    """If a system error about a file led to this one, the topmost part of its path that is gone."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    if error is None or not os.path.isabs(str(error.filename)):
        return None
    path = Path(error.filename)
    missing = [part for part in (path, *path.parents) if not os.path.lexists(part)]
    return missing[-1] if missing else None
