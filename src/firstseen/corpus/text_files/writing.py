"""Putting a text file together from stretches of another."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.arrays import Ints
from firstseen.corpus.buffers import binary_over, offsets_of
from firstseen.corpus.compression import compressor
from firstseen.corpus.formats import codec_of
from firstseen.corpus.model import Sink


class Packer:
    """Writes to a sink in the codec of the file at `url`."""

    def __init__(self, url: str, sink: Sink) -> None:
        codec = codec_of(url)
        self._compressor = compressor(codec) if codec else None
        self._sink = sink

    def write(self, plain: bytes | pa.Buffer) -> None:
        """Take some plain bytes."""
        if len(plain):
            data: Any = memoryview(plain).cast("B")
            self._sink.write(self._compressor.compress(data) if self._compressor else data)

    def finish(self) -> None:
        """End the stream."""
        if self._compressor:
            self._sink.write(self._compressor.flush())


def stretches(data: pa.Buffer, starts: Ints, ends: Ints) -> pa.Array:
    """Some ascending ranges of bytes that do not overlap, as `large_binary`."""
    bounds = np.column_stack([starts, ends]).ravel()
    return binary_over(data, bounds).take(np.arange(0, len(bounds), 2))


def bytes_of(values: pa.Array) -> pa.Buffer:
    """The values of a `large_binary` array, end to end."""
    offsets = offsets_of(values)
    return values.buffers()[2][offsets[0] : offsets[-1]]


def spelt(values: pa.Array, null: str) -> pa.Array:
    """Appended booleans or integers as `large_binary`. Arrow spells them as JSON does."""
    return values.cast(pa.large_string()).fill_null(null).cast(pa.large_binary())
