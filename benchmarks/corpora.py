"""Two corpora of real text that arrive as overlapping releases. `packages` credits the sources.

They are kept as DATA/corpora/NAME/release-NN/part-NN.parquet, with columns id, text and source.
"prose" needs Debian 12 with fresh package lists (`apt-get update`); "code" needs only pip.
"""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import Bench, log
from benchmarks.packages import CORPORA, Doc
from firstseen import Index, Settings
from firstseen.runtime.resources import Resources

NAMES = ("prose", "code")
FILES_PER_RELEASE = 4
ROWS_PER_GROUP = 1000

#: The files of each release.
Releases = list[list[Path]]


def run(bench: Bench) -> None:
    """Build what is missing, and describe it."""
    rows = []
    for name in NAMES:
        releases = releases_of(bench, name)
        texts = read(files_of(releases))["text"]
        rows.append(
            {
                "Corpus": name,
                "Releases": len(releases),
                "Documents": len(texts),
                "Distinct texts": pc.count_distinct(texts).as_py(),
                "MB of text": megabytes(texts),
            }
        )
    bench.report("corpora", "The corpora", rows)


def releases_of(bench: Bench, name: str) -> Releases:
    """A corpus, built if need be. A quick run gets one file each of two releases."""
    folders = [bench.data / "corpora" / name / f"release-{n:02}" for n in range(len(CORPORA[name]))]
    cache = bench.data / "corpora" / ".cache"
    for folder, packages in zip(folders, CORPORA[name], strict=True):
        if not folder.exists():
            log(f"building {folder}")
            docs = [doc for package in packages for doc in package.docs(cache) if doc.text.strip()]
            _write_release(docs, folder)
    releases = [sorted(folder.glob("*.parquet")) for folder in folders]
    return bench.size(releases, [files[:1] for files in releases[:2]])


def files_of(releases: Releases) -> list[Path]:
    """Every file, in the order of ingestion."""
    return [file for files in releases for file in files]


def read(files: Iterable[Path], columns: Sequence[str] = ("id", "text")) -> pa.Table:
    """Some columns of Parquet files, as one table."""
    return pa.concat_tables(pq.ParquetFile(file).read(list(columns)) for file in files)


def megabytes(texts: pa.Array | pa.ChunkedArray) -> float:
    """The size of texts as UTF-8."""
    return pc.sum(pc.binary_length(texts)).as_py() / 1e6


def ingest_all(
    releases: Releases, settings: Settings, folder: Path, **resources: Unpack[Resources]
) -> Index:
    """Clean each release in turn, with a new index and the outputs in an empty folder."""
    index = Index.create(folder / "index", settings)
    for number, files in enumerate(releases):
        index.ingest(files, f"{number:02}", output=folder / "clean" / f"{number:02}", **resources)
    return index


def outputs_in(folder: Path) -> list[Path]:
    """The Parquet files that `ingest_all` wrote, in the order of their inputs."""
    return sorted(folder.glob("clean/*/*.parquet"))


def _write_release(docs: Sequence[Doc], folder: Path) -> None:
    """Write all files or none, in a fixed pseudo-random order, so that each is a fair sample."""
    shuffled = sorted(docs, key=lambda doc: hashlib.sha256(doc.id.encode()).digest())
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staging = Path(scratch, folder.name)
        staging.mkdir()
        for part in range(FILES_PER_RELEASE):
            rows = [doc._asdict() for doc in shuffled[part::FILES_PER_RELEASE]]
            groups = max(1, len(rows) // ROWS_PER_GROUP)
            pq.write_table(
                pa.Table.from_pylist(rows),
                staging / f"part-{part:02}.parquet",
                compression="zstd",
                row_group_size=-(-len(rows) // groups),
            )
        staging.rename(folder)
