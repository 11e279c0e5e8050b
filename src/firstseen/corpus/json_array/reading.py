"""JSON arrays as batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from firstseen.corpus.contents import ArrayPiece
from firstseen.corpus.json_array.elements import Elements, parts
from firstseen.corpus.jsonl.columnar import ColumnarParser
from firstseen.corpus.jsonl.reading import _BlockParser
from firstseen.corpus.model import MEND_OR_SKIP, Batch, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.errors import InputError
from firstseen.runtime.crew import Job


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """An array is one piece."""
    return [ArrayPiece(source, source.size)]


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """An element is found only by passing all those before it."""
    return {ArrayPiece(source, source.size): list(rows)}


def read(
    piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None
) -> Iterator[Job[Batch]]:
    """A job for each block of a file."""
    url, done = piece.source.url, 0
    columnar, lenient = ColumnarParser(reading), replace(reading, skip_bad=True)

    def parse(part: Elements, first_row: int) -> Batch:
        lines = part.block._replace(data=part.lines)
        batch = _BlockParser(url, lines, lenient, columnar).batch()
        # The whole array may be on one line.
        problems = {row: f"row {first_row + row}, {why}" for row, why in batch.problems.items()}
        if problems and not reading.skip_bad:
            raise InputError(f"{url}: {problems[min(problems)]}; {MEND_OR_SKIP}")
        return batch._replace(problems=problems)

    with closing(parts(url, batch_bytes)) as found:
        for part in found:
            if isinstance(part, Elements):
                yield Job(len(part.block.data) + len(part.lines), partial(parse, part, done))
                done += len(part.block.records)
