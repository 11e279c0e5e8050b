"""The first step of the `web` and `code` cleanings, which rewrites texts into a new buffer.

It is a kernel of its own, so the other presets neither compile nor run it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firstseen.methods.sketch.replacements import replacements_for
from firstseen.methods.sketch.rules import CODE, NO_CAP, WEB
from firstseen.methods.sketch.texts import Slices

# Few batches grow more than this, and the part of the buffer that stays unused takes no memory.
_GUESSED_GROWTH = 3
_GROUP_BYTES = 2**18


class Rewritten(NamedTuple):
    """Texts that are ready for the kernels that all presets share."""

    texts: Slices  # read-only
    cap_chars: int  # the cap that is still to be applied
    truncated: int  # the number of texts that have already been cut to the cap


def row_groups(texts: Slices, cleaning: int) -> Iterator[slice]:
    """The rows to rewrite at a time, so that their copy stays in the processor's cache."""
    firsts = [0]
    if cleaning in (WEB, CODE):
        groups = np.cumsum(texts.ends - texts.starts) // _GROUP_BYTES
        firsts += (np.flatnonzero(np.diff(groups)) + 1).tolist()
    return (slice(first, end) for first, end in pairwise([*firsts, len(texts.starts)]))


def rewrite(texts: Slices, cleaning: int, cap_chars: int = NO_CAP) -> Rewritten:
    """For `WEB` and `CODE`, cap and rewrite the texts. Other cleanings leave them as they are."""
    texts = texts.read_only()
    if cleaning not in (WEB, CODE):
        return Rewritten(texts, cap_chars, 0)
    from firstseen.methods.sketch.kernels.machine import BLOCK_BYTES
    from firstseen.methods.sketch.kernels.rewriting import write_replaced

    offsets = np.empty(len(texts.starts) + 1, np.int64)
    room = _GUESSED_GROWTH * int((texts.ends - texts.starts).sum())
    while True:
        data = np.empty(room + BLOCK_BYTES, np.uint8)
        truncated = write_replaced(texts, replacements_for(cleaning), cap_chars, data, offsets)
        if offsets[-1] <= room:
            return Rewritten(Slices(data, offsets[:-1], offsets[1:]).read_only(), NO_CAP, truncated)
        room = int(offsets[-1])
