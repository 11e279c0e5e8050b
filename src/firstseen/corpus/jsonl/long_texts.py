"""Decoding a very long string a stretch at a time.

Arrow may refuse a long record. `json` makes a `str` of the line and another of the text, and each
takes four bytes a character if there is one emoji in it.
"""

from __future__ import annotations

import json
import re

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import binary_over
from firstseen.corpus.jsonl.kernels import BODY, END, enter_members, string_end
from firstseen.corpus.jsonl.lines import Block
from firstseen.corpus.texts.form import utf8

_STRETCH_BYTES = 1 << 20
#: No escape, surrogate pair or UTF-8 character goes on after one of these, so a stretch can end.
_LAST_BYTE = re.compile(rb"[ n]")


def take_out_text(block: Block, row: int, name: str) -> tuple[bytes, pa.Array] | None:
    """An ordinary record with a short string for its member `name`, and the string that was there.

    None if there is no such string, or it is not valid.
    """
    body, end = block.records[row, BODY], block.records[row, END]
    positions = np.array([body])
    enter_members(block.array, positions, np.array([end]), np.array(list(map(ord, name)), np.int64))
    opening = int(positions[0])
    if opening < 0 or block.array[opening] != ord('"'):
        return None
    data, closing = memoryview(block.data), string_end(block.array, opening, int(end))
    try:
        text = _decoded(data[opening + 1 : closing])
    except ValueError:
        return None
    return b"".join([data[body:opening], b'"text', data[closing:end]]), text


def _decoded(escaped: memoryview) -> pa.Array:
    """An array of one text. It is never longer than it is with escapes."""
    text, size, start = pa.allocate_buffer(len(escaped)), 0, 0
    while start < len(escaped):
        last = _LAST_BYTE.search(escaped, start + _STRETCH_BYTES)
        end = last.end() if last else len(escaped)
        stretch = utf8(json.loads(f'"{str(escaped[start:end], "utf-8")}"'))
        memoryview(text).cast("B")[size : size + len(stretch)] = stretch
        size, start = size + len(stretch), end
    return binary_over(text, np.array([0, size])).view(pa.large_string())
