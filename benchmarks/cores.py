"""What limits each command on many cores: its serial share and the GIL's, with a projection.

Each command takes the prose corpus as Parquet. *Serial* is the CPU time outside stages, and that of
stages with a single task, less the jobs that such a task hands to idle threads. The corpus stands
for a large one, so it is cut into small tasks, and the serial time of the same command on 100 rows
is taken off as a fixed cost. `gil` says how the GIL's share is sampled.

The speed-up on 64 cores is a PROJECTION: Amdahl's law, and with the GIL at most 1 / its share. It
assumes enough files, and no limit from storage or memory bandwidth.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pyarrow.parquet as pq

import firstseen
from benchmarks import corpora, gil
from benchmarks.copies import ABSENT_ITEMS
from benchmarks.harness import Bench, Row
from firstseen import Index
from firstseen.runtime.crew import Crew, Job
from firstseen.runtime.threads import ThreadEngine

CORES = 64
#: Takes input files, a number of workers, and an empty folder.
Command = Callable[[list[Path], int, Path], object]


def _ingest(files: list[Path], workers: int, folder: Path) -> None:
    Index(folder / "index").ingest(files, "a", output=folder / "out", workers=workers)


def _ingest_in_order(files: list[Path], workers: int, folder: Path) -> None:
    places = {"output": folder / "out", "removals": folder / "log.parquet"}
    Index(folder / "index").ingest(files, "a", keep_by="id:desc", workers=workers, **places)


def _with_output(function: Callable[..., object], **options: Any) -> Command:
    return lambda files, workers, folder: function(
        files, output=folder / "out", workers=workers, **options
    )


COMMANDS: dict[str, Command] = {
    "`ingest`": _ingest,
    "`ingest --keep-by --removals`": _ingest_in_order,
    "`dedup --method exact`": _with_output(firstseen.dedup, method="exact"),
    "`dedup --method passage`": _with_output(firstseen.dedup, method="passage"),
    "`decontaminate`": _with_output(firstseen.decontaminate, against=ABSENT_ITEMS),
    "`filter`": _with_output(firstseen.filter, block={"id": ["absent"]}),
    "`split`": _with_output(firstseen.split),
}


def run(bench: Bench) -> None:
    """Measure every command on prose."""
    measure(bench, "prose", corpora.files_of(corpora.releases_of(bench, "prose")), list(COMMANDS))


def measure(bench: Bench, corpus: str, files: list[Path], names: Sequence[str]) -> None:
    """Measure the serial shares of some commands, and then the GIL's."""
    with bench.scratch() as inputs:
        tiny = [inputs / "0.parquet", inputs / "1.parquet"]
        for file, path in zip(files, tiny, strict=False):
            pq.write_table(pq.read_table(file)[:50], path)
        rows = [_serial_row(bench, name, tiny, files) for name in names]
    # On one worker, so that the sampler has a CPU of its own.
    works = {name: partial(COMMANDS[name], files, 1) for name in names}
    held = {row["Work"]: row["% held"] / 100 for row in gil.shares(bench, works)}
    for row in rows:
        serial = row["% serial"] / 100
        without_gil = 1 / (serial + (1 - serial) / CORES)
        if share := held.get(row["Command"]):
            row["% under the GIL"] = 100 * share
            row[f"Projected speed-up on {CORES} cores"] = min(without_gil, 1 / share)
        row["Projected, free-threaded"] = without_gil
    bench.report(
        "cores", f"Limits on many cores, for {corpus}. The speed-ups are projections", rows
    )


def _serial_row(bench: Bench, name: str, tiny: list[Path], files: list[Path]) -> Row:
    def measured(inputs: list[Path]) -> tuple[float, Counter[str]]:
        with bench.scratch() as folder:
            return _serial_seconds(partial(COMMANDS[name], inputs, 2, folder))

    def least(inputs: list[Path], rounds: int) -> tuple[float, Counter[str]]:
        return min((measured(inputs) for _ in range(rounds)), key=lambda each: each[1].total())

    fixed = least(tiny, 3)[1]
    with patch("firstseen.pipeline.run._LEAST_WORTHWHILE", 1 << 10):
        total, serial = least(files, bench.repeats(2))
    growing = serial - fixed
    return {
        "Command": name,
        "CPU seconds": total,
        "Serial ms": 1000 * serial.total(),
        "Fixed ms": 1000 * fixed.total(),
        "% serial": 100 * growing.total() / total,
        "Most of it": ", ".join(stage for stage, _ in growing.most_common(2)),
    }


def _serial_seconds(work: Callable[[], object]) -> tuple[float, Counter[str]]:
    """The CPU seconds of some work, and the serial ones by stage."""
    serial, in_stages, in_jobs = Counter[str](), [], []
    run_stage, results = ThreadEngine.run, Crew.results

    def timed_stage(engine: ThreadEngine, stage: str, tasks: Sequence[Any], **options: Any) -> Any:
        in_jobs.clear()
        started = time.process_time()
        outcome = run_stage(engine, stage, tasks, **options)
        in_stages.append(time.process_time() - started)
        if len(tasks) == 1:
            serial[stage] += in_stages[-1] - sum(in_jobs)
        return outcome

    def timed_job(job: Job[Any]) -> Any:
        started = time.thread_time()
        outcome = job.work()
        in_jobs.append(time.thread_time() - started)
        return outcome

    def timed_jobs(jobs: Generator[Job[Any]]) -> Generator[Job[Any]]:
        with closing(jobs):
            yield from (Job(job.size, partial(timed_job, job)) for job in jobs)

    with (
        patch.object(ThreadEngine, "run", timed_stage),
        patch.object(Crew, "results", lambda crew, jobs: results(crew, timed_jobs(jobs))),
    ):
        started = time.process_time()
        work()
        total = time.process_time() - started
    serial["between stages"] = total - sum(in_stages)
    return total, serial
