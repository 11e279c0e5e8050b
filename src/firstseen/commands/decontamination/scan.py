"""Looking for the items of benchmarks in a corpus, as a scan."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from firstseen.commands.decontamination.scanner import Scanner
from firstseen.commands.decontamination.table import Table
from firstseen.corpus import Batch, Source
from firstseen.corpus.buffers import flattened, lengths_of, unflattened
from firstseen.pipeline.scan import Find, Finder, Findings, Part
from firstseen.runtime.workspace import Room

#: The `item` of a row that stands for a bad record.
BAD_RECORD = -1
#: Rows count from the start of the piece. All the matches of a document are in one batch.
FOUND = pa.schema(
    {
        "row": pa.int64(),
        "item": pa.int64(),
        "part": pa.int64(),
        "share": pa.float64(),
        "start": pa.int64(),
        "end": pa.int64(),
        "id": pa.large_string(),
        "text_bytes": pa.int64(),
    }
)


class ItemFinder(Finder):
    """Finds the items of a table of benchmarks."""

    def __init__(self, table: Table, room: Room) -> None:
        self._table, self._room = table, room
        self.identity = table.digest, replace(table.rule, ignore_common=None)

    def open(self, number: int, source: Source) -> Find:
        def find(batch: Batch) -> Iterator[Part]:
            matches = Scanner(self._table, self._room).matches(batch.texts)
            rows = matches["row"]
            arrays = matches | {"text_bytes": lengths_of(batch.texts)[rows]}
            yield Part(batch, arrays | flattened("id", batch.ids.take(rows)), {})

        return find


def found_in(piece: Findings) -> pa.Table:
    """A piece's matches and bad records."""
    batches = []
    for rows, arrays in piece.parts():
        first = rows.start - piece.first_row
        if arrays["row"].size:
            columns = arrays | {"row": first + arrays["row"], "id": unflattened("id", arrays)}
            batches.append(pa.record_batch({n: columns[n] for n in FOUND.names}).cast(FOUND))
        if bad := [{"row": first + row, "item": BAD_RECORD} for row in np.sort(arrays["skipped"])]:
            batches.append(pa.RecordBatch.from_pylist(bad, FOUND))
    return pa.Table.from_batches(batches, FOUND)
