"""How long a first `dedup` takes, which must compile its kernels, and how long later ones take.

Each is a whole process. With `--against`, another source tree takes turns with this one. Both use
this environment's libraries, and have their bytecode compiled first, as after an install.
"""

from __future__ import annotations

import compileall
import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from statistics import median

import firstseen
from benchmarks import corpora
from benchmarks.harness import COMMAND, Bench, Row, require, timed

DOCUMENT = {"id": "only", "text": "A single short document, with enough words for a few shingles."}


def run(bench: Bench) -> None:
    """Time first runs and later runs on two inputs."""
    with bench.scratch() as home:
        trees = copied_sources(bench, home)
        (home / "one.jsonl").write_text(json.dumps(DOCUMENT) + "\n")
        inputs = {"one document": home / "one.jsonl"}
        inputs["a file of prose"] = corpora.releases_of(bench, "prose")[0][0]
        rows = [row for entry in inputs.items() for row in _rows(bench, trees, *entry)]
    bench.report("startup", "`dedup` as a whole process", rows)


def _rows(bench: Bench, trees: dict[str, Path], name: str, file: Path) -> list[Row]:
    first: dict[str, list[float]] = {side: [] for side in trees}
    for _ in range(bench.repeats(3)):
        for side, tree in trees.items():
            shutil.rmtree(tree / "kernels", ignore_errors=True)
            with bench.scratch() as folder:
                first[side].append(timed(_dedup, tree, file, folder)[0])
    later = bench.race({side: partial(_dedup, tree, file) for side, tree in trees.items()})
    seconds = {
        "first": {side: median(times) for side, times in first.items()},
        "later": {side: timing.seconds for side, timing in later.items()},
    }
    return [
        {"Input": name, "Run": run, "Seconds": times["this"]}
        | (
            {"The other's": times["other"], "Ratio": times["this"] / times["other"]}
            if bench.against
            else {}
        )
        for run, times in seconds.items()
    ]


def copied_sources(bench: Bench, home: Path) -> dict[str, Path]:
    """Folders with the `src` of `this` source tree, and of any `other`."""
    packages = {"this": Path(firstseen.__file__).parent}
    packages |= {"other": bench.against / "firstseen"} if bench.against else {}
    for side, package in packages.items():
        no_caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, home / side / "src/firstseen", ignore=no_caches)
    compileall.compile_dir(home, quiet=1)
    return {side: home / side for side in packages}


def environment_of(tree: Path) -> dict[str, str]:
    """That of a process which runs a copied source tree, with its own kernels."""
    return os.environ | {"PYTHONPATH": str(tree / "src"), "NUMBA_CACHE_DIR": str(tree / "kernels")}


def _dedup(tree: Path, file: Path, folder: Path) -> None:
    command = [*COMMAND, "dedup", str(file), "--output", str(folder / "out")]
    subprocess.run(command, env=environment_of(tree), check=True, capture_output=True)
    require((folder / "out" / file.name).exists(), "there is an output")
