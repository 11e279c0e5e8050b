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
from firstseen.commands.decontamination import spools
from firstseen.commands.decontamination.columns import Columns, columns_of
from firstseen.commands.decontamination.job import Job
from firstseen.corpus import Copy, Listing, Reading, Source
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.model import MEND_OR_SKIP
from firstseen.errors import InputError
from firstseen.methods.leaks.rule import (
    JOINED,
    LONE,
    MOST_WORDS,
    SIGNS_DELETED,
    SIGNS_SPACED,
    WORDS_PER_SIGN,
    Rule,
)
from firstseen.methods.leaks.words import hashed
from firstseen.pipeline.checksum import check_unchanged
from firstseen.pipeline.run import Run
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import Task, advance

_TEXT = pa.large_string()
_ASCII_SIGN = "[[:punct:]]"
_CELLS = pa.schema({"id": _TEXT, "text": _TEXT, "words": pa.int64(), "digest": pa.uint64()})
#: The parts of one batch have one `kind` and one `column`, which is an index into `Items.labels`.
_PARTS = pa.schema(
    {
        "item": pa.int64(),
        "column": pa.int64(),
        "kind": pa.int64(),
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
        """What parts are called: each column, and last all of them joined."""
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
            sources = listing.sources
            if (table := benchmark.table) is not None:
                every_column = replace(reading, text_columns=tuple(table.names()))
                is_shared = job.request.resources.get("ray") is not None
                holding = listed(table, every_column, run.scratch, is_shared=is_shared)
                sources = stack.enter_context(holding).sources
            copies = [run.copies.of(source) for source in sources]
            loader = _Loader(benchmark.name, reading, job.rule, run.new_path("items"))
            size = sum(source.size for source in sources)
            tasks.append(Task(_load, loader, copies, benchmark.columns, size=size))
        loaded = run.engine.run("benchmarks", tasks)
    _check_size(sum(items.words for items in loaded))
    return loaded


def _check_size(words: int) -> None:
    if words > MOST_WORDS:
        raise InputError(
            f"the benchmarks have more than {MOST_WORDS:,} words, the limit for one run; "
            "name fewer columns, or check against them in several runs"
        )


def _load(loader: _Loader, copies: list[Copy], named: tuple[str, ...]) -> Items:
    try:
        return loader.load(copies, named)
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

    def load(self, copies: list[Copy], named: tuple[str, ...]) -> Items:
        """Load the `named` columns, or else all that have text."""
        held = [self._columns_in(copy) for copy in copies]
        names = list(dict.fromkeys(name for columns in held for name in columns.names))
        # With no name to go by, one read still tells whether the records are bad.
        wanted = named or [name for name in names if name != "id"] or ["text"]
        by_file = [self._read_file(*file, wanted) for file in zip(copies, held, strict=True)]
        tables = {name: pa.concat_tables(file[name] for file in by_file) for name in wanted}
        columns = [name for name, table in tables.items() if table["text"].null_count < len(table)]
        problem = next((self._problems[n] for n in columns or wanted if n in self._problems), None)
        if problem and (columns or not names) and not self._reading.skip_bad:
            raise InputError(f"{problem}; {MEND_OR_SKIP}")
        if missing := [name for name in named if name not in columns]:
            raise InputError(f"there is no text column {missing[0]!r}; {_choice_of(names)}")
        if not columns:
            raise InputError(
                f"no item has a text column; {_choice_of(names)}; name text inside an object as "
                "PATH#COLUMN.FIELD"
            )
        chosen = [tables[name] for name in columns]
        # A cell that is missing or bad has no id, so the other columns stand in.
        ids = pa.table({"id": pc.coalesce(*(table["id"] for table in chosen))})
        spools.write(self._path.with_suffix(".ids"), ids.schema, ids.to_batches())
        spools.write(self._path, _PARTS, _parts(chosen, self._rule))
        return Items(self.name, tuple(columns), len(ids), self._words, problem, self._path)

    def _columns_in(self, copy: Copy) -> Columns:
        with copy.in_use():
            return columns_of(copy.source, self._reading)

    def _read_file(self, copy: Copy, held: Columns, wanted: Sequence[str]) -> dict[str, pa.Table]:
        """The cells of each column. They are null if this file has no such text column."""
        tables = {}
        for column in wanted:
            # Whether a bad cell is an error depends on whether the column has any text.
            reading = replace(self._reading, text_columns=(column,), skip_bad=True)
            if held.may_have_text(reading):
                self._spools += 1
                path = self._path.with_suffix(f".{self._spools}")
                with copy.in_use():
                    spools.write(path, _CELLS, self._cells(copy.source, reading))
                tables[column] = spools.read(path)
        if not tables:
            self._check_empty(copy, held, wanted)
        check_unchanged(copy.source)
        count = max(map(len, tables.values()), default=0)
        nulls, zeros = pa.nulls(count, _TEXT), np.zeros(count, np.int64)
        absent = pa.table([nulls, nulls, zeros, zeros], schema=_CELLS)
        return {column: tables.get(column, absent) for column in wanted}

    def _check_empty(self, copy: Copy, held: Columns, wanted: Sequence[str]) -> None:
        """A file may lack every column only if it has no rows. Then planning accepts any."""
        try:
            with copy.in_use():
                corpus.plan(copy.source, replace(self._reading, text_columns=(wanted[0],)))
        except InputError:
            names = " or ".join(map(repr, wanted))
            raise InputError(
                f"{copy.source.path} has no text column {names}; {_choice_of(held.names)}"
            ) from None

    def _cells(self, source: Source, reading: Reading) -> Iterator[pa.RecordBatch]:
        for piece in corpus.plan(source, reading):
            for batch in corpus.read(piece, reading):
                found = hashed(batch.texts, self._rule.ngram)
                self._words += int(found.words.sum())
                _check_size(self._words)
                if batch.problems:
                    problem = f"{source.path}: {batch.problems[min(batch.problems)]}"
                    self._problems.setdefault(reading.text_columns[0], problem)
                advance()
                yield pa.record_batch([batch.ids, batch.texts, found.words, found.digests], _CELLS)


def _choice_of(names: Sequence[str]) -> str:
    return f"its columns are: {', '.join(names)}" if names else "it has no columns"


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
            texts, counts = batch.column(number).take(rows), words[number, rows]
            yield _batch(
                first + rows, number, LONE, texts, counts, table["digest"].to_numpy()[rows]
            )
            yield from _without_signs(first + rows, number, texts, counts, rule)
        has_short = ((words > 0) & ~is_long).any(axis=0)
        rows = np.flatnonzero(has_short & (words.sum(axis=0) >= rule.shortest_part))
        texts = pc.binary_join_element_wise(
            *batch.take(rows).columns, pa.scalar("\n", _TEXT), null_handling="replace"
        )
        found = hashed(texts, rule.ngram)
        yield _batch(first + rows, len(columns), JOINED, texts, found.words, found.digests)
        first += len(batch)
        advance()


def _without_signs(
    items: Ints, column: int, texts: pa.Array, words: Ints, rule: Rule
) -> Iterator[pa.RecordBatch]:
    """Code and sums have other words once their signs are gone, so those are looked for too."""
    signs = pc.count_substring_regex(texts, _ASCII_SIGN).to_numpy()
    is_dense = WORDS_PER_SIGN * signs >= words
    for kind, replacement in (SIGNS_DELETED, ""), (SIGNS_SPACED, " "):
        bare = pc.replace_substring_regex(texts.filter(is_dense), f"{_ASCII_SIGN}+", replacement)
        found = hashed(bare, rule.ngram)
        parts = _batch(items[is_dense], column, kind, bare, found.words, found.digests)
        yield parts.filter(found.words >= rule.shortest_part)


def _batch(items: Ints, column: int, kind: int, *rest: pa.Array | Array) -> pa.RecordBatch:
    return pa.record_batch(
        [items, *(np.full(len(items), n) for n in (column, kind)), *rest], _PARTS
    )
