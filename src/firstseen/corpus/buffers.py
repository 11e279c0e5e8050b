"""Arrow's variable-length arrays as plain bytes and offsets."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.runtime.arrays import Array, Ints


def binary_over(data: pa.Buffer, offsets: Ints) -> pa.Array:
    """A `large_binary` array of the stretches of `data` between `offsets`, without a copy."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), data]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def offsets_of(values: pa.Array) -> Ints:
    """Where each value of a `large_binary` array starts in its data, and where the last ends."""
    return np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)


def offsets_from(lengths: Array) -> Ints:
    """The offsets of consecutive items with these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def lengths_of(values: pa.Array) -> Array:
    """The bytes in each string, 0 for null."""
    return np.asarray(pc.binary_length(values).fill_null(0))


def joined(arrays: list[pa.Array]) -> pa.Array:
    """Arrays end to end. A single one is not copied."""
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def concatenated(*parts: pa.Array | bytes) -> pa.Array:
    """Row by row, `large_binary` arrays and constants end to end. Null where any part is."""
    values = [pa.scalar(p, pa.large_binary()) if isinstance(p, bytes) else p for p in parts]
    return pc.binary_join_element_wise(*values, pa.scalar(b"", pa.large_binary()))


def gather(data: pa.Buffer, bounds: Ints) -> pa.Buffer:
    """The stretches of `data` given by ascending `bounds` (start, end, start, ...), joined."""
    if np.array_equal(bounds[1:-1:2], bounds[2::2]):
        return data[bounds[0] : bounds[-1]]
    taken = binary_over(data, bounds).take(np.arange(0, len(bounds), 2))
    return taken.buffers()[2][: offsets_of(taken)[-1]]


def flattened(name: str, strings: pa.Array) -> dict[str, Array]:
    """A large string or binary array as plain arrays. `unflattened` gives it back.

    The starts leave out their first entry, which is 0, so that batches can be joined.
    """
    offsets, data = offsets_of(strings), np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    return {
        f"has_{name}": np.asarray(strings.is_valid()),
        f"{name}_starts": offsets[1:] - offsets[0],
        f"{name}_bytes": data[offsets[0] : offsets[-1]],
    }


def unflattened(name: str, arrays: Mapping[str, Array]) -> pa.Array:
    """The `large_binary` array that `flattened` took apart."""
    starts = np.concatenate([[0], arrays[f"{name}_starts"]])
    strings = binary_over(pa.py_buffer(arrays[f"{name}_bytes"]), starts)
    return strings.take(pa.array(np.arange(len(strings)), mask=~arrays[f"has_{name}"]))
