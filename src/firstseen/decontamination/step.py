"""A decontamination as a cached step: its places, the guard, and the record of its last run.

The record is the content of the output's `_SUCCESS`, so the folder is marked complete and
described in one step. A run with no output has a folder in the user's cache for that.
"""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from firstseen import corpus
from firstseen.corpus.locations import entry_at
from firstseen.corpus.stored import StoredFile
from firstseen.decontamination.job import Job
from firstseen.decontamination.results import DecontaminationReport
from firstseen.engine import Engine, Task, open_engine
from firstseen.errors import InputError, OutputError
from firstseen.operations.common.throwaway import user_cache
from firstseen.output import saving
from firstseen.output.guard import Guard, lies_in
from firstseen.output.publishing import SUCCESS, Output
from firstseen.reports import FileRecord

#: Raise this when the same inputs would give other results. Older records are then out of date.
_VERSION = 1
_PAGE_OPENING = b"<!DOCTYPE html>\n<!-- firstseen decontamination report -->"
#: The first columns of each table, by which an earlier run's file is known.
_FIRST_COLUMNS = {
    "matches": ["file", "row", "id", "benchmark", "item_row", "item_id", "column", "share"],
    "items": ["benchmark", "item_row", "item_id", "state", "documents", "ignored"],
}
_LONGEST_LINE_BYTES = 1 << 20


class Record(msgspec.Struct):
    """What a finished run was made from, and what it made.

    Attributes:
        inputs, stamps: Of the corpus's files, and then the benchmarks'.
        side_files: By kind, each with its whole location as its path.
    """

    parameters: dict[str, Any]
    inputs: list[FileRecord]
    stamps: list[str]
    outputs: list[FileRecord]
    side_files: dict[str, FileRecord]
    result: DecontaminationReport


class Step:
    """A job, with its files listed and its earlier record read."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.listing = corpus.discover(job.request.inputs)
        self.benchmarks = {each: corpus.discover(each.inputs) for each in job.benchmarks}
        self.benchmark_sources = [s for each in self.benchmarks.values() for s in each.sources]
        self.sources = [*self.listing.sources, *self.benchmark_sources]
        self.parameters = self._parameters()
        url = job.request.output or self._folder_in_cache()
        self.earlier = _record_in(Output(url, "decontaminate"))
        self.output = Output(url, "decontaminate", self.earlier.outputs if self.earlier else ())

    def check_destinations(self) -> None:
        """Have the guard look at each place that the job would write to."""
        request, side_files = self.job.request, self.job.side_files
        inputs = [*request.inputs, *(url for each in self.benchmarks for url in each.inputs)]
        guard, taken = Guard(inputs, self.sources), {}
        if request.output:
            guard.check_folder(self.output, request.overwrite)
            self.check_free()
            taken["output"] = request.output
        for kind, url in side_files.items():
            for other, place in taken.items():
                if lies_in(url, place) or lies_in(place, url):
                    raise OutputError(
                        f"--{kind} {url} and --{other} {place} overlap; give each its own place"
                    )
            suffixes = (".html", ".htm") if kind == "report" else saving.TABLE_SUFFIXES
            saving.check_result(guard, url, suffixes, request.overwrite or _is_ours(kind, url))
            taken[kind] = url

    def check_free(self) -> None:
        """Refuse to go on if publishing would delete someone else's files."""
        own = {file.path for file in self.output.own_files()}
        self.output.check_free(self.job.request.overwrite, own)

    def is_up_to_date(self, *, reads_output: bool) -> bool:
        """Whether the last run had these inputs and parameters, and its files are as it left them."""
        earlier = self.earlier
        if not earlier or earlier.parameters != self.parameters:
            return False
        listed = [(source.path, source.size) for source in self.sources]
        if listed != [(file.path, file.size) for file in earlier.inputs]:
            return False
        sizes = {path: size for path, size in self.output.folder.sizes().items() if path != SUCCESS}
        if sizes != {file.path: file.size for file in earlier.outputs}:
            return False
        expected = {
            source.url: file.digest
            for source, file, stamp in zip(self.sources, earlier.inputs, earlier.stamps, strict=True)
            if source.stamp != stamp
        }
        for kind, url in self.job.side_files.items():
            file = earlier.side_files.get(kind)
            if not file or file.path != url or not entry_at(url):
                return False
            expected[url] = file.digest
        for file in earlier.outputs if reads_output else ():
            expected[corpus.join(self.output.url, file.path)] = file.digest
        if not expected:
            return True
        # No worker of a cluster is known to see these files, as nothing has been prepared.
        with open_engine(self.job.request.resources | {"ray": None, "workers": None}) as engine:
            return _digests(engine, list(expected)) == list(expected.values())

    def has_output_for(self, engine: Engine, inputs: Sequence[FileRecord]) -> bool:
        """Whether the cleaned files need not be written again, though a side file must be."""
        earlier = self.earlier
        if not earlier or (earlier.parameters, earlier.inputs) != (self.parameters, list(inputs)):
            return False
        is_whole = len(self.output.intact(engine, earlier.outputs)) == len(self.listing.sources)
        return is_whole and not self.output.foreign_files()

    def _parameters(self) -> dict[str, Any]:
        """All that the results depend on, besides the files' contents."""
        parameters = {
            "version": _VERSION,
            "rule": self.job.rule,
            "reading": self.job.request.reading.stored(),
            "benchmarks": [
                {"name": each.name, "columns": each.columns, "files": len(listing.sources)}
                for each, listing in self.benchmarks.items()
            ],
        }
        return dict(msgspec.json.decode(msgspec.json.encode(parameters)))

    def _folder_in_cache(self) -> str:
        job = self.job
        places = repr((job.request.inputs, job.benchmarks, job.side_files)).encode()
        name = f"decontamination-{xxhash.xxh3_64_hexdigest(places)}"
        return os.fspath((job.request.scratch or user_cache()) / name)


def _record_in(output: Output) -> Record | None:
    """Another command's `_SUCCESS` is empty. Then, as after damage, the files are not our own."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        record = msgspec.json.decode(output.folder.read(SUCCESS) or b"", type=Record)
        if len(record.stamps) == len(record.inputs):
            return record
    return None


def _digests(engine: Engine, urls: list[str]) -> list[str]:
    return engine.run("checksum", [Task(corpus.digest, url) for url in urls])


def _is_ours(kind: str, url: str) -> bool:
    """Whether a file is an earlier one of this kind, which may be replaced without asking."""
    errors = InputError, OSError, pa.ArrowException, msgspec.DecodeError, UnicodeDecodeError
    with suppress(*errors), StoredFile(url) as file:
        if kind == "report":
            return file.read(len(_PAGE_OPENING)) == _PAGE_OPENING
        if url.lower().endswith(".parquet"):
            names = pq.read_schema(file).names
        elif line := io.BytesIO(file.read(_LONGEST_LINE_BYTES)).readline():
            names = list(msgspec.json.decode(line, type=dict))
        else:
            return True  # JSONL with no rows.
        return bool(names[: len(_FIRST_COLUMNS[kind])] == _FIRST_COLUMNS[kind])
    return False
