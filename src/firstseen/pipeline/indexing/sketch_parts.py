"""Sketching a batch in parts, so that no part has too many keys or units for a task's memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from firstseen.corpus import Batch, Reading
from firstseen.corpus.buffers import lengths_of
from firstseen.corpus.formats import format_of
from firstseen.errors import SettingsError
from firstseen.methods import method_of, sketch_texts
from firstseen.methods.record import WINDOW_BYTES
from firstseen.methods.settings import Settings, stored_bands
from firstseen.methods.sketch.units import Sketch
from firstseen.pipeline.indexing.indexed import indexed
from firstseen.runtime.budget import PROCESS_BYTES

#: Long signatures would make a batch of short texts many times its size in keys.
_KEYS_PER_PART = 1 << 20
#: How many copies of a text there are while it is cut and written. Parquet's reader and writer
#: each hold a page, packed and unpacked, besides the value.
_COPIES_IN_JSONL, _COPIES_IN_TABLE = 3, 9
#: What the interpreter and the libraries leave of a process's fixed allowance.
_SPARE_BYTES = PROCESS_BYTES - 120_000_000


def check_fits(
    batch: Batch, url: str, reading: Reading, settings: Settings, limit_bytes: int | None
) -> None:
    """Refuse a text that could not be cut within a budget that the user has set."""
    if limit_bytes is None or not method_of(settings).units.are_spans:
        return
    longest = int(lengths_of(batch.texts).max(initial=0))
    copies = (
        _COPIES_IN_JSONL if format_of(url, reading.format).name == "jsonl" else _COPIES_IN_TABLE
    )
    if (needed := copies * longest - _SPARE_BYTES) > limit_bytes:
        raise SettingsError(
            f"{url} has a text of {longest / 1e6:.0f} MB, which is too long for the memory budget; "
            f"give --memory {(needed >> 20) + 2}MiB or more, or split the text"
        )


def most_part_bytes(settings: Settings) -> int:
    """About the most memory that the sketch of a part takes."""
    # A batch can have as many lines as a part has keys, each with a span and a fingerprint too.
    return _KEYS_PER_PART * (24 if method_of(settings).units.are_spans else 8)


def sketched_parts(
    batch: Batch, settings: Settings, take_stored: Callable[[Batch], Sketch] | None
) -> Iterator[tuple[Batch, Sketch]]:
    """Some rows at a time, each with the sketch that an index holds of them.

    A long text is a part of its own. Parts without rows may come before it, with its first units.
    """
    rows, step = len(batch.texts), _KEYS_PER_PART // stored_bands(settings)
    long_rows: set[int] = set()
    if method_of(settings).units.are_spans:
        long_rows.update(np.flatnonzero(lengths_of(batch.texts) > WINDOW_BYTES).tolist())
    bounds = {*range(0, rows, step), *long_rows, *(row + 1 for row in long_rows), rows}
    for first, end in pairwise(sorted(bounds)):
        part = batch.part(first, end - first)
        stored = take_stored(part) if take_stored else None
        if first in long_rows and not stored:
            yield from _parts_of_long_text(part, settings)
        else:
            sketch = stored or sketch_texts(part.texts, settings)
            yield part, indexed(part, settings, sketch)


def _parts_of_long_text(row: Batch, settings: Settings) -> Iterator[tuple[Batch, Sketch]]:
    """The row goes with the last of its units, so it is counted as a text that has some."""
    sketches = (
        indexed(row, settings, sketch)
        for sketch in method_of(settings).sketch_in_parts(row.texts, settings)
    )
    held = next(sketches)
    spared = held.spared
    for sketch in sketches:
        spared = spared | sketch.spared
        if len(sketch.keys):
            yield row.part(0, 0), held._replace(unit_starts=held.unit_starts[:1], spared=spared[:0])
            held = sketch
    yield row, held._replace(spared=spared)
