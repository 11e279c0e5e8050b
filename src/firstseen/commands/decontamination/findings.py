"""All the pieces' matches together: the counts, and the tables of matches and of items."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.commands.decontamination.results import BenchmarkReport
from firstseen.commands.decontamination.scan import BAD_RECORD, found_in
from firstseen.commands.decontamination.table import Table
from firstseen.corpus import Source
from firstseen.pipeline.scan import Findings as Scanned
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Bools, Ints
from firstseen.runtime.tasks import advance, windows

_ITEM = {"benchmark": pa.string(), "item_row": pa.int64(), "item_id": pa.large_string()}
MATCHES = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "id": pa.large_string(),
        **_ITEM,
        "column": pa.string(),
        "share": pa.float64(),
        "start": pa.int64(),
        "end": pa.int64(),
    }
)
ITEMS = pa.schema({**_ITEM, "state": pa.string(), "documents": pa.int64(), "ignored": pa.bool_()})
_STATES = pa.array(["unchecked", "clean", "found"])


class Totals(NamedTuple):
    """What the findings come to."""

    benchmarks: tuple[BenchmarkReport, ...]
    removed: int
    removed_bytes: int


class Findings(NamedTuple):
    """The matches of some pieces. `tally` writes each item's counts to `path`, for the rest."""

    table: Table
    sources: dict[int, Source]
    pieces: list[Scanned]
    path: Path

    def documents(self) -> Ints:
        """The number of documents that hold each item."""
        return arrayfile.Mapped(self.path)["documents"]

    def is_ignored(self) -> Bools:
        """Whether each item is too common to remove anything."""
        return arrayfile.Mapped(self.path)["is_ignored"]

    def every_match(self) -> Iterator[tuple[Scanned, pa.RecordBatch]]:
        """The matches in the corpus's order, as the scan wrote them."""
        for piece in self.pieces:
            for batch in found_in(piece).to_batches():
                if batch["item"][0].as_py() != BAD_RECORD:
                    yield piece, batch
                advance()

    def matches(self) -> Iterator[tuple[Scanned, pa.RecordBatch]]:
        """Those that remove their documents."""
        is_ignored = self.is_ignored()
        for piece, batch in self.every_match():
            if len(heeded := batch.filter(~is_ignored[batch["item"].to_numpy()])):
                yield piece, heeded

    def dropped_rows(self) -> Ints:
        """The sorted rows that an output leaves out. The pieces must be those of one file."""
        is_ignored, rows = self.is_ignored(), [np.empty(0, np.int64)]
        for piece in self.pieces:
            for batch in found_in(piece).to_batches():
                items = batch["item"].to_numpy()
                is_dropped = (items == BAD_RECORD) | ~is_ignored[items]
                rows.append(piece.first_row + np.unique(batch["row"].to_numpy()[is_dropped]))
        return np.sort(np.concatenate(rows))


class Names:
    """Turns the numbers of items and parts into what users know them by."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._benchmarks = pa.array([items.name for items in table.benchmarks])
        chunks = [chunk for items in table.benchmarks for chunk in items.ids().chunks]
        self._ids = pa.concat_arrays(chunks)
        self._labels, self._part_labels = pa.array(table.labels()), table.arrays()["part_labels"]

    def of_items(self, items: Ints) -> dict[str, pa.Array]:
        """The columns `benchmark`, `item_row` and `item_id`."""
        numbers = self._table.benchmarks_of(items)
        return {
            "benchmark": self._benchmarks.take(numbers),
            "item_row": pa.array(items - np.take(self._table.first_items(), numbers)),
            "item_id": self._ids.take(items),
        }

    def of_matches(self, source: Source, first_row: int, found: pa.RecordBatch) -> pa.RecordBatch:
        """A piece's matches as rows of `MATCHES`."""
        columns = {name: found[name] for name in ("id", "share", "start", "end")}
        columns |= self.of_items(found["item"].to_numpy())
        columns["file"] = pa.repeat(source.path, len(found))
        columns["row"] = first_row + found["row"].to_numpy()
        columns["column"] = self._labels.take(self._part_labels[found["part"].to_numpy()])
        return pa.record_batch(columns, MATCHES)


def tally(findings: Findings) -> Totals:
    """Count each item's documents, which settles what is ignored, and then count the rest."""
    table = findings.table
    documents = np.zeros(table.first_items()[-1], np.int64)
    for _, batch in findings.every_match():
        np.add.at(documents, batch["item"].to_numpy(), 1)
    is_ignored = documents > (table.rule.ignore_common or np.inf)
    arrayfile.save(findings.path, {"documents": documents, "is_ignored": is_ignored})

    count = len(table.benchmarks)
    removed, removed_bytes, by_benchmark = 0, 0, np.zeros(count, np.int64)
    for _, batch in findings.matches():
        rows = batch["row"].to_numpy()
        firsts = np.unique(rows, return_index=True)[1]
        removed += len(firsts)
        removed_bytes += int(batch["text_bytes"].to_numpy()[firsts].sum())
        pairs = np.unique(rows * count + table.benchmarks_of(batch["item"].to_numpy()))
        by_benchmark += np.bincount(pairs % count, minlength=count)

    is_checked, reports = table.arrays()["is_checked"], []
    for number, (first, end) in enumerate(pairwise(table.first_items())):
        report = BenchmarkReport(
            name=table.benchmarks[number].name,
            columns=table.benchmarks[number].columns,
            items=end - first,
            checked=int(is_checked[first:end].sum()),
            found=int(np.count_nonzero(documents[first:end])),
            ignored=int(is_ignored[first:end].sum()),
            documents=int(by_benchmark[number]),
        )
        reports.append(report)
    return Totals(tuple(reports), removed, removed_bytes)


def match_rows(findings: Findings) -> pa.RecordBatchReader:
    """A row for each document and item that removes it."""
    names = Names(findings.table)
    batches = (
        names.of_matches(findings.sources[piece.source], piece.first_row, found)
        for piece, found in findings.matches()
    )
    return pa.RecordBatchReader.from_batches(MATCHES, batches)


def item_rows(findings: Findings) -> pa.RecordBatchReader:
    """A row for each item."""
    names, is_checked = Names(findings.table), findings.table.arrays()["is_checked"]
    documents, is_ignored = findings.documents(), findings.is_ignored()

    def batch_of(items: slice) -> pa.RecordBatch:
        columns = names.of_items(np.arange(items.start, items.stop))
        columns["state"] = _STATES.take(np.where(documents[items] > 0, 2, is_checked[items]))
        columns |= {"documents": documents[items], "ignored": is_ignored[items]}
        return pa.record_batch(columns, ITEMS)

    return pa.RecordBatchReader.from_batches(ITEMS, map(batch_of, windows(len(documents))))
