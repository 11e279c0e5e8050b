"""Reading a remote file in blocks, so that requests follow bytes and not reads."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise

from firstseen.corpus.remote.base import Remote
from firstseen.corpus.sources import Entry
from firstseen.errors import InputError

_BLOCK_BYTES = 8 << 20
#: A file up to this size is fetched once and whole, however it is read.
_SMALL_FILE_BYTES = 1 << 20
_LEAST_BLOCK_BYTES = 256 << 10
#: Small chunks share a block up to this size.
_SHARED_BLOCK_BYTES = 2 << 20
#: What the blocks of all the columns that are read side by side may take together.
_ALL_COLUMNS_BYTES = 24 << 20


class Blocks:
    """One version of a remote file. A block is held from its first read until all of it is read.

    Args:
        scattered: Reads jump about, so until `expect` says more, each fetches only its own bytes.
    """

    def __init__(self, remote: Remote, entry: Entry, *, scattered: bool) -> None:
        self._remote = remote
        self._entry = entry
        self._is_small = entry.size <= _SMALL_FILE_BYTES
        #: Where blocks start, and the file's end.
        self._cuts: list[int] | None = None
        if self._is_small or not scattered:
            self._cuts = [*range(0, entry.size, _BLOCK_BYTES), entry.size]
        #: By start, the least recently used first: a block, and how many of its bytes are unread.
        self._held: dict[int, tuple[memoryview, int]] = {}
        self._most_held = 1
        #: The last scattered read and its start. A footer's end is looked at twice.
        self._last = 0, memoryview(b"")

    def expect(self, chunks: Iterable[range], columns: int) -> None:
        """Fit the blocks to ranges that are each read in order, up to `columns` of them in turn.

        No block then reaches from a large chunk into another, where it would be fetched again.
        """
        if self._is_small:
            return
        size = self._entry.size
        share = _ALL_COLUMNS_BYTES // max(columns, 1)
        block_bytes = min(max(share, _LEAST_BLOCK_BYTES), _BLOCK_BYTES)
        shared_bytes = min(block_bytes, _SHARED_BLOCK_BYTES)
        cuts = [0]
        for start, end in sorted((chunk.start, min(chunk.stop, size)) for chunk in chunks):
            if end - cuts[-1] > shared_bytes:  # Otherwise it joins the small chunks before.
                cuts += range(max(start, cuts[-1]), end, block_bytes)
            if end - start > shared_bytes:
                cuts.append(end)
        # A damaged footer may leave gaps, and no block may grow with them.
        cuts = sorted({*cuts, size})
        self._cuts = [
            cut for start, end in pairwise(cuts) for cut in range(start, end, _BLOCK_BYTES)
        ]
        self._cuts.append(size)
        self._most_held = columns + 1

    def read(self, position: int, most_bytes: int) -> memoryview:
        """At least one byte from a position before the end."""
        if self._cuts is None:
            start, last = self._last
            if not start <= position < start + len(last):
                end = min(position + min(most_bytes, _BLOCK_BYTES), self._entry.size)
                start, last = self._last = position, self._fetch(position, end)
            return last[position - start :][:most_bytes]
        number = bisect_right(self._cuts, position)
        start, end = self._cuts[number - 1], self._cuts[number]
        if start not in self._held:
            if len(self._held) >= self._most_held:
                del self._held[next(iter(self._held))]
            self._held[start] = self._fetch(start, end), end - start
        block, unread = self._held.pop(start)
        part = block[position - start :][:most_bytes]
        if len(part) < unread or self._is_small:
            self._held[start] = block, unread - len(part)
        return part

    def close(self) -> None:
        """Let go of the blocks now, and not at a garbage collection."""
        self._held.clear()
        self._last = 0, memoryview(b"")

    def _fetch(self, start: int, end: int) -> memoryview:
        data = self._remote.fetch(self._entry, start, end)
        if len(data) < end - start:
            raise ended_early(self._entry.url, start + len(data), self._entry.size)
        if len(data) > end - start:
            raise InputError(
                f"{self._entry.url}: the server sent {len(data):,} bytes for a range of "
                f"{end - start:,}; download the file first"
            )
        return memoryview(data)


def ended_early(url: str, position: int, size: int) -> InputError:
    """The error for a file with fewer bytes than it was said to have."""
    return InputError(
        f"{url}: it ended after {position:,} of its {size:,} bytes, so it has changed or the "
        "transfer broke off; run the command again"
    )
