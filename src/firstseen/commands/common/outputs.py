"""The outputs and logs of an index's datasets, and finding those and their sources after a move."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.locations import entry_at
from firstseen.corpus.sources import FileRecord
from firstseen.errors import InputError, OutputError
from firstseen.pipeline.output import old_records, saving
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import Output
from firstseen.pipeline.output.record import Owner, Record
from firstseen.pipeline.output.saving import Save, SideFile
from firstseen.runtime.tasks import Engine, Task, advance
from firstseen.store import history
from firstseen.store.datasets import removal_log
from firstseen.store.manifest import Dataset, Manifest
from firstseen.store.moving import followed, is_copy
from firstseen.store.snapshot import Snapshot


def reader_of(root: Path, tag: str) -> Owner:
    """The owner of a dataset's dry runs and annotated files, which leave the index as it is."""
    return Owner.in_cache(os.path.realpath(root), tag)


def output_of(snapshot: Snapshot, dataset: Dataset) -> Output:
    """A dataset's recorded output folder."""
    assert dataset.output
    owner = Owner(snapshot.root, dataset.tag)
    record = owner.record_of(dataset.output) or old_records.of_dataset(snapshot, dataset)
    return Output(owner, dataset.output, record)


def outputs_under(snapshot: Snapshot, tag: str) -> list[Output]:
    """Every folder that holds a dataset's text, without the files in others' output folders."""
    dataset = snapshot.manifest.find(tag)
    outputs = [output_of(snapshot, dataset)] if dataset and dataset.output else []
    # The dataset's own comes first, so that its record is known by one comparison.
    in_use = [*(output.url for output in outputs), *Guard(index=snapshot).outputs()]
    for owner, record in _records_under(snapshot.root, tag):
        if not owner.has_lost(record) and not any(lies_in(record.url, url) for url in in_use):
            if inner := [url for url in in_use if lies_in(url, record.url)]:
                files = (f for f in record.files if not _lies_in_any(record, f.path, inner))
                record = replace(record, files=tuple(files), pending=())
            outputs.append(Output(owner, record.url, record))
    return outputs


def _records_under(root: Path, tag: str) -> list[tuple[Owner, Record]]:
    """The records of a tag's folders: the index's, and its readers' wherever it has been."""
    found = [(Owner(root, tag), record) for record in Owner(root, tag).records()]
    for old_root in {root, *history.places(root)}:
        if not is_copy(old_root, root):
            reader = reader_of(old_root, tag)
            found += [
                (reader, replace(r, url=followed(r.url, old_root, root))) for r in reader.records()
            ]
    return [(owner, record) for owner, record in found if record.is_folder]


def forget_earlier_outputs(root: Path, tag: str, but: str | None) -> None:
    """Before a withdrawn tag is used again: no purge of the new dataset may take the old files."""
    if Owner(root, tag).note(dict) is not None:
        for owner, record in _records_under(root, tag):
            if record.url != but:
                owner.forget(record.url)


def unmark_outdated(before: Snapshot, after: Manifest) -> None:
    """Take the marker from the outputs that a commit of `after` will make out of date."""
    current = {dataset.serial for dataset in after.datasets if not dataset.stale}
    for dataset in before.manifest.datasets:
        if dataset.sources_file and not dataset.stale and dataset.serial not in current:
            for output in outputs_under(before, dataset.tag):
                output.unmark()


def log_of(root: Path, tag: str, url: str, old: Dataset | None, dry_run: bool = False) -> SideFile:
    """A removal log. An ingest may replace its own dry run's."""
    saving.check_table_name(url)
    reader = reader_of(root, tag)
    if dry_run:
        return SideFile(reader, url)
    of_dry_run = reader.record_of(url)
    also_own = [
        *(of_dry_run.files if of_dry_run else ()),
        *(old_records.log_of(old) if old else ()),
    ]
    return SideFile(Owner(root, tag), url, also_own)


def log_writer(snapshot: Snapshot, dataset: Dataset, url: str) -> Save:
    """What writes a dataset's removal log, in the format that its name says."""
    return partial(_save_log, snapshot, dataset, url)


def gone(tag: str, url: str, remedy: str) -> OutputError:
    """The error for a dataset whose output is not where it was written."""
    return OutputError(
        f"the output of dataset {tag!r} is no longer in {url}; if it has moved, name its new "
        f"folder with {remedy}"
    )


def moved_output(
    engine: Engine, guard: Guard, output: Output, folders: Sequence[str], source_root: str | None
) -> Output | None:
    """Where an output that is gone is found among `folders`, with its record.

    A file that lost nothing is the same as its source, so a folder of sources can look like the
    output. Some other file must be there too, or else all sources must still be in their place.
    """
    in_use = {corpus.place_of(url) for url in guard.outputs()}
    for place in _places(output.url, folders):
        moved, files = Output(output.owner, place, output.record), output.record.files
        found = moved.intact(engine, moved.own_files())
        is_complete = found >= set(files)
        is_no_source = any(not file.is_copy for file in found) or (
            is_complete and all(entry_at(corpus.join(source_root or "", f.path)) for f in files)
        )
        is_there = found and is_no_source and (is_complete or moved.is_marked())
        if is_there and corpus.place_of(place) not in in_use and not guard.inputs_among(moved):
            return moved
    return None


def with_moved_outputs(
    engine: Engine, snapshot: Snapshot, folders: Sequence[str], dry_run: bool = False
) -> Snapshot:
    """The state in which each output that is gone is where it is found among `folders`."""
    for dataset in snapshot.manifest.datasets if folders else ():
        if dataset.output and (output := output_of(snapshot, dataset)).is_gone():
            guard = Guard(index=snapshot)
            if moved := moved_output(engine, guard, output, folders, dataset.source_root):
                dataset = replace(dataset, output=moved.url)
                snapshot = snapshot.updated(dataset)
                Guard(index=snapshot, own=dataset).check_folder(moved, overwrite=False)
                if not dry_run:
                    moved.owner.save(moved.record)
                if not (dry_run or dataset.stale or moved.record.pending or moved.lacking()):
                    moved.finish(moved.record.files, moved.record.has_marker)
    return snapshot


def find_sources(
    engine: Engine, root: str, files: Sequence[FileRecord], folders: Sequence[str]
) -> tuple[str, list[Source], list[str]]:
    """The first folder that has these sources unchanged; or else what the best one lacks."""
    failures = []
    for place in [root, *_places(root, folders)]:
        tasks = [Task(_confirm, place, file, size=file.size) for file in files]
        found = engine.run("checksum", tasks, in_bytes=True)
        sources = [source for source in found if isinstance(source, Source)]
        if len(sources) == len(files):
            return place, sources, []
        failures.append([problem for problem in found if isinstance(problem, str)])
    return root, [], min(failures, key=len)


def _lies_in_any(record: Record, path: str, folders: Sequence[str]) -> bool:
    return any(lies_in(corpus.join(record.url, path), folder) for folder in folders)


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


def _save_log(snapshot: Snapshot, dataset: Dataset, url: str, path: Path) -> None:
    schema = removal_log.schema(snapshot).with_metadata({removal_log.TAG_KEY: dataset.tag})
    rows = pa.RecordBatchReader.from_batches(schema, removal_log.batches(snapshot, dataset))
    saving.save_table(rows, url, path)
