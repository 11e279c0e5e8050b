"""Steps on Arrow batches, with the names and types of dupekit's. See docs/transforms.md."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, TypeVar

import pyarrow as pa

from firstseen.errors import InputError, SettingsError, check_whole
from firstseen.methods.settings import MAX_SHINGLE_SIZE, MAX_SLOTS, Settings
from firstseen.methods.sketch import columns
from firstseen.methods.sketch.stages import clean_texts

__all__ = [
    "CleanText",
    "Hash",
    "HashAlgorithm",
    "MinHash",
    "MinHashLSH",
    "SelectColumns",
    "SplitParagraphs",
    "Transformation",
    "transform",
]

_Batch = TypeVar("_Batch", bound="pa.RecordBatch | pa.Table")

_MARIN = Settings.preset("marin")
_NUMBERS = pa.list_(pa.uint64())
_SPAN = pa.struct([pa.field("span", pa.list_(pa.int64()), nullable=False)])
_PARAGRAPHS = pa.schema(
    [
        pa.field("doc_id", pa.string()),
        pa.field("paragraph_text", pa.string()),
        pa.field("paragraph_span", _SPAN, nullable=False),
    ]
)


class HashAlgorithm(Enum):
    """What `Hash` computes. All are unseeded; `Blake2b` has 512 bits and `Blake3` has 256."""

    Xxh3_128 = "xxh3_128"
    Xxh3_64 = "xxh3_64"
    Blake2b = "blake2b"
    Blake3 = "blake3"


class Transformation(ABC):
    """The type of every step. `Transformation.Hash` is another name for `Hash`, and so on."""

    CleanText: ClassVar[type[CleanText]]
    Hash: ClassVar[type[Hash]]
    MinHash: ClassVar[type[MinHash]]
    MinHashLSH: ClassVar[type[MinHashLSH]]
    SelectColumns: ClassVar[type[SelectColumns]]
    SplitParagraphs: ClassVar[type[SplitParagraphs]]

    @abstractmethod
    def _apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The batch after this step."""


@dataclass(frozen=True)
class _Appending(Transformation):
    """A step that computes one new column from one old one."""

    input_col: str
    output_col: str

    def __post_init__(self) -> None:
        _check_names(self.input_col, self.output_col)

    @abstractmethod
    def _compute(self, column: pa.Array) -> pa.Array:
        """The new column."""

    def _apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self.output_col in batch.schema.names:
            raise InputError(f"column {self.output_col!r} exists; choose another output_col")
        column = batch.column(_position(batch, self.input_col))
        return batch.append_column(self.output_col, self._compute(column))


@dataclass(frozen=True)
class CleanText(_Appending):
    """Append the text in lower case, without ASCII punctuation and with single spaces."""

    def _compute(self, column: pa.Array) -> pa.Array:
        return _narrow(clean_texts(_as_text(column, self.input_col), _MARIN), pa.string())


@dataclass(frozen=True)
class MinHash(_Appending):
    """Append the signature of the text's runs of `ngram_size` code points, without cleaning it.

    An empty text gets an empty list, so that it matches nothing.
    """

    num_perms: int
    ngram_size: int
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("num_perms", self.num_perms, 1, MAX_SLOTS)
        check_whole("ngram_size", self.ngram_size, 1, MAX_SHINGLE_SIZE)
        check_whole("seed", self.seed, 0, 2**64 - 1)

    def _compute(self, column: pa.Array) -> pa.Array:
        texts = _as_text(column, self.input_col)
        signatures = columns.signatures(texts, self.num_perms, self.ngram_size, self.seed)
        return _narrow(signatures, _NUMBERS)


@dataclass(frozen=True)
class MinHashLSH(_Appending):
    """Append the `num_bands` keys of each signature. An empty list stays empty."""

    num_bands: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("num_bands", self.num_bands, 1, MAX_SLOTS)

    def _compute(self, column: pa.Array) -> pa.Array:
        is_list = isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        if not is_list or column.type.value_type != pa.uint64():
            raise InputError(
                f"column {self.input_col!r} holds {column.type}, not lists of uint64; "
                "name the output of MinHash"
            )
        return _narrow(columns.buckets(column, self.num_bands), _NUMBERS)


