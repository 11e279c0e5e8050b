"""From whatever a caller holds to a `Table`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.memory import is_instance, is_table
from firstseen.corpus.memory.libraries import DuckDB, HuggingFace, Pandas, Polars
from firstseen.corpus.memory.table import Arrow, Columns, Records, Table, Values, spooled
from firstseen.corpus.reading import Reading
from firstseen.errors import InputError

_REMEDIES = {
    "DatasetDict": 'choose a split, as in data["train"]',
    "IterableDatasetDict": "load it without streaming, and choose a split",
    "IterableDataset": "load it without streaming",
}


def wrapped(data: Any, reading: Reading, scratch: Path | None = None) -> Table:
    """A caller's rows as a table. A bare column gets the name of the text column.

    A stream is read to its end, into a temporary file in `scratch` if it is large.
    """
    name = next(iter(reading.text_columns), "text")
    for kind, remedy in _REMEDIES.items():
        if is_instance(data, "datasets", kind):
            raise InputError(f"a {kind} is not a table; {remedy}")
    if is_instance(data, "pandas", "DataFrame"):
        return Pandas(data)
    if is_instance(data, "polars", "DataFrame"):
        return Polars(data)
    if is_instance(data, "polars", "LazyFrame"):
        return Polars(data.collect()).given_as(lambda left: left.lazy(), is_bare=False)
    if is_instance(data, "datasets", "Dataset"):
        return HuggingFace(data, scratch)
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        return DuckDB(data, scratch)
    if isinstance(data, Mapping) and is_table(data):
        return _from_columns(data, scratch)
    if (column := _library_column(data, name, scratch)) is not None:
        return column
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(data, scratch)
    if isinstance(data, str | bytes | os.PathLike | Mapping) or not isinstance(data, Iterable):
        raise InputError(
            "expected a list of strings or of dicts, a data frame or series, a Dataset or an Arrow "
            f"table, not {type(data).__name__}; for files, use `dedup` or `Index.ingest`"
        )
    return _from_rows(data if isinstance(data, np.ndarray) else list(data), name)


def _library_column(data: Any, name: str, scratch: Path | None) -> Table | None:
    """A bare column of one of the libraries as a table; None for anything else."""
    if is_instance(data, "pandas", "Series"):
        return Pandas(data.to_frame(name)).given_as(lambda left: left[name].rename(data.name))
    if is_instance(data, "polars", "Series"):
        return Polars(data.to_frame(name)).given_as(lambda left: left[name].rename(data.name))
    # A nested column, or one that a transform makes, has no stored column of its own.
    shown = getattr(data.source, "format", {}) if is_instance(data, "datasets", "Column") else {}
    if shown and shown["type"] != "custom":
        dataset = data.source.select_columns(data.column_name)
        if data.column_name != name:
            dataset = dataset.rename_column(data.column_name, name)
        return HuggingFace(dataset, scratch).given_as(lambda left: left[name])
    if isinstance(data, pa.ChunkedArray):
        return Arrow(pa.table({name: data}), scratch).given_as(lambda left: left.read_all()[0])
    if hasattr(data, "__arrow_c_array__") and not hasattr(data, "__arrow_c_stream__"):
        table = Arrow(pa.table({name: pa.array(data)}), scratch)
        return table.given_as(lambda left: left.read_all()[0].combine_chunks())
    return None


def _from_columns(data: Mapping[Any, Any], scratch: Path | None) -> Table:
    if len(set(map(len, data.values()))) > 1:
        lengths = ", ".join(f"{key!r} has {len(values):,}" for key, values in data.items())
        raise InputError(f"the columns of a table must be equally long, but {lengths} values")
    labels = [each.index for each in data.values() if is_instance(each, "pandas", "Series")]
    if any(not each.equals(labels[0]) and each.isin(labels[0]).all() for each in labels):
        raise InputError("the series have their labels in different orders; give one DataFrame")
    columns = {}
    for key, values in data.items():
        column = _library_column(values, str(key), scratch)
        if column is None:
            column = Values(values if hasattr(values, "dtype") else list(values), str(key))
        columns[key] = column
    return Columns(columns)


def _from_rows(rows: Any, name: str) -> Table:
    kinds = set(map(type, rows)) - {type(None)}
    if name.isdecimal() and kinds & {list, tuple, np.ndarray}:
        raise InputError(f"these rows have no columns, so none is {name}; give a DataFrame of them")
    if not any(issubclass(kind, Mapping) for kind in kinds):
        return Values(rows, name)
    if not all(issubclass(kind, Mapping) for kind in kinds):
        number = next(n for n, row in enumerate(rows) if not isinstance(row, Mapping | None))
        found = type(rows[number]).__name__
        raise InputError(f"row {number} is a {found}, while others are dicts; make them alike")
    return Records(list(rows))


def _from_arrow(data: Any, scratch: Path | None) -> Table:
    def restore(left: pa.RecordBatchReader) -> Any:
        if isinstance(data, pa.RecordBatch):
            return pa.concat_batches([*left] or [pa.RecordBatch.from_pylist([], left.schema)])
        if isinstance(data, pa.Table):
            return left.read_all()
        return left if data is reader else spooled(left.schema, left, scratch)

    if isinstance(data, pa.Table | pa.RecordBatch):
        rows = pa.table(data)
    else:
        is_reader = isinstance(data, pa.RecordBatchReader)
        reader = data if is_reader else pa.RecordBatchReader.from_stream(data)
        rows = spooled(reader.schema, reader, scratch)
    return Arrow(rows, scratch).given_as(restore, is_bare=False)
