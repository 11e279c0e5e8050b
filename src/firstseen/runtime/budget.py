"""How many workers run, and how much memory each one gets."""

from __future__ import annotations

import math
import os
import re
from contextlib import suppress
from pathlib import Path

from firstseen.errors import SettingsError

DEFAULT_TASK_BYTES = 256 << 20
#: Reading and writing files needs this much, so a budget allows one worker for each such share.
LEAST_TASK_BYTES = 128 << 20
LEAST_BUDGET_BYTES = 1 << 20
#: What a process may need besides its budget, for the interpreter, libraries and kernels.
PROCESS_BYTES = 400_000_000


def share_out(workers: int, budget_bytes: int | None) -> tuple[int, int]:
    """How many of the workers a budget allows, and the bytes for each."""
    if budget_bytes is None:
        return workers, DEFAULT_TASK_BYTES
    workers = max(1, min(workers, budget_bytes // LEAST_TASK_BYTES))
    return workers, budget_bytes // workers


def default_budget(workers: int, memory_bytes: int) -> int:
    """The usual bytes for each worker, or less where the memory is too small for that."""
    # A quarter is left for the page cache and for other programs.
    available = (memory_bytes - PROCESS_BYTES) * 3 // 4
    return max(LEAST_TASK_BYTES, min(workers * DEFAULT_TASK_BYTES, available))


def parse_size(size: int | str) -> int:
    """Bytes from a number or from text. GB is 10**9 bytes; GiB and G are 2**30."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(ib?|b)?|b)?", str(size).strip().lower())
    if not found:
        raise SettingsError(f"memory must be a size such as 512MiB or 4GiB, not {size!r}")
    number, prefix, unit = found.groups()
    base = 1000 if unit == "b" else 1024
    power = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}[prefix]
    size_bytes = int(float(number) * base**power)
    if size_bytes < LEAST_BUDGET_BYTES:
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


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory in bytes, or the least limit of a container or job around this one."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers == "":  # cgroup v2
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):  # cgroup v1
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # The groups above limit this one too. A container may see only its own, at the top.
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                limits.append(int((mount / folder / name).read_text()))
    return min(limits)
