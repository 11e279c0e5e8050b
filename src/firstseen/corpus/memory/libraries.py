"""The tables of pandas, Polars, Hugging Face and DuckDB, handled through their own methods."""

from __future__ import annotations

import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.memory.table import Arrow, Table, edited_batches, spooled
from firstseen.corpus.memory.values import Column, cut_values, from_python
from firstseen.corpus.model import Edit
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.categories import has_dictionary, without_removed_values
from firstseen.errors import InputError

_GATHERED_ROWS = 1000
#: Arrow has no integers of 128 bits, but this holds them all.
_WIDE_INTEGER = pa.decimal256(39, 0)
#: DuckDB's types that lose something in Arrow, and not as text. Quoted names are passed over.
_NOT_IN_ARROW = re.compile(
    r"""('[^']*'|"[^"]*")|\b(?:U?HUGEINT|BIGNUM|VARINT|BIT|TIME WITH TIME ZONE)\b(?! )"""
)


class Pandas(Table):
    """A data frame. Rows go by position. A named index is a column, as it would be in Parquet."""

    def __init__(self, frame: Any) -> None:
        levels = [name for name in frame.index.names if isinstance(name, str)]
        super().__init__(len(frame), [*frame.columns, *(n for n in levels if n not in frame)])
        self._frame = frame.copy(deep=False)  # The caller may go on to sort theirs in place.
        self._pandas = sys.modules["pandas"]

    def column(self, name: str) -> Column:
        return from_python(self._series(name))

    def _edited(self, change: Edit, reading: Reading) -> Any:
        left = self._frame.take(np.flatnonzero(change.keep))
        name, *steps = self._cut_path(change, reading)
        if name and self._places[name] >= left.shape[1]:
            raise InputError(f"{name!r} is an index, which cannot be cut; call reset_index() first")
        if name:
            old = self._series(name)
            values = cut_values(old.to_numpy(object), steps, change)[change.keep]
            kind = "category" if old.dtype == "category" else old.dtype
            left.isetitem(self._places[name], self._pandas.Series(values, left.index, kind))
        for place, kind in enumerate(left.dtypes):
            if _has_categories(kind):
                before, after = (frame.iloc[:, place].array for frame in (self._frame, left))
                left.isetitem(place, self._trimmed(before, after))
        left.index = self._trimmed_index(self._frame.index, left.index)
        return left

    def _series(self, name: str) -> Any:
        if self._places[name] < self._frame.shape[1]:
            return self._frame.iloc[:, self._places[name]]
        return self._frame.index.get_level_values(name)

    def _trimmed(self, before: Any, after: Any) -> Any:
        """An array without the categories that go by the rule of `Categories`."""
        if hasattr(after.dtype, "pyarrow_dtype"):
            tables = (pa.table([pa.array(values)], ["values"]) for values in (before, after))
            return type(after)(without_removed_values(*tables)[0])
        used = after.remove_unused_categories()
        if not after.ordered:
            return used
        gone = before.remove_unused_categories().categories.difference(used.categories)
        return after.remove_categories(gone)

    def _trimmed_index(self, before: Any, after: Any) -> Any:
        if isinstance(after, self._pandas.MultiIndex):  # Its levels are dictionaries too.
            levels = [
                self._trimmed_index(before.get_level_values(n), after.get_level_values(n))
                for n in range(after.nlevels)
            ]
            return self._pandas.MultiIndex.from_arrays(levels)
        if not _has_categories(after.dtype):
            return after
        return self._pandas.Index(self._trimmed(before.array, after.array), name=after.name)


def _has_categories(kind: Any) -> bool:
    return kind.name == "category" or has_dictionary(getattr(kind, "pyarrow_dtype", pa.null()))


