"""Ray beside the local engine, the driver's memory, and a projection from measured rates.

python benchmarks/cluster.py CORPORA_DIR
"""

from __future__ import annotations

import argparse
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen import Index, Settings
from firstseen.runtime.budget import usable_cpus

LOOPBACK_ONLY = Path(__file__).resolve().parents[1] / "tools" / "loopback-only"
RELEASES, NODES = 100, 8
DOCUMENTS_PER_FILE = 100_000


class Rates(NamedTuple):
    """Costs for one document."""

    ingest_seconds: float
    stream_seconds: float
    input_bytes: float
    written_bytes: float
    index_bytes: float
    segment_bytes: float


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def ingest_all(releases: list[Path], work: Path, ray: str | None, workers: int) -> float:
    """The seconds that it takes to clean releases into a new index."""
    shutil.rmtree(work, ignore_errors=True)
    index, started = Index.create(work / "index", Settings()), time.perf_counter()
    for release in releases:
        index.ingest(release, release.name, output=work / release.name, ray=ray, workers=workers)
    return time.perf_counter() - started


def run_command(release: Path, work: Path, *options: str) -> tuple[float, int]:
    """The seconds and peak anonymous bytes of one `firstseen ingest` process."""
    shutil.rmtree(work, ignore_errors=True)
    places = ["--index", str(work / "index"), "--output", str(work / "output"), "--dataset", "a"]
    command = [sys.executable, "-m", "firstseen", "ingest", str(release), *places, *options]
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s+(\d+)", status):
                peak = max(peak, int(found[1]) << 10)
            time.sleep(0.02)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - started, peak


def write_short_texts(folder: Path, documents: int) -> Path:
    """Texts of eight random words, about a fifth of them copies."""
    folder.mkdir()
    chance = np.random.default_rng(0)
    for first in range(0, documents, DOCUMENTS_PER_FILE):
        seeds = chance.integers(0, 2 * documents, min(DOCUMENTS_PER_FILE, documents - first))
        words = [pa.array(seeds * (2 * n + 1)).cast(pa.string()) for n in range(8)]
        texts = pc.binary_join_element_wise(*words, " ")
        pq.write_table(pa.table({"text": texts}), folder / f"{first:09}.parquet")
    return folder


def joined(releases: list[Path], folder: Path) -> Path:
    """All these releases as one."""
    for release in releases:
        shutil.copytree(release, folder / release.parent.name / release.name)
    return folder


def compare(loads: dict[str, list[Path]], work: Path, address: str, rounds: int) -> None:
    print(f"| Ingest, median of {rounds} | Local | Ray | Ratio |\n|---|---|---|---|")

    def row(name: str, pairs: list[list[float]]) -> None:
        local, ray = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {local:.2f} s | {ray:.2f} s | {ray / local:.2f} |", flush=True)

    for name, releases in loads.items():
        pairs = [
            [ingest_all(releases, work, ray, usable_cpus()) for ray in (None, "auto")]
            for _ in range(1 + rounds)
        ]
        row(f"{name}, connection kept", pairs[1:])  # The first round starts the workers.
    release, engines = loads["prose"][0], [(), ("--ray", address)]
    pairs = [[run_command(release, work, *on)[0] for on in engines] for _ in range(rounds)]
    row("one prose release, as a new command", pairs)


def measure_rates(releases: list[Path], work: Path, release_documents: int) -> Rates:
    """One worker's rates: for real text, and for the index stage over a long stream of keys."""

    def written() -> int:
        return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])

    documents = sum(pq.read_metadata(p).num_rows for r in releases for p in r.glob("*.parquet"))
    before = written()
    seconds = statistics.median(ingest_all(releases, work, None, 1) for _ in range(3))
    sizes = sum(map(size_of, releases)), (written() - before) / 3, size_of(work / "index")

    index = Index.create(work / "keys", Settings.for_keys(bands=18))  # As the default preset has.
    chance, stream_seconds = np.random.default_rng(0), 0.0
    for release in range(RELEASES):
        keys = chance.integers(0, 1 << 64, (release_documents, 18), np.uint64)
        started = time.perf_counter()
        index.ingest_keys(keys, str(release), workers=1)
        stream_seconds += time.perf_counter() - started
    streamed = RELEASES * release_documents
    input_bytes, written_bytes, index_bytes = (size / documents for size in sizes)
    segment_bytes = size_of(work / "keys") / streamed
    per_document = seconds / documents, stream_seconds / streamed
    return Rates(*per_document, input_bytes, written_bytes, index_bytes, segment_bytes)


