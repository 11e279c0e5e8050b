"""Calling the xxhash library's C functions on many byte strings, without the GIL."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import int64, types, uint64

from firstseen.methods.sketch.kernels.machine import SLICES
from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Words
from firstseen.runtime.jit import intrinsic, kernel, writes

_WORD = ir.IntType(64)


def _call(builder: Any, returns: Any, args: Any) -> Any:
    function = builder.inttoptr(args[0], ir.FunctionType(returns, [_WORD, _WORD]).as_pointer())
    return builder.call(function, args[1:])


@intrinsic
def _hash_64(_: Any, function: Any, address: Any, length: Any) -> Any:
    """Call `uint64_t function(const void *, size_t)`."""
    return uint64(uint64, int64, int64), lambda _c, builder, _s, args: _call(builder, _WORD, args)


@intrinsic
def _hash_128(_: Any, function: Any, address: Any, length: Any) -> Any:
    """The same for a function that returns its low and high half in two registers."""
    halves = types.UniTuple(uint64, 2)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pair = _call(builder, ir.LiteralStructType([_WORD, _WORD]), args)
        return context.make_tuple(builder, halves, [builder.extract_value(pair, i) for i in (0, 1)])

    return halves(uint64, int64, int64), generate


@kernel(uint64, SLICES, writes(uint64, 2))
def hash_slices(function: int, slices: Slices, digests: Words) -> None:
    """Hash each slice into a column of `digests`: one row for 64 bits, or the high and low half.

    The function's address is an argument, not a constant, as it differs in every process.
    """
    data, starts, ends = slices
    for index in range(starts.size):
        address, length = int64(data.ctypes.data) + starts[index], ends[index] - starts[index]
        if digests.shape[0] == 1:
            digests[0, index] = _hash_64(function, address, length)
        else:
            digests[1, index], digests[0, index] = _hash_128(function, address, length)
