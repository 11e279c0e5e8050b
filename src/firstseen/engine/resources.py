"""Turns the options about workers, memory and the cluster into an engine."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TypedDict

from firstseen.engine.tasks import Engine
from firstseen.engine.threads import ThreadEngine
from firstseen.errors import SettingsError
from firstseen.progress import open_display
from firstseen.settings import check_whole

DEFAULT_TASK_BYTES = 256 << 20
#: Reading and writing files needs this much, so a budget allows one worker for each such share.
LEAST_TASK_BYTES = 128 << 20
LEAST_BUDGET_BYTES = 1 << 20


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


def share_out(workers: int, budget_bytes: int | None) -> tuple[int, int]:
    """How many of the workers a budget allows, and the bytes for each."""
    if budget_bytes is None:
        return workers, DEFAULT_TASK_BYTES
    workers = max(1, min(workers, budget_bytes // LEAST_TASK_BYTES))
    return workers, budget_bytes // workers


def parse_size(size: int | str) -> int:
    """Bytes from a number or from text. GB is 10**9 bytes; GiB and G are 2**30."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(ib?|b)?|b)?", str(size).strip().lower())
    if not found:
        raise SettingsError(f"memory must be a size such as 512MiB or 4GiB, not {size!r}")
    number, prefix, unit = found.groups()
    scale: int = (1000 if unit == "b" else 1024) ** " kmgt".index(prefix or " ")
    if (size_bytes := int(float(number) * scale)) < LEAST_BUDGET_BYTES:
        raise SettingsError(f"memory {size} is less than 1MiB; give a unit, as in 4GiB")
    return size_bytes


def usable_cpus() -> int:
    """The CPUs that this process may use, under its affinity mask and its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    if limit.is_file():
        quota, period = limit.read_text().split()
        if quota != "max":
            cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus
