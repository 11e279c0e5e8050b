"""The log of operations. It is for people: no decision depends on it."""

from __future__ import annotations

import logging
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from firstseen import disk
from firstseen.reports import Event
from firstseen.store.folder import HISTORY


def record(root: Path, operation: str, dataset: str | None = None, **figures: int) -> None:
    """Add a line. The operation is already committed, so a failure here is only a warning."""
    event = Event(datetime.now(UTC).isoformat(timespec="seconds"), operation, dataset, figures)
    path = root / HISTORY
    try:
        with disk.Writer(path, create=not path.exists()) as writer:
            # The line break comes first, so that a line torn by a crash spoils only itself.
            writer.write_at(path.stat().st_size, b"\n" + msgspec.json.encode(event))
    except OSError as error:
        logging.getLogger("firstseen").warning("could not add to the history: %s", error)


def read(root: Path) -> tuple[Event, ...]:
    """Every whole line, oldest first."""
    events = []
    with suppress(FileNotFoundError):
        for line in (root / HISTORY).read_bytes().splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                events.append(msgspec.json.decode(line, type=Event))
    return tuple(events)
