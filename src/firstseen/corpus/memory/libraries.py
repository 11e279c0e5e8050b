"""The tables of pandas, Polars and Hugging Face, handled through their own methods."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.memory.spooling import spooled
from firstseen.corpus.memory.table import Table, part_of
from firstseen.corpus.memory.values import Column, cut_values, from_python
from firstseen.corpus.model import Edit
from firstseen.corpus.reading import Reading
from firstseen.corpus.tables.editing import edited

_GATHERED_ROWS = 1000


class Pandas(Table):
    """A data frame. Rows go by position. A named index is a column, as it would be in Parquet."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame.copy(deep=False)  # The caller may go on to sort theirs in place.
        self._places = {str(name): place for place, name in enumerate(frame.columns)}

    def __len__(self) -> int:
        return len(self._frame)

    def names(self) -> list[str]:
        levels = [name for name in self._frame.index.names if isinstance(name, str)]
        return list(dict.fromkeys([*self._places, *levels]))

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        return {name: from_python(self._series(name)) for name in names}

    def edited(self, change: Edit, reading: Reading) -> Any:
        left = self._frame.take(np.flatnonzero(change.keep))
        if change.cuts is not None and len(change.cuts):
            name, *steps = self.text_path(reading)
            old = self._series(name)
            values = cut_values(old.to_numpy(object), steps, change)[change.keep]
            kind = "category" if old.dtype == "category" else old.dtype
            new = sys.modules["pandas"].Series(values, index=left.index, dtype=kind)
            left.isetitem(self._places[name], new)
        return left

    def _series(self, name: str) -> Any:
        if name in self._places:
            return self._frame.iloc[:, self._places[name]]
        return self._frame.index.get_level_values(name)


class Polars(Table):
    """A data frame."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame.clone()
        self._polars = sys.modules["polars"]

    def __len__(self) -> int:
        return len(self._frame)

    def names(self) -> list[str]:
        return list(self._frame.columns)

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        return {name: self._column(self._frame.get_column(name)) for name in names}

    def edited(self, change: Edit, reading: Reading) -> Any:
        frame = self._frame
        if change.cuts is not None and len(change.cuts):
            name = self.text_path(reading)[0]
            texts = pa.table({name: frame.get_column(name).to_arrow()})
            shorter = edited(texts, Edit(np.ones(len(frame), np.bool_), change.cuts), reading)
            frame = frame.with_columns(self._polars.Series(name, shorter[name]))
        return frame.filter(change.keep)

    def _column(self, series: Any) -> Column:
        if series.dtype == self._polars.Object:
            return from_python(series.to_list())
        # Only this way are strings not copied. It would give views within other types too.
        return (
            pa.chunked_array(series) if series.dtype == self._polars.String else series.to_arrow()
        )


class HuggingFace(Table):
    """A `Dataset`, in the order that any shuffle, sort or filter has given it."""

    def __init__(self, dataset: Any, scratch: Path | None) -> None:
        self._dataset = dataset
        self._scratch = scratch

    def __len__(self) -> int:
        return len(self._dataset)

    def names(self) -> list[str]:
        return list(self._dataset.column_names)

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        if not names:
            return {}
        view = self._dataset.with_format("arrow", columns=list(names))
        if view._indices is None or not len(view):
            table = view[:]
        else:
            # The rows are scattered, and each comes as a chunk of its own.
            parts = (part.combine_chunks() for part in view.iter(_GATHERED_ROWS))
            batches = (batch for part in parts for batch in part.to_batches())
            table = spooled(view[:1].schema, batches, self._scratch)
        return {name: table[name] for name in names}

    def edited(self, change: Edit, reading: Reading) -> Any:
        if change.cuts is None or not len(change.cuts):
            return self._dataset.select(np.flatnonzero(change.keep))

        def edit(rows: pa.Table, numbers: list[int]) -> pa.Table:
            return edited(rows, part_of(change, numbers[0], len(rows)), reading)

        # Without a fingerprint, the library would make one by pickling the edit.
        left = self._dataset.with_format("arrow").map(
            edit, batched=True, with_indices=True, new_fingerprint=uuid.uuid4().hex
        )
        shown = self._dataset.format
        return left.with_format(
            shown["type"], shown["columns"], shown["output_all_columns"], **shown["format_kwargs"]
        )
