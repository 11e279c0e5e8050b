"""JSON Lines files as batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import joined
from firstseen.corpus.jsonl import values
from firstseen.corpus.jsonl.columnar import ColumnarParser
from firstseen.corpus.jsonl.kernels import BODY, END, LINE, outline_records
from firstseen.corpus.jsonl.lines import Block, blocks, too_large
from firstseen.corpus.jsonl.long_texts import take_out_text
from firstseen.corpus.model import MAX_DEPTH, MEND_OR_SKIP, Batch, ColumnError, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.groups import group_of
from firstseen.corpus.tables.labels import NOTHING, combined_keys
from firstseen.corpus.texts.columnar import join_fields
from firstseen.corpus.texts.form import NotPlainError, utf8
from firstseen.corpus.texts.values import ValueTexts
from firstseen.errors import InputError
from firstseen.runtime.crew import Job

#: A run that Arrow refuses is halved down to this size, so one odd record slows down few others.
_SMALL_RUN_BYTES = 128 << 10
_LONG_RECORD_BYTES = 8 << 20
_MAX_FIELDS_SEEN = 50
#: Learning a record's types takes longer than parsing it, so only one in this many is learnt.
_LEARNING_STRIDE = 16


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """A file is one piece."""
    return [Piece(source, source.size)]


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """A row is found only by reading from the start."""
    return {Piece(source, source.size): list(rows)}


def read(
    piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None
) -> Iterator[Job[Batch]]:
    """A job for each block of a file. They share what they learn of the records' types."""
    url, columnar = piece.source.url, ColumnarParser(reading)

    def parse(block: Block) -> Batch:
        return _BlockParser(url, block, reading, columnar).batch()

    with closing(blocks(url, batch_bytes, reading.skip_bad)) as found:
        for block in found:
            yield Job(len(block.data), partial(parse, block))


