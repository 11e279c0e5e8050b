"""Checking UTF-8. Arrow's own check goes byte by byte wherever a text is not ASCII."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numba import types

from firstseen.corpus.buffers import offsets_of
from firstseen.runtime.arrays import Bytes, Ints
from firstseen.runtime.jit import helper, kernel, reads


def check_utf8(values: pa.Array) -> None:
    """Raise `ArrowInvalid` unless each value of a `large_binary` array is UTF-8."""
    values.validate(full=True)  # The offsets, on which the kernel relies.
    data = np.frombuffer(values.buffers()[2] or b"", np.uint8)
    if len(values) and not _is_utf8(data, offsets_of(values)):
        # The bytes at fault may be ones that a null covers.
        values.view(pa.large_string()).validate(full=True)


@helper
def _is_wrong(third: int, second: int, first: int, byte: int) -> bool:
    """Whether `byte` cannot follow three others, of which `first` is the nearest."""
    must_continue = (first >= 0xC0) | (second >= 0xE0) | (third >= 0xF0)
    continues = (byte >= 0x80) & (byte < 0xC0)
    is_overlong = (
        (byte == 0xC0)
        | (byte == 0xC1)
        | ((first == 0xE0) & (byte < 0xA0))
        | ((first == 0xF0) & (byte < 0x90))
    )
    is_surrogate = (first == 0xED) & (byte >= 0xA0)
    is_too_large = (byte > 0xF4) | ((first == 0xF4) & (byte >= 0x90))
    return (must_continue != continues) | is_overlong | is_surrogate | is_too_large


@helper
def _byte_at(data: Bytes, at: int) -> int:
    return int(data[at]) if 0 <= at < len(data) else 0


@kernel(reads(types.uint8), reads(types.int64))
def _is_utf8(whole: Bytes, offsets: Ints) -> bool:
    data = whole[offsets[0] : offsets[-1]]
    is_wrong = False
    # If all the values together are valid, each is, unless one starts inside a character.
    for offset in offsets:
        is_wrong |= 0x80 <= _byte_at(data, offset - offsets[0]) < 0xC0
    # With no branch and no index that could be negative, this loop becomes vector instructions.
    for at in range(len(data) - 3):
        is_wrong |= _is_wrong(data[at], data[at + 1], data[at + 2], data[at + 3])
    # The first three bytes, and the place after the last, where no character may be left open.
    for at in (0, 1, 2, len(data)):
        third, second = _byte_at(data, at - 3), _byte_at(data, at - 2)
        is_wrong |= _is_wrong(third, second, _byte_at(data, at - 1), _byte_at(data, at))
    return not is_wrong
