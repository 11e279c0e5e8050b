"""Putting a text file together from stretches of another."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import binary_over, offsets_of
from firstseen.corpus.compression import compressor
from firstseen.corpus.formats import codec_of
from firstseen.corpus.model import Sink
from firstseen.runtime.arrays import Ints
from firstseen.runtime.crew import Job, spread

#: With this codec each part is a frame of its own, so that several can be compressed at once. The
#: others make one stream, as some of their readers silently stop at the end of the first.
_FRAMED = "zstd"


class Part(NamedTuple):
    """Some bytes of a rewritten file, and how much of the input they stand for."""

    data: bytes | pa.Buffer
    rows: int = 0
    stored_bytes: int = 0


def write_parts(
    url: str, sink: Sink, jobs: Generator[Job[Part], None, None]
) -> Generator[tuple[int, int], None, None]:
    """Write the jobs' parts in the codec of the file at `url`, and yield as a handler does."""
    codec = codec_of(url)
    stream = compressor(codec) if codec and codec != _FRAMED else None
    done = reached = written = 0
    with spread(_framing(jobs) if codec == _FRAMED else jobs) as parts:
        for part in parts:
            data: Any = memoryview(part.data).cast("B")
            if data:
                sink.write(stream.compress(data) if stream else data)
            done, reached = done + part.rows, reached + part.stored_bytes
            written += len(data)
            yield done, reached
    if stream:
        sink.write(stream.flush())
    elif codec and not written:
        sink.write(_frame(b""))


def _framing(jobs: Generator[Job[Part], None, None]) -> Generator[Job[Part], None, None]:
    def framed(job: Job[Part]) -> Part:
        part = job.work()
        return part._replace(data=_frame(part.data)) if len(part.data) else part

    with closing(jobs):
        for job in jobs:
            yield Job(job.size, partial(framed, job))


def _frame(plain: bytes | pa.Buffer) -> bytes:
    # Told no size, the frame states none. So a reader that takes just one frame, by its stated
    # size, fails instead of losing the rest.
    stream = compressor(_FRAMED)
    return stream.compress(memoryview(plain).cast("B")) + stream.flush()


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
