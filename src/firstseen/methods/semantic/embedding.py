"""From texts, or from a column of vectors, to the vectors that are compared.

A row has several *views*, and two rows are only as similar as their least similar view. Each field
has three: the mean of its windows, its first window and its last. So neither a shared context nor a
shared beginning makes two rows match. For a short field, all three are one vector.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from firstseen.errors import InputError, SettingsError
from firstseen.methods.semantic import models
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.crew import Job, spread
from firstseen.version import __version__

#: The view of a field that has no text. Lower numbers are hashes of texts.
EMPTY = -1
#: So many rows are embedded at a time, and are the most that an interruption loses on a thread.
CHUNK_ROWS = 256
_JOB_BYTES = 16 << 20


class Vectors(NamedTuple):
    """What is compared of some rows.

    Attributes:
        table: Vectors of length 1, as float32.
        views: Shape (rows, views): indexes into `table`. A negative one stands for a field that is
            empty or that the model cannot read, and is similar only to the same number.
    """

    table: Array
    views: Ints

    def filled(self) -> Array:
        """For each row, whether it has anything to compare."""
        return np.asarray((self.views != EMPTY).any(1))


class Embedder:
    """A model, which each process loads for itself."""

    def __init__(self, model: Any) -> None:
        self._given = model
        #: All that its vectors depend on, as a value for JSON.
        self.identity = self._model.identity

    @cached_property
    def _model(self) -> models.Model:
        return models.load(self._given)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def chunks(self, fields: Sequence[pa.Array], cache: Path | None = None) -> Iterator[Vectors]:
        """The vectors of `CHUNK_ROWS` rows after another. `cache` keeps them for a retry."""

        def jobs() -> Generator[Job[Vectors], None, None]:
            for first in range(0, len(fields[0]), CHUNK_ROWS):
                texts = [field[first : first + CHUNK_ROWS].to_pylist() for field in fields]
                yield Job(_JOB_BYTES, partial(self._remembered, texts, cache))

        with spread(jobs()) as results:
            yield from results

    def _remembered(self, fields: list[list[str | None]], cache: Path | None) -> Vectors:
        if cache is None:
            return self._embedded(fields)
        name = xxhash.xxh3_128_hexdigest(msgspec.json.encode([__version__, self.identity, fields]))
        if not (path := cache / f"{name}.vectors").exists():
            arrayfile.save(path, self._embedded(fields)._asdict(), durable=True)
        return load(path)

    def _embedded(self, fields: list[list[str | None]]) -> Vectors:
        texts = dict.fromkeys(text for field in fields for text in field if text)
        windows = {text: self._model.windows(text) for text in texts}
        every = [window for of_text in windows.values() for window in of_text]
        vectors = self._model.vectors(every) if every else np.empty((0, 0))
        if not np.isfinite(vectors).all():
            raise SettingsError("the model gave a vector that is not finite; choose another model")
        table, first = list[Array](), 0
        views: dict[str | None, list[int]] = dict.fromkeys([None, ""], [EMPTY] * 3)
        for text, of_text in windows.items():
            own, first = _unit(vectors[first : first + len(of_text)]), first + len(of_text)
            if not own.any():
                views[text] = [EMPTY - 1 - (xxhash.xxh3_64_intdigest(text.encode()) >> 2)] * 3
            elif len(own) == 1:
                views[text] = [len(table)] * 3
                table.append(own[0])
            else:
                views[text] = list(range(len(table), len(table) + 3))
                table += [own.mean(0), own[0], own[-1]]
        by_field = [np.array([views[text] for text in field], np.int64) for field in fields]
        return Vectors(_unit(np.array(table, ndmin=2)[: len(table)]), np.hstack(by_field))


def from_column(vectors: pa.Array, skipped: Iterable[int], where: str, first_row: int) -> Vectors:
    """The vectors of `Batch.vectors`. One of zeros has no direction, and so matches nothing."""
    rows = np.setdiff1d(np.arange(len(vectors)), list(skipped))
    good = vectors.take(rows)
    lengths = np.asarray(pc.list_value_length(good).fill_null(0))

    def refuse(is_bad: Array, cause: str) -> None:
        if is_bad.any():
            row = first_row + rows[is_bad.argmax()]
            raise InputError(f"{where}: the vector of row {row} {cause}; mend it or drop the row")

    refuse(lengths == 0, "is null or empty")
    width = int(lengths[0]) if lengths.size else 0
    refuse(lengths != width, f"does not have the length {width} of the one before it")
    numbers = np.asarray(good.flatten()).reshape(len(rows), width)  # A null becomes NaN.
    refuse(~np.isfinite(numbers).all(1), "has a number that is null or not finite")
    views = np.full((len(vectors), 1), EMPTY)
    views[rows, 0] = np.where(numbers.any(1), np.arange(len(rows)), EMPTY)
    return Vectors(_unit(numbers), views)


def save(path: Path, parts: Sequence[Vectors]) -> None:
    """Write the vectors of consecutive rows, which are all equally long, for `load`."""
    width = max((part.table.shape[1] for part in parts), default=0)
    views = max((part.views.shape[1] for part in parts), default=1)
    shapes = {
        "table": (np.float32, (sum(len(part.table) for part in parts), width)),
        "views": (np.int64, (sum(len(part.views) for part in parts), views)),
    }
    with arrayfile.building(path, shapes) as put:
        at = row = 0
        for part in parts:
            put("table", at, part.table)
            put("views", row, np.where(part.views < 0, part.views, part.views + at))
            at, row = at + len(part.table), row + len(part.views)


def load(path: Path) -> Vectors:
    """A file of vectors, mapped."""
    file = arrayfile.Mapped(path)
    return Vectors(file["table"], file["views"])


def _unit(vectors: Array) -> Array:
    """Vectors scaled to length 1. Zeros stay zeros."""
    vectors = vectors.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths, lengths, 1), np.float32)
