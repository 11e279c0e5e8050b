"""What Parquet and Arrow files share: their errors, and what an edit does besides the rows."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.corpus.files import Rewriting
from firstseen.corpus.formats import name_in
from firstseen.corpus.model import ColumnError, Edit
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.batches import steps_of
from firstseen.corpus.tables.categories import Categories, has_dictionary
from firstseen.corpus.tables.editing import edited, edited_schema
from firstseen.errors import InputError

#: Gives all rows of the named columns, or of all columns for None.
Scan = Callable[[list[str] | None], Generator[pa.Table, None, None]]

_PANDAS, _GEO = b"pandas", b"geo"


@contextmanager
def decoding(url: str, format: str) -> Iterator[None]:
    """Report what Arrow or a column's check finds wrong with a file as an `InputError`."""
    try:
        yield
    except ColumnError as cause:
        raise InputError(f"{url}: {cause}") from None
    except MemoryError:
        raise
    except pa.ArrowNotImplementedError as cause:
        raise InputError(f"{url}: PyArrow does not support this {format} file: {cause}") from cause
    except (pa.ArrowException, OSError, UnicodeDecodeError) as cause:
        raise InputError(
            f"{url}: truncated, damaged or not {format} ({' '.join(str(cause).split())}); "
            "fetch or write the file again"
        ) from cause


def with_shares(tables: Iterable[pa.Table], rows: int, size: int) -> Iterator[tuple[pa.Table, int]]:
    """Each table with its share of `size` stored bytes, given how many rows they all have."""
    done = 0
    for table in tables:
        before, done = done, done + len(table)
        yield table, size * done // rows - size * before // rows


def changes_anyway(source: Source, schema: pa.Schema, rows: int, scan: Scan) -> bool:
    """Whether a file differs from its rewrite even when it loses no row.

    A value in its dictionaries that it does not use may be that of another file's removed row.
    """
    categories = Categories()
    if names := _with_dictionaries(schema):
        for table in scan(names):
            categories.count(table, table)
    return not categories.are_all_used or bool(_row_labels(source, schema, rows))


class _Block(NamedTuple):
    table: pa.Table
    sizes: tuple[int, int, int]


class TableEditor:
    """Applies a rewrite's edits to the rows and the schema of a file that has `rows` rows."""

    def __init__(
        self, rewriting: Rewriting, format: str, schema: pa.Schema, rows: int, scan: Scan
    ) -> None:
        self._rewriting, self._format, self._rows, self._scan = rewriting, format, rows, scan
        self._no_rows = rewriting.edit(0, 0)
        self._labels = _row_labels(rewriting.source, schema, rows)
        self._categories = Categories(shares_scales=_is_shard(rewriting.source))
        self._count_categories(schema)

    def schema_of(self, schema: pa.Schema) -> pa.Schema:
        """What becomes of the file's schema."""
        with decoding(self._rewriting.source.url, self._format):
            schema = edited_schema(self._categories.trimmed_schema(schema), self._no_rows)
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            # GeoParquet's optional bounds are coordinates of rows that may be gone.
            geo = json.loads(schema.metadata[_GEO])
            for column in geo["columns"].values():
                column.pop("bbox", None)
            schema = schema.with_metadata(schema.metadata | {_GEO: json.dumps(geo).encode()})
        if not self._labels:
            return schema
        name, _, description = self._labels
        metadata = (schema.metadata or {}) | {_PANDAS: description}
        return schema.append(pa.field(name, pa.int64())).with_metadata(metadata)

    def run(self, write: Callable[[pa.Table], object]) -> None:
        """Give `write` the edited rows, in order."""
        shares = with_shares(self._scan(None), self._rows, self._rewriting.source.size)
        blocks = (
            _Block(table, (len(table), table.get_total_buffer_size(), share))
            for table, share in shares
        )
        self._rewriting.run(blocks, self._apply, write)

    def _apply(self, block: _Block, change: Edit, first_row: int) -> pa.Table:
        table = self._edited(block.table, change)
        if self._labels:
            name, labels, _ = self._labels
            numbers = first_row + np.flatnonzero(change.keep)
            table = table.append_column(name, pa.array(labels.start + labels.step * numbers))
        return self._categories.trimmed(table)

    def _edited(self, table: pa.Table, change: Edit) -> pa.Table:
        with decoding(self._rewriting.source.url, self._format):
            return edited(table, change, self._rewriting.reading)

    def _count_categories(self, schema: pa.Schema) -> None:
        names, first_row = _with_dictionaries(schema), 0
        for table in self._scan(names) if names else ():
            change = self._rewriting.edit(first_row, len(table))._replace(appended=None)
            texts = self._rewriting.reading.text_columns
            if not texts or steps_of(texts[0], schema)[0] not in names:
                change = Edit(change.keep)
            self._categories.count(table, self._edited(table, change))
            first_row += len(table)


class _RowLabels(NamedTuple):
    """A pandas `RangeIndex`, the column that is to hold it, and pandas' metadata for that."""

    column: str
    labels: range
    description: bytes


def _row_labels(source: Source, schema: pa.Schema, rows: int) -> _RowLabels | None:
    """The index that pandas stores as a mere range, which cannot tell what labels are left.

    One without a name is left out if it just counts the rows of a frame or of its shards.
    """
    with suppress(KeyError, TypeError, ValueError):  # Other programs write this metadata too.
        pandas = json.loads((schema.metadata or {})[_PANDAS])
        (index,) = pandas["index_columns"]
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])
        only_counts = name is None and labels.step == 1 and (_is_shard(source) or not labels.start)
        if only_counts or len(labels) != rows:
            return None
        column = "__index_level_0__" if name is None or str(name) in schema.names else str(name)
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        pandas["columns"].append({"name": name, "field_name": column, **types})
        pandas["index_columns"] = [column]
        return _RowLabels(column, labels, json.dumps(pandas).encode())
    return None


def _is_shard(source: Source) -> bool:
    """Whether a file's name has a number. Readers expect one schema of all such files."""
    return bool(re.search(r"\d", name_in(source.url)))


def _with_dictionaries(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if has_dictionary(field.type)]
