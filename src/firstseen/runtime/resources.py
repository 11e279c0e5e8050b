"""Turns the options about workers, memory and the cluster into an engine."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TypedDict

from firstseen.errors import SettingsError, check_whole
from firstseen.runtime.budget import (
    default_budget,
    parse_size,
    share_out,
    usable_cpus,
    usable_memory,
)
from firstseen.runtime.progress import open_display
from firstseen.runtime.tasks import Engine
from firstseen.runtime.threads import ThreadEngine


class Resources(TypedDict, total=False):
    """How to run an operation. None of it changes a result.

    Attributes:
        workers: Tasks at once. By default, the CPUs that the process or the cluster may use.
        memory: The budget for all workers, in bytes or as text such as "4GiB". By default,
            256 MiB for each, or less if the machine or its container has too little.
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
            workers = workers or usable_cpus()
            budget_bytes = budget_bytes or default_budget(workers, usable_memory())
            workers, task_bytes = share_out(workers, budget_bytes)
            opening = closing(ThreadEngine(workers, task_bytes, display))
        else:
            _import_ray(address)
            from firstseen.runtime.cluster import open_cluster

            opening = open_cluster(address, workers, budget_bytes, display)
        with opening as engine:
            yield engine


def _import_ray(address: object) -> None:
    if not isinstance(address, str):
        raise SettingsError(f'ray must be an address, "auto" or "local", not {address!r}')
    # Under `uv run`, Ray would upload the working folder, corpora and all. It reads this on import.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    try:
        # A folder that happens to be called `ray` imports too, but has nothing in it.
        from ray import init  # noqa: F401
    except ImportError as cause:
        raise SettingsError(
            "running on a cluster needs Ray; run: pip install 'firstseen[ray]'"
        ) from cause
