"""What every kind of table offers, and the kinds that are plain Python or Arrow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.memory.values import Column, cut_values, from_python
from firstseen.corpus.model import MAX_BATCH_ROWS, Edit
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.editing import edited
from firstseen.corpus.texts.arrow_types import working_type


class Table(ABC):
    """A caller's rows. Only the columns that a reading names are ever converted."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def names(self) -> list[str]:
        """The names of the columns."""

    @abstractmethod
    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        """Some of the columns."""

    @abstractmethod
    def edited(self, change: Edit, reading: Reading) -> Any:
        """What an edit of all rows leaves of them, as the type that came in."""

    def text_path(self, reading: Reading) -> list[str]:
        """The column that cuts apply to, and then any fields within it."""
        name = reading.text_columns[0]
        return [name] if name in self.names() else name.split(".")


class Records(Table):
    """A list of dicts. A row that is None has no fields."""

    def __init__(self, rows: list[Mapping[str, Any] | None]) -> None:
        self._rows = rows
        self._filled = [row or {} for row in rows]

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return sorted(name for name in set().union(*self._filled) if isinstance(name, str))

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        return {name: from_python([row.get(name) for row in self._filled]) for name in names}

    def edited(self, change: Edit, reading: Reading) -> list[Any]:
        return list(compress(cut_values(self._rows, self.text_path(reading), change), change.keep))


class Columns(Table):
    """A dict of lists or NumPy arrays of one length."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns: dict[str, Any] = {
            name: values if hasattr(values, "dtype") else list(values)
            for name, values in columns.items()
        }

    def __len__(self) -> int:
        return max(map(len, self._columns.values()), default=0)

    def names(self) -> list[str]:
        return [name for name in self._columns if isinstance(name, str)]

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        return {name: from_python(self._columns[name]) for name in names}

    def edited(self, change: Edit, reading: Reading) -> dict[str, Any]:
        name, *steps = self.text_path(reading)
        left = {}
        for key, values in self._columns.items():
            values = cut_values(values, steps, change) if key == name else values
            is_list = isinstance(values, list)
            left[key] = list(compress(values, change.keep)) if is_list else values[change.keep]
        return left


class Arrow(Table):
    """An Arrow table. `restore` makes the type that came in from a reader of the rows left."""

    def __init__(self, table: pa.Table, restore: Callable[[pa.RecordBatchReader], Any]) -> None:
        self._table = table
        self._restore = restore

    def __len__(self) -> int:
        return len(self._table)

    def names(self) -> list[str]:
        return list(self._table.column_names)

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        by_name = dict(zip(self.names(), self._table.columns, strict=True))
        return {name: by_name[name] for name in names}

    def edited(self, change: Edit, reading: Reading) -> Any:
        schema = self._table.schema

        def batches() -> Iterator[pa.RecordBatch]:
            first = 0
            for batch in self._table.to_batches(MAX_BATCH_ROWS):
                rows = workable(pa.Table.from_batches([batch]))
                left = edited(rows, part_of(change, first, len(rows)), reading)
                yield from (left if left.schema == schema else left.cast(schema)).to_batches()
                first += len(rows)

        return self._restore(pa.RecordBatchReader.from_batches(schema, batches()))


class Single(Table):
    """One bare column, in a table of its own. `unwrap` takes it out of such a table."""

    def __init__(self, table: Table, unwrap: Callable[[Any], Any]) -> None:
        self._table = table
        self._unwrap = unwrap

    def __len__(self) -> int:
        return len(self._table)

    def names(self) -> list[str]:
        return self._table.names()

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        return self._table.columns(names)

    def edited(self, change: Edit, reading: Reading) -> Any:
        return self._unwrap(self._table.edited(change, reading))


def part_of(change: Edit, first: int, count: int) -> Edit:
    """An edit of `count` of the rows."""
    cuts = change.cuts
    if cuts is not None:
        start, stop = cuts[:, 0].searchsorted([first, first + count])
        cuts = cuts[start:stop] - np.array([first, 0, 0], np.int64)
    return Edit(change.keep[first : first + count], cuts)


def workable(table: pa.Table) -> pa.Table:
    """A table without string views, from which Arrow cannot take rows."""
    for number, field in enumerate(table.schema):
        kind = working_type(field.type)
        if pa.types.is_dictionary(kind):
            kind = pa.dictionary(kind.index_type, working_type(kind.value_type), kind.ordered)
        if kind != field.type:
            table = table.set_column(number, field.with_type(kind), table[number].cast(kind))
    return table
