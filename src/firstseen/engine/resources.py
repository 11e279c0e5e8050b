"""Turns the options about workers, memory and the cluster into an engine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TypedDict

from firstseen.engine.budget import LEAST_TASK_BYTES, parse_size, share_out, usable_cpus
from firstseen.engine.tasks import Engine
from firstseen.engine.threads import ThreadEngine
from firstseen.errors import SettingsError
from firstseen.progress import open_display
from firstseen.settings import check_whole

__all__ = ["LEAST_TASK_BYTES", "Resources", "open_engine", "parse_size", "share_out", "usable_cpus"]


class Resources(TypedDict, total=False):
    """How to run an operation. None of it changes a result.

    Attributes:
        workers: Tasks at once. By default, the CPUs that the process or the cluster may use.
        memory: The budget for all workers, in bytes or as text such as "4GiB".
        ray: A Ray cluster's address, "auto" for a running one, or "local" to start one.
        progress: Show progress on standard error.
    """

    workers: int | None
    memory: int | str | None
    ray: str | None
    progress: bool


@contextmanager
def open_engine(resources: Resources) -> Iterator[Engine]:
    """Check the options and start the engine that they ask for."""
    if unknown := resources.keys() - Resources.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    workers, memory = resources.get("workers"), resources.get("memory")
    if workers is not None:
        check_whole("workers", workers, 1)
    budget_bytes = None if memory is None else parse_size(memory)
    with open_display(resources.get("progress", False)) as display:
        opening: AbstractContextManager[Engine]
        if (address := resources.get("ray")) is None:
            workers, task_bytes = share_out(workers or usable_cpus(), budget_bytes)
            opening = closing(ThreadEngine(workers, task_bytes, display))
        else:
            _check_ray(address)
            from firstseen.engine.cluster.driver import open_cluster

            opening = open_cluster(address, workers, budget_bytes, display)
        with opening as engine:
            yield engine


def _check_ray(address: object) -> None:
    if not isinstance(address, str):
        raise SettingsError(f'ray must be an address, "auto" or "local", not {address!r}')
    try:
        # A folder that happens to be called `ray` imports too, but has nothing in it.
        from ray import init  # noqa: F401
    except ImportError as cause:
        raise SettingsError(
            "running on a cluster needs Ray; run: pip install 'firstseen[ray]'"
        ) from cause
