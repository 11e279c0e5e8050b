"""Decontamination's time and memory: beside another release, and on awkward benchmarks.

OTHER_SOURCE may name the `src` folder of another release, which is then timed too.
"""

from __future__ import annotations

import json
import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import corpora
from benchmarks.harness import COMMAND, Bench, Row, log, require, require_linux
from benchmarks.memory import measured
from firstseen import decontaminate

_TIMED = ("gsm8k", "humaneval", "mmlu")


def run(bench: Bench) -> None:
    """Measure the awkward cases, and with `--evals` whole commands."""
    with bench.scratch() as folder:
        shared_context(bench, folder)
        columns(bench, folder)
    if bench.evals is None:
        log("whole commands are left out: they need --evals DIR")
    else:
        commands(bench, [bench.evals / f"{name}.jsonl.gz" for name in _TIMED])


def commands(bench: Bench, paths: list[Path]) -> None:
    """Time whole commands with an output, on one text column."""
    against = [word for path in paths for word in ("--against", path)]
    releases = {"This release": os.environ.copy()}
    if other := os.environ.get("OTHER_SOURCE"):
        kernels = str(bench.data / "other-kernels")
        releases["The other"] = os.environ | {"PYTHONPATH": other, "NUMBA_CACHE_DIR": kernels}

    def command(inputs: list[Path], environment: Any, folder: Path) -> None:
        options = "--text-column", "text", "--quiet", "--output", folder
        words = *COMMAND, "decontaminate", *inputs, *against, *options
        subprocess.run(words, check=True, env=environment)

    rows = []
    for name in corpora.NAMES:
        inputs = corpora.files_of(corpora.releases_of(bench, name))
        timings = bench.race(
            {k: partial(command, inputs, v) for k, v in releases.items()}, rounds=3
        )
        rows.append({"Corpus": name} | {f"{k}, s": each.seconds for k, each in timings.items()})
    bench.report("commands", f"Whole commands, against {', '.join(_TIMED)}", rows)


def shared_context(bench: Bench, folder: Path) -> None:
    """Every document holds a context that 200 items share, and each such pair is written."""
    require_linux("memory")
    count, context = bench.size(25_000, 500), _words("context", 25)
    quiz = _saved(folder / "quiz.jsonl", [{"context": context}] * 200)
    pages = _saved(folder / "pages.jsonl", [{"text": f"{n} {context}"} for n in range(count)])
    places = "--output", folder / "out", "--matches", folder / "matches.parquet"
    decontaminate({"text": [context]}, quiz)  # Compiling is not what is measured.
    seconds, peak = measured("decontaminate", pages, "--against", quiz, "--memory=128MiB", *places)
    row = {"Matches": 200 * count, "Seconds": seconds, "Peak, MiB": peak / 2**20}
    bench.report("shared_context", "One context in 200 items, with a budget of 128 MiB", [row])


def columns(bench: Bench, folder: Path) -> None:
    """Load the same strings from a benchmark with 10 columns, and from one with 100."""
    texts, rows = [_words(n, 15) for n in range(bench.size(100_000, 2000))], list[Row]()
    for count in 10, 100:
        starts = range(0, len(texts), count)
        items = [{f"c{n}": texts[start + n] for n in range(count)} for start in starts]
        path, page = _saved(folder / f"{count}.jsonl", items), pa.table({"text": texts[-1:]})
        (timing,) = bench.race(
            {"": lambda _, p=path, t=page: decontaminate(t, p)}, rounds=3
        ).values()
        require(timing.result.removed == 1, "the last column is looked for")
        rows.append({"Columns": count, "Items": len(items), "CPU seconds": timing.cpu_seconds})
    bench.report("columns", f"Loading {len(texts):,} strings", rows)


def _words(seed: object, count: int) -> str:
    return " ".join(f"w{seed}x{number}" for number in range(count))


def _saved(path: Path, rows: list[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