class _BlockParser:
    """Parses a block: with Arrow where it can, and with `json` elsewhere."""

    def __init__(self, url: str, block: Block, reading: Reading, columnar: ColumnarParser) -> None:
        self._url = url
        self._block = block
        self._reading = reading
        self._columnar = columnar
        self._fields_seen: tuple[str, ...] = ()
        self._sizes = block.records[:, END] - block.records[:, BODY]
        self._depths = np.zeros(len(block.records), np.int64)
        self._ordinary = np.zeros(len(block.records), np.bool_)
        if not block.oversized:
            outline_records(block.array, block.records, self._depths, self._ordinary)
        self._ordinary &= self._depths <= MAX_DEPTH

    def batch(self) -> Batch:
        """The whole block."""
        # A small record shows the types. A large one would be parsed twice for that.
        if len(small := np.flatnonzero(self._sizes <= _SMALL_RUN_BYTES)):
            with suppress(ColumnError):
                self._columnar.learn(self._record(int(small[0])))
        runs = list(self._runs(0, len(self._sizes)))
        return Batch(
            texts=joined([run.texts for run in runs]),
            ids=joined([run.ids for run in runs]),
            sort_keys=joined([run.sort_keys for run in runs]) if self._reading.keep_by else None,
            problems={row: why for run in runs for row, why in run.problems.items()},
            stored_bytes=self._block.stored_bytes,
            absent=frozenset.intersection(*(run.absent for run in runs)),
            unfilled=frozenset.intersection(*(run.unfilled for run in runs)),
            fields_seen=self._fields_seen,
            groups=joined([run.groups for run in runs]) if self._reading.group_by else None,
            is_plain=all(run.is_plain for run in runs),
        )

    def _runs(self, first: int, stop: int) -> Iterator[Batch]:
        records = self._block.records
        lines = self._block.data[records[first, BODY] : records[stop - 1, END]]
        if self._ordinary[first:stop].all() and (run := self._ordinary_run(lines, first, stop)):
            yield run
        elif len(lines) <= _SMALL_RUN_BYTES or stop - first == 1:
            yield self._one_by_one(first, stop)
        else:
            middle = (first + stop) // 2
            yield from self._runs(first, middle)
            yield from self._runs(middle, stop)

    def _ordinary_run(self, lines: pa.Buffer, first: int, stop: int) -> Batch | None:
        sizes = self._sizes[first:stop]
        if sizes.max() <= _LONG_RECORD_BYTES:
            return self._columnar.parse(lines, sizes)
        # A very long record is found by halving, so that Arrow never makes copies of it.
        return self._long_record(first) if len(sizes) == 1 else None

    def _long_record(self, row: int) -> Batch | None:
        """The batch of a good record whose text is one plain string, or else None."""
        reading, (name, *others) = self._reading, self._reading.text_columns
        if others or reading.mode == "exact" or name in reading.label_columns():
            return None
        if not (taken := take_out_text(self._block, row, name)):
            return None
        rest, text = taken
        records = np.zeros((1, 4), np.int64)
        records[0, END] = len(rest)
        parser = _BlockParser(
            self._url, Block(pa.py_buffer(rest), records, 0), reading, self._columnar
        )
        try:
            batch = parser._one_by_one(0, 1)
        except InputError:
            return None
        self._fields_seen = self._fields_seen or parser._fields_seen
        return None if batch.problems else batch._replace(texts=text)

    def _record(self, row: int) -> values.Record:
        if self._depths[row] > MAX_DEPTH:
            raise ColumnError(f"the record nests more than {MAX_DEPTH} deep")
        body, end = self._block.records[row, BODY], self._block.records[row, END]
        record = values.parse(memoryview(self._block.data)[body:end])
        if not self._fields_seen:
            names = list(record)[:_MAX_FIELDS_SEEN]
            self._fields_seen = tuple(utf8(name).decode() for name in names)
        return record

    def _one_by_one(self, first: int, stop: int) -> Batch:
        reading = self._reading
        finders = {name: ValueTexts(name, reading) for name in reading.text_columns}
        label_names, sort_names = reading.label_columns(), dict(reading.sort_columns())
        rows: list[_Row] = []
        problems: dict[int, str] = {}
        absent = set(finders)
        for row in range(first, stop):
            try:
                record = self._record(row)
                if (row - first) % _LEARNING_STRIDE == 0:
                    self._columnar.learn(record)
                absent -= {name for name in absent if values.has_field(record, name)}
                texts = {n: finders[n].at(record, values.steps_of(n, record)) for n in finders}
                labels = {name: values.value_of(record, name) for name in label_names}
                keys = {name: values.sort_key_of(labels[name], name) for name in sort_names}
                rows.append(_Row(texts, labels, keys))
            except ColumnError as cause:
                problems[row] = self._problem(row, cause)
                rows.append(_Row({}, {}, {}))
        is_plain = all(finder.is_plain for finder in finders.values())
        batch = _batch_of(rows, reading)
        return batch._replace(problems=problems, absent=frozenset(absent), is_plain=is_plain)

    def _problem(self, row: int, cause: ColumnError) -> str:
        """Describe a bad record, or raise if it is not to be passed over."""
        line = int(self._block.records[row, LINE])
        problem = too_large(line) if self._block.oversized else f"line {line}: {cause}"
        if isinstance(cause, NotPlainError):
            raise InputError(f"{self._url}: {problem}") from None
        if not self._reading.skip_bad:
            raise InputError(f"{self._url}: {problem}; {MEND_OR_SKIP}") from None
        return problem


class _Row(NamedTuple):
    """What was taken from one record, by column. A bad record has nothing."""

    texts: dict[str, bytes | None]
    labels: dict[str, Any]
    sort_keys: dict[str, bytes]


def _batch_of(rows: list[_Row], reading: Reading) -> Batch:
    def binary(items: Iterable[bytes | None]) -> pa.Array:
        return pa.array(list(items), pa.large_binary())

    fields = [binary(row.texts.get(name) for row in rows) for name in reading.text_columns]
    ids = binary(values.id_of(row.labels.get(reading.id_column or "id")) for row in rows)
    keys = {
        name: binary(row.sort_keys.get(name, NOTHING) for row in rows)
        for name, _ in reading.sort_columns()
    }
    group_by = reading.group_by
    return Batch(
        texts=join_fields(fields, reading.mode),
        ids=ids.view(pa.large_string()),
        sort_keys=combined_keys(keys, reading),
        problems={},
        groups=binary(group_of(row.labels.get(group_by)) for row in rows) if group_by else None,
        unfilled=frozenset(
            name
            for name, _ in reading.named_columns()
            if all(row.texts.get(name) is None and row.labels.get(name) is None for row in rows)
        ),
    )
