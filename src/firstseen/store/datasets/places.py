"""How results name a document, or a part of one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a document is, or one line of it. Bare keys have no file."""

    dataset: str
    file: str | None
    row: int
    id: str | None
    #: A line's span, in bytes of its document's UTF-8.
    start: int | None = None
    end: int | None = None

    def __str__(self) -> str:
        parts = [self.dataset, self.file, f"row {self.row}"]
        parts.append(None if self.start is None else f"bytes {self.start} to {self.end}")
        parts.append(None if self.id is None else f"id {self.id}")
        return ", ".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class Change:
    """A document, or one line of it, whose fate a refresh changes."""

    change: Literal["returns", "goes"]
    file: str | None
    row: int
    id: str | None
    start: int | None = None
    end: int | None = None
