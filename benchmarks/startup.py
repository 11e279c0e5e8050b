"""How long a `dedup` of one document takes, beside the same command of an older commit.

- The older source comes from `git archive`, so this needs a clone. Both use this environment's
  libraries, and have their bytecode compiled first, as after an install.
- A first run has an empty folder for its kernels. Later runs have the one that it filled.
"""

from __future__ import annotations

import compileall
import io
import json
import os
import shutil
import subprocess
import tarfile
from functools import partial
from pathlib import Path
from statistics import median

import firstseen
from benchmarks.harness import COMMAND, Bench, require, timed
from firstseen import FirstseenError

#: The commit of version 0.1.0. STARTUP_AGAINST names another.
RELEASED = "b428508"
DOCUMENT = {"id": "only", "text": "A single short document, with enough words for a few shingles."}


def run(bench: Bench) -> None:
    """Time first runs and later runs of both sources."""
    commit = os.environ.get("STARTUP_AGAINST", RELEASED)
    with bench.scratch() as home:
        (home / "one.jsonl").write_text(json.dumps(DOCUMENT) + "\n")
        unpack(commit, home / "older")
        shutil.copytree(
            Path(firstseen.__file__).parent,
            home / "now/src/firstseen",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        compileall.compile_dir(home, quiet=1)
        trees = {name: home / name for name in ("older", "now")}
        first: dict[str, list[float]] = {name: [] for name in trees}
        for _ in range(bench.repeats(3)):
            for name, tree in trees.items():
                shutil.rmtree(tree / "kernels", ignore_errors=True)
                with bench.scratch() as folder:
                    first[name].append(timed(_dedup, tree, folder)[0])
        later = bench.race({name: partial(_dedup, tree) for name, tree in trees.items()}, 9)
    seconds = {
        "The first after installing": (median(first["older"]), median(first["now"])),
        "Any later one": (later["older"].seconds, later["now"].seconds),
    }
    rows = [
        {"Run": name, f"Seconds at {commit}": older, "Seconds now": now, "Ratio": now / older}
        for name, (older, now) in seconds.items()
    ]
    bench.report("startup", "`dedup` of one document, as a whole process", rows)


def unpack(commit: str, folder: Path) -> None:
    """Put a commit's `src` in a folder."""
    command = ["git", "-C", str(Path(__file__).parents[1]), "archive", commit, "src"]
    archived = subprocess.run(command, capture_output=True)
    if archived.returncode:
        raise FirstseenError(f"git cannot give commit {commit}: {archived.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(folder, filter="data")


def _dedup(tree: Path, folder: Path) -> None:
    own = {"PYTHONPATH": str(tree / "src"), "NUMBA_CACHE_DIR": str(tree / "kernels")}
    command = [*COMMAND, "dedup", str(tree.with_name("one.jsonl")), "--output", str(folder / "out")]
    subprocess.run(command, env=os.environ | own, check=True, capture_output=True)
    require(json.loads((folder / "out/one.jsonl").read_text()) == DOCUMENT, "the document stays")
