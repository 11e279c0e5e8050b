"""Edits: what deciding gives. They say what becomes of each row, and make a cleaned file."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import xxhash

from firstseen import corpus
from firstseen.corpus import Copy, Edit, Reading, Shelf
from firstseen.corpus.sources import FileRecord
from firstseen.corpus.stored import StoredFile
from firstseen.pipeline.checksum import changed, check_unchanged
from firstseen.pipeline.output.folders import Sink
from firstseen.pipeline.scan import Findings, Scanned
from firstseen.runtime.arrays import Ints
from firstseen.runtime.tasks import advance, windows
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

#: Edits are asked for so many rows at a time, where no file sets the pace.
_WINDOW_ROWS = 1 << 14
_COPY_BYTES = 4 << 20


class Edits(Protocol):
    """It goes to a cluster's workers, so it must be small to pickle."""

    def edit(self, first_row: int, count: int) -> Edit:
        """What becomes of consecutive rows. It must not keep a bad record."""


class DecidedEdits:
    """A dataset's recorded decisions. Each worker maps them for itself."""

    def __init__(self, snapshot: Snapshot, dataset: Dataset) -> None:
        self._snapshot, self._dataset = snapshot, dataset

    def edit(self, first_row: int, count: int) -> Edit:
        return self._decisions.edit(first_row, count)

    @cached_property
    def _decisions(self) -> Decisions:
        return Decisions(self._snapshot, self._dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return DecidedEdits, (self._snapshot, self._dataset)


class DroppedRows:
    """The edits of one file, whose findings list the rows that go in an array `row`."""

    def __init__(self, pieces: Sequence[Findings]) -> None:
        self._pieces = pieces

    def edit(self, first_row: int, count: int) -> Edit:
        first, end = self._rows.searchsorted([first_row, first_row + count])
        keep = np.ones(count, np.bool_)
        keep[self._rows[first:end] - first_row] = False
        return Edit(keep)

    @cached_property
    def _rows(self) -> Ints:
        parts = (part for piece in self._pieces for part in piece.parts())
        lists = [rows.start + np.union1d(found["row"], found["skipped"]) for rows, found in parts]
        return np.concatenate([np.empty(0, np.int64), *lists])

    def __reduce__(self) -> tuple[Any, ...]:
        return DroppedRows, (self._pieces,)


class Cleaning(NamedTuple):
    """One cleaned file: its path in the output, its source, and the edits of that source's rows."""

    path: str
    source: FileRecord
    reading: Reading
    edits: Edits
    rows: range

    def made_from(self) -> str:
        """A digest of the source and the edits. It is the same if the cleaned file would be."""
        digest = _EditDigest(self)
        for window in windows(len(self.rows), _WINDOW_ROWS):
            digest.edit(window.start, window.stop - window.start)
        return digest.result()

    def loses_nothing(self) -> bool:
        """Whether the file has rows, and each stays as it is."""
        for window in windows(len(self.rows), _WINDOW_ROWS):
            edit = self.edits.edit(self.rows.start + window.start, window.stop - window.start)
            has_cuts = edit.cuts is not None and len(edit.cuts)
            if has_cuts or edit.appended is not None or not edit.keep.all():
                return False
        return bool(self.rows)


def cleanings(
    files: Sequence[FileRecord], rows: Sequence[int], reading: Reading, edits: Edits
) -> list[Cleaning]:
    """A cleaned file for each of a release's files, which have so many rows, at the same path."""
    return [
        Cleaning(file.path, file, reading, edits, range(end - count, end))
        for file, count, end in zip(files, rows, accumulate(rows), strict=True)
    ]


def cleanings_of(
    snapshot: Snapshot, dataset: Dataset, edits: Edits | None = None
) -> list[Cleaning]:
    """Those of a dataset, by default under its recorded decisions."""
    sources, edits = load_sources(snapshot, dataset), edits or DecidedEdits(snapshot, dataset)
    return cleanings(sources.files, sources.rows, sources.reading, edits)


def cleanings_without_found(scanned: Scanned) -> list[Cleaning]:
    """Those of a release that loses its bad records, and each row that its findings list."""
    release = scanned.release
    pieces: list[list[Findings]] = [[] for _ in release.files]
    for piece in scanned.pieces:
        pieces[piece.source].append(piece)
    return [
        Cleaning(file.path, file, release.reading, DroppedRows(own), range(count))
        for file, own, count in zip(release.files, pieces, scanned.rows(), strict=True)
    ]


def write_cleaned(sink: Sink, cleaning: Cleaning, copy: Copy, shelf: Shelf, scratch: Path) -> str:
    """Write a cleaned file, and give what it was made from.

    The source must have had its recorded digest at a time when it had the stamp that it has here.
    """
    source, digest = copy.source, _EditDigest(cleaning)

    def edit(first_row: int, count: int) -> Edit:
        if first_row + count > len(cleaning.rows):
            raise changed(source)
        advance(documents=count)
        return digest.edit(first_row, count)

    if corpus.is_local(source.url):  # At a store, this early warning would cost a request.
        check_unchanged(source)
    with copy.in_use():
        is_copied = cleaning.loses_nothing() and not corpus.must_rewrite(source, cleaning.reading)
        if is_copied:
            with StoredFile(source.url) as file:
                shutil.copyfileobj(file, _Counting(sink), _COPY_BYTES)
            is_whole = sink.digest.hexdigest() == cleaning.source.digest
            advance(documents=len(cleaning.rows))
        else:
            means: dict[str, Any] = {"on_bytes": advance, "shelf": shelf, "scratch": scratch}
            seen = corpus.rewrite(source, sink, edit, cleaning.reading, **means)
            is_whole = seen == len(cleaning.rows)
    copy.discard()
    check_unchanged(source)
    if not is_whole:
        raise changed(source)
    return cleaning.made_from() if is_copied else digest.result()


class _Counting(NamedTuple):
    sink: Sink

    def write(self, data: bytes) -> None:
        self.sink.write(data)
        advance(len(data))


class _EditDigest:
    """Hashes a file's edits as they are asked for. Each kind of value has a hash of its own, so
    the result does not depend on how many rows are asked for at a time."""

    def __init__(self, cleaning: Cleaning) -> None:
        self._cleaning, self._next_row = cleaning, 0
        self._keep, self._cuts = xxhash.xxh3_128(), xxhash.xxh3_128()
        appended = cleaning.edits.edit(cleaning.rows.start, 0).appended
        self._columns = (
            {name: xxhash.xxh3_128() for name in appended.schema.names}
            if appended is not None
            else {}
        )

    def edit(self, first_row: int, count: int) -> Edit:
        edit = self._cleaning.edits.edit(self._cleaning.rows.start + first_row, count)
        if count and first_row == self._next_row:
            self._next_row += count
            self._keep.update(edit.keep.tobytes())
            if edit.cuts is not None:
                self._cuts.update((edit.cuts + np.array([first_row, 0, 0])).tobytes())
            for name, digest in self._columns.items():
                assert edit.appended is not None
                digest.update(np.asarray(edit.appended[name]).tobytes())
        return edit

    def result(self) -> str:
        hashes = {"keep": self._keep, "cuts": self._cuts, **self._columns}
        digests = {name: each.hexdigest() for name, each in hashes.items()}
        source, reading = self._cleaning.source.digest, self._cleaning.reading.identity()
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode([source, reading, digests]))
