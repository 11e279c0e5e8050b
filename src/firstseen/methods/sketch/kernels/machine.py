"""Wide loads, stores and compares, in LLVM's portable vector types, and the hash primitives."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils

from firstseen.methods.sketch.texts import Slices
from firstseen.runtime.arrays import Words
from firstseen.runtime.jit import helper, intrinsic, kernel, reads, writes

#: A uint64 in compiled code, where arithmetic wraps. Mixed with an int64 it would turn signed.
Word: TypeAlias = int
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)

#: The type of `Slices` in a kernel's signature.
SLICES = types.NamedTuple((reads(types.uint8), reads(types.int64), reads(types.int64)), Slices)
BLOCK_BYTES = 64
LANES = 16
GOLDEN = unsigned(0x9E3779B97F4A7C15)
_FIRST_FACTOR, _SECOND_FACTOR = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_SLOT_BITS = 24

_WORD = ir.IntType(64)
_BLOCK = ir.VectorType(ir.IntType(8), BLOCK_BYTES)
_WORDS = ir.VectorType(_WORD, LANES)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, to: Any) -> Any:
    """A pointer to a word or a vector inside an array. It honours NUMBA_BOUNDSCHECK."""
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        last = builder.add(index, _WORD(7 if to is _WORD else to.count - 1))
        for end in (index, last):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    return builder.bitcast(builder.gep(view.data, [index]), to.as_pointer())


def _repeated(byte: int) -> Any:
    return ir.Constant(_BLOCK, [byte] * BLOCK_BYTES)


def _broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    """A vector with this value in every lane."""
    first = builder.insert_element(ir.Constant(vector_type, None), value, _WORD(0))
    lanes = ir.Constant(ir.VectorType(ir.IntType(32), vector_type.count), None)
    return builder.shuffle_vector(first, first, lanes)


def _is_among(builder: Any, block: Any, members: Iterable[int]) -> Any:
    """Which bytes of a block are members, by one comparison per run of consecutive members."""
    found = ir.Constant(ir.VectorType(ir.IntType(1), BLOCK_BYTES), None)
    for _, numbered in groupby(enumerate(sorted(members)), lambda pair: pair[1] - pair[0]):
        run = [member for _, member in numbered]
        distance = builder.sub(block, _repeated(run[0]))
        found = builder.or_(found, builder.icmp_unsigned("<", distance, _repeated(len(run))))
    return found


@intrinsic
def load_word(_: Any, array: Any, index: Any) -> Any:
    """`array[index:index + 8]` as a little-endian uint64."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, args[0], args[1], _WORD), align=1)

    return types.uint64(array, types.int64), generate


@intrinsic
def store_word(_: Any, array: Any, index: Any, word: Any) -> Any:
    """Write a uint64 to `array[index:index + 8]`, lowest byte first."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1], _WORD), align=1)

    return types.void(array, types.int64, types.uint64), generate


@intrinsic
def find_byte(_: Any, array: Any, index: Any, byte: Any) -> Any:
    """A uint64 whose bit i says whether `array[index + i]` is `byte`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        block = builder.load(_pointer(context, builder, array, args[0], args[1], _BLOCK), align=1)
        wanted = _broadcast(builder, args[2], _BLOCK)
        return builder.bitcast(builder.icmp_unsigned("==", block, wanted), _WORD)

    return types.uint64(array, types.int64, types.uint8), generate


