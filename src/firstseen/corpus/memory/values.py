"""Columns of Python values: into Arrow where they fit, else into JSON; and their cuts."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from firstseen.corpus.model import Edit
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.editing import edited
from firstseen.corpus.texts.arrow_types import python_values
from firstseen.corpus.texts.form import utf8

#: A list where no Arrow type holds all the values, as when some messages' content has parts.
Column: TypeAlias = "pa.Array | pa.ChunkedArray | list[Any]"


def from_python(values: Any) -> Column:
    """A list, a NumPy array or a pandas series as a column. NaN is null."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "US":
        values = values.tolist()  # Arrow would end each string at its first NUL.
    with suppress(pa.ArrowException, UnicodeError, OverflowError, TypeError):
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "fiu":
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        column = pa.array(values, from_pandas=True)
        # After a date, Arrow takes a datetime for one too, and drops its time.
        if "date32" not in str(column.type) or not _has_datetimes(values):
            # To pandas and NumPy, a column without any text is one of floats.
            return pa.nulls(len(column)) if column.null_count == len(column) else column
    return [None if _is_missing(value) else value for value in values]


def as_python(column: Column) -> list[Any]:
    """The values of a column."""
    return column if isinstance(column, list) else python_values(column)


def _is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, or one of pandas' marks for the same."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def write_json_lines(columns: Mapping[str, Column], path: Path) -> None:
    """Write columns as JSON Lines, whose reader takes each record as it comes."""
    encoder = json.JSONEncoder(skipkeys=True, default=_as_json)
    with path.open("w", encoding="ascii") as file:
        for values in zip(*map(as_python, columns.values()), strict=True):
            file.write(encoder.encode(dict(zip(columns, values, strict=True))) + "\n")


def cut_values(values: Any, steps: Sequence[str], change: Edit) -> Any:
    """A list or NumPy array with an edit's cuts made in the strings at a path. All rows stay."""
    if change.cuts is None:
        return values
    rows, places = np.unique(change.cuts[:, 0], return_inverse=True)
    texts = pa.array([_bytes_at(values[row], steps) for row in rows], pa.large_binary())
    cuts = Edit(np.ones(rows.size, np.bool_), np.column_stack([places, change.cuts[:, 1:]]))
    shorter = edited(pa.table({"text": texts}), cuts, Reading())["text"]
    values = values.copy()
    for row, text in zip(rows, shorter.to_pylist(), strict=True):
        values[row] = _with_text(values[row], steps, text)
    return values


def _has_datetimes(values: Any) -> bool:
    """Whether any value, or any field of one, has a time of day."""
    kinds = set(map(type, values))
    if dict in kinds:
        return _has_datetimes([v for row in values if isinstance(row, dict) for v in row.values()])
    return any(issubclass(kind, datetime) and kind.__name__ != "NaTType" for kind in kinds)


def _bytes_at(value: Any, steps: Sequence[str]) -> bytes:
    for step in steps:
        value = value[step]
    return value if isinstance(value, bytes) else utf8(value)


def _with_text(value: Any, steps: Sequence[str], text: bytes) -> Any:
    """A copy of a value with another string at a path."""
    if steps:
        return {**value, steps[0]: _with_text(value[steps[0]], steps[1:], text)}
    return text if isinstance(value, bytes) else text.decode()


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime) and value.tzinfo:  # As text, times sort only within one zone.
        return str(value.astimezone(UTC).replace(tzinfo=None))
    if isinstance(value, Decimal):
        return float(value)
    return None if _is_missing(value) else str(value)