class Polars(Table):
    """A data frame."""

    def __init__(self, frame: Any) -> None:
        super().__init__(len(frame), frame.columns)
        self._frame = frame.clone()
        self._polars = sys.modules["polars"]

    def column(self, name: str) -> Column:
        series = self._frame.get_column(name)
        if series.dtype == self._polars.String:
            return pa.chunked_array(series)  # Only this way are strings not copied.
        if str(series.dtype) in ("Int128", "UInt128"):
            return series.cast(str).to_arrow().cast(_WIDE_INTEGER)
        if series.dtype != self._polars.Object:
            with suppress(pa.ArrowInvalid):  # Such integers may lie within a struct, too.
                return series.to_arrow()
        return from_python(series.to_list())

    def _edited(self, change: Edit, reading: Reading) -> Any:
        frame = self._frame
        name, *steps = self._cut_path(change, reading)
        if name:
            frame = frame.with_columns(self._cut(frame.get_column(name), steps, change))
        left = frame.filter(change.keep)
        # An Enum lists its values in its type. Those of a Categorical belong to the process.
        for name in (name for name, kind in frame.schema.items() if "Enum(" in str(kind)):
            tables = (each.select(each.get_column(name)).to_arrow() for each in (frame, left))
            left = left.with_columns(self._polars.from_arrow(without_removed_values(*tables)))
        return left

    def _cut(self, series: Any, steps: list[str], change: Edit) -> Any:
        if steps:
            field = self._cut(series.struct[steps[0]], steps[1:], change)
            return self._polars.select(
                self._polars.lit(series).struct.with_fields(field)
            ).to_series()
        is_enum = series.dtype == self._polars.Enum
        texts = cut_values(series.to_list(), (), change)
        kind = self._polars.Enum(sorted(set(texts) - {None})) if is_enum else series.dtype
        return self._polars.Series(series.name, texts, kind)


class HuggingFace(Table):
    """A `Dataset`, in the order that any shuffle, sort or filter has given it.

    The library would leave a cache file beside the dataset for each edit. None is made here.
    """

    def __init__(self, dataset: Any, scratch: Path | None) -> None:
        super().__init__(len(dataset), dataset.column_names)
        self._dataset, self._scratch = dataset, scratch

    def column(self, name: str) -> Column:
        view = self._dataset.with_format("arrow", columns=[name])
        if view._indices is None or not len(view):
            return view[:][name]
        return spooled(view[:1].schema, _batches(view), self._scratch)[name]

    def _edited(self, change: Edit, reading: Reading) -> Any:
        dataset, library = self._dataset, sys.modules["datasets"]
        if change.cuts is None:
            return dataset.select(np.flatnonzero(change.keep), keep_in_memory=True)
        view = dataset.with_format("arrow")
        batches = edited_batches(_batches(view), change, reading)
        table = library.table.InMemoryTable(spooled(view[:1].schema, batches, self._scratch))
        # Without a fingerprint, the library would make one by hashing all rows.
        left = library.Dataset(table, dataset.info, dataset.split, fingerprint=uuid.uuid4().hex)
        shown = dataset.format
        return left.with_format(
            shown["type"], shown["columns"], shown["output_all_columns"], **shown["format_kwargs"]
        )


def _batches(view: Any) -> Iterator[pa.RecordBatch]:
    for part in view.iter(_GATHERED_ROWS):
        yield from part.combine_chunks().to_batches()  # Scattered rows come as a chunk each.


class DuckDB(Arrow):
    """A relation. It is run once, since a second run may give other rows, or another order."""

    def __init__(self, relation: Any, scratch: Path | None) -> None:
        self._relation, self._types = relation, [str(kind) for kind in relation.types]
        as_text = [_NOT_IN_ARROW.sub(lambda m: m[1] or "VARCHAR", kind) for kind in self._types]
        reader = pa.RecordBatchReader.from_stream(relation.project(self._casts(as_text)))
        super().__init__(spooled(reader.schema, reader, scratch), scratch)

    def column(self, name: str) -> Column:
        values, kind = self._table.column(self._places[name]), self._types[self._places[name]]
        if kind.startswith("ENUM(") and pa.types.is_dictionary(values.type):
            return values.cast(pa.dictionary(values.type.index_type, pa.string(), ordered=True))
        return values.cast(_WIDE_INTEGER) if kind in ("HUGEINT", "UHUGEINT") else values

    def _edited(self, change: Edit, reading: Reading) -> Any:
        types, name = list(self._types), self._cut_path(change, reading)[0]
        if name and types[self._places[name]].startswith("ENUM("):
            types[self._places[name]] = "VARCHAR"
        batches = super()._edited(change, reading)
        # DuckDB finds this variable by its name, and the new relation keeps hold of it.
        firstseen_kept = spooled(batches.schema, batches, self._scratch)  # noqa: F841
        query = f"SELECT {self._casts(types)} FROM firstseen_kept"
        return self._relation.query("firstseen_input", query)

    def _casts(self, types: list[str]) -> str:
        """SQL that selects each column by its number, as a type, under its own name."""
        names = (name.replace('"', '""') for name in self._relation.columns)
        columns = enumerate(zip(types, names, strict=True), 1)
        return ", ".join(f'#{number}::{kind} AS "{name}"' for number, (kind, name) in columns)
