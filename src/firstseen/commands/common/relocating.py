"""Finding the outputs and sources of datasets, where they were or in folders that a user names."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.sources import FileRecord
from firstseen.errors import InputError
from firstseen.pipeline.output.guard import Guard
from firstseen.pipeline.output.publishing import output_of
from firstseen.runtime.tasks import Engine, Task, advance
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


def with_moved_outputs(engine: Engine, snapshot: Snapshot, folders: Sequence[str]) -> Snapshot:
    """The state in which each output that is gone is recorded where it is found among `folders`."""
    for dataset in snapshot.manifest.datasets if folders else ():
        if dataset.output and output_of(snapshot, dataset).is_gone():
            in_use = {corpus.place_of(d.output) for d in snapshot.manifest.datasets if d.output}
            for place in _places(dataset.output, folders):
                moved = replace(dataset, output=place)
                output = output_of(snapshot, moved)
                is_there = output.is_finished() and output.intact(engine, output.own_files())
                if is_there and corpus.place_of(place) not in in_use:
                    snapshot = snapshot.updated(moved)
                    Guard(index=snapshot, own=moved).check_folder(output, overwrite=False)
                    break
    return snapshot


def find_sources(
    engine: Engine,
    snapshot: Snapshot,
    dataset: Dataset,
    numbers: Sequence[int],
    folders: Sequence[str],
) -> tuple[str, dict[int, Source], list[str]]:
    """The first folder that has these sources unchanged; or else what the best one lacks."""
    assert dataset.source_root
    records, failures = load_sources(snapshot, dataset).files, []
    for place in [dataset.source_root, *_places(dataset.source_root, folders)]:
        tasks = [Task(_confirm, place, records[n], size=records[n].size) for n in numbers]
        found = dict(zip(numbers, engine.run("checksum", tasks, in_bytes=True), strict=True))
        sources = {n: source for n, source in found.items() if isinstance(source, Source)}
        if len(sources) == len(numbers):
            return place, sources, []
        failures.append([problem for problem in found.values() if isinstance(problem, str)])
    return dataset.source_root, {}, min(failures, key=len)


def _places(recorded: str, folders: Sequence[str]) -> list[str]:
    """Each folder may be the new place itself, or its parent."""
    return [*folders, *(corpus.join(folder, posixpath.basename(recorded)) for folder in folders)]


def _confirm(root: str, record: FileRecord) -> Source | str:
    try:
        source = corpus.locate(root, record.path)
        if source.size == record.size and corpus.digest(source.url, advance) == record.digest:
            return source
    except InputError as error:
        return f"{error}; restore it, or name its new folder with --sources"
    return f"{source.url} has changed since it was ingested; restore it, or ingest with --replace"
