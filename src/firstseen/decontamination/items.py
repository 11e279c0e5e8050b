"""Loading benchmarks: from their files to the parts that are looked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Copy, Listing, Piece, Reading
from firstseen.corpus.formats import IN_MEMORY_SUFFIX
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.model import MEND_OR_SKIP
from firstseen.decontamination import spools
from firstseen.decontamination.columns import column_names
from firstseen.decontamination.job import Job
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
        return spools.read(self.path.with_suffix(".ids"))["id"]

    def parts(self) -> pa.Table:
        """The parts that are long enough to look for."""
        return spools.read(self.path)


def load_items(run: Run, job: Job, listings: Sequence[Listing]) -> list[Items]:
    """Load each benchmark, from its table or from the files in its listing."""
    reading, tasks = Reading(skip_bad=job.request.reading.skip_bad, whole_messages=True), []
    with ExitStack() as stack:
        for benchmark, listing in zip(job.benchmarks, listings, strict=True):
            sources, names = listing.sources, None
            if (table := benchmark.table) is not None:
                names = table.names()
                every_column = replace(reading, text_columns=tuple(names))
                is_shared = job.request.resources.get("ray") is not None
                holding = listed(table, every_column, run.scratch, is_shared=is_shared)
                sources = stack.enter_context(holding).sources
            copies = [run.copies.of(source) for source in sources]
            loader = _Loader(benchmark.name, reading, job.rule, run.new_path("items"))
            size = sum(source.size for source in sources)
            tasks.append(Task(_load, loader, copies, benchmark.columns, names, size=size))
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
    loader: _Loader, copies: list[Copy], named: tuple[str, ...], names: list[str] | None
) -> Items:
    try:
        return loader.load(copies, named, names)
    except InputError as cause:
        raise InputError(f"benchmark {loader.name!r}: {cause}") from None


class _Loader:
    """Reads one benchmark, a column of a file at a time."""

    def __init__(self, name: str, reading: Reading, rule: Rule, path: Path) -> None:
        self.name = name
        self._reading, self._rule, self._path = reading, rule, path
        self._words = self._spools = 0
        #: The first bad record that each column has met.
        self._problems: dict[str, str] = {}

    def load(self, copies: list[Copy], named: tuple[str, ...], names: list[str] | None) -> Items:
        """Load the `named` columns, or else all that have text. A table's `names` are known."""
        wanted = named or [name for name in names or self._names_in(copies) if name != "id"]
        # Without any name, one read still tells whether the records are bad.
        by_file = [self._read_file(copy, wanted or ["text"]) for copy in copies]
        tables = {name: pa.concat_tables(file[name] for file in by_file) for name in by_file[0]}
        columns = [name for name, table in tables.items() if table["text"].null_count < len(table)]
        problem = next((self._problems[n] for n in columns or tables if n in self._problems), None)
        if problem and not self._reading.skip_bad:
            raise InputError(f"{problem}; {MEND_OR_SKIP}")
        if missing := [name for name in named if name not in columns]:
            choice = ", ".join(self._names_in(copies)) or "none"
            raise InputError(f"there is no text column {missing[0]!r}; its columns are: {choice}")
        if not columns:
            raise InputError(
                "no item has a text column; name text inside an object as PATH#COLUMN.FIELD"
            )
        chosen = [tables[name] for name in columns]
        # A cell that is missing or bad has no id, so the other columns stand in.
        ids = pa.table({"id": pc.coalesce(*(table["id"] for table in chosen))})
        spools.write(self._path.with_suffix(".ids"), ids.schema, ids.to_batches())
        spools.write(self._path, _PARTS, _parts(chosen, self._rule))
        return Items(self.name, tuple(columns), len(ids), self._words, problem, self._path)

    def _names_in(self, copies: list[Copy]) -> list[str]:
        names: dict[str, None] = {}
        for copy in copies:
            with copy.in_use():
                names |= dict.fromkeys(column_names(copy.source, self._reading))
        return list(names)

    def _read_file(self, copy: Copy, columns: Sequence[str]) -> dict[str, pa.Table]:
        """The cells of each column. They are null if this file has no such text column."""
        tables = {}
        with copy.in_use():
            for column in columns:
                # Whether a bad cell is an error depends on whether the column has any text.
                reading = replace(self._reading, text_columns=(column,), skip_bad=True)
                try:
                    pieces = corpus.plan(copy.source, reading)
                except InputError:
                    continue
                self._spools += 1
                path = self._path.with_suffix(f".{self._spools}")
                spools.write(path, _CELLS, self._cells(pieces, reading))
                tables[column] = spools.read(path)
        check_unchanged(copy.source)
        if not tables:
            raise self._no_columns(copy, columns)
        count = max(map(len, tables.values()))
        nulls, zeros = pa.nulls(count, _TEXT), np.zeros(count, np.int64)
        absent = pa.table([nulls, nulls, zeros, zeros], schema=_CELLS)
        return {column: tables.get(column, absent) for column in columns}

    def _no_columns(self, copy: Copy, columns: Sequence[str]) -> InputError:
        """For a file that refuses every column. If it is damaged, listing its columns says so."""
        is_table = copy.source.url.endswith(IN_MEMORY_SUFFIX)
        names = columns if is_table else self._names_in([copy])
        return InputError(
            f"{copy.source.path} has no text column {' or '.join(map(repr, columns))}; "
            f"its columns are: {', '.join(names) or 'none'}"
        )

    def _cells(self, pieces: list[Piece], reading: Reading) -> Iterator[pa.RecordBatch]:
        for piece in pieces:
            for batch in corpus.read(piece, reading):
                found = hashed(batch.texts, self._rule.ngram)
                self._words += int(found.words.sum())
                _check_size(self._words)
                if batch.problems:
                    problem = f"{piece.source.path}: {batch.problems[min(batch.problems)]}"
                    self._problems.setdefault(reading.text_columns[0], problem)
                advance()
                yield pa.record_batch([batch.ids, batch.texts, found.words, found.digests], _CELLS)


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
            yield pa.record_batch(
                [first + rows, np.full(len(rows), number), *values, digests], _PARTS
            )
        has_short = ((words > 0) & ~is_long).any(axis=0)
        rows = np.flatnonzero(has_short & (words.sum(axis=0) >= rule.shortest_part))
        texts = pc.binary_join_element_wise(
            *batch.take(rows).columns, pa.scalar("\n", _TEXT), null_handling="replace"
        )
        found, joined = hashed(texts, rule.ngram), np.full(len(rows), len(columns))
        yield pa.record_batch([first + rows, joined, texts, found.words, found.digests], _PARTS)
        first += len(batch)
        advance()
