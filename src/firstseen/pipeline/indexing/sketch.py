"""The sketch stage: the scan that gives each unit its keys and its fingerprint.

Its findings have the arrays of a units file, with `keys`, `keyed` and any sort keys besides. The
units of a long text may take several parts, and only the last of those has its row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from firstseen.corpus import Batch, Listing, Reading, Source
from firstseen.corpus.buffers import flattened, lengths_of
from firstseen.corpus.formats import format_of
from firstseen.errors import SettingsError
from firstseen.methods import method_of, sketch_texts
from firstseen.methods.record import WINDOW_BYTES
from firstseen.methods.settings import Settings, compares_parts, stored_bands
from firstseen.methods.sketch.units import Sketch
from firstseen.pipeline.checksum import Release, checksum_release
from firstseen.pipeline.indexing import meaning
from firstseen.pipeline.indexing.decide import expect_kernels
from firstseen.pipeline.indexing.indexed import batch_of_texts, indexed
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Find, Finder, Part, Scanned, scan
from firstseen.runtime.budget import PROCESS_BYTES
from firstseen.runtime.jit import expect
from firstseen.store.datasets.records import Sources, reading_under

#: Long signatures would make a batch of short texts many times its size in keys.
_KEYS_PER_PART = 1 << 20
#: How many copies of a text there are while it is cut and written. Parquet's reader and writer
#: each hold a page, packed and unpacked, besides the value.
_COPIES_IN_JSONL, _COPIES_IN_TABLE = 3, 9
#: What the interpreter and the libraries leave of a process's fixed allowance.
_SPARE_BYTES = PROCESS_BYTES - 120_000_000


class StoredSketches(Protocol):
    """Sketches of one whole file that were made earlier."""

    def open(self) -> Callable[[Batch], Sketch]:
        """A stand-in for `sketch_texts`, to be called for each of the file's batches in turn."""


def release_to_sketch(
    run: Run, listing: Listing, reading: Reading, settings: Settings, cache: Path
) -> Release:
    """The checksum stage, for files that will be sketched under these settings."""
    reading = reading_under(settings, reading)
    if method_of(settings).compares_vectors:
        meaning.check_request(listing, reading, settings)
    return checksum_release(run, listing, reading, cache, partial(load_sketch_kernels, settings))


def sketch_release(
    run: Run,
    release: Release,
    settings: Settings,
    stored: Sequence[StoredSketches] = (),
    *,
    is_rewritten: bool = False,
) -> Scanned:
    """Sketch a release. `stored` has, for each file, what to take instead of hashing its text."""
    finder = _Sketcher(release.reading, settings, stored, run.limit_bytes)
    return scan(run, release, finder, is_rewritten=is_rewritten)


def sources_of(sketched: Scanned) -> Sources:
    """The record of a sketched release."""
    release = sketched.release
    return Sources(release.reading, release.files, tuple(sketched.rows()), sketched.problems())


def counters_of(settings: Settings, sketched: Scanned) -> dict[str, int]:
    """The counters that sketching alone settles."""
    totals = sketched.totals()
    without_text, truncated = totals["without_text"], totals["truncated"]
    return {
        "input/skipped_records": sketched.skipped,
        "input/documents_without_text": without_text,
        **method_of(settings).sketch_counters(
            settings, sketched.documents, without_text, truncated
        ),
    }


class _Sketcher(Finder):
    stage = "sketch"

    def __init__(
        self,
        reading: Reading,
        settings: Settings,
        stored: Sequence[StoredSketches],
        limit_bytes: int | None,
    ) -> None:
        self._reading, self._settings = reading, settings
        self._stored, self._limit_bytes = stored, limit_bytes
        self.identity = replace(settings, fanout=Settings.fanout, model=None)
        self.part_bytes = _most_part_bytes(settings)
        self.is_sequential = bool(stored)

    def open(self, number: int, source: Source) -> Find:
        take_stored = self._stored[number].open() if self._stored else None

        def find(batch: Batch) -> Iterator[Part]:
            _check_fits(batch, source.url, self._reading, self._settings, self._limit_bytes)
            for rows, sketch in _sketched_parts(batch, self._settings, take_stored):
                yield self._part(rows, sketch)

        return find

    def _part(self, batch: Batch, sketch: Sketch) -> Part:
        has_text = sketch.keyed
        arrays = {
            "keys": sketch.keys,
            "keyed": sketch.keyed,
            "fingerprints": sketch.fingerprints,
            "text_bytes": lengths_of(batch.texts).astype(np.uint32),
            **flattened("id", batch.ids),
        }
        if method_of(self._settings).units.are_spans:
            has_text = sketch.spared | (np.diff(sketch.unit_starts) > 0)
            arrays["unit_starts"] = sketch.unit_starts[1:]
            arrays["spans"], arrays["spared"] = sketch.spans, sketch.spared
        if parts := sketch.parts:
            arrays["digests"], arrays["part_words"] = parts.digests, parts.words
            arrays["part_starts"] = parts.starts[1:]
        if sketch.char_spans is not None:
            arrays["char_spans"] = sketch.char_spans
        if batch.sort_keys is not None:
            arrays |= flattened("sort_key", batch.sort_keys)
        totals = {
            "keyed": int(np.count_nonzero(sketch.keyed)),
            "ids": len(batch.ids) - batch.ids.null_count,
            "without_text": len(has_text) - int(has_text.sum()) - len(batch.problems),
            "truncated": sketch.truncated,
        }
        return Part(batch, arrays, totals)


def load_sketch_kernels(settings: Settings) -> None:
    """Make a worker ready to sketch."""
    if method_of(settings).is_graded:
        from firstseen.methods.sketch.kernels import machine, signing, signs

        expect(signing.sign_texts)
    expect_kernels()
    if compares_parts(settings):
        expect(signs.find_questions, signs.hash_signs, signing.hash_rows, machine.hash_slices)
    texts = pa.array(["text"])
    indexed(batch_of_texts(texts, texts if settings.group_by else None), settings)


def _check_fits(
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


def _most_part_bytes(settings: Settings) -> int:
    """About the most memory that the sketch of a part takes."""
    # A batch can have as many lines as a part has keys, each with a span and a fingerprint too.
    return _KEYS_PER_PART * (24 if method_of(settings).units.are_spans else 8)


def _sketched_parts(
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
