"""What callers hand to this package and get back from it, and the limits on a record."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import msgspec

from firstseen.corpus.sources import Source

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.runtime.arrays import Bools, Ints

MAX_RECORD_BYTES = 256 << 20
MAX_DEPTH = 200
#: Callers allocate per row, so a batch of tiny records ends here whatever its size in bytes.
MAX_BATCH_ROWS = 1 << 15
MEND_OR_SKIP = "mend it, or pass over it with --on-error skip"

OnBytes: TypeAlias = Callable[[int], None]


class Piece(msgspec.Struct, frozen=True):
    """A part of a file that can be read on its own.

    Attributes:
        size: Its share of the stored file's bytes.
        start, stop: Where it lies, in a unit of its format's choosing, such as row groups.
        first_row: How many rows come before it.
    """

    source: Source
    size: int
    start: int = 0
    stop: int = 0
    first_row: int = 0


class Batch(NamedTuple):
    """Consecutive rows of a piece.

    Attributes:
        texts: Valid `large_string`, or `large_binary` in modes `exact` and `strings`. Null where
            there is none; a single plain string is given as it is, even when empty.
        ids: `large_string`, null where there is none.
        sort_keys: With `keep_by`, `large_binary` whose byte order is the order of preference.
            In each column's direction, numbers come first, then strings, then nulls and NaN.
        problems: Bad records by row within the batch, as "line 12: cause". Their text is null.
        stored_bytes: Progress through the piece since the last batch.
        absent: Without a schema, the text and value columns that no record has, not even as a null.
        unfilled: Without a schema, the other named columns for which no record has a value.
        fields_seen: Without a schema, the fields of one record, for a message about a missing one.
        groups: With `group_by`, `large_binary` without nulls, equal for the rows of one group.
        fields: With `with_fields`, three for each text column: a chat's system turns, the user's,
            and the rest. Any other text is all in the third. They are like `texts`, null where
            empty, and hold all that a message says. None stands for (null, null, `texts`).
        roles: With `Reading.roles`, those of them that some turn has, and some of the others.
        vectors: With `vector_column`, lists of floats. They may be null, or of any length.
        values: Each of `value_columns`, in the form of `groups`.
    """

    texts: pa.Array
    ids: pa.Array
    sort_keys: pa.Array | None
    problems: dict[int, str]
    stored_bytes: int = 0
    absent: frozenset[str] = frozenset()
    unfilled: frozenset[str] = frozenset()
    fields_seen: tuple[str, ...] = ()
    groups: pa.Array | None = None
    fields: tuple[pa.Array, ...] | None = None
    roles: frozenset[str] = frozenset()
    vectors: pa.Array | None = None
    values: Mapping[str, pa.Array] = {}

    def part(self, first: int, count: int) -> Batch:
        """Up to `count` of the rows. What is said of the batch as a whole stays as it is."""
        rows = slice(first, first + count)
        problems = {row - first: why for row, why in self.problems.items()}
        return self._replace(
            texts=self.texts[rows],
            ids=self.ids[rows],
            sort_keys=None if self.sort_keys is None else self.sort_keys[rows],
            groups=None if self.groups is None else self.groups[rows],
            fields=self.fields and tuple(field[rows] for field in self.fields),
            vectors=None if self.vectors is None else self.vectors[rows],
            values={name: values[rows] for name, values in self.values.items()},
            problems={row: why for row, why in problems.items() if 0 <= row < count},
        )


class Edit(NamedTuple):
    """What becomes of consecutive rows.

    Attributes:
        keep: One flag per row.
        cuts: Sorted (row within these rows, start, end): ranges of the UTF-8 bytes of kept texts.
            They start and end between characters, and may touch but not overlap. One that passes
            the end of its text stops there.
        appended: Columns of booleans or integers to add to the kept records, with a row for each
            flag in `keep`. All edits of a file have the same columns.
    """

    keep: Bools
    cuts: Ints | None = None
    appended: pa.RecordBatch | None = None

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        parts = self.keep, self.cuts, self.appended
        return sum(part.nbytes for part in parts if part is not None)


#: Given the first row and a count, says what becomes of those rows. A format with a schema first
#: asks about no rows at all, to learn of appended columns.
Editor: TypeAlias = Callable[[int, int], Edit]


class Sink(Protocol):
    """Where a rewritten file goes. It is never closed here."""

    def write(self, data: bytes, /) -> object:
        """Take all of `data`, which may be any bytes-like object."""


class ColumnError(Exception):
    """A value or a column is not what the options say. Readers add the file and the line."""


def name_taken(name: str) -> str:
    """The problem of a file that already has a column which is to be appended."""
    return f"there is already a column {name!r}, which would be added; rename or drop it first"
