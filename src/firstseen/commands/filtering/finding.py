"""Looking a corpus up in lists, and what comes of it: the log, the receipt and the figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.commands.filtering.api import ListReport
from firstseen.commands.filtering.lists import Loaded, hashes_of, spelt_values, texts_of
from firstseen.corpus import Batch, Source
from firstseen.corpus.buffers import flattened, lengths_of, unflattened
from firstseen.errors import InputError
from firstseen.methods.lists.urls import Urls
from firstseen.pipeline.indexing.indexed import indexed
from firstseen.pipeline.output.saving import save_table
from firstseen.pipeline.scan import Find, Finder, Part, Scanned
from firstseen.runtime.arrayfile import Mapped, unpacked
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import windows
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store.manifest import UNIT_MASK
from firstseen.store.rule.weighing import matches_in

#: What the log calls the rule on length, in the place of a list.
TOO_SHORT = "min-chars"
_TEXT = pa.large_string()
LOG = pa.schema({"file": _TEXT, "row": pa.int64(), "id": _TEXT, "list": _TEXT, "entry": _TEXT})
_RECEIPT = pa.schema({"list": _TEXT, "entry": _TEXT, "documents": pa.int64()})


class ListFinder(Finder):
    """Finds the rows that lists name.

    Its findings have `row`, `list` and `entry` for each match, by row and then by list. The rule on
    length counts as one more list.
    """

    stage = "filter"

    def __init__(self, lists: Sequence[Loaded], min_chars: int) -> None:
        self._lists, self._min_chars = lists, min_chars
        self.identity = [each.digest for each in lists], min_chars

    def open(self, number: int, source: Source) -> Find:
        return self._find

    def _find(self, batch: Batch) -> Iterator[Part]:
        found = [_matches(each, batch) for each in self._lists]
        if self._min_chars:
            short = np.flatnonzero(
                pc.utf8_length(batch.texts).fill_null(0).to_numpy() < self._min_chars
            )
            found.append((short, np.zeros_like(short)))
        rows, entries = (np.concatenate(column) for column in zip(*found, strict=True))
        lists = np.repeat(np.arange(len(found)), [each.size for each, _ in found])
        order = np.argsort(rows, kind="stable")
        order = order[~np.isin(rows[order], list(batch.problems))]
        arrays = {"row": rows[order], "list": lists[order], "entry": entries[order]}
        removed, firsts = np.unique(arrays["row"], return_index=True)
        totals = {
            "removed": removed.size,
            "removed_bytes": int(lengths_of(batch.texts)[removed].sum()),
            "too_short": int(np.count_nonzero(arrays["list"][firsts] == len(self._lists))),
        }
        for number in range(len(self._lists)):
            totals[f"list {number}"] = np.unique(arrays["row"][arrays["list"] == number]).size
        yield Part(batch, arrays | flattened("id", batch.ids.take(removed)), totals)


def _matches(loaded: Loaded, batch: Batch) -> tuple[Ints, Ints]:
    """Pairs of a row and an entry that names it. A host may lie in several listed domains."""
    block = loaded.block
    if loaded.of_texts:
        rows, names, _ = matches_in(loaded.of_texts, indexed(batch, loaded.of_texts.settings))
        return rows, names & UNIT_MASK
    assert block.column
    texts, rows = texts_of(batch.values[block.column]), np.arange(len(batch.texts))
    if pc.any(pc.starts_with(texts, '["')).as_py():
        raise InputError(f"the column {block.column!r} holds lists; block by one of single values")
    if block.kind == "domains":
        rows, slices = Urls.of(texts).domains()
    else:
        slices = Urls.of(texts).whole() if block.kind == "urls" else spelt_values(texts)
    entries = loaded.first_with(hashes_of(slices))
    is_match = (entries >= 0) & (slices.ends > slices.starts)  # A blank entry names nothing.
    return rows[is_match], entries[is_match]


def log_of(scanned: Scanned, lists: Sequence[Loaded]) -> Iterator[pa.RecordBatch]:
    """A row for each removed document, with the first list and entry that name it."""
    names = pa.array([*(each.block.name for each in lists), TOO_SHORT], _TEXT)
    entries = [*(each.entries() for each in lists), pa.nulls(1, _TEXT)]
    for piece in scanned.pieces:
        for rows, arrays in piece.parts():
            removed, firsts = np.unique(arrays["row"], return_index=True)
            numbers = arrays["list"][firsts]
            columns = [
                pa.repeat(pa.scalar(scanned.release.files[piece.source].path, _TEXT), removed.size),
                rows.start + removed,
                unflattened("id", arrays).view(_TEXT),
                names.take(numbers),
                _taken(entries, numbers, arrays["entry"][firsts]),
            ]
            yield pa.record_batch(columns, schema=LOG)


def _taken(entries: list[pa.Array], numbers: Ints, places: Ints) -> pa.Array:
    """From each numbered list, one entry."""
    taken = [chunk.take(places[numbers == n]) for n, chunk in enumerate(entries)]
    return pa.concat_arrays(taken).take(np.argsort(np.argsort(numbers, kind="stable")))


def figures_of(room: Room, scanned: Scanned, lists: Sequence[Loaded]) -> tuple[ListReport, ...]:
    """What each list has removed."""
    reports, totals = [], scanned.totals()
    for number, each in enumerate(lists):
        entries = found = 0
        for _, documents in _counted(room, [piece.path for piece in scanned.pieces], each, number):
            entries, found = entries + documents.size, found + int(np.count_nonzero(documents))
        removed = totals[f"list {number}"]
        reports.append(
            ListReport(list=each.block.name, entries=entries, found=found, documents=removed)
        )
    return tuple(reports)


def save_log(scanned: Scanned, lists: Sequence[Loaded], url: str, path: Path) -> None:
    """Write the removal log."""
    save_table(pa.RecordBatchReader.from_batches(LOG, log_of(scanned, lists)), url, path)


def save_receipt(
    room: Room, findings: Sequence[Path], lists: Sequence[Loaded], url: str, path: Path
) -> None:
    """Write a row for each entry of each list, with how many documents it named."""
    batches = (
        pa.record_batch(
            [pa.repeat(pa.scalar(each.block.name, _TEXT), len(entries)), entries, documents],
            schema=_RECEIPT,
        )
        for number, each in enumerate(lists)
        for entries, documents in _counted(room, findings, each, number)
    )
    save_table(pa.RecordBatchReader.from_batches(_RECEIPT, batches), url, path)


def _counted(
    room: Room, findings: Sequence[Path], loaded: Loaded, number: int
) -> Iterator[tuple[pa.Array, Array]]:
    """Some entries at a time, without the blank ones, and how many documents each has named."""
    entries, hashes = loaded.entries(), Mapped(loaded.path)["hashes"]
    counts = Workspace(room).array(len(entries), np.int64)
    counts[:] = 0
    for arrays in (arrays for path in findings for arrays in unpacked(path)):
        np.add.at(counts, arrays["entry"][arrays["list"] == number], 1)
    for window in windows(len(entries), 1 << 16):
        is_filled = lengths_of(entries[window]) > 0
        # An entry that is listed twice, in any spelling, has the count of the first.
        yield (
            entries[window].filter(is_filled),
            counts[loaded.first_with(hashes[window])][is_filled],
        )
