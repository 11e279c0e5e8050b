"""What callers hand to this package and get back from it, and the limits on a record."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias

import msgspec

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.arrays import Bools, Ints

MAX_RECORD_BYTES = 256 << 20
MAX_DEPTH = 200
#: Callers allocate per row, so a batch of tiny records ends here whatever its size in bytes.
MAX_BATCH_ROWS = 1 << 15
BATCH_BYTES = 8 << 20
#: For mode `plain`, whose callers also allocate per line.
_PLAIN_BATCH_BYTES = 2 << 20

Mode: TypeAlias = Literal["joined", "exact", "plain"]
OnBytes: TypeAlias = Callable[[int], None]


class Source(msgspec.Struct, frozen=True):
    """One input file.

    Attributes:
        url: An absolute local path, or a URL with a scheme.
        path: Relative to the listing's root, with `/`.
        stamp: Changes whenever the file may have.
    """

    url: str
    path: str
    size: int
    stamp: str


class Listing(msgspec.Struct, frozen=True):
    """The files that some arguments name.

    Attributes:
        root: The arguments' common folder.
        sources: Sorted by path as UTF-8 bytes.
        passed_over: Files that are not inputs. A folder that is not entered counts as one.
    """

    root: str
    sources: tuple[Source, ...]
    passed_over: int


class Columns(msgspec.Struct, frozen=True):
    """What to take from each record. Every name may be a dotted path.

    Attributes:
        id: None takes `id` where there is one.
        skip_bad: Report a bad record in `Batch.problems` instead of raising.
        mode: `joined` puts LF between fields, list items and messages. `exact` marks them with
            bytes that UTF-8 never holds. `plain` insists on one column of plain strings.
    """

    text: tuple[str, ...] = ("text",)
    id: str | None = None
    keep_by: str | None = None
    skip_bad: bool = False
    mode: Mode = "joined"

    @property
    def batch_bytes(self) -> int:
        """About how much to read at a time. Larger batches spend less of their time in Python."""
        return _PLAIN_BATCH_BYTES if self.mode == "plain" else BATCH_BYTES


class Piece(msgspec.Struct, frozen=True):
    """A part of a file that can be read on its own.

    Attributes:
        first_group: The first Parquet row group.
        last_group: The last one, inclusive; -1 if the file has none. JSONL is the one group 0.
        size: Its share of the stored file's bytes.
    """

    source: Source
    first_group: int
    last_group: int
    size: int


class Batch(NamedTuple):
    """Consecutive rows of a piece.

    Attributes:
        texts: Valid `large_string`, or `large_binary` in mode `exact`. Null where there is none;
            a single plain string is given as it is, even when empty.
        ids: `large_string`, null where there is none.
        sort_keys: With `keep_by`, `large_binary` whose byte order is the values' order. The first
            byte is 0 for a number, 1 for a string and 2 for null, absent or NaN.
        problems: Bad records by row within the batch, as "line 12: cause". Their text is null.
        stored_bytes: Progress through the piece since the last batch.
        has_text_field: Whether any record has a text field, even a null one.
        unfilled: JSONL only: the named columns for which no record has a value.
        fields_seen: JSONL only: the fields of one record, for a message about a missing column.
    """

    texts: pa.Array
    ids: pa.Array
    sort_keys: pa.Array | None
    problems: dict[int, str]
    stored_bytes: int
    has_text_field: bool = True
    unfilled: frozenset[str] = frozenset()
    fields_seen: tuple[str, ...] = ()


class Edit(NamedTuple):
    """What becomes of consecutive rows.

    Attributes:
        keep: One flag per row.
        cuts: Sorted (row within these rows, start, end): spans of the UTF-8 bytes of kept texts.
            A span leaves out its LF, and the cut takes the LF that follows it, if there is one.
    """

    keep: Bools
    cuts: Ints | None = None


#: Given the first row and a count, says what becomes of those rows.
Editor: TypeAlias = Callable[[int, int], Edit]


class Sink(Protocol):
    """Where a rewritten file goes. It is never closed here."""

    def write(self, data: bytes, /) -> object:
        """Take all of `data`, which may be any bytes-like object."""


class ColumnError(Exception):
    """A value or a column is not what the options say. Readers add the file and the line."""
