"""One operation's engine and scratch folder, and how its work is cut into tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from firstseen.corpus import Copies, Shelf
from firstseen.corpus.remote.secrets import Keyring, keyring
from firstseen.runtime.arrayfile import Mapped, checksum_from
from firstseen.runtime.budget import LEAST_TASK_BYTES
from firstseen.runtime.jit.kernels import wait_for_pools
from firstseen.runtime.resources import Resources, open_engine
from firstseen.runtime.tasks import Engine, R, Task
from firstseen.runtime.workspace import Room
from firstseen.store.folder import LockedIndex
from firstseen.store.manifest import File
from firstseen.store.segment import KeySpan
from firstseen.store.snapshot import seal

#: The most that a task's working arrays take for each unit or posting.
_BYTES_PER_ITEM = 96
#: Below this many items, a task costs more to start than to do.
_LEAST_WORTHWHILE = 1 << 17
#: Past this many, a task gains nothing from its size, and holds up the end of its stage.
_MOST_WORTHWHILE = 1 << 21
#: Paging in a history of this many postings is work for a task, however few keys are looked up.
_HISTORY_PER_TASK = 1 << 24


def _get_ready(secrets: Keyring, load_kernels: Callable[[], None]) -> None:
    secrets.install()
    load_kernels()
    wait_for_pools()


def _digest(path: Path, piece: range) -> bytes:
    return Mapped(path).digest(piece)


class Run:
    """How tasks are cut changes no result."""

    def __init__(self, engine: Engine, root: Path, scratch: Path, is_limited: bool = False) -> None:
        self.engine = engine
        #: The memory budget, if the user has set one.
        self.limit_bytes = engine.workers * engine.task_bytes if is_limited else None
        self.root = root
        self.scratch = scratch
        # Tasks gain little from more than the least that they need. The rest holds decoded rows.
        task_bytes = min(engine.task_bytes, max(LEAST_TASK_BYTES, engine.task_bytes // 4))
        self.room = Room(scratch, task_bytes)
        self.shelf = Shelf(engine.workers * (engine.task_bytes - task_bytes))
        self.copies = Copies(scratch)
        self._numbers = count()

    def prepare(self, load_kernels: Callable[[], None] = lambda: None) -> None:
        """Have every worker see the scratch folder, know the URLs' secrets, and load kernels."""
        self.engine.prepare(self.scratch, partial(_get_ready, keyring, load_kernels))

    def new_path(self, kind: str) -> Path:
        """An unused name in the scratch folder."""
        return self.scratch / f"{kind}-{next(self._numbers)}"

    def one(self, stage: str, function: Callable[..., R], *arguments: Any) -> R:
        """Run a single task, so that a cluster's driver never touches per-document arrays."""
        return self.engine.run(stage, [Task(function, *arguments)])[0]

    def chunks(self, items: int) -> list[range]:
        """Cut units or rows into chunks, one at least. All but the last have one power of two."""
        step = 1 << self._items_per_task(items).bit_length() - 1
        return [range(start, min(start + step, items)) for start in range(0, max(items, 1), step)]

    def each(
        self, stage: str, chunks: Sequence[range], function: Callable[..., R], *arguments: Any
    ) -> list[R]:
        """Run a task for each chunk, which is the function's last argument."""
        tasks = [Task(function, *arguments, chunk, size=len(chunk)) for chunk in chunks]
        return self.engine.run(stage, tasks)

    def seal(self, path: Path) -> File:
        """Like `store.snapshot.seal`, with a task for each piece of a large file."""
        if len(pieces := Mapped(path).pieces()) == 1:
            return seal(self.root, path)
        return seal(self.root, path, checksum_from(self.each("seal", pieces, _digest, path)))

    def spans(self, units: int, bands: int, most_bits: int = 32) -> list[tuple[int, KeySpan]]:
        """Cut the postings of `units` by band, and then by key span."""
        parts = -(-units // self._items_per_task(units * bands))
        bits = min(max(parts - 1, 0).bit_length(), most_bits)
        return [(band, KeySpan(part, bits)) for band in range(bands) for part in range(1 << bits)]

    def span_groups(self, units: int, bands: int, history: int) -> list[list[tuple[int, KeySpan]]]:
        """The same spans, several to a task where they and the `history` in units are small."""
        spans = self.spans(units, bands)
        for_units = -(-units * bands // self._items_per_task(units * bands))
        for_history = min(history * bands // _HISTORY_PER_TASK, self.engine.workers)
        tasks = min(max(for_units, for_history, 1), len(spans))
        return [spans[first::tasks] for first in range(tasks)]

    def _items_per_task(self, items: int) -> int:
        even_share = max(items // (2 * self.engine.workers), _LEAST_WORTHWHILE)
        return min(even_share, _MOST_WORTHWHILE, self.room.task_bytes // _BYTES_PER_ITEM)


@contextmanager
def open_run(locked: LockedIndex, resources: Resources, dry_run: bool = False) -> Iterator[Run]:
    """A run that works in an index's scratch folder."""
    with open_engine(resources) as engine, locked.working(dry_run=dry_run):
        yield Run(engine, locked.root, locked.attempt, resources.get("memory") is not None)
