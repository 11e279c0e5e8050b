"""What all benchmarks share: sizes, scratch folders, side-by-side timing and tables."""

from __future__ import annotations

import json
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

from firstseen import FirstseenError, __version__
from firstseen.runtime.budget import usable_cpus

T = TypeVar("T")
#: One line of a table, by column heading.
Row = dict[str, Any]
#: Work to be timed. It is given an empty folder, which is deleted after the clock has stopped.
Contender = Callable[[Path], Any]

COMMAND = (sys.executable, "-m", "firstseen")


class Timing(NamedTuple):
    """A contender's median times, and what its last run returned."""

    seconds: float
    cpu_seconds: float
    result: Any


@dataclass
class Bench:
    """One run of one benchmark, with the options of the command line."""

    name: str
    data: Path
    quick: bool = False
    rounds: int | None = None
    documents: int | None = None
    releases: int | None = None
    bands: int | None = None
    evals: Path | None = None
    against: Path | None = None
    _tables: dict[str, dict[str, Any]] = field(default_factory=dict)

    def size(self, full: T, quick: T) -> T:
        """The one of two values that suits this run."""
        return quick if self.quick else full

    def repeats(self, usual: int) -> int:
        """How many timed runs go into a median."""
        return self.rounds or self.size(usual, 1)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the disk of the data, for as long as the block lasts."""
        self.data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.data) as folder:
            yield Path(folder)

    def race(self, contenders: Mapping[str, Contender], rounds: int = 5) -> dict[str, Timing]:
        """Run the contenders in turn, round after round. A first, extra round only warms up."""
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
        results = {}
        for _ in range(1 + self.repeats(rounds)):
            for name, contender in contenders.items():
                with self.scratch() as folder:
                    cpu = time.process_time()
                    seconds, results[name] = timed(contender, folder)
                    times[name].append((seconds, time.process_time() - cpu))
        return {
            name: Timing(*map(median, zip(*runs[1:], strict=True)), results[name])
            for name, runs in times.items()
        }

    def report(self, key: str, title: str, rows: Sequence[Row]) -> None:
        """Print a table as Markdown, and save it."""
        self.save(key, title, rows)
        print(f"{title}\n\n{markdown(rows)}\n", flush=True)

    def save(self, key: str, title: str, rows: Sequence[Row], name: str | None = None) -> None:
        """Write this run's tables so far, with this one in place of any under the same key."""
        path = self.results_path(name or self.name)
        tables = self._tables.setdefault(path.name, {})
        tables[key] = {"title": title, "rows": list(rows)}
        command = " ".join(["python -m benchmarks", *sys.argv[1:]])
        record = {"command": command, "hardware": hardware(), "tables": tables}
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(record, indent=1) + "\n")
        draft.replace(path)

    def results_path(self, name: str) -> Path:
        """Where figures are saved. Those of quick runs never replace those of full ones."""
        return self.data / "results" / self.size("", "quick") / f"{name}.json"


def timed(function: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def require(holds: object, claim: str) -> None:
    """Stop unless a claim about results holds: the speed of a wrong answer means nothing."""
    if not holds:
        raise AssertionError(f"it is not true that {claim}")


def require_linux(what: str) -> None:
    """Refuse a measurement that reads /proc."""
    if sys.platform != "linux":
        raise FirstseenError(f"measuring {what} needs Linux; name the other benchmarks")


def sync(path: Path) -> None:
    """Wait until a file's bytes or a folder's entries are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def log(text: str) -> None:
    """Report progress, apart from the tables."""
    print(text, file=sys.stderr, flush=True)


def hardware() -> str:
    """The machine and the versions, in a line."""
    about = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{usable_cpus()} CPUs ({model[1] if model else platform.machine()}), "
        f"{memory_bytes / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, firstseen {__version__}"
    )


def markdown(rows: Sequence[Row]) -> str:
    """A table with numbers to the right. A row may leave columns out."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    rules = [
        "--:" if any(isinstance(row.get(heading), int | float) for row in rows) else "---"
        for heading in headings
    ]
    lines = [headings, rules, *([_cell(row.get(heading)) for heading in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
    if isinstance(value, int | float):
        return f"{value:,.0f}"
    return "" if value is None else str(value)
