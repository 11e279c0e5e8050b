"""Working arrays that stay within a memory budget: those of one task, and those between stages."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstseen.runtime.arrayfile import Blank, Mapped
from firstseen.runtime.arrays import Array, Ints


class Room(NamedTuple):
    """Where a task may put scratch files, and how much memory it may use."""

    folder: Path
    task_bytes: int


class Workspace:
    """One task's arrays: in memory while the budget lasts, and after that in mapped scratch files.

    Tasks are sized so that ordinary data fits. The files are for the rest, such as the postings of
    one key that has millions of holders.
    """

    def __init__(self, room: Room) -> None:
        self._folder, self._left_bytes = room
        self._returned: list[Array] = []

    def array(self, length: int, dtype: Any) -> Array:
        """An uninitialised array that shares memory with no other."""
        return np.frombuffer(self._allocate(length * np.dtype(dtype).itemsize).data, dtype)

    @contextmanager
    def borrowing(self) -> Iterator[Callable[[int, Any], Array]]:
        """Gives a function like `array`, whose arrays' memory is used again after the block."""
        borrowed: list[Array] = []

        def borrow(length: int, dtype: Any) -> Array:
            size = length * np.dtype(dtype).itemsize
            buffer = self._returned.pop() if self._returned else np.empty(0, np.uint8)
            if buffer.size < size:
                self._left_bytes += 0 if isinstance(buffer, np.memmap) else buffer.size
                del buffer
                # Some slack, as the next block is about as likely to be larger as smaller.
                buffer = self._allocate(size + size // 32)
            borrowed.append(buffer)
            return np.frombuffer(buffer[:size].data, dtype)

        yield borrow
        # In this order, the next round of a loop gets each buffer for the same use.
        self._returned += reversed(borrowed)

    def _allocate(self, size: int) -> Array:
        if size <= self._left_bytes:
            self._left_bytes -= size
            return np.empty(size, np.uint8)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            # Without reserved blocks, a full disk would be a SIGBUS instead of an error.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, np.uint8, "w+", shape=size)


class Shuffle:
    """Carries items from a stage that has a task per chunk to one that has a task per bin.

    Each chunk fills its own stretch of one file, with its items in order of their bins. So a task
    maps one file, however many chunks there are.
    """

    def __init__(self, path: Path, chunks: Sequence[range], bins: int, **columns: Any) -> None:
        """`columns` has each column's NumPy type. No chunk may have more items than its length."""
        self.path, self.bins = path, bins
        self._chunk_length = max(len(chunks[0]), 1)
        shapes = {name: (dtype, (chunks[-1].stop,)) for name, dtype in columns.items()}
        self._blank = Blank(path, {"starts": (np.int64, (len(chunks), bins + 1))} | shapes)

    def put(self, chunk: range, starts: Ints, **columns: Array) -> None:
        """Store a chunk's items, already in order of their bins. `starts` ends with their count."""
        with self._blank.filling() as put:
            put("starts", chunk.start // self._chunk_length, chunk.start + starts)
            for name, values in columns.items():
                put(name, chunk.start, values)

    def deal(self, chunk: range, bins: Ints, **columns: Array) -> Ints:
        """Store a chunk's items, given each one's bin. Gives each bin's count."""
        counts = np.bincount(bins, minlength=self.bins)
        # NumPy sorts small integers by counting.
        order = np.argsort(bins.astype(np.min_scalar_type(self.bins)), kind="stable")
        in_order = {name: values[order] for name, values in columns.items()}
        self.put(chunk, np.append(0, counts.cumsum()), **in_order)
        return counts

    def gathering(self) -> Callable[[str, int, Array], Array]:
        """A function that fills an array with one column of one bin, chunk after chunk."""
        file = Mapped(self.path)

        def gather(name: str, number: int, out: Array) -> Array:
            column, bounds = file[name], file["starts"][:, number : number + 2].tolist()
            np.concatenate([column[first:end] for first, end in bounds], out=out)
            return out

        return gather
