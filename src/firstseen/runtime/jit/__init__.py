"""The one home of Numba's options, and the machine operations that kernels share."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import intrinsic as _intrinsic

from firstseen.runtime.jit.kernels import Kernel
from firstseen.runtime.jit.kernels import expect as expect

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a contiguous array that a kernel only reads. It accepts writable ones too."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a contiguous array that a kernel writes to."""
    return types.Array(dtype, dimensions, "C")


def kernel(*arguments: Any) -> Callable[[F], F]:
    """Compile a function for exactly these argument types, when first called. It frees the GIL."""

    def declare(function: F) -> F:
        return cast(F, Kernel(function, arguments, _OPTIONS))

    return declare


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A helper's LLVM code. It is optimised, and becomes machine code, only as part of a kernel.

    Numba would also do both for each helper alone, which takes a quarter of the time of compiling.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to set it in.

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


def helper(function: F) -> F:
    """Compile a function that only kernels call, inlined into them."""
    options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return cast(F, numba.njit(pipeline_class=_HelperCompiler, **options)(function))


def stage(function: F) -> F:
    """A helper that is not forced into its callers, so its loop has the registers to itself.

    It does not count references to arrays, which takes atomic operations on every call. So neither
    it nor its helpers may allocate or return an array.
    """
    dispatcher: Any = helper(function)
    dispatcher.targetoptions.update(forceinline=False, _nrt=False)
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
