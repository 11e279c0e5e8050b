"""JSON Lines files as batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import joined
from firstseen.corpus.jsonl import values
from firstseen.corpus.jsonl.columnar import ColumnarParser
from firstseen.corpus.jsonl.kernels import BODY, END, LINE, outline_records
from firstseen.corpus.jsonl.lines import Block, blocks, too_large
from firstseen.corpus.jsonl.values import steps_of, text_at
from firstseen.corpus.model import MAX_DEPTH, MEND_OR_SKIP, Batch, ColumnError, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.labels import NOTHING
from firstseen.corpus.texts import NotPlainError, join_fields
from firstseen.errors import InputError

#: A run that Arrow refuses is halved down to this size, so one odd record slows down few others.
_SMALL_RUN_BYTES = 128 << 10
_MAX_FIELDS_SEEN = 50


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """A file is one piece."""
    return [Piece(source, source.size)]


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """A row is found only by reading from the start."""
    return {Piece(source, source.size): list(rows)}


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a file."""
    url, columnar = piece.source.url, ColumnarParser(reading)
    with closing(blocks(url, batch_bytes, reading.skip_bad)) as found:
        for block in found:
            yield _BlockParser(url, block, reading, columnar).batch()


class _BlockParser:
    """Parses a block: with Arrow where it can, and with `json` elsewhere."""

    def __init__(self, url: str, block: Block, reading: Reading, columnar: ColumnarParser) -> None:
        self._url = url
        self._block = block
        self._reading = reading
        self._columnar = columnar
        self._fields_seen: tuple[str, ...] = ()
        self._depths = np.zeros(len(block.records), np.int64)
        self._ordinary = np.zeros(len(block.records), np.bool_)
        if not block.oversized:
            outline_records(block.array, block.records, self._depths, self._ordinary)
        self._ordinary &= self._depths <= MAX_DEPTH

    def batch(self) -> Batch:
        """The whole block."""
        # A small record shows the types. A large one would be parsed twice for that.
        sizes = self._block.records[:, END] - self._block.records[:, BODY]
        if len(small := np.flatnonzero(sizes <= _SMALL_RUN_BYTES)):
            with suppress(ColumnError):
                self._record(int(small[0]))
        runs = list(self._runs(0, len(sizes)))
        return Batch(
            texts=joined([run.texts for run in runs]),
            ids=joined([run.ids for run in runs]),
            sort_keys=joined([run.sort_keys for run in runs]) if self._reading.keep_by else None,
            problems={row: why for run in runs for row, why in run.problems.items()},
            stored_bytes=self._block.stored_bytes,
            has_text_field=any(run.has_text_field for run in runs),
            unfilled=frozenset.intersection(*(run.unfilled for run in runs)),
            fields_seen=self._fields_seen,
        )

    def _runs(self, first: int, stop: int) -> Iterator[Batch]:
        records = self._block.records
        lines = self._block.data[records[first, BODY] : records[stop - 1, END]]
        if self._ordinary[first:stop].all() and (run := self._columnar.parse(lines, stop - first)):
            yield run
        elif len(lines) <= _SMALL_RUN_BYTES or stop - first == 1:
            yield self._one_by_one(first, stop)
        else:
            middle = (first + stop) // 2
            yield from self._runs(first, middle)
            yield from self._runs(middle, stop)

    def _record(self, row: int) -> values.Record:
        if self._depths[row] > MAX_DEPTH:
            raise ColumnError(f"the record nests more than {MAX_DEPTH} deep")
        body, end = self._block.records[row, BODY], self._block.records[row, END]
        record = values.parse(memoryview(self._block.data)[body:end])
        self._columnar.learn(record)
        if not self._fields_seen:
            names = list(record)[:_MAX_FIELDS_SEEN]
            self._fields_seen = tuple(values.utf8(name).decode() for name in names)
        return record

    def _one_by_one(self, first: int, stop: int) -> Batch:
        reading, count = self._reading, stop - first
        fields: dict[str, list[bytes | None]] = {n: [None] * count for n in reading.text_columns}
        ids: list[bytes | None] = [None] * count
        keys = [NOTHING] * count
        problems: dict[int, str] = {}
        unfilled, has_text_field = frozenset(dict(reading.named_columns())), False
        for index, row in enumerate(range(first, stop)):
            try:
                record = self._record(row)
                has_text_field |= any(values.has_field(record, name) for name in fields)
                texts = {n: text_at(record, steps_of(n, record), n, reading.mode) for n in fields}
                labels = {name: values.value_of(record, name) for name in reading.label_columns()}
                if reading.keep_by:
                    keys[index] = values.sort_key_of(labels[reading.keep_by], reading.keep_by)
            except ColumnError as cause:
                problems[row] = self._problem(row, cause)
                continue
            for name, text in texts.items():
                fields[name][index] = text
            ids[index] = values.id_of(labels[reading.id_column or "id"])
            unfilled -= {n for n, value in (*texts.items(), *labels.items()) if value is not None}
        columns = [pa.array(fields[name], pa.large_binary()) for name in reading.text_columns]
        return Batch(
            texts=join_fields(columns, reading.mode),
            ids=pa.array(ids, pa.large_string()),
            sort_keys=pa.array(keys, pa.large_binary()),
            problems=problems,
            has_text_field=has_text_field,
            unfilled=unfilled,
        )

    def _problem(self, row: int, cause: ColumnError) -> str:
        """Describe a bad record, or raise if it is not to be passed over."""
        line = int(self._block.records[row, LINE])
        problem = too_large(line) if self._block.oversized else f"line {line}: {cause}"
        if isinstance(cause, NotPlainError):
            raise InputError(f"{self._url}: {problem}") from None
        if not self._reading.skip_bad:
            raise InputError(f"{self._url}: {problem}; {MEND_OR_SKIP}") from None
        return problem
