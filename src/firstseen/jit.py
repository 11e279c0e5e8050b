"""The one home of Numba's options, and the machine operations that kernels share.

Numba's cache notices edits only to a kernel's own file, but it also goes by the function's name.
So each kernel's name gets a digest of this file and of the kernel's package, such as `store`.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from llvmlite import ir
from numba import types
from numba.core import event
from numba.core.registry import cpu_target
from numba.extending import intrinsic as _intrinsic

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a contiguous array that a kernel only reads. It accepts writable ones too."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a contiguous array that a kernel writes to."""
    return types.Array(dtype, dimensions, "C")


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run after installing is slow."""

    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("firstseen").info("compiling kernels for this machine (first run)")

    def on_end(self, _: object) -> None:
        pass


_NOTICE = _CompileNotice()


@cache
def _digest_of(package: str) -> str:
    sources = [Path(__file__), *sorted(Path(__file__).with_name(package).rglob("*.py"))]
    return xxhash.xxh3_64_hexdigest(b"".join(source.read_bytes() for source in sources))


def kernel(*arguments: Any) -> Callable[[F], F]:
    """Compile a function for exactly these argument types, at import, to run without the GIL."""

    def compile_(function: F) -> F:
        function.__qualname__ += f"_{_digest_of(function.__module__.split('.')[1])}"
        dispatcher = numba.njit(**_OPTIONS)(function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:
            logging.getLogger("firstseen").debug("no writable folder: set NUMBA_CACHE_DIR")
        with event.install_listener("numba:compile", _NOTICE):
            dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return cast(F, dispatcher)

    return compile_


def helper(function: F) -> F:
    """Compile a function that only kernels call, inlined into them."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def stage(function: F) -> F:
    """A helper that is not forced into its callers, so its loop has the registers to itself.

    It does not count references to arrays, which takes atomic operations on every call. So neither
    it nor its helpers may allocate or return an array.
    """
    dispatcher: Any = helper(function)
    dispatcher.targetoptions.update(forceinline=False, _nrt=False, no_cfunc_wrapper=True)
    return cast(F, dispatcher)


def has_quick_bit_deposit() -> bool:
    """Whether the processor compiled for has x86's PDEP. AMD's first Zen cores only emulate it."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return "+bmi2" in features.split(",") and name not in ("bdver4", "znver1", "znver2")


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`, typed as what kernels see: a function of the operands alone."""
    return cast(Callable[..., Any], _intrinsic(definition))


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """The number of set bits in a uint64, as an int64."""
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The index of the lowest set bit of a uint64, as an int64; 64 for zero."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), generate


@intrinsic
def word_at(_: Any, address: Any) -> Any:
    """The uint64 at a memory address, aligned or not. The caller keeps the memory alive."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.uint64), generate
