"""Looking for loaded benchmarks in a release, and what the finds come to.

A **find** names a field, and may stand for all the items that have it. Only finds are stored. The
**matches**, one for each document and item, are made from them a window at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.commands.decontamination.benchmarks import Loaded
from firstseen.commands.decontamination.results import BenchmarkReport
from firstseen.corpus import Batch, Edit, Source
from firstseen.corpus.buffers import flattened, lengths_of, offsets_from, unflattened
from firstseen.corpus.model import MAX_BATCH_ROWS
from firstseen.methods.leaks.search import Search
from firstseen.methods.leaks.stream import NEXT_STRING
from firstseen.methods.leaks.table import ALL_COPIES, CHECKED, JOINED, WHOLE_ONLY
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Find, Finder, Part, Scanned, scan
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import advance, windows

_TEXT, _NUMBER = pa.large_string(), pa.int64()
_ITEM = {"benchmark": pa.string(), "item_row": _NUMBER, "item_id": _TEXT}
MATCHES = pa.schema(
    {"file": pa.string(), "row": _NUMBER, "id": _TEXT, **_ITEM, "column": pa.string()}
    | {"share": pa.float64(), "start": _NUMBER, "end": _NUMBER, "match": pa.string()}
)
ITEMS = pa.schema(
    _ITEM
    | {"state": pa.string(), "documents": _NUMBER, "ignored": pa.bool_(), "whole_only": pa.bool_()}
)
_STATES, _KINDS = pa.array(["unchecked", "clean", "found"]), pa.array(["letters", "meaning"])
_WINDOW_MATCHES = 1 << 16
#: Embedding is slow, so progress is shown after so many rows for each worker.
_EMBEDDED_ROWS = 512
#: Four words, or as much in a script without spaces. An id or a URL has no meaning to compare.
_WORTH_EMBEDDING = r"(\S+\s+){3}\S|[^\x00-\x7f]{8}"


class _ItemFinder(Finder):
    def __init__(self, loaded: Loaded, run: Run, cache: Path) -> None:
        self._loaded, self._room, self._cache, self.identity = (
            loaded,
            run.room,
            cache,
            loaded.digest,
        )
        self._part_rows = _EMBEDDED_ROWS * run.engine.workers if loaded.meaning else MAX_BATCH_ROWS

    def open(self, number: int, source: Source) -> Find:
        search = Search(self._loaded.table_path, self._loaded.rule, self._room)

        def find(batch: Batch) -> Iterator[Part]:
            first = 0
            for count, finds in search.finds(batch.texts, self._part_rows):
                part, first = batch.part(first, count), first + count
                finds["is_meaning"] = np.zeros(len(finds["row"]), np.bool_)
                if self._loaded.meaning:
                    more = self._in_meaning(part.texts)
                    order = np.argsort(np.append(finds["row"], more["row"]), kind="stable")
                    finds = {name: np.append(finds[name], more[name])[order] for name in finds}
                finds["text_bytes"] = lengths_of(part.texts)[finds["row"]]
                yield Part(part, finds | flattened("id", part.ids.take(finds["row"])), {})

        return find

    def _in_meaning(self, texts: pa.Array) -> dict[str, Array]:
        """The finds among the texts' strings, each of which is compared as a whole."""
        assert self._loaded.meaning
        lists = pc.split_pattern(texts.cast(pa.large_binary()), bytes([NEXT_STRING]))
        strings, rows = lists.flatten().cast(_TEXT), np.asarray(pc.list_parent_indices(lists))
        starts = offsets_from(lengths_of(strings) + 1)
        worth = np.flatnonzero(pc.match_substring_regex(strings, _WORTH_EMBEDDING))
        found, listed, cosines = self._loaded.meaning.nearest(strings.take(worth), self._cache)
        found = worth[found]
        row_starts = starts[np.searchsorted(rows, rows[found])]
        return {
            "row": rows[found],
            "field": self._loaded.embedded_fields()[listed],
            "scope": np.full(len(found), ALL_COPIES),
            "share": cosines,
            "start": starts[found] - row_starts,
            "end": starts[found + 1] - 1 - row_starts,
            "is_meaning": np.ones(len(found), np.bool_),
        }


