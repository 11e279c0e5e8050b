"""Segments: per band, a table of blocks that each hold the postings of one key range."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from firstseen.errors import damaged
from firstseen.runtime.arrayfile import Blank
from firstseen.runtime.arrays import Array, Ints, Words
from firstseen.runtime.tasks import advance
from firstseen.runtime.workspace import Workspace
from firstseen.store.kernels import blocks as block_kernels
from firstseen.store.kernels import probe as probe_kernel
from firstseen.store.kernels.blocks import BROKEN, DROPPED, SAMPLE_STEP
from firstseen.store.manifest import File, Member, Segment
from firstseen.store.snapshot import Snapshot, seal

#: A block has at most 2**18 buckets and about as many postings, so it is sorted within the cache.
#: Readers take the number of blocks from the table.
MAX_BUCKET_BITS = 18
_OFFSET, _COUNT, _CHECKSUM = range(3)


class KeySpan(NamedTuple):
    """One of `2**bits` equal parts of the key space."""

    number: int
    bits: int

    @property
    def least(self) -> int:
        return self.number << (64 - self.bits)

    @property
    def most(self) -> int:
        return ((self.number + 1) << (64 - self.bits)) - 1

    def ranges(self, range_bits: int) -> range:
        """The parts of another split that overlap this one."""
        return range(self.least >> (64 - range_bits), (self.most >> (64 - range_bits)) + 1)


class Geometry(NamedTuple):
    """How a segment splits a key's top `number_bits` into a key range and a bucket."""

    number_bits: int
    range_bits: int

    @classmethod
    def for_units(cls, units: int) -> Geometry:
        number_bits = max(1, (units - 1).bit_length())
        return cls(number_bits, max(0, number_bits - MAX_BUCKET_BITS))

    @property
    def bucket_bits(self) -> int:
        return self.number_bits - self.range_bits

    def block_words(self, count: int | Ints) -> Array:
        """The length of a block of `count` postings."""
        samples = (count + SAMPLE_STEP - 1) // SAMPLE_STEP
        return np.asarray(samples + (count + (1 << self.bucket_bits)) // 64 + 1 + count)


class Renumbering(NamedTuple):
    """Maps a segment's unit numbers to others, or drops them, in runs."""

    starts: Ints
    shifts: Ints

    @classmethod
    def of(cls, members: Sequence[Member], first_numbers: Mapping[int, int]) -> Renumbering:
        """Number each member's units from `first_numbers[serial]`, and drop the other members."""
        starts: list[int] = []
        shifts: list[int] = []
        start = 0
        for member in members:
            first = first_numbers.get(member.serial)
            shift = DROPPED if first is None else first - start
            if member.units and shifts[-1:] != [shift]:
                starts.append(start)
                shifts.append(shift)
            start += member.units
        # Only damage gives a number past the last unit. It must not become an address.
        return cls(np.array([*starts, start], np.int64), np.array([*shifts, DROPPED], np.int64))

    @classmethod
    def whole(cls, units: int) -> Renumbering:
        """Leave every number of a segment as it is."""
        return cls.of([Member(0, 0, units)], {0: 0})

    @property
    def drops_any(self) -> bool:
        return bool((self.shifts[:-1] == DROPPED).any())


class SegmentReader:
    """A mapped segment whose table has passed its checksum.

    Datasets that were stored without parts lack the last band, so a missing band counts as empty.
    """

    def __init__(self, snapshot: Snapshot, segment: Segment) -> None:
        mapped = snapshot.checked(segment.file)
        self.path = mapped.path
        self.members = segment.members
        self._passed = snapshot.passed
        self._table: Words = mapped["table"]
        self._blocks: Words = mapped["blocks"]
        self.bands, ranges, _ = self._table.shape
        number_bits = Geometry.for_units(segment.units).number_bits
        self.geometry = Geometry(number_bits, ranges.bit_length() - 1)

    def probe(
        self, band: int, holders: Renumbering, floor: int, queries: Words, earliest: Ints
    ) -> None:
        """Lower `earliest` to the first holder of each query, renumbered. None is below `floor`.

        The queries ascend.
        """
        if band >= self.bands:
            return
        number_bits, bucket_bits = self.geometry.number_bits, self.geometry.bucket_bits
        blocks, table, (starts, shifts) = self._blocks, self._table[band], holders
        if not probe_kernel.probe(
            blocks, table, number_bits, bucket_bits, starts, shifts, floor, queries, earliest
        ):
            raise damaged(self.path, f"band {band} has a broken block")

    def check_blocks(self) -> None:
        """Hold every block to its checksum, which a probe does not do."""
        for band, key_range in np.ndindex(self._table.shape[:2]):
            self._block(band, key_range)
            advance()

    def postings(self, band: int) -> int:
        """How many postings a band has, those of dead members included."""
        return int(self._table[band : band + 1, :, _COUNT].sum())

    def count(self, band: int, span: KeySpan, renumbering: Renumbering) -> int:
        """How many postings `read` would give."""
        if band >= self.bands:
            return 0
        geometry, ranges = self.geometry, span.ranges(self.geometry.range_bits)
        if renumbering.drops_any or span.bits > geometry.number_bits:
            return self.read(band, span, renumbering, np.empty(0, np.uint64), np.empty(0, np.int64))
        if span.bits <= geometry.range_bits:
            return int(self._table[band, ranges.start : ranges.stop, _COUNT].sum())
        block, count = self._block(band, ranges.start)
        count_before = partial(
            block_kernels.count_before, block, count, geometry.number_bits, geometry.bucket_bits
        )
        if span.most < KeySpan(ranges.start, geometry.range_bits).most:
            count = count_before(np.uint64(span.most + 1))
        return count - count_before(np.uint64(span.least))

    def read(
        self, band: int, span: KeySpan, renumbering: Renumbering, keys: Words, numbers: Ints
    ) -> int:
        """Decode the postings of a span in order, as far as they fit, and give their count.

        Nothing is decoded from a block that fails its checksum.
        """
        found = 0
        for key_range in span.ranges(self.geometry.range_bits) if band < self.bands else ():
            block, count = self._block(band, key_range)
            more = block_kernels.decode(
                block,
                count,
                key_range,
                self.geometry.number_bits,
                self.geometry.bucket_bits,
                np.uint64(span.least),
                np.uint64(span.most),
                renumbering.starts,
                renumbering.shifts,
                keys[found:],
                numbers[found:],
            )
            if more == BROKEN:
                raise damaged(self.path, f"block {key_range} of band {band} is broken")
            found += more
            advance()
        return found

    def _block(self, band: int, key_range: int) -> tuple[Words, int]:
        """A block that has passed its checksum, and its count of postings."""
        offset, count, checksum = self._table[band, key_range].tolist()
        block = self._blocks[offset : offset + int(self.geometry.block_words(count))]
        if (self.path, band, key_range) not in self._passed:
            if _checksum(block) != checksum:
                raise damaged(self.path, f"block {key_range} of band {band} fails its checksum")
            self._passed.add((self.path, band, key_range))
        return block, count


#: Fills `keys` and `numbers` with the postings of one key range, in any order.
Gather = Callable[[KeySpan, Words, Ints], None]


class SegmentBuilder:
    """A segment being written. The counts fix each block's place, so tasks write side by side."""

    def __init__(self, path: Path, members: tuple[Member, ...], counts: Ints) -> None:
        """`counts` has the postings per band and key range."""
        self.geometry = Geometry.for_units(sum(member.units for member in members))
        lengths = self.geometry.block_words(counts)
        self._table = np.zeros((*counts.shape, 3), np.uint64)
        self._table[..., _OFFSET] = lengths.cumsum().reshape(counts.shape) - lengths
        self._table[..., _COUNT] = counts
        self._members = np.array([(m.serial, m.rank, m.units) for m in members], np.int64)
        shapes = {
            "members": (np.int64, self._members.shape),
            "table": (np.uint64, self._table.shape),
            "blocks": (np.uint64, (int(lengths.sum()),)),
        }
        self._blank = Blank(path, shapes, durable=True)

    def write(self, band: int, span: KeySpan, gather: Gather, workspace: Workspace) -> list[int]:
        """Write the blocks of a span of whole key ranges, and give their checksums."""
        checksums = []
        for key_range in span.ranges(self.geometry.range_bits):
            count = int(self._table[band, key_range, _COUNT])
            with workspace.borrowing() as borrow:
                keys, numbers = borrow(count, np.uint64), borrow(count, np.int64)
                gather(KeySpan(key_range, self.geometry.range_bits), keys, numbers)
                checksums.append(self.write_block(band, key_range, keys, numbers, workspace))
        return checksums

    def write_block(
        self, band: int, key_range: int, keys: Words, numbers: Ints, workspace: Workspace
    ) -> int:
        """Write one block from all its postings, in any order, and give its checksum."""
        number_bits, bucket_bits = self.geometry.number_bits, self.geometry.bucket_bits
        with workspace.borrowing() as borrow, self._blank.filling() as put:
            block = borrow(int(self.geometry.block_words(keys.size)), np.uint64)
            cursors, same_bucket = (
                borrow(1 << bucket_bits, np.int64),
                borrow(keys.size + 1, np.int8),
            )
            block_kernels.encode(
                keys, numbers, number_bits, bucket_bits, cursors, same_bucket, block
            )
            put("blocks", int(self._table[band, key_range, _OFFSET]), block)
            advance()
            return _checksum(block)

    def finish(self, root: Path, checksums: Sequence[list[int]]) -> File:
        """Write the table, given the results of `write` by band and then span."""
        flat = np.array([checksum for span in checksums for checksum in span], np.uint64)
        self._table[..., _CHECKSUM] = flat.reshape(self._table.shape[:2])
        with self._blank.filling() as put:
            put("members", 0, self._members)
            put("table", 0, self._table)
        return seal(root, self._blank.path)


def _checksum(block: Words) -> int:
    return xxhash.xxh3_64_intdigest(block.data)
