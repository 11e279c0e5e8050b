"""What `cores` measures, for ingests of large shards. There, the cost of each file counts less."""

from __future__ import annotations

from benchmarks import cores, corpora
from benchmarks.harness import Bench
from benchmarks.ingest import SHARDS, as_large_files


def run(bench: Bench) -> None:
    """Measure both kinds of ingest."""
    with bench.scratch() as folder:
        files = as_large_files(corpora.releases_of(bench, "prose"), folder, bench.size(4, 2))
        cores.measure(bench, SHARDS, files, [name for name in cores.COMMANDS if "ingest" in name])
