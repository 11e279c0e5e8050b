"""The whole job beside other tools: near copies removed from the same files, as whole commands.

Each reads the prose corpus as Parquet and writes the kept rows, with word 5-grams and 16 bands of
8 slots, on all cores. `peer_jobs` has the peers' scripts. Neither peer verifies a candidate, so
each removes more. The peers run once, as they take minutes.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import COMMAND, Bench, timed


def run(bench: Bench) -> None:
    """Time each command."""
    files = [str(file) for file in corpora.files_of(corpora.releases_of(bench, "prose"))]
    peer = sys.executable, "-m", "benchmarks.peer_jobs"
    results = {
        "`firstseen dedup`": _timed(
            bench, [*COMMAND, "dedup", *files, "--output"], bench.repeats(5)
        ),
        "rensa, fed from Python": _timed(bench, [*peer, "rensa", *files], 1),
        "datatrove's MinHash pipeline": _timed(bench, [*peer, "datatrove", *files], 1),
    }
    ours = results["`firstseen dedup`"][0]
    rows = [
        {
            "Command": name,
            "Kept": kept,
            "Seconds": seconds,
            "Times firstseen's time": seconds / ours,
        }
        for name, (seconds, kept) in results.items()
    ]
    bench.report("peers", "Whole commands on prose", rows)


def _timed(bench: Bench, command: list[str], rounds: int) -> tuple[float, int]:
    """The command's last argument is its output folder."""
    times = []
    for _ in range(rounds):
        with bench.scratch() as folder:
            output = folder / "out"
            arguments = {"check": True, "capture_output": True, "cwd": Path(__file__).parents[1]}
            times.append(timed(subprocess.run, [*command, output], **arguments)[0])
            kept = sum(pq.read_metadata(file).num_rows for file in output.rglob("*.parquet"))
    return median(times), kept
