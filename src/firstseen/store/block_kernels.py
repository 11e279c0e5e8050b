"""Kernels that write, read and search blocks of postings. docs/format.md describes the bytes.

With `number_bits` bits for a unit's number, a key's top `number_bits` bits are its *bucket*, and a
block holds `2**bucket_bits` consecutive buckets in three arrays of words:

- `samples`: the whole key of every 512th posting.
- `high`: a bit vector with, for each bucket, a one per posting and then a zero. So the posting
  with index i in the block's bucket b owns bit b + i.
- `low`: per posting, the rest of the key above the unit's number. Within a bucket these words
  sort as (key, number) does.

Keys and words are uint64, and indexes int64. A *renumbering* is a pair of arrays: numbers from
`starts[r]` on get `shifts[r]` added, or are dropped if that is `DROPPED`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint8, uint64

from firstseen.arrays import Array, Bytes, Ints, Words
from firstseen.jit import count_ones, helper, intrinsic, kernel, reads, trailing_zeros, writes

SAMPLE_STEP = 512
DROPPED = np.iinfo(np.int64).min
#: Returned in place of a count when a block's bit vector contradicts its size.
BROKEN = -1

_ONE = np.uint64(1)
_EACH_BYTE = np.uint64(0x0101010101010101)
_LONG_BUCKET = 24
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


@helper
def _parts(block: Words, count: int, bucket_bits: int) -> tuple[Words, Words, Words]:
    high_at = (count + SAMPLE_STEP - 1) // SAMPLE_STEP
    low_at = high_at + (count + (1 << bucket_bits)) // 64 + 1
    return block[:high_at], block[high_at:low_at], block[low_at : low_at + count]


@helper
def _bucket(key: Any, number_bits: int, bucket_bits: int) -> Any:
    return int64(key >> (64 - number_bits)) & ((1 << bucket_bits) - 1)


@helper
def _bit(high: Words, position: int) -> Any:
    return int64((high[uint64(position >> 6)] >> (position & 63)) & _ONE)


@helper
def _nth_one(word: Any, n: int) -> Any:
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


@helper
def _run_of(starts: Ints, number: int) -> int:
    """The last run that starts at or before `number`. The search compiles without branches."""
    run, span = 0, starts.size
    while span > 1:
        half = span >> 1
        run += half * (starts[uint64(run + half)] <= number)
        span -= half
    return run


@helper
def _count_below(values: Words, first: int, last: int, bound: Any) -> int:
    """The first index from `first` whose value reaches `bound`, or `last`. Near ones are quick."""
    step = 1
    while first + step <= last and values[first + step - 1] < bound:
        first += step
        step *= 4
    last = min(last, first + step - 1)
    while first < last:
        middle = (first + last) >> 1
        if values[middle] < bound:
            first = middle + 1
        else:
            last = middle
    return first


@helper
def _sort_roughly(words: Words) -> None:
    """All but the last pass of a Shell sort. It is nearly linear on the run of one hot key."""
    gap = words.size * 4 // 9
    while gap > 1:
        for index in range(gap, words.size):
            word, hole = words[index], index
            while hole >= gap and words[hole - gap] > word:
                words[hole] = words[hole - gap]
                hole -= gap
            words[hole] = word
        gap = (gap * 4 // 9) | 1


@kernel(reads(uint64), reads(int64), int64, int64, writes(int64), writes(uint8), writes(uint64))
def encode(
    keys: Words,
    numbers: Ints,
    number_bits: int,
    bucket_bits: int,
    cursors: Ints,
    opens_bucket: Bytes,
    block: Words,
) -> None:
    """Sort postings of one key range into a block.

    This is a counting sort by bucket. Uniform keys put about one posting in each, so the counts
    give `high` and an insertion pass finishes `low`. `cursors` (one per bucket) and `opens_bucket`
    (one more than there are postings) are scratch.
    """
    count = keys.size
    samples, high, low = _parts(block, count, bucket_bits)
    cursors[:] = 0
    for key in keys:
        cursors[uint64(_bucket(key, number_bits, bucket_bits))] += 1

    high[:] = ~uint64(0)
    opens_bucket[:] = 0
    end = sampled = longest = 0
    for bucket in range(cursors.size):
        size = cursors[bucket]
        cursors[bucket] = end
        opens_bucket[uint64(end)] = 1
        end += size
        longest = max(longest, size)
        high[uint64((end + bucket) >> 6)] ^= _ONE << ((end + bucket) & 63)
        while sampled * SAMPLE_STEP < end:
            samples[sampled] = bucket
            sampled += 1
    high[-1] &= (_ONE << ((count + cursors.size) & 63)) - _ONE

    for index in range(count):
        bucket = uint64(_bucket(keys[index], number_bits, bucket_bits))
        low[uint64(cursors[bucket])] = (keys[index] << number_bits) | uint64(numbers[index])
        cursors[bucket] += 1

    if longest > _LONG_BUCKET:
        start = 0
        for end in cursors:
            if end - start > _LONG_BUCKET:
                _sort_roughly(low[start:end])
            start = end
    for index in range(1, count):
        word, hole = low[index], uint64(index)
        # `&` instead of `and` makes one branch of two tests that are each a coin toss.
        while (low[hole - _ONE] > word) & (opens_bucket[hole] == 0):
            low[hole] = low[hole - _ONE]
            hole -= _ONE
            low[hole] = word
            if hole == 0:
                break

    for sample in range(samples.size):
        range_top = keys[0] >> (64 - number_bits) >> bucket_bits << bucket_bits
        rest = low[sample * SAMPLE_STEP] >> number_bits
        samples[sample] = ((range_top | samples[sample]) << (64 - number_bits)) | rest


@kernel(
    *(reads(uint64), int64, int64, int64, int64, uint64, uint64),
    *(reads(int64), reads(int64), writes(uint64), writes(int64)),
)
def decode(
    block: Words,
    count: int,
    key_range: int,
    number_bits: int,
    bucket_bits: int,
    least: Any,
    most: Any,
    starts: Ints,
    shifts: Ints,
    keys: Words,
    numbers: Ints,
) -> int:
    """Count the postings with keys from `least` to `most` that a renumbering keeps.

    As many as fit go into `keys` and `numbers`, in order.
    """
    if count == 0:
        return 0
    samples, high, low = _parts(block, count, bucket_bits)
    sample = max(_count_below(samples, 0, samples.size, least) - 1, 0)
    position = _bucket(samples[sample], number_bits, bucket_bits) + sample * SAMPLE_STEP
    word_index = position >> 6
    ones = high[word_index] >> (position & 63) << (position & 63)
    first_bucket = key_range << bucket_bits
    number_mask = (_ONE << number_bits) - _ONE
    found = 0
    for index in range(sample * SAMPLE_STEP, count):
        while ones == 0:
            word_index += 1
            if word_index == high.size:
                return BROKEN
            ones = high[word_index]
        bucket = first_bucket + 64 * word_index + trailing_zeros(ones) - index
        ones &= ones - _ONE
        word = low[uint64(index)]
        key = (uint64(bucket) << (64 - number_bits)) | (word >> number_bits)
        if key > most:
            break
        number = int64(word & number_mask)
        shift = shifts[uint64(_run_of(starts, number))]
        # Write first and count afterwards: an unwanted posting is simply overwritten.
        if found < keys.size:
            keys[uint64(found)] = key
            numbers[uint64(found)] = number + shift
        found += (key >= least) & (shift != DROPPED)
    return found


@helper
def _first_live_holder(
    parts: tuple[Words, Words, Words],
    key: Any,
    bucket: int,
    index: int,
    number_bits: int,
    starts: Ints,
    shifts: Ints,
) -> Any:
    """From a key's first posting, the first holder that is not dropped, renumbered; or DROPPED."""
    samples, high, low = parts
    rest = key << number_bits
    while (
        index < low.size and _bit(high, bucket + index) and (low[index] ^ rest) >> number_bits == 0
    ):
        number = int64(low[index] ^ rest)
        run = _run_of(starts, number)
        if shifts[run] != DROPPED:
            return number + shifts[run]
        if run + 1 >= starts.size - 1:
            break  # The last run is past the last unit.
        # Up to the last sample of this key, every posting is this key's: jump over the dropped
        # run by searching. Past that sample, fewer than SAMPLE_STEP are left to walk.
        sample = index // SAMPLE_STEP + 1
        index += 1
        if sample < samples.size and samples[sample] == key:
            beyond = samples.size
            if key + _ONE != 0:
                beyond = _count_below(samples, sample, samples.size, key + _ONE)
            bound = rest | uint64(starts[run + 1])
            index = _count_below(low, index, (beyond - 1) * SAMPLE_STEP, bound)
    return DROPPED


