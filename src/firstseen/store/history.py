"""The log of operations. No decision depends on it. Each line also says where the index was."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from firstseen.corpus.remote.secrets import public_text
from firstseen.runtime import disk

HISTORY = "HISTORY"
_TAIL_BYTES = 1 << 14
T = TypeVar("T")


@dataclass(frozen=True)
class Event:
    """One line of an index's history."""

    time: str
    operation: str
    dataset: str | None
    figures: dict[str, int]


class _Place(msgspec.Struct):
    """What a line has besides its `Event`."""

    index: str


def record(
    root: Path,
    operation: str,
    dataset: str | None = None,
    /,
    **figures: int,
) -> None:
    """Add a line. The operation is already committed, so a failure here is only a warning."""
    event = Event(datetime.now(UTC).isoformat(timespec="seconds"), operation, dataset, figures)
    path = root / HISTORY
    line = json.dumps(vars(event) | {"index": str(root)}).encode()
    try:
        old = path.read_text("latin-1") if path.exists() else ""
        if "://" in old and (clean := public_text(old)) != old:  # Format 2 recorded passwords.
            disk.replace_file(path, clean.encode("latin-1"), path.with_suffix(".new"))
        with disk.Writer(path, create=not path.exists()) as writer:
            # The line break comes first, so that a line torn by a crash spoils only itself.
            writer.write_at(path.stat().st_size, b"\n" + line)
    except OSError as error:
        logging.getLogger("firstseen").warning("could not add to the history: %s", error)


def read(root: Path) -> tuple[Event, ...]:
    """Every whole line, oldest first."""
    return tuple(_lines(root, Event))


def last_place(root: Path) -> Path | None:
    """Where the index was at its last operation, if that is on record."""
    with suppress(OSError), open(root / HISTORY, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        for line in reversed(file.read().splitlines()):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                return Path(msgspec.json.decode(line, type=_Place).index)
    return None


def places(root: Path) -> set[Path]:
    """Everywhere that the index has been."""
    return _places_in(root, (root / HISTORY).stat().st_size if (root / HISTORY).exists() else 0)


@lru_cache(maxsize=1)
def _places_in(root: Path, _size: int) -> set[Path]:
    return set(map(Path, {line.index for line in _lines(root, _Place)}))


def _lines(root: Path, kind: type[T]) -> Iterator[T]:
    with suppress(FileNotFoundError):
        for line in (root / HISTORY).read_bytes().splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield msgspec.json.decode(line, type=kind)
