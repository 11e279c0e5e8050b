"""The scan stage: read a corpus once, into a file of matches for each piece.

The files are kept for a retry. The summary beside each holds its digest, so neither needs a sync:
what a power loss spoils is scanned again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.decontamination import spools
from firstseen.commands.decontamination.scanner import Scanner
from firstseen.commands.decontamination.table import Table
from firstseen.corpus import Batch, Copy, Piece, Reading, Shelf
from firstseen.corpus.buffers import lengths_of
from firstseen.pipeline.checksum import cached_name, check_unchanged
from firstseen.pipeline.indexing.sketch_files import Summary
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of
from firstseen.runtime.engine import Task, advance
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


class ScanSummary(Summary):
    """The counts of one piece."""

    text_bytes: int = 0


class Scanned(NamedTuple):
    """A piece's file of matches, the number of its source, and the rows before it there."""

    source: int
    first_row: int
    path: Path
    summary: ScanSummary


def scan_corpus(
    run: Run,
    pieces: Sequence[list[Piece]],
    reading: Reading,
    table: Table,
    cache: Path,
    *,
    is_rewritten: bool,
) -> list[Scanned]:
    """Scan those of each file's pieces that have no file of matches yet.

    Args:
        is_rewritten: A cleaned copy follows, for which decoded rows are worth keeping.
    """
    places, tasks, shelf = [], [], run.shelf if is_rewritten else None
    scanning = replace(table.rule, ignore_common=None)
    for number, of_file in enumerate(pieces):
        for piece in of_file:
            path = cache / f"{cached_name(piece, reading, table.digest, scanning)}.found"
            copy = run.copies.of(piece.source)
            arguments = copy, piece, reading, table, run.room, shelf, path
            tasks.append(Task(_scan, *arguments, size=piece.size))
            places.append((number, path))
    summaries = run.engine.run("scan", tasks, in_bytes=True)
    scanned, rows = [], [0] * len(pieces)
    for (number, path), summary in zip(places, summaries, strict=True):
        scanned.append(Scanned(number, rows[number], path, summary))
        rows[number] += summary.rows
    return scanned


def _scan(
    copy: Copy,
    piece: Piece,
    reading: Reading,
    table: Table,
    room: Room,
    shelf: Shelf | None,
    path: Path,
) -> ScanSummary:
    if earlier := _reusable(path):
        advance(documents=earlier.rows)
        return earlier
    summary, scanner = ScanSummary(), Scanner(table, room)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in corpus.read(piece, reading, shelf=shelf):
            yield from _found_in(batch, summary.rows, scanner)
            summary.count_records(batch)
            summary.text_bytes += int(lengths_of(batch.texts).sum())
            advance(batch.stored_bytes, len(batch.texts))
        check_unchanged(piece.source)

    with copy.in_use():
        summary.digest = spools.write(path, FOUND, batches())
    draft = draft_of(path)
    disk.write_file(draft, msgspec.json.encode(summary))
    disk.rename(draft, path.with_suffix(".summary"))
    return summary


def _found_in(batch: Batch, first_row: int, scanner: Scanner) -> Iterator[pa.RecordBatch]:
    matches = scanner.matches(batch.texts)
    if len(rows := matches["row"]):
        documents = {"id": batch.ids.take(rows), "text_bytes": lengths_of(batch.texts)[rows]}
        yield pa.record_batch(matches | documents | {"row": first_row + rows}, FOUND)
    if batch.problems:
        bad = [{"row": first_row + row, "item": BAD_RECORD} for row in np.sort([*batch.problems])]
        yield pa.RecordBatch.from_pylist(bad, FOUND)


def _reusable(path: Path) -> ScanSummary | None:
    try:
        summary = msgspec.json.decode(path.with_suffix(".summary").read_bytes(), type=ScanSummary)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
    return summary if path.exists() and corpus.digest(str(path)) == summary.digest else None
