"""What every kind of table offers, and the kinds that are plain Python or Arrow."""

from __future__ import annotations

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from firstseen.corpus.memory.values import Column, as_python, cut_values, from_python
from firstseen.corpus.model import MAX_BATCH_ROWS, Edit
from firstseen.corpus.reading import Reading, path_among
from firstseen.corpus.tables.categories import has_dictionary, without_removed_values
from firstseen.corpus.tables.editing import edited
from firstseen.corpus.texts.arrow_types import working_type

#: A stream of up to this size stays in memory.
_HELD_BYTES = 32 << 20


class Table(ABC):
    """A caller's rows. Only the columns that a reading names are ever converted."""

    #: Whether the caller gave one column without a table around it.
    is_bare = False

    def __init__(self, rows: int, names: Iterable[object]) -> None:
        self._count = rows
        #: By name: the place of each column. A numbered one is called by its digits.
        self._places = {str(name): place for place, name in enumerate(names)}
        self._restore: Callable[[Any], Any] = lambda left: left

    def __len__(self) -> int:
        return self._count

    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self._places)

    @abstractmethod
    def column(self, name: str) -> Column:
        """One of the columns."""

    def records(self) -> Iterator[dict[str, Any]]:
        """Each row with all of its columns, as Python's values."""
        columns = [as_python(self.column(name)) for name in self._places]
        return (dict(zip(self._places, row, strict=True)) for row in zip(*columns, strict=True))

    def edited(self, change: Edit, reading: Reading) -> Any:
        """What an edit of all rows leaves of them, as the type that came in.

        No dictionary in it keeps a value that only removed rows had.
        """
        has_cuts = change.cuts is not None and len(change.cuts)
        return self._restore(self._edited(change if has_cuts else Edit(change.keep), reading))

    def given_as(self, restore: Callable[[Any], Any], *, is_bare: bool = True) -> Self:
        """Say that the caller gave another type, which `restore` makes of the edited rows."""
        self._restore, self.is_bare = restore, is_bare
        return self

    @abstractmethod
    def _edited(self, change: Edit, reading: Reading) -> Any:
        """Here an edit without cuts has None for them."""

    def _cut_path(self, change: Edit, reading: Reading) -> list[str]:
        """The column that is cut, and then any fields within it. Without cuts its name is empty."""
        return [""] if change.cuts is None else path_among(reading.text_columns[0], self._places)


class Records(Table):
    """A list of dicts. A row that is None has no fields."""

    def __init__(self, rows: list[Mapping[Any, Any] | None]) -> None:
        self._rows, self._filled = rows, [row or {} for row in rows]
        self._keys = list(dict.fromkeys(chain.from_iterable(self._filled)))
        super().__init__(len(rows), self._keys)

    def column(self, name: str) -> Column:
        key = self._keys[self._places[name]]
        return from_python([row.get(key) for row in self._filled])

    def _edited(self, change: Edit, reading: Reading) -> list[Any]:
        name, *steps = self._cut_path(change, reading)
        path = [self._keys[self._places[name]], *steps] if name else []
        return list(compress(cut_values(self._rows, path, change), change.keep))


class Values(Table):
    """One column: a list, or an array that a mask can select from."""

    is_bare = True

    def __init__(self, values: Any, name: str) -> None:
        super().__init__(len(values), [name])
        self._values = values

    def column(self, name: str) -> Column:
        return from_python(self._values)

    def _edited(self, change: Edit, reading: Reading) -> Any:
        left = cut_values(self._values, self._cut_path(change, reading)[1:], change)
        return list(compress(left, change.keep)) if isinstance(left, list) else left[change.keep]


class Columns(Table):
    """A dict of equally long columns, each of which is a bare table of its own kind."""

    def __init__(self, columns: Mapping[Any, Table]) -> None:
        super().__init__(max(map(len, columns.values()), default=0), columns)
        self._columns = list(columns.items())

    def column(self, name: str) -> Column:
        return self._columns[self._places[name]][1].column(name)

    def _edited(self, change: Edit, reading: Reading) -> dict[Any, Any]:
        name = self._cut_path(change, reading)[0]
        return {
            key: column.edited(change if str(key) == name else Edit(change.keep), reading)
            for key, column in self._columns
        }


class Arrow(Table):
    """An Arrow table. Its edited rows are a reader, as they may be larger than memory."""

    def __init__(self, table: pa.Table, scratch: Path | None) -> None:
        super().__init__(len(table), table.column_names)
        self._table, self._scratch = table, scratch

    def column(self, name: str) -> Column:
        return self._table.column(self._places[name])

    def _edited(self, change: Edit, reading: Reading) -> Any:
        schema = self._table.schema
        batches = edited_batches(self._table.to_batches(MAX_BATCH_ROWS), change, reading)
        if not any(map(has_dictionary, schema.types)):
            return pa.RecordBatchReader.from_batches(schema, batches)
        left = spooled(schema, batches, self._scratch)
        return without_removed_values(self._table, left).to_reader()


def edited_batches(
    batches: Iterable[pa.RecordBatch], change: Edit, reading: Reading
) -> Iterator[pa.RecordBatch]:
    """What an edit of all their rows leaves of some batches, in the same schema."""
    first = 0
    for batch in batches:
        end, cuts = first + len(batch), change.cuts
        if cuts is not None:
            cuts = cuts[slice(*cuts[:, 0].searchsorted([first, end]))] - np.array([first, 0, 0])
        rows = workable(pa.Table.from_batches([batch]))
        left = edited(rows, Edit(change.keep[first:end], cuts), reading)
        yield from (left if left.schema == batch.schema else left.cast(batch.schema)).to_batches()
        first = end


def workable(table: pa.Table) -> pa.Table:
    """A table without string views, from which Arrow cannot take rows."""
    for number, field in enumerate(table.schema):
        kind = working_type(field.type)
        if pa.types.is_dictionary(kind):
            kind = pa.dictionary(kind.index_type, working_type(kind.value_type), kind.ordered)
        if kind != field.type:
            table = table.set_column(number, field.with_type(kind), table[number].cast(kind))
    return table


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch], scratch: Path | None) -> pa.Table:
    """All of a stream. A large one is mapped from a file without a name, which goes with it."""
    batches, held, size = iter(batches), [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size > _HELD_BYTES:
            with tempfile.NamedTemporaryFile(prefix="firstseen-", dir=scratch) as file:
                save(schema, chain(held, batches), file.name)
                return mapped(file.name)
    return pa.Table.from_batches(held, schema)


def save(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: str) -> None:
    """Write Arrow's stream format, in which each batch may have dictionaries of its own."""
    with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def mapped(path: str) -> pa.Table:
    """What `save` wrote, without reading it into memory."""
    with pa.memory_map(path) as file:
        return pa.ipc.open_stream(file).read_all()
