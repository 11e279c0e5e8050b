"""Progress on standard error: a live bar on a terminal, plain periodic lines elsewhere."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

PLAIN_INTERVAL_SECONDS = 10.0


@dataclass
class Stage:
    """One list of tasks, and how far it has got. Sizes are input bytes if `in_bytes`."""

    name: str
    total: int
    in_bytes: bool
    done: int = 0
    documents: int = 0
    started: float = field(default_factory=time.monotonic)

    def describe(self) -> str:
        """Share done, documents, speed and time left, as far as they are known."""
        elapsed = max(time.monotonic() - self.started, 1e-9)
        parts = [f"{min(self.done / max(self.total, 1), 1):.0%}"]
        if self.documents:
            parts.append(f"{self.documents:,} documents")
        if self.in_bytes:
            parts.append(f"{self.done / elapsed / 1e6:,.0f} MB/s")
        if self.done:
            left = elapsed * max(self.total - self.done, 0) / self.done
            parts.append(f"{timedelta(seconds=round(left))} left")
        return ", ".join(parts)


#: Called by an engine several times a second, on the thread that waits for the tasks.
Display = Callable[[Stage], None]


@contextmanager
def open_display(shown: bool) -> Iterator[Display]:
    """The display that suits standard error, or one that shows nothing."""
    if not shown:
        yield lambda _: None
    elif sys.stderr.isatty():
        with _live_bar() as display:
            yield display
    else:
        yield _PlainLines()


class _PlainLines:
    def __init__(self) -> None:
        self._due = time.monotonic() + PLAIN_INTERVAL_SECONDS
        self._ended: Stage | None = None

    def __call__(self, stage: Stage) -> None:
        ends_long_stage = stage.in_bytes and stage.documents and stage.done >= stage.total
        if (ends_long_stage and stage is not self._ended) or time.monotonic() >= self._due:
            self._ended = stage if ends_long_stage else None
            self._due = time.monotonic() + PLAIN_INTERVAL_SECONDS
            print(f"{stage.name}: {stage.describe()}", file=sys.stderr, flush=True)


@contextmanager
def _live_bar() -> Iterator[Display]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description:<12}"), BarColumn(24), TextColumn("{task.fields[text]}")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        line = bar.add_task("starting", total=None, text="")
        yield lambda stage: bar.update(
            line,
            description=stage.name,
            total=max(stage.total, 1),
            completed=stage.done,
            text=stage.describe(),
        )
