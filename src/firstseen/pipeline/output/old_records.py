"""The records of outputs that formats 1 and 2 kept, read as today's. None is written again."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from firstseen.corpus.locations import entry_at
from firstseen.corpus.sources import FileRecord
from firstseen.corpus.stored import StoredFile
from firstseen.pipeline.output.folders import folder_at
from firstseen.pipeline.output.publishing import OLD_CLAIM, OLD_DECONTAMINATION
from firstseen.pipeline.output.record import Record, Written
from firstseen.pipeline.output.saving import version_of
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class _Claim(msgspec.Struct):
    owner: str
    files: tuple[Written, ...]


class Decontamination(msgspec.Struct):
    """What a finished `decontaminate` left in its output."""

    #: The corpus's files, and then the benchmarks'.
    inputs: tuple[FileRecord, ...]
    outputs: tuple[Written, ...]
    #: Each has its whole location as its path.
    side_files: dict[str, Written]


def of_dataset(snapshot: Snapshot, dataset: Dataset) -> Record | None:
    """The record of a dataset's output, if an earlier format has it in the index."""
    if not (dataset.output and dataset.outputs_file):
        return None
    encoded = snapshot.checked(dataset.outputs_file)["json"].data
    files = msgspec.json.decode(encoded, type=tuple[Written, ...])
    claim = _read(dataset.output, OLD_CLAIM, _Claim) if dataset.unfinished else None
    is_own = claim and claim.owner == repr((os.path.realpath(snapshot.root), dataset.tag))
    return Record(dataset.output, files, claim.files if claim and is_own else ())


def log_of(dataset: Dataset) -> list[Written]:
    """The file at the place of such a dataset's log, if its metadata names that dataset."""
    import pyarrow.parquet as pq

    url = dataset.removal_log
    if url and dataset.ingested_in < 3 and entry_at(url):
        with StoredFile(url) as file, suppress(OSError, pa.ArrowException):
            if (pq.read_metadata(file).metadata or {}).get(
                b"firstseen.dataset"
            ) == dataset.tag.encode():
                return [version_of(url)]
    return []


def decontamination_in(url: str) -> Decontamination | None:
    """The record in a folder that an earlier format's `decontaminate` wrote."""
    found: Decontamination | None = _read(url, OLD_DECONTAMINATION, Decontamination)
    return found


def _read(url: str, name: str, kind: type) -> Any:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(folder_at(url).read(name) or b"", type=kind)
    return None