class Drops:
    """The edits of a release. Each worker maps the dropped rows for itself."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def edit(self, first_row: int, count: int) -> Edit:
        """Keep the good records that hold no item."""
        first, end = np.searchsorted(self._rows, [first_row, first_row + count])
        keep = np.ones(count, np.bool_)
        keep[self._rows[first:end] - first_row] = False
        return Edit(keep)

    @cached_property
    def _rows(self) -> Ints:
        return arrayfile.Mapped(self._path)["dropped"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Drops, (self._path,)


class Found(NamedTuple):
    """What a release holds of some benchmarks. It lasts as long as the run's scratch folder."""

    loaded: Loaded
    scanned: Scanned
    #: The file with each item's documents, and the dropped rows.
    path: Path
    benchmarks: tuple[BenchmarkReport, ...] = ()
    removed: int = 0
    removed_bytes: int = 0
    #: The removed documents that match only in meaning.
    removed_in_meaning: int = 0

    @property
    def edits(self) -> Drops:
        """What becomes of each row, numbered through all files."""
        return Drops(self.path)

    def documents(self) -> Ints:
        """The number of documents that hold each item."""
        return arrayfile.Mapped(self.path)["documents"]

    def is_ignored(self, documents: Ints) -> Array:
        """Whether items in so many documents are too common to remove anything."""
        return documents > (self.loaded.rule.ignore_common or np.inf)

    def every_match(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Matches in order, after the number of their file. A document's are in one batch."""
        table = self.loaded.table()
        for piece in self.scanned.pieces:
            for rows, finds in piece.parts():
                for matches in _matches_of(finds, table) if finds["row"].size else ():
                    matches["row"] += rows.start
                    yield piece.source, pa.record_batch(matches)

    def match_rows(self) -> pa.RecordBatchReader:
        """A row for each document and item that removes it."""
        names, is_heeded = Names(self), ~self.is_ignored(self.documents())
        batches = (
            names.of_matches(source, matches.filter(is_heeded[matches["item"].to_numpy()]))
            for source, matches in self.every_match()
        )
        return pa.RecordBatchReader.from_batches(MATCHES, batches)

    def item_rows(self) -> pa.RecordBatchReader:
        """A row for each item."""
        names, documents, checks = Names(self), self.documents(), self.loaded.table()["checks"]

        def batch_of(items: slice) -> pa.RecordBatch:
            columns = names.of_items(np.arange(items.start, items.stop))
            states = np.where(documents[items] > 0, 2, checks[items] == CHECKED)
            columns |= {"state": _STATES.take(states), "documents": documents[items]}
            columns["ignored"] = self.is_ignored(documents[items])
            return pa.record_batch(columns | {"whole_only": checks[items] == WHOLE_ONLY}, ITEMS)

        return pa.RecordBatchReader.from_batches(ITEMS, map(batch_of, windows(len(documents))))


def find(run: Run, release: Release, loaded: Loaded) -> Found:
    """Scan a release whose reading is that of `job.reading_for`, and count what it holds."""
    finder = _ItemFinder(loaded, run, release.cache)
    # Most files lose nothing and are copied, so decoded rows are not worth keeping.
    scanned = scan(run, release, finder)
    return run.one("tally", _tally, Found(loaded, scanned, run.new_path("tally")))


def _matches_of(finds: dict[str, Array], table: arrayfile.Mapped) -> Iterator[dict[str, Any]]:
    """Each document's best find of each item, for a few documents at a time."""
    rows, first_copies = finds["row"], table["first_copies"]
    ids, is_for_all = unflattened("id", finds).cast(_TEXT), finds["scope"] == ALL_COPIES
    counts = np.where(
        is_for_all, first_copies[finds["field"] + 1] - first_copies[finds["field"]], 1
    )
    before = offsets_from(counts)
    window_of_row = before[np.searchsorted(rows, rows)] // _WINDOW_MATCHES
    for window in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(window_of_row)) + 1):
        picks = np.repeat(window, counts[window])
        fields, spread = finds["field"][picks], is_for_all[picks]
        nth_copy = np.arange(len(picks)) - (before[picks] - before[window[0]])
        fields[spread] = table["copies"][(first_copies[fields] + nth_copy)[spread]]
        items, is_joined = table["items"][fields], finds["scope"][picks] == JOINED
        worse = fields, is_joined, -finds["share"][picks], finds["is_meaning"][picks]
        pairs = rows[picks] << 32 | items
        order = np.lexsort((*worse, pairs))
        best = order[np.diff(pairs[order], prepend=-1) > 0]
        plain = "row", "share", "start", "end", "is_meaning", "text_bytes"
        matches = {name: finds[name][picks[best]] for name in plain} | {"id": ids.take(picks[best])}
        yield matches | {"item": items[best], "field": fields[best], "is_joined": is_joined[best]}
        advance()