def project(rates: Rates, cores: int, storage_gb_per_second: float) -> None:
    """Inputs are read three times, and what is written is read once more."""
    print("\n| Measured, per document | |\n|---|---|")
    for name, value in rates._asdict().items():
        print(f"| `{name}` | {value:.3g} |")
    passes = RELEASES / 2 + 2 * math.floor(math.log(RELEASES, Settings().fanout))
    traffic = 3 * rates.input_bytes + 2 * rates.written_bytes + passes * rates.segment_bytes
    print(
        f"\nProjection for {RELEASES} releases, assuming {NODES} nodes of {cores} cores and "
        f"storage that moves {storage_gb_per_second:g} GB/s:\n\n"
        "| Documents | Input | Index | CPU time | Storage time | Limited by |\n"
        "|---|---|---|---|---|---|"
    )
    for documents in (2.5e9, 30e9):
        cpu = documents * (rates.ingest_seconds + rates.stream_seconds) / (NODES * cores) / 3600
        storage = documents * traffic / (storage_gb_per_second * 1e9) / 3600
        print(
            f"| {documents / 1e9:g} billion | {documents * rates.input_bytes / 1e12:.1f} TB "
            f"| {documents * rates.index_bytes / 1e12:.2f} TB | {cpu:.1f} h | {storage:.1f} h "
            f"| {'CPU' if cpu > storage else 'storage bandwidth'} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="holds prose/release-NN and code/release-NN")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it works")
    parser.add_argument("--cores", type=int, default=32, help="projection: cores of each node")
    parser.add_argument("--storage", type=float, default=10, help="projection: total GB/s")
    parser.add_argument("--isolated-from", help=argparse.SUPPRESS)
    options, network = parser.parse_args(), os.readlink("/proc/self/ns/net")
    if options.isolated_from in (None, network):
        again = [sys.executable, *sys.argv, "--isolated-from", network]
        os.execv(LOOPBACK_ONLY, [str(LOOPBACK_ONLY), *again])

    loads = {name: sorted(options.corpora.glob(f"{name}/release-*")) for name in ("prose", "code")}
    if not all(loads.values()):
        parser.error(f"{options.corpora} lacks the corpora; run: python -m benchmarks corpora")
    small, rounds = (10_000, 1) if options.quick else (1_000_000, 5)

    with tempfile.TemporaryDirectory(prefix="fs", ignore_cleanup_errors=True) as name:
        os.environ |= {"HOME": name, "RAY_TMPDIR": name}
        import ray

        folder, work = Path(name), Path(name) / "work"
        made = {n: write_short_texts(folder / str(n), n) for n in (small, 10 * small)}
        loads[f"{small:,} short texts"] = [made[small]]
        loads["prose and code as one release"] = [
            joined(loads["prose"] + loads["code"], folder / "all")
        ]
        ray.init("local", num_cpus=usable_cpus(), include_dashboard=False, log_to_driver=False)
        try:
            address = ray.get_runtime_context().gcs_address
            compare(loads, work, address, rounds)
            print("\n| Documents | Driver's peak anonymous memory |\n|---|---|")
            for documents, release in made.items():
                _, peak = run_command(release, work, "--ray", address)
                print(f"| {documents:,} | {peak / 1e6:.0f} MB |", flush=True)
        finally:
            ray.shutdown()
        project(measure_rates(loads["prose"], work, small // 5), options.cores, options.storage)


if __name__ == "__main__":
    main()
