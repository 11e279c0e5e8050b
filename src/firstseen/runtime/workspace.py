"""Working arrays that stay within a memory budget."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstseen.runtime.arrays import Array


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
