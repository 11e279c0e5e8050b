"""The kernel that looks sorted keys up in one band of a segment. `blocks` has the terms."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64

from firstseen.runtime.arrays import Ints, Words
from firstseen.runtime.jit import (
    count_ones,
    has_quick_bit_deposit,
    helper,
    intrinsic,
    kernel,
    reads,
    stage,
    word_at,
    writes,
)
from firstseen.store.kernels.blocks import (
    BROKEN,
    DROPPED,
    SAMPLE_STEP,
    bucket_of,
    count_below,
    parts_of,
    run_of,
)

_ONE = np.uint64(1)
_EACH_BYTE = np.uint64(0x0101010101010101)
_QUERIES_PER_ROUND = 128
#: At `8 * byte + n`, the index of the byte's set bit number n.
_NTH_BIT_OF_BYTE = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint8
).ravel()


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        builder.call(prefetch, [builder.inttoptr(args[0], pointer), flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.none(types.int64), generate


@intrinsic
def _is_among_four(_: Any, address: Any, rest: Any, mask: Any) -> Any:
    """Whether one of the four words at `address` is `rest` under `mask`, in one comparison."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        four, nibble = ir.VectorType(ir.IntType(64), 4), ir.IntType(4)
        wanted, masks = four(None), four(None)
        for lane in map(ir.IntType(32), range(4)):
            wanted = builder.insert_element(wanted, args[1], lane)
            masks = builder.insert_element(masks, args[2], lane)
        words = builder.load(builder.inttoptr(args[0], four.as_pointer()), align=8)
        are_equal = builder.icmp_unsigned("==", builder.and_(words, masks), wanted)
        return builder.icmp_unsigned("!=", builder.bitcast(are_equal, nibble), nibble(0))

    return types.boolean(types.int64, types.uint64, types.uint64), generate


@helper
def _bit(high: Words, position: int) -> Any:
    return int64((high[uint64(position >> 6)] >> (position & 63)) & _ONE)


@intrinsic
def _nth_one_by_deposit(_: Any, word: Any, n: Any) -> Any:
    """Spreading `1 << n` over the word's set bits leaves just its set bit number n."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        wide = ir.IntType(64)
        signature = ir.FunctionType(wide, [wide, wide])
        deposit = builder.module.declare_intrinsic("llvm.x86.bmi.pdep.64", (), signature)
        bit = builder.call(deposit, [builder.shl(wide(1), args[1]), args[0]])
        return builder.cttz(bit, ir.IntType(1)(0))

    return types.int64(types.uint64, types.int64), generate


@helper
def _nth_one_by_counting(word: Any, n: int) -> Any:
    """The index of the word's set bit number n, without a branch."""
    counts = word - ((word >> 1) & uint64(0x5555555555555555))
    counts = (counts & uint64(0x3333333333333333)) + ((counts >> 2) & uint64(0x3333333333333333))
    # Multiplying turns each byte's count of ones into the running total up to that byte.
    totals = ((counts + (counts >> 4)) & uint64(0x0F0F0F0F0F0F0F0F)) * _EACH_BYTE
    # A byte's top bit survives the subtraction if its total is at most n: it lies before the bit.
    tops = _EACH_BYTE << 7
    skipped = 8 * count_ones((((uint64(n) * _EACH_BYTE) | tops) - totals) & tops)
    left = uint64(n) - (((totals << 8) >> skipped) & uint64(255))
    return skipped + _NTH_BIT_OF_BYTE[(((word >> skipped) & uint64(255)) << 3) + left]


_nth_one = _nth_one_by_deposit if has_quick_bit_deposit() else _nth_one_by_counting


@stage
def _first_live_holder(
    parts: tuple[Words, Words, Words],
    key: Any,
    bucket: int,
    index: int,
    number_bits: int,
    starts: Ints,
    shifts: Ints,
) -> Any:
    """A key's first live holder, renumbered; or DROPPED. Its bucket opens at `index`."""
    samples, high, low = parts
    rest = wanted = key << number_bits
    while index < low.size and _bit(high, bucket + index):
        word = low[index]
        if word >= wanted:
            if (word ^ rest) >> number_bits:
                break
            run = run_of(starts, int64(word ^ rest))
            if shifts[run] != DROPPED:
                return int64(word ^ rest) + shifts[run]
            if run + 2 >= starts.size:
                break  # The last run is past the last unit.
            wanted = rest | uint64(starts[run + 1])
        # A hot key's postings may stand before the wanted one. Those up to the last sample that is
        # not above this key are all in this bucket, so they can be searched instead of walked.
        sample = index // SAMPLE_STEP + 1
        index += 1
        if sample < samples.size and samples[sample] <= key:
            beyond = samples.size
            if key + _ONE != 0:
                beyond = count_below(samples, sample, samples.size, key + _ONE)
            index = count_below(low, index, (beyond - 1) * SAMPLE_STEP, wanted)
    return DROPPED


