"""Loading benchmarks: from their files to the parts that are looked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Batch, Copy, Listing, Reading
from firstseen.corpus.columns import columns_of
from firstseen.decontamination import spools
from firstseen.decontamination.job import Benchmark
from firstseen.decontamination.rule import MOST_WORDS, Rule
from firstseen.decontamination.words import hashed
from firstseen.engine import Task, advance
from firstseen.errors import InputError
from firstseen.stages.checksum import check_unchanged
from firstseen.stages.run import Run

_TEXT = pa.large_string()
_CELLS = pa.schema({"id": _TEXT, "text": _TEXT, "words": pa.int64(), "digest": pa.uint64()})
#: The parts of one batch have one `column`, which is an index into `Items.labels`.
_PARTS = pa.schema(
    {
        "item": pa.int64(),
        "column": pa.int64(),
        "text": _TEXT,
        "words": pa.int64(),
        "digest": pa.uint64(),
    }
)


class Items(NamedTuple):
    """A benchmark that has been loaded into scratch files. Items are numbered through its files."""

    name: str
    columns: tuple[str, ...]
    size: int
    words: int
    #: The first bad record that was passed over.
    problem: str | None
    path: Path

    @property
    def labels(self) -> list[str]:
        """The names of the kinds of part: each column, and last all of them joined."""
        return [*self.columns, "+".join(self.columns)]

    def ids(self) -> pa.ChunkedArray:
        """Each item's id, or null."""
        return spools.read(self.path.with_suffix(".0"))["id"]

    def parts(self) -> pa.Table:
        """The parts that are long enough to look for."""
        return spools.read(self.path)


def load_items(
    run: Run, listings: dict[Benchmark, Listing], reading: Reading, rule: Rule
) -> list[Items]:
    """Load each benchmark, with those options of the corpus's `reading` that name no column."""
    reading = Reading(skip_bad=reading.skip_bad, whole_messages=True)
    tasks = []
    for benchmark, listing in listings.items():
        copies = [run.copies.of(source) for source in listing.sources]
        size = sum(source.size for source in listing.sources)
        tasks.append(Task(_load, benchmark, copies, reading, rule, run.new_path("items"), size=size))
    loaded = run.engine.run("benchmarks", tasks)
    _check_size(sum(items.words for items in loaded))
    return loaded


def _check_size(words: int) -> None:
    if words > MOST_WORDS:
        raise InputError(
            f"the benchmarks have more than {MOST_WORDS:,} words, the limit for one run; "
            "name fewer columns, or check against them in several runs"
        )


def _load(
    benchmark: Benchmark, copies: list[Copy], reading: Reading, rule: Rule, path: Path
) -> Items:
    words, problem = 0, None

    def cells(column: str) -> Iterator[pa.RecordBatch]:
        nonlocal words, problem
        for copy, held in zip(copies, columns_by_file, strict=True):
            for batch in _batches(copy, column, held, reading):
                found = hashed(batch.texts, rule.ngram)
                words += int(found.words.sum())
                _check_size(words)
                if batch.problems and not problem:
                    problem = f"{copy.source.path}: {batch.problems[min(batch.problems)]}"
                yield pa.record_batch([batch.ids, batch.texts, found.words, found.digests], _CELLS)

    try:
        columns_by_file = [_columns_in(copy, reading) for copy in copies]
        columns = _choose_columns(benchmark, columns_by_file)
        tables = []
        for number, column in enumerate(columns):
            spools.write(path.with_suffix(f".{number}"), _CELLS, cells(column))
            tables.append(spools.read(path.with_suffix(f".{number}")))
            if benchmark.columns and tables[-1]["text"].null_count == len(tables[-1]):
                raise _no_column(column, columns_by_file)
        for copy in copies:
            check_unchanged(copy.source)
    except InputError as cause:
        raise InputError(f"benchmark {benchmark.name!r}: {cause}") from None
    spools.write(path, _PARTS, _parts(tables, rule))
    return Items(benchmark.name, columns, len(tables[0]), words, problem, path)


def _columns_in(copy: Copy, reading: Reading) -> dict[str, bool]:
    with copy.in_use():
        return columns_of(copy.source, reading)


def _text_columns(columns_by_file: Sequence[dict[str, bool]]) -> list[str]:
    names = (name for held in columns_by_file for name, is_text in held.items() if is_text)
    return list(dict.fromkeys(names))


def _choose_columns(
    benchmark: Benchmark, columns_by_file: Sequence[dict[str, bool]]
) -> tuple[str, ...]:
    for column in benchmark.columns:
        if not any(_has_text(held, column) for held in columns_by_file):
            raise _no_column(column, columns_by_file)
    columns = benchmark.columns or [name for name in _text_columns(columns_by_file) if name != "id"]
    if not columns:
        raise InputError(
            "it has no items with a text column; name text inside an object as PATH#COLUMN.FIELD"
        )
    return tuple(columns)


def _has_text(held: dict[str, bool], column: str) -> bool:
    """Whether a file has a text column, or the object in which a dotted path starts."""
    return held.get(column, "." in column and column.partition(".")[0] in held)


def _no_column(column: str, columns_by_file: Sequence[dict[str, bool]]) -> InputError:
    names = ", ".join(_text_columns(columns_by_file)) or "none"
    return InputError(f"there is no text column {column!r}; after the #, choose from: {names}")


def _batches(copy: Copy, column: str, held: dict[str, bool], reading: Reading) -> Iterator[Batch]:
    """One column of a file. If the file lacks it, another column gives the number of rows."""
    is_held = _has_text(held, column)
    name = column if is_held else next(iter(_text_columns([held])), column)
    reading = replace(reading, text_columns=(name,))
    with copy.in_use():
        for piece in corpus.plan(copy.source, reading):
            for batch in corpus.read(piece, reading):
                advance()
                yield batch if is_held else batch._replace(texts=pa.nulls(len(batch.ids), _TEXT))


def _parts(columns: list[pa.Table], rule: Rule) -> Iterator[pa.RecordBatch]:
    """Each column that is long enough, and all of an item's columns joined if one is not."""
    first = 0
    # In one table, the columns' batches are cut at the same rows.
    side_by_side = pa.table({str(n): table["text"] for n, table in enumerate(columns)})
    for batch in side_by_side.to_batches():
        cells = [table.slice(first, len(batch)) for table in columns]
        words = np.array([table["words"].to_numpy() for table in cells])
        is_long = words >= rule.shortest_part
        for number, table in enumerate(cells):
            rows = np.flatnonzero(is_long[number])
            values = batch.column(number).take(rows), words[number, rows]
            digests = table["digest"].to_numpy()[rows]
            yield pa.record_batch([first + rows, np.full(len(rows), number), *values, digests], _PARTS)
        has_short = ((words > 0) & ~is_long).any(axis=0)
        rows = np.flatnonzero(has_short & (words.sum(axis=0) >= rule.shortest_part))
        texts = pc.binary_join_element_wise(
            *batch.take(rows).columns, pa.scalar("\n", _TEXT), null_handling="replace"
        )
        found, joined = hashed(texts, rule.ngram), np.full(len(rows), len(columns))
        yield pa.record_batch([first + rows, joined, texts, found.words, found.digests], _PARTS)
        first += len(batch)
        advance()
