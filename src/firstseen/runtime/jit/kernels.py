"""Kernels get their code when they are first called, so a command pays only for those it uses.

Numba compiles on one thread per process. So a command may name the kernels that it will `expect`,
and the first that has to be compiled starts a pool of processes on the others. Nothing depends on
the pool: a kernel that it leaves undone is compiled where it is needed.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from firstseen.runtime.jit.cache import PACKAGE, KernelCache, writable_folder

#: More would only wait for the slowest kernel, at a few hundred megabytes each.
_MOST_PROCESSES = 6
#: A pool may have been suspended. After this long, its work is done again.
_PATIENCE_SECONDS = 120
#: The kernels of the modules that have been imported, by their full names.
DECLARED: dict[str, Kernel] = {}
_expected: dict[Kernel, None] = {}
_pools: dict[Kernel, subprocess.Popen[bytes]] = {}


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A Numba function with one signature."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        self.name = f"{function.__module__}:{function.__name__}"
        self.arguments = arguments
        self._cache = KernelCache(function)
        DECLARED[self.name] = self

    @property
    def is_cached(self) -> bool:
        return self._cache.read() is not None

    def load(self) -> None:
        """Get the code: from the cache, from a pool that is at work on it, or by compiling."""
        with global_compiler_lock:
            if not self.signatures:
                if self in _pools and not self.is_cached:
                    _wait_for(_pools[self])
                if not self.is_cached:
                    start_pool([kernel for kernel in list(_expected) if kernel is not self])
                with _without_collecting():
                    self.compile(self.arguments)
            self.disable_compile()

    def _compile_for_args(self, *_: Any, **__: Any) -> Kernel:
        """Numba calls this at the first call from Python, and then calls what it returns."""
        self.load()
        return self

    def get_call_template(self, *call: Any) -> Any:
        """Numba calls this when it compiles a call from another kernel."""
        self.load()
        return super().get_call_template(*call)


def expect(*kernels: Any) -> None:
    """Say that these kernels will be called soon, the slowest to compile first."""
    _expected.update(dict.fromkeys(kernels))


def every_kernel() -> list[Kernel]:
    """Import each module that declares a kernel, and give all the kernels."""
    for path in sorted(PACKAGE.rglob("*.py")):
        if b"\n@kernel(" in path.read_bytes():
            parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
    return list(DECLARED.values())


def start_pool(kernels: Sequence[Kernel]) -> None:
    """Say why there is a wait, and have other processes compile those that the cache lacks.

    The pool belongs to a new interpreter, which runs none of the caller's code. That makes it safe
    in notebooks, in scripts without a main guard, and in Ray's workers.
    """
    from firstseen.runtime.budget import usable_cpus  # At the top, its edits would count as ours.

    if writable_folder() is None:
        _say_once(
            logging.WARNING,
            "compiling kernels, as every run must while no folder can keep them; "
            "set NUMBA_CACHE_DIR to a writable folder",
        )
        return
    _say_once(logging.INFO, "compiling kernels for this machine (first run)")
    missing = [kernel for kernel in kernels if kernel not in _pools and not kernel.is_cached]
    processes = min(usable_cpus(), len(missing), _MOST_PROCESSES)
    # Where Python is embedded or frozen, the executable is the user's whole program.
    is_python = os.path.basename(sys.executable or "").startswith("python")
    if not missing or usable_cpus() == 1 or not is_python or getattr(sys, "frozen", False):
        return
    names = [kernel.name for kernel in missing]
    program = f"from {__name__} import _run_pool; _run_pool({names!r}, {processes})"
    with suppress(OSError):
        pool = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        atexit.register(_end, pool)
        _pools.update(dict.fromkeys(missing, pool))


def wait_for_pools() -> None:
    """Return once other processes will find the expected kernels in the cache."""
    for pool in set(_pools.values()):
        _wait_for(pool)


def _wait_for(pool: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        pool.wait(_PATIENCE_SECONDS)
    _end(pool)


def _end(pool: subprocess.Popen[bytes]) -> None:
    if pool.poll() is None:
        os.killpg(pool.pid, signal.SIGKILL)
        pool.wait()


def _run_pool(names: list[str], processes: int) -> None:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    gc.disable()
    # The processes are forks, so they share these imports and the compiler's start.
    for name in names:
        importlib.import_module(name.partition(":")[0])
    cpu_target.target_context.refresh()
    with ProcessPoolExecutor(processes, get_context("fork")) as pool:
        list(pool.map(_load, names))
    os._exit(0)  # Spares the interpreter's slow way out.


def _load(name: str) -> None:
    DECLARED[name].load()


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes many objects that last, so looking for garbage among them is wasted."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _say_once(level: int, message: str) -> None:
    logging.getLogger("firstseen").log(level, message)
