"""Processes that compile side by side, and the claims that keep them from doing the same work.

Numba compiles on one thread per process. So the process that misses a kernel starts assistants,
which fill the cache with the kernels that it may need next. They are new interpreters that run
none of the caller's code, so they are safe in notebooks, unguarded scripts and Ray workers.
Nothing depends on them: a kernel that they have not finished is compiled where it is needed.
"""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from firstseen.runtime.cores import usable_cpus
from firstseen.runtime.jit.cache import writable_folder

#: More would only wait for the slowest kernel, at a few hundred megabytes each.
_MOST_ASSISTANTS = 3
#: The holder of a claim may have been suspended. After this long, its work is done again.
_PATIENCE_SECONDS = 60


@contextmanager
def claim(name: str, *, wait: bool) -> Iterator[bool]:
    """Hold a name among all processes that share the cache. Gives False if another holds it."""
    import filelock  # Slow to import, and not needed once the kernels are compiled.

    with ExitStack() as held:
        is_ours = True
        if folder := writable_folder():
            patience = _PATIENCE_SECONDS if wait else 0
            try:
                held.enter_context(filelock.FileLock(folder / f"{name}.lock", timeout=patience))
            except filelock.Timeout:
                is_ours = False
            except (OSError, NotImplementedError):
                pass  # Without locks, some work may be done twice.
        yield is_ours


def start(kernels: list[str]) -> None:
    """Have assistants compile these kernels in the background, until this process ends."""
    count = min(usable_cpus() - 1, len(kernels), _MOST_ASSISTANTS)
    # Where Python is embedded or frozen, the executable is the user's whole program.
    is_python = os.path.basename(sys.executable or "").startswith("python")
    if count > 0 and is_python and not getattr(sys, "frozen", False):
        threading.Thread(target=_run_assistants, args=(kernels, count), daemon=True).start()


def _run_assistants(kernels: list[str], count: int) -> None:
    command = [sys.executable, "-P", "-m", "firstseen.runtime.jit", *kernels]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    # One team for each cache, however many Ray workers start at once.
    with claim("team", wait=False) as is_ours, suppress(OSError), ExitStack() as running:
        if not is_ours:
            return
        assistants = [
            running.enter_context(
                subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.PIPE,  # It closes when this process ends, however it ends.
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
            )
            for _ in range(count)
        ]
        for assistant in assistants:
            assistant.wait()
