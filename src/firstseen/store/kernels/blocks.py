"""Kernels that write and read blocks of postings. docs/format.md describes the bytes.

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
from numba import int8, int64, uint64

from firstseen.runtime.arrays import Array, Ints, Words
from firstseen.runtime.jit import (
    helper,
    kernel,
    reads,
    trailing_zeros,
    writes,
)

SAMPLE_STEP = 512
DROPPED = np.iinfo(np.int64).min
#: Returned in place of a count when a block's bit vector contradicts its size.
BROKEN = -1

_ONE = np.uint64(1)
_LONG_BUCKET = 24


@helper
def parts_of(block: Words, count: int, bucket_bits: int) -> tuple[Words, Words, Words]:
    high_at = (count + SAMPLE_STEP - 1) // SAMPLE_STEP
    low_at = high_at + (count + (1 << bucket_bits)) // 64 + 1
    return block[:high_at], block[high_at:low_at], block[low_at : low_at + count]


@helper
def bucket_of(key: Any, number_bits: int, bucket_bits: int) -> Any:
    return int64(key >> (64 - number_bits)) & ((1 << bucket_bits) - 1)


@helper
def run_of(starts: Ints, number: int) -> int:
    """The last run that starts at or before `number`. The search compiles without branches."""
    run, span = 0, starts.size
    while span > 1:
        half = span >> 1
        run += half * (starts[uint64(run + half)] <= number)
        span -= half
    return run


@helper
def count_below(values: Words, first: int, last: int, bound: Any) -> int:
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


@kernel(reads(uint64), reads(int64), int64, int64, writes(int64), writes(int8), writes(uint64))
def encode(
    keys: Words,
    numbers: Ints,
    number_bits: int,
    bucket_bits: int,
    cursors: Ints,
    same_bucket: Array,
    block: Words,
) -> None:
    """Sort postings of one key range into a block.

    This is a counting sort by bucket. Uniform keys put about one posting in each, so the counts
    give `high` and an insertion pass finishes `low`. `cursors` (one per bucket) and `same_bucket`
    (one more than there are postings) are scratch.
    """
    count = keys.size
    samples, high, low = parts_of(block, count, bucket_bits)
    cursors[:] = 0
    for key in keys:
        cursors[uint64(bucket_of(key, number_bits, bucket_bits))] += 1

    high[:] = ~uint64(0)
    same_bucket[:] = -1  # All ones where a posting is in the bucket of the one before it.
    end = sampled = longest = 0
    for bucket in range(cursors.size):
        size = cursors[bucket]
        cursors[bucket] = end
        same_bucket[uint64(end)] = 0
        end += size
        longest = max(longest, size)
        high[uint64((end + bucket) >> 6)] ^= _ONE << ((end + bucket) & 63)
        while sampled * SAMPLE_STEP < end:
            samples[sampled] = bucket
            sampled += 1
    high[-1] &= (_ONE << ((count + cursors.size) & 63)) - _ONE

    for index in range(count):
        bucket = uint64(bucket_of(keys[index], number_bits, bucket_bits))
        at, word = cursors[bucket], (keys[index] << number_bits) | uint64(numbers[index])
        # In this order, no load has to wait to learn whether the store to `low` has changed it.
        cursors[bucket] = at + 1
        low[uint64(at)] = word

    if longest > _LONG_BUCKET:
        start = 0
        for end in cursors:
            if end - start > _LONG_BUCKET:
                _sort_roughly(low[start:end])
            start = end
    for index in range(1, count):
        word, hole = low[index], uint64(index)
        # The mask hides another bucket's word. Two tests would be two branches, each a coin toss.
        while low[hole - _ONE] & uint64(int64(same_bucket[hole])) > word:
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
    reads(uint64),
    int64,
    int64,
    int64,
    int64,
    uint64,
    uint64,
    reads(int64),
    reads(int64),
    writes(uint64),
    writes(int64),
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
    samples, high, low = parts_of(block, count, bucket_bits)
    sample = max(count_below(samples, 0, samples.size, least) - 1, 0)
    position = bucket_of(samples[sample], number_bits, bucket_bits) + sample * SAMPLE_STEP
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
        shift = shifts[uint64(run_of(starts, number))]
        # Write first and count afterwards: an unwanted posting is simply overwritten.
        if found < keys.size:
            keys[uint64(found)] = key
            numbers[uint64(found)] = number + shift
        found += (key >= least) & (shift != DROPPED)
    return found


@kernel(reads(uint64), int64, int64, int64, uint64)
def count_before(block: Words, count: int, number_bits: int, bucket_bits: int, key: Any) -> int:
    """How many postings come before `key`, which is the least key of some bucket."""
    samples, high, _ = parts_of(block, count, bucket_bits)
    sample = count_below(samples, 0, samples.size, key) - 1
    if sample < 0:
        return 0
    index, bucket = sample * SAMPLE_STEP, bucket_of(samples[sample], number_bits, bucket_bits)
    while index < count and bucket < bucket_of(key, number_bits, bucket_bits):
        is_posting = int64((high[(bucket + index) >> 6] >> ((bucket + index) & 63)) & _ONE)
        index, bucket = index + is_posting, bucket + 1 - is_posting
    return index
