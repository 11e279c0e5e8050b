"""From whatever a caller holds to a `Table`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.memory import is_instance, is_table
from firstseen.corpus.memory.libraries import HuggingFace, Pandas, Polars
from firstseen.corpus.memory.spooling import spooled
from firstseen.corpus.memory.table import Arrow, Columns, Records, Single, Table
from firstseen.corpus.reading import Reading
from firstseen.errors import InputError

_REMEDIES = {
    ("datasets", "DatasetDict"): 'choose a split, as in data["train"]',
    ("datasets", "IterableDatasetDict"): "load it without streaming, and choose a split",
    ("datasets", "IterableDataset"): "load it without streaming",
    ("polars", "LazyFrame"): "call its collect() first",
}


def wrapped(data: Any, reading: Reading, scratch: Path | None = None) -> Table:
    """A caller's rows as a table. A bare column gets the name of the text column.

    A stream is read to its end, into a temporary file in `scratch` if it is large.
    """
    name = next(iter(reading.text_columns), "text")
    for (module, kind), remedy in _REMEDIES.items():
        if is_instance(data, module, kind):
            raise InputError(f"a {kind} is not a table; {remedy}")
    if is_instance(data, "pandas", "DataFrame"):
        return Pandas(data)
    if is_instance(data, "pandas", "Series"):
        return Single(Pandas(data.to_frame(name)), lambda left: left[name].rename(data.name))
    if is_instance(data, "polars", "DataFrame"):
        return Polars(data)
    if is_instance(data, "polars", "Series"):
        return Single(Polars(data.to_frame(name)), lambda left: left[name].rename(data.name))
    if is_instance(data, "datasets", "Dataset"):
        return HuggingFace(data, scratch)
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        return _from_arrow(data, name, scratch)
    if isinstance(data, Mapping) and is_table(data):
        if len(set(map(len, data.values()))) > 1:
            lengths = ", ".join(f"{key!r} has {len(values):,}" for key, values in data.items())
            raise InputError(f"the columns of a table must be equally long, but {lengths} values")
        return Columns(data)
    if isinstance(data, str | bytes | os.PathLike | Mapping) or not isinstance(data, Iterable):
        raise InputError(
            "expected a list of strings or of dicts, a data frame or series, a Dataset or an Arrow "
            f"table, not {type(data).__name__}; for files, use `dedup` or `Index.ingest`"
        )
    return _from_rows(data, name)


def _from_rows(data: Iterable[Any], name: str) -> Table:
    rows = list(data)
    kinds = set(map(type, rows)) - {type(None)}
    if not any(issubclass(kind, Mapping) for kind in kinds):
        column = data if isinstance(data, np.ndarray) else rows
        return Single(Columns({name: column}), itemgetter(name))
    if not all(issubclass(kind, Mapping) for kind in kinds):
        number = next(n for n, row in enumerate(rows) if not isinstance(row, Mapping | None))
        found = type(rows[number]).__name__
        raise InputError(f"row {number} is a {found}, while others are dicts; make them alike")
    return Records(rows)


def _from_arrow(data: Any, name: str, scratch: Path | None) -> Table:
    if isinstance(data, pa.Table):
        return Arrow(data, lambda left: left.read_all())
    if isinstance(data, pa.RecordBatch):
        return Arrow(pa.table(data), lambda left: pa.concat_batches([data[:0], *left]))
    if isinstance(data, pa.Array | pa.ChunkedArray):
        table = Arrow(pa.table({name: data}), lambda left: left.read_all()[name])
        is_chunked = isinstance(data, pa.ChunkedArray)
        return Single(table, lambda left: left if is_chunked else left.combine_chunks())
    if not hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(pa.array(data), name, scratch)

    is_reader = isinstance(data, pa.RecordBatchReader)
    is_relation = is_instance(data, "duckdb", "DuckDBPyRelation")

    def restore(left: pa.RecordBatchReader) -> Any:
        if is_reader:
            return left
        table = spooled(left.schema, left, scratch)
        return sys.modules["duckdb"].from_arrow(table) if is_relation else table

    reader = data if is_reader else pa.RecordBatchReader.from_stream(data)
    return Arrow(spooled(reader.schema, reader, scratch), restore)
