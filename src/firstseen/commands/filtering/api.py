"""What `filter` takes and gives. Importing this loads neither NumPy, Arrow nor Numba."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from firstseen.corpus import Reading
from firstseen.corpus.remote.secrets import public_text
from firstseen.pipeline.request import location


class Block(NamedTuple):
    """One list, and what it is compared with."""

    kind: Literal["values", "urls", "domains", "texts"]
    #: The corpus's column. None for texts.
    column: str | None
    #: What the log and the receipt call it.
    name: str
    #: Where it is, and its column there if that was named.
    url: str | None = None
    own_column: str | None = None
    #: In place of `url`, its entries in memory.
    entries: Any = None

    @classmethod
    def at(cls, kind: Any, column: str | None, path: str) -> Block:
        """From `PATH` or `PATH#COLUMN`."""
        file, mark, own_column = path.rpartition("#")
        if not mark or os.path.exists(path):
            file, own_column = path, ""
        return cls(kind, column, public_text(path), location(file), own_column or None)


@dataclass(frozen=True, kw_only=True)
class ListReport:
    """What one list has removed. A document counts for each list that names it."""

    list: str
    entries: int
    #: The entries that name some document.
    found: int
    documents: int


@dataclass(frozen=True, kw_only=True)
class FilterReport:
    """The result of `filter`. Its outcome is `unchanged` if an earlier run's was up to date."""

    outcome: Literal["written", "unchanged"]
    documents: int
    kept: int
    removed: int
    #: Those of the removed that are shorter than `min_chars`, and in no list.
    too_short: int
    lists: tuple[ListReport, ...]
    files: int
    skipped_records: int
    skipped: tuple[str, ...]
    warnings: tuple[str, ...]
    output: str | None
    removals: str | None
    receipt: str | None


@dataclass(frozen=True, kw_only=True)
class TableReport(FilterReport):
    """The result for a table in memory."""

    #: A NumPy array with one flag per row.
    keep: Any = field(repr=False, compare=False)
    _clean: Callable[[], Any] = field(repr=False, compare=False)

    @cached_property
    def cleaned(self) -> Any:
        """The kept rows, as the type that came in."""
        return self._clean()


def reading_for(reading: Reading, blocks: Sequence[Block], reads_text: bool = True) -> Reading:
    """How to read a corpus that is to be held to some lists."""
    columns = tuple(dict.fromkeys(block.column for block in blocks if block.column))
    texts = reading.text_columns if reads_text else ()
    return replace(reading, text_columns=texts, value_columns=columns, whole_messages=True)