@stage
def _find_buckets(
    parts: tuple[Words, Words, Words],
    number_bits: int,
    bucket_bits: int,
    queries: Words,
    walk: tuple[int, int, int],
    firsts: Ints,
) -> tuple[int, int, int]:
    """Put the index at which each query's bucket opens in `firsts`, and have that posting fetched.

    `walk` is how far earlier queries got: the next sample, a word of `high`, and the zeros before
    that word. Gives how far these get, with a sample of BROKEN if the bit vector ends too soon.
    """
    samples, high, low = parts
    sample, word_index, zeros_before = walk
    zeros = ~high[word_index]
    for query in range(queries.size):
        bucket = bucket_of(queries[query], number_bits, bucket_bits)
        if zeros_before + count_ones(zeros) < bucket:
            least = queries[query] >> (64 - number_bits) << (64 - number_bits)
            if sample < samples.size and samples[uint64(sample)] < least:
                # Skip to the last sample before the bucket: over a gap, or a hot key's holders.
                sample = count_below(samples, sample, samples.size, least)
                sampled_bucket = bucket_of(samples[sample - 1], number_bits, bucket_bits)
                position = sampled_bucket + (sample - 1) * SAMPLE_STEP
                if position >> 6 > word_index:
                    word_index = position >> 6
                    zeros = ~high[word_index]
                    below = (_ONE << (position & 63)) - _ONE
                    zeros_before = sampled_bucket - count_ones(zeros & below)
            while zeros_before + count_ones(zeros) < bucket:
                zeros_before += count_ones(zeros)
                word_index += 1
                if word_index == high.size:
                    return BROKEN, 0, 0
                zeros = ~high[uint64(word_index)]
        first = 0
        if bucket > zeros_before:  # Bucket b opens after the b-th zero.
            first = 64 * word_index + _nth_one(zeros, bucket - zeros_before - 1) + 1 - bucket
        firsts[query] = min(uint64(first), uint64(low.size))
        _prefetch(int64(low.ctypes.data) + 8 * first)
    return sample, word_index, zeros_before


@stage
def _shortlist(
    parts: tuple[Words, Words, Words],
    number_bits: int,
    bucket_bits: int,
    queries: Words,
    firsts: Ints,
    listed: Ints,
) -> int:
    """List the queries that may be in the block, and count them. No branch here is unpredictable.

    The rest of a key is long enough to tell it from others, whichever bucket a posting is in. So a
    query is ruled out if the four postings from its bucket's start differ, and there is no fifth.
    """
    _, high, low = parts
    rest_mask = ~uint64(0) << number_bits
    for query in range(queries.size):
        key, first = queries[query], firsts[query]
        if first + 4 >= low.size:
            listed[query] = 1
            continue
        rest, at = key << number_bits, uint64(first)
        if low[at] | low[at + _ONE] == 0:
            return BROKEN  # Only one unit has the number 0, so this page has been zeroed.
        may_match = _is_among_four(int64(low.ctypes.data) + 8 * first, rest, rest_mask)
        # Bytes past the end of `high` belong to `low`, so an unaligned word is always readable.
        position = bucket_of(key, number_bits, bucket_bits) + first
        bits = word_at(uint64(int64(high.ctypes.data) + (position >> 3))) >> (position & 7)
        listed[query] = may_match | (bits & uint64(31) == 31)
    # Flags become a list only now. Above, a store to a place that depends on one query's postings
    # would hold up the loads of the next query's.
    count = 0
    for query in range(queries.size):
        is_listed = listed[query]
        listed[uint64(count)] = query
        count += is_listed
    return count


@kernel(
    reads(uint64),
    reads(uint64, 2),
    int64,
    int64,
    reads(int64),
    reads(int64),
    int64,
    reads(uint64),
    writes(int64),
)
def probe(
    blocks: Words,
    table: Words,
    number_bits: int,
    bucket_bits: int,
    starts: Ints,
    shifts: Ints,
    floor: int,
    queries: Words,
    earliest: Ints,
) -> bool:
    """Lower `earliest` to each query's first holder in one band of a segment, renumbered.

    Queries ascend. `table` has each block's offset and count. No renumbered holder is below
    `floor`. Gives False if a block is broken.
    """
    firsts, listed = np.empty(_QUERIES_PER_ROUND, np.int64), np.empty(_QUERIES_PER_ROUND, np.int64)
    end = 0
    while end < queries.size:
        start, end = end, queries.size
        key_range = int64(queries[start] >> (64 - number_bits) >> bucket_bits)
        if key_range + 1 < table.shape[0]:
            bound = uint64(key_range + 1) << bucket_bits << (64 - number_bits)
            end = count_below(queries, start, queries.size, bound)
        offset, count = int64(table[key_range, 0]), int64(table[key_range, 1])
        parts, walk = parts_of(blocks[offset:], count, bucket_bits), (0, 0, 0)
        # In rounds, so that the postings that the first step asks for are there for the second.
        for first in range(start, end, _QUERIES_PER_ROUND):
            some = queries[first : min(first + _QUERIES_PER_ROUND, end)]
            walk = _find_buckets(parts, number_bits, bucket_bits, some, walk, firsts)
            if walk[0] == BROKEN:
                return False
            shortlisted = _shortlist(parts, number_bits, bucket_bits, some, firsts, listed)
            if shortlisted == BROKEN:
                return False
            for entry in range(shortlisted):
                query = listed[entry]
                if earliest[first + query] > floor:
                    key, index = some[query], firsts[query]
                    bucket = bucket_of(key, number_bits, bucket_bits)
                    found = _first_live_holder(
                        parts, key, bucket, index, number_bits, starts, shifts
                    )
                    if found != DROPPED:
                        earliest[first + query] = min(earliest[first + query], found)
    return True
