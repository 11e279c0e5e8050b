"""JSON Lines files as batches."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa

from firstseen.corpus.jsonl import values
from firstseen.corpus.jsonl.columnar import ColumnarParser, named
from firstseen.corpus.jsonl.kernels import BODY, END, LINE, outline_records
from firstseen.corpus.jsonl.lines import Block, bad_record, blocks, too_large
from firstseen.corpus.labels import NOTHING
from firstseen.corpus.model import MAX_DEPTH, Batch, ColumnError
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import Source
from firstseen.corpus.texts import NotPlainError
from firstseen.errors import InputError

#: A run that Arrow refuses is halved down to this size, so one odd record slows down few others.
_SMALL_RUN_BYTES = 128 << 10
_MAX_FIELDS_SEEN = 50


def read_jsonl(source: Source, columns: Reading, batch_bytes: int) -> Iterator[Batch]:
    """The batches of a file."""
    columnar = ColumnarParser(columns)
    with closing(blocks(source.url, batch_bytes, columns.skip_bad)) as found:
        for block in found:
            yield _BlockParser(source.url, block, columns, columnar).batch()


class _BlockParser:
    """Parses a block: with Arrow where it can, and with `json` elsewhere."""

    def __init__(self, url: str, block: Block, columns: Reading, columnar: ColumnarParser) -> None:
        self._url = url
        self._block = block
        self._columns = columns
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
            texts=_joined([run.texts for run in runs]),
            ids=_joined([run.ids for run in runs]),
            sort_keys=_joined([run.sort_keys for run in runs]) if self._columns.keep_by else None,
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
        columns = self._columns
        texts: list[bytes | None] = [None] * (stop - first)
        ids = texts.copy()
        keys = [NOTHING] * (stop - first)
        problems: dict[int, str] = {}
        filled: set[str | None] = set()
        has_text_field = False
        for index, row in enumerate(range(first, stop)):
            try:
                record = self._record(row)
                has_text_field |= any(
                    values.has_field(record, name) for name in columns.text_columns
                )
                fields = values.fields_of(record, columns)
                if columns.keep_by:
                    value = values.value_of(record, columns.keep_by)
                    keys[index] = values.sort_key_of(value, columns.keep_by)
            except ColumnError as cause:
                problems[row] = self._problem(row, cause)
                continue
            texts[index] = values.text_of(fields, columns.mode)
            ids[index] = values.id_of(values.value_of(record, columns.id_column or "id"))
            filled.update(
                n for n, f in zip(columns.text_columns, fields, strict=True) if f is not None
            )
            labels = filter(None, (columns.id_column or "id", columns.keep_by))
            filled.update(name for name in labels if values.value_of(record, name) is not None)
        kind = pa.large_binary() if columns.mode == "exact" else pa.large_string()
        return Batch(
            texts=pa.array(texts, pa.large_binary()).view(kind),
            ids=pa.array(ids, pa.large_string()),
            sort_keys=pa.array(keys, pa.large_binary()),
            problems=problems,
            stored_bytes=0,
            has_text_field=has_text_field,
            unfilled=named(columns) - filled,
        )

    def _problem(self, row: int, cause: ColumnError) -> str:
        """Describe a bad record, or raise if it is not to be passed over."""
        line = int(self._block.records[row, LINE])
        problem = too_large(line) if self._block.oversized else f"line {line}: {cause}"
        if isinstance(cause, NotPlainError):
            raise InputError(f"{self._url}: {problem}") from None
        if not self._columns.skip_bad:
            raise bad_record(self._url, problem) from None
        return problem


def _joined(arrays: list[pa.Array]) -> pa.Array:
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
