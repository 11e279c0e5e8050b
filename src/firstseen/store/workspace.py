"""Working arrays that stay within a memory budget."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from firstseen.arrays import Array


class Workspace:
    """One task's arrays: in memory while the budget lasts, and after that in mapped scratch files.

    Tasks are sized so that ordinary data fits. The files take what no split by key range can make
    smaller, such as the postings of a key with millions of holders.
    """

    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._folder = folder
        self._left_bytes = budget_bytes
        self._buffers: dict[str, Array] = {}

    def array(self, name: str, length: int, dtype: Any) -> Array:
        """An uninitialised array. It may share memory with the last one of the same name."""
        size = length * np.dtype(dtype).itemsize
        if name not in self._buffers or self._buffers[name].size < size:
            old = self._buffers.pop(name, None)
            if old is not None and not isinstance(old, np.memmap):
                self._left_bytes += old.size
            # Some slack, as the next block is about as likely to be larger as smaller.
            self._buffers[name] = self._allocate(size + size // 32)
        array: Array = np.asarray(self._buffers[name][:size]).view(dtype)
        return array

    def _allocate(self, size: int) -> Array:
        if size <= self._left_bytes:
            self._left_bytes -= size
            return np.empty(size, np.uint8)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            # Without reserved blocks, a full disk would be a SIGBUS instead of an error.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, np.uint8, "w+", shape=size)