@dataclass(frozen=True)
class Hash(_Appending):
    """Append the hash of the text's UTF-8, in lower-case hexadecimal."""

    algo: HashAlgorithm

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.algo, HashAlgorithm):
            choices = ", ".join(map(str, HashAlgorithm))
            raise SettingsError(f"algo must be one of {choices}, not {self.algo!r}")

    def _compute(self, column: pa.Array) -> pa.Array:
        texts = _as_text(column, self.input_col)
        return _narrow(columns.hex_digests(texts, self.algo.value), pa.string())


@dataclass(frozen=True)
class SplitParagraphs(Transformation):
    """Replace the batch by a row per line that is not empty. Spans count UTF-8 bytes."""

    text_col: str
    id_col: str

    def __post_init__(self) -> None:
        _check_names(self.text_col, self.id_col)

    def _apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = _as_text(batch.column(_position(batch, self.text_col)), self.text_col)
        ids = _as_text(batch.column(_position(batch, self.id_col)), self.id_col)
        rows, lines, spans = columns.paragraphs(texts)
        owners = ids.cast(pa.large_string()).fill_null("").take(rows)
        fields = [
            _narrow(owners, pa.string()),
            _narrow(lines, pa.string()),
            pa.StructArray.from_arrays([_narrow(spans, _SPAN[0].type)], fields=list(_SPAN)),
        ]
        return pa.RecordBatch.from_arrays(fields, schema=_PARAGRAPHS)


@dataclass(frozen=True)
class SelectColumns(Transformation):
    """Keep these columns, in this order."""

    columns: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.columns, str) or not isinstance(self.columns, Iterable):
            raise SettingsError(f"columns must be a list of names, not {self.columns!r}")
        # A tuple keeps the step hashable, and safe from later changes to the caller's list.
        object.__setattr__(self, "columns", tuple(self.columns))
        _check_names(*self.columns)

    def _apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.select([_position(batch, name) for name in self.columns])


Transformation.CleanText = CleanText
Transformation.Hash = Hash
Transformation.MinHash = MinHash
Transformation.MinHashLSH = MinHashLSH
Transformation.SelectColumns = SelectColumns
Transformation.SplitParagraphs = SplitParagraphs


def transform(batch: _Batch, steps: Iterable[Transformation]) -> _Batch:
    """Apply steps in order, on the calling thread.

    Args:
        batch: An Arrow RecordBatch or Table.
        steps: Steps such as `CleanText("text", "clean")`.

    Returns:
        A RecordBatch for a RecordBatch, and a Table for a Table.

    Raises:
        InputError: A column is absent, is in the way, or holds the wrong kind of value.
        SettingsError: `steps` is not a list of steps.
    """
    if not isinstance(batch, pa.RecordBatch | pa.Table):
        raise InputError(f"batch must be an Arrow RecordBatch or Table, not {type(batch).__name__}")
    if not isinstance(steps, Iterable):
        raise SettingsError(f"steps must be a list of steps, not {steps!r}")
    # Even a table without rows goes through the steps, which give it its schema.
    parts = batch.to_batches() if isinstance(batch, pa.Table) else [batch]
    parts = parts or [pa.RecordBatch.from_pylist([], batch.schema)]
    for step in steps:
        if not isinstance(step, Transformation):
            raise SettingsError(f"{step!r} is not a step; build one from firstseen.transforms")
        parts = [step._apply(part) for part in parts]
    result: _Batch = pa.Table.from_batches(parts) if isinstance(batch, pa.Table) else parts[0]
    return result


def _check_names(*names: str) -> None:
    for name in names:
        if not isinstance(name, str):
            raise SettingsError(f"a column's name must be a string, not {name!r}")


def _position(batch: pa.RecordBatch, name: str) -> int:
    """Where the first column of this name is."""
    names: list[str] = batch.schema.names
    if name not in names:
        raise InputError(f"there is no column {name!r}; the batch has {names}")
    return names.index(name)


def _as_text(column: pa.Array, name: str) -> pa.Array:
    if column.type == pa.string():
        return column
    try:
        if pa.types.is_dictionary(column.type):
            # Widen before decoding: the repeated values may outgrow 32-bit offsets.
            return _as_text(column.dictionary, name).cast(pa.large_string()).take(column.indices)
        return column.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"column {name!r} of type {column.type} cannot be read as text ({error}); "
            "convert it to valid UTF-8 strings first"
        ) from error


def _narrow(column: pa.Array, to: pa.DataType) -> pa.Array:
    """Give a large_string or large_list array the 32-bit offsets of dupekit's types."""
    try:
        return column.cast(to)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"the result is too large for one Arrow array of {to}; pass smaller batches"
        ) from error