def byte_finder(members: Iterable[int]) -> Callable[..., Any]:
    """Make an intrinsic `(array, index)` like `find_byte`, which finds any of these bytes."""
    wanted = list(members)

    @intrinsic
    def find_members(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            read = _pointer(context, builder, array, args[0], args[1], _BLOCK)
            return builder.bitcast(_is_among(builder, builder.load(read, align=1), wanted), _WORD)

        return types.uint64(array, types.int64), generate

    return find_members


@intrinsic
def copy_block(_: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
    """Copy `BLOCK_BYTES` bytes from `source[start:]` to `target[position:]`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        read = _pointer(context, builder, source, args[0], args[1], _BLOCK)
        written = _pointer(context, builder, target, args[2], args[3], _BLOCK)
        builder.store(builder.load(read, align=1), written, align=1)

    return types.void(source, types.int64, target, types.int64), generate


def ascii_folder(replacements: dict[int, list[int]]) -> Callable[..., Any]:
    """Make an intrinsic `(source, start, target, position)` that copies one block.

    On the way it lowers ASCII letters and puts each key of `replacements` in place of the ASCII
    characters listed under it. It returns a uint64 with a bit for each byte that is not ASCII.
    """

    @intrinsic
    def fold_block(_: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            read = _pointer(context, builder, source, args[0], args[1], _BLOCK)
            written = _pointer(context, builder, target, args[2], args[3], _BLOCK)
            block = builder.load(read, align=1)
            is_upper = _is_among(builder, block, range(ord("A"), ord("Z") + 1))
            folded = builder.select(is_upper, builder.or_(block, _repeated(0x20)), block)
            for byte, points in replacements.items():
                is_replaced = _is_among(builder, block, [p for p in points if p < 0x80])
                folded = builder.select(is_replaced, _repeated(byte), folded)
            builder.store(folded, written, align=1)
            return builder.bitcast(builder.icmp_signed("<", block, _repeated(0)), _WORD)

        return types.uint64(source, types.int64, target, types.int64), generate

    return fold_block


@intrinsic
def folded_product(_: Any, left: Any, right: Any) -> Any:
    """The high half of the 128-bit product of two uint64, XOR its low half."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


@helper
def mix(word: Word) -> Word:
    """The output function of SplitMix64: a bijection in which every bit affects every other."""
    word = (word ^ (word >> unsigned(30))) * unsigned(_FIRST_FACTOR)
    word = (word ^ (word >> unsigned(27))) * unsigned(_SECOND_FACTOR)
    return word ^ (word >> unsigned(31))


@intrinsic
def draw_lanes(_: Any, arrays: Any, index: Any, salt: Any, first_round: Any, slots: Any) -> Any:
    """For `arrays = (hashes, rounds, picked_slots, offers)` and `LANES` entries from `index`:

    draw = mix(hashes[i] + salt)
    picked_slots[i] = (draw % 2**_SLOT_BITS) * slots >> _SLOT_BITS
    offers[i] = first_round + rounds[i] | draw >> _SLOT_BITS
    """

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def constant(value: int) -> Any:
            return ir.Constant(_WORDS, [value] * LANES)

        def scrambled(words: Any, shift: int) -> Any:
            return builder.xor(words, builder.lshr(words, constant(shift)))

        hashes, rounds, picked_slots, offers = (
            _pointer(context, builder, arrays.dtype, array, args[1], _WORDS)
            for array in cgutils.unpack_tuple(builder, args[0])
        )
        salts, first_rounds, slots = (_broadcast(builder, word, _WORDS) for word in args[2:])
        draws = builder.add(builder.load(hashes, align=8), salts)
        draws = builder.mul(scrambled(draws, 30), constant(_FIRST_FACTOR))
        draws = builder.mul(scrambled(draws, 27), constant(_SECOND_FACTOR))
        draws = scrambled(draws, 31)
        # Masking `slots` too shows the compiler that a 32-bit multiplication is enough.
        mask, shift = constant(2**_SLOT_BITS - 1), constant(_SLOT_BITS)
        scaled = builder.mul(builder.and_(draws, mask), builder.and_(slots, mask))
        builder.store(builder.lshr(scaled, shift), picked_slots, align=8)
        high_parts = builder.add(first_rounds, builder.load(rounds, align=8))
        builder.store(builder.or_(high_parts, builder.lshr(draws, shift)), offers, align=8)

    return types.void(arrays, types.int64, types.uint64, types.uint64, types.uint64), generate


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
