"""Kernels get their code when they are first called, so a command pays only for those it uses."""

from __future__ import annotations

import importlib
import logging
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from firstseen.runtime.jit import team
from firstseen.runtime.jit.cache import PACKAGE, KernelCache, writable_folder

_IMPORTS_JIT = re.compile(rb"^from firstseen(\.jit import| import .*\bjit\b)", re.MULTILINE)
#: The kernels of the modules that have been imported, by their full names.
DECLARED: dict[str, Kernel] = {}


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
        """Get the code. If it must be compiled, other cores start on the other kernels."""
        with global_compiler_lock:
            if self.signatures or self.is_cached:
                self._finish()
                return
            with team.claim(self._cache.file_name, wait=True):
                if not self.is_cached:
                    start_compiling(kernel for kernel in DECLARED.values() if kernel is not self)
                self._finish()

    def compile_if_unclaimed(self) -> None:
        """Fill the cache, unless another process has done so or is at it."""
        with global_compiler_lock, team.claim(self._cache.file_name, wait=False) as is_ours:
            if is_ours and not self.is_cached:
                self._finish()

    def _finish(self) -> None:
        if not self.signatures:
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


def start_compiling(kernels: Iterable[Kernel]) -> None:
    """Say why there is a wait, and set other processes to work on those that the cache lacks."""
    if writable_folder() is None:
        _say_once(
            logging.WARNING,
            "compiling kernels, as every run must while no folder can keep them; "
            "set NUMBA_CACHE_DIR to a writable folder",
        )
        return
    _say_once(logging.INFO, "compiling kernels for this machine (first run)")
    team.start([kernel.name for kernel in kernels if not kernel.is_cached])


def every_kernel() -> list[Kernel]:
    """Import each module that imports `jit`, and give all the kernels."""
    for path in sorted(PACKAGE.rglob("*.py")):
        if _IMPORTS_JIT.search(path.read_bytes()):
            parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
    return list(DECLARED.values())


@cache
def _say_once(level: int, message: str) -> None:
    logging.getLogger("firstseen").log(level, message)