def _tally(found: Found) -> Found:
    """Count each item's documents, which settles what is ignored, and then count the rest."""
    loaded, pieces = found.loaded, found.scanned.pieces
    documents, on_letters = np.zeros((2, loaded.first_items()[-1]), np.int64)
    for _, matches in found.every_match():
        np.add.at(documents, matches["item"].to_numpy(), 1)
        on_letters[matches["item"].to_numpy()[~np.asarray(matches["is_meaning"])]] = 1
    is_ignored, count = found.is_ignored(documents), len(loaded.benchmarks)

    first_rows = list(accumulate(found.scanned.rows(), initial=0))
    dropped = [np.empty(0, np.int64)]
    for piece in (piece for piece in pieces if piece.summary.skipped):
        dropped += [
            first_rows[piece.source] + r.start + part["skipped"] for r, part in piece.parts()
        ]
    removed, removed_bytes, for_letters, by_benchmark = 0, 0, 0, np.zeros(count, np.int64)
    for source, matches in found.every_match():
        heeded = matches.filter(~is_ignored[matches["item"].to_numpy()])
        rows = heeded["row"].to_numpy()
        distinct, firsts = np.unique(rows, return_index=True)
        dropped.append(first_rows[source] + distinct)
        removed += len(distinct)
        removed_bytes += int(heeded["text_bytes"].to_numpy()[firsts].sum())
        for_letters += len(np.unique(rows[~np.asarray(heeded["is_meaning"])]))
        pairs = np.unique(rows * count + loaded.benchmarks_of(heeded["item"].to_numpy()))
        by_benchmark += np.bincount(pairs % count, minlength=count)
    arrayfile.save(
        found.path, {"documents": documents, "dropped": np.sort(np.concatenate(dropped))}
    )

    checks, reports = loaded.table()["checks"], []
    for number, (first, end) in enumerate(pairwise(loaded.first_items())):
        uncheckable, whole_only, checked = np.bincount(checks[first:end], minlength=3).tolist()
        items_found = int(np.count_nonzero(documents[first:end]))
        report = BenchmarkReport(
            name=loaded.benchmarks[number].name,
            columns=loaded.benchmarks[number].columns,
            items=end - first,
            checked=checked,
            whole_only=whole_only,
            uncheckable=uncheckable,
            found=items_found,
            found_in_meaning=items_found - int(on_letters[first:end].sum()),
            ignored=int(is_ignored[first:end].sum()),
            documents=int(by_benchmark[number]),
        )
        reports.append(report)
    totals = tuple(reports), removed, removed_bytes, removed - for_letters
    return Found(loaded, found.scanned, found.path, *totals)


class Names:
    """Turns the numbers of files, items and fields into what users know them by."""

    def __init__(self, found: Found) -> None:
        self._loaded, self._files = found.loaded, found.scanned.release.files
        benchmarks, self._ids = found.loaded.benchmarks, found.loaded.ids()
        self._benchmarks = pa.array([each.name for each in benchmarks])
        # A match of several fields gets the label that comes before its benchmark's columns.
        labels = [["+".join(each.columns), *each.columns] for each in benchmarks]
        self._labels = pa.array([label for of_benchmark in labels for label in of_benchmark])
        self._first_labels = offsets_from(np.array(list(map(len, labels))))

    def of_items(self, items: Ints) -> dict[str, Any]:
        """The columns `benchmark`, `item_row` and `item_id`."""
        numbers = self._loaded.benchmarks_of(items)
        return {
            "benchmark": self._benchmarks.take(numbers),
            "item_row": items - np.take(self._loaded.first_items(), numbers),
            "item_id": self._ids.take(items),
        }

    def of_matches(self, source: int, matches: pa.RecordBatch) -> pa.RecordBatch:
        """A file's matches as rows of `MATCHES`."""
        items, own = matches["item"].to_numpy(), self._loaded.columns()[matches["field"].to_numpy()]
        labels = np.where(matches["is_joined"], 0, 1 + own)
        labels += self._first_labels[self._loaded.benchmarks_of(items)]
        columns = {name: matches[name] for name in ("row", "id", "share", "start", "end")}
        columns["file"] = pa.repeat(self._files[source].path, len(matches))
        columns["column"] = self._labels.take(labels)
        columns["match"] = _KINDS.take(matches["is_meaning"].cast(pa.int8()))
        return pa.record_batch(columns | self.of_items(items), MATCHES)
