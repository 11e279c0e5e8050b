"""Ingests that compare whole texts, beside those of the source tree that `--against` names.

Each side is a process that ingests a corpus release by release. It has loaded its kernels before
the clock starts. The sides take turns, and must keep the same documents.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks import corpora
from benchmarks.harness import Bench, require, require_linux
from benchmarks.startup import copied_sources, environment_of
from benchmarks.watch import peak_anonymous_bytes
from firstseen import FirstseenError

_SCRIPT = """
import json, sys, time
from firstseen import Index, Settings
folder, releases = sys.argv[1], json.loads(sys.argv[2])
settings = Settings.preset(whole=True) if hasattr(Settings(), "whole") else Settings()

def ingest(name, releases):
    index = Index.create(f"{folder}/{name}-index", settings)
    for number, files in enumerate(releases):
        index.ingest(files, f"{number:02}", output=f"{folder}/{name}/{number:02}")

ingest("warm-up", [files[:1] for files in releases[:2]])
started, cpu = time.perf_counter(), time.process_time()
ingest("clean", releases)
print(time.perf_counter() - started, time.process_time() - cpu)
"""


def run(bench: Bench) -> None:
    """Measure both sides on each corpus."""
    require_linux("anonymous memory")
    if not bench.against:
        raise FirstseenError("give --against, the `src` folder of another version")
    rows = []
    with bench.scratch() as home:
        trees = copied_sources(bench, home)
        for tree in trees.values():  # This compiles the kernels.
            _measured(bench, tree, [files[:1] for files in corpora.releases_of(bench, "code")[:2]])
        for name in corpora.NAMES:
            releases = corpora.releases_of(bench, name)
            runs = [
                [_measured(bench, tree, releases) for tree in trees.values()]
                for _ in range(bench.repeats(3))
            ]
            (_, kept), (_, also_kept) = runs[0]
            require(kept == also_kept, "both keep the same documents")
            for figure in runs[0][0][0]:
                this, other = (median(run[side][0][figure] for run in runs) for side in (0, 1))
                row = {"Corpus": name, "Kept by both": len(kept), "Figure": figure}
                rows.append(row | {"This": this, "The other": other, "Ratio": this / other})
    bench.report("against", f"Ingests with `whole=True`, beside {bench.against}", rows)


def _measured(
    bench: Bench, tree: Path, releases: corpora.Releases
) -> tuple[dict[str, float], list[str]]:
    """The figures of one run, and the ids that it kept."""
    with bench.scratch() as folder:
        command = [sys.executable, "-c", _SCRIPT, folder, json.dumps(releases, default=str)]
        with subprocess.Popen(command, env=environment_of(tree), stdout=subprocess.PIPE) as child:
            peak = peak_anonymous_bytes(child.pid, lambda: child.poll() is not None)
            require(child.returncode == 0, "the ingests succeed")
            seconds, cpu_seconds = map(float, child.stdout.read().split())
        kept = corpora.read(corpora.outputs_in(folder), ["id"])["id"].to_pylist()
    return {"Seconds": seconds, "CPU seconds": cpu_seconds, "Peak MB": peak / 1e6}, kept
