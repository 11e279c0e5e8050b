"""Compiling every kernel ahead of its use."""

from __future__ import annotations

from dataclasses import dataclass

from firstseen.errors import FirstseenError


@dataclass(frozen=True, kw_only=True)
class WarmupReport:
    """The result of `warmup`."""

    kernels: int
    #: Those that were not compiled before.
    compiled: int


def warmup() -> WarmupReport:
    """Compile every kernel for this processor now, so that no later run has to."""
    from firstseen.runtime.jit.cache import writable_folder
    from firstseen.runtime.jit.kernels import every_kernel, start_pool

    kernels = every_kernel()
    missing = [kernel for kernel in kernels if not kernel.is_cached]
    if missing and writable_folder():
        # The longest should start first, and those tend to have the most arguments.
        missing.sort(key=lambda kernel: -len(kernel.arguments))
        start_pool(missing)
        for kernel in missing:
            kernel.load()
    if not all(kernel.is_cached for kernel in missing):
        raise FirstseenError(
            "no folder can keep the compiled kernels; set NUMBA_CACHE_DIR to a writable one"
        )
    return WarmupReport(kernels=len(kernels), compiled=len(missing))
