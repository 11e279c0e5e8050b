"""Bytes of index per document, from the sizes of the files that the manifest names.

"State" is all but the documents' ids and the record of removals, which depend on the data.
"""

from __future__ import annotations

from benchmarks import corpora, stream
from benchmarks.harness import Bench, Row
from firstseen import Index, Settings
from firstseen.store.folder import read_manifest
from firstseen.store.snapshot import Snapshot


def run(bench: Bench) -> None:
    """Measure bare keys and the default preset."""
    rows = []
    # A segment just past a power of two spends the most on its bit vector.
    for each in bench.size((250_000, 2**18 + 1), (10_000, 2**13 + 1)):
        with bench.scratch() as folder:
            index = stream.indexed(folder / "index", 6 * each, 6, bands=16)
            rows.append(_measured(f"16 bands of keys, releases of {each:,}", index))
    for name in corpora.NAMES:
        with bench.scratch() as folder:
            index = corpora.ingest_all(corpora.releases_of(bench, name), Settings(), folder)
            rows.append(_measured(f"`default` preset, {name}", index))
    bench.report("state", "Bytes per document", rows)


def _measured(label: str, index: Index) -> Row:
    manifest = read_manifest(index.path)
    snapshot, datasets = Snapshot(index.path, manifest), manifest.datasets
    documents = sum(dataset.counts.documents for dataset in datasets)
    units = [snapshot.map(dataset.units_file) for dataset in datasets if dataset.units_file]
    ids = sum(
        file[name].nbytes for file in units for name in ("id_starts", "id_bytes") if name in file
    )
    removals = sum(file.size for file in {dataset.removals_file for dataset in datasets} if file)
    sizes = {
        "Postings": sum(segment.file.size for segment in manifest.segments),
        "State": manifest.size - ids - removals,
        "Ids": ids,
        "Removals": removals,
        "All": manifest.size,
    }
    each = {heading: size / documents for heading, size in sizes.items()}
    return {"Index": label, "Documents": documents, **each}