@helper
def _probe_block(
    parts: tuple[Words, Words, Words],
    number_bits: int,
    bucket_bits: int,
    starts: Ints,
    shifts: Ints,
    floor: int,
    queries: Words,
    earliest: Ints,
    pending: Array,
) -> bool:
    """Walk one block with the queries that fall in it. False if the block is broken."""
    samples, high, low = parts
    low_address = int64(low.ctypes.data)
    sample = word_index = zeros_before = 0  # Zeros in `high` before its word `word_index`.
    for first in range(0, queries.size, _QUERIES_PER_ROUND):
        # First find each query's bucket, and have its postings fetched meanwhile.
        waiting = 0
        for query in range(first, min(first + _QUERIES_PER_ROUND, queries.size)):
            key = queries[uint64(query)]
            if sample < samples.size and samples[uint64(sample)] < key:
                # Skip to the last sample below the key: over a gap, or a hot key's holders.
                sample = _count_below(samples, sample, samples.size, key)
                zeros = _bucket(samples[sample - 1], number_bits, bucket_bits)
                position = zeros + (sample - 1) * SAMPLE_STEP
                if position >> 6 > word_index:
                    word_index = position >> 6
                    below = (_ONE << (position & 63)) - _ONE
                    zeros_before = zeros - count_ones(~high[word_index] & below)
            bucket = _bucket(key, number_bits, bucket_bits)
            # Bucket b starts after the b-th zero. If the walk is inside it, go on from here.
            position = 64 * word_index
            if zeros_before < bucket:
                while zeros_before + count_ones(~high[uint64(word_index)]) < bucket:
                    zeros_before += count_ones(~high[uint64(word_index)])
                    word_index += 1
                    if word_index == high.size:
                        return False
                zero = _nth_one(~high[uint64(word_index)], bucket - zeros_before - 1)
                position = 64 * word_index + zero + 1
            index = position - bucket
            if uint64(index) > uint64(low.size):
                return False
            _prefetch(low_address + 8 * index)
            pending[uint64(waiting), 0], pending[uint64(waiting), 1] = query, index
            # An empty bucket, or a key already found earlier than anything here, needs no more.
            waiting += _bit(high, position) & (earliest[uint64(query)] > floor) & (index < low.size)

        for entry in range(waiting):
            query, index = pending[entry, 0], pending[entry, 1]
            key = queries[uint64(query)]
            bucket, rest = _bucket(key, number_bits, bucket_bits), key << number_bits
            # Step over smaller keys, but never out of the bucket. The first two steps settle
            # nearly every query, and are arithmetic so that no branch is guessed wrong.
            last = low.size - 1
            for _ in range(2):
                index += (
                    (low[uint64(index)] < rest) & _bit(high, bucket + index + 1) & (index < last)
                )
            while (low[uint64(index)] < rest) & _bit(high, bucket + index + 1) & (index < last):
                index += 1
            if (low[uint64(index)] ^ rest) >> number_bits == 0:
                holder = _first_live_holder(parts, key, bucket, index, number_bits, starts, shifts)
                if holder != DROPPED:
                    earliest[query] = min(earliest[query], holder)
    return True


@kernel(
    *(reads(uint64), reads(uint64, 2), int64, int64),
    *(reads(int64), reads(int64), int64, reads(uint64), writes(int64)),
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
    pending = np.empty((_QUERIES_PER_ROUND, 2), np.int64)
    first = 0
    while first < queries.size:
        key_range = int64(queries[first] >> (64 - number_bits) >> bucket_bits)
        last = queries.size
        if key_range + 1 < table.shape[0]:
            bound = uint64(key_range + 1) << bucket_bits << (64 - number_bits)
            last = _count_below(queries, first, queries.size, bound)
        offset, count = int64(table[key_range, 0]), int64(table[key_range, 1])
        parts = _parts(blocks[offset:], count, bucket_bits)
        if count and not _probe_block(
            parts,
            number_bits,
            bucket_bits,
            starts,
            shifts,
            floor,
            queries[first:last],
            earliest[first:last],
            pending,
        ):
            return False
        first = last
    return True
