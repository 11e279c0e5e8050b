"""A decontamination as a cached step: its places, the guard, and the record of its last run.

The record is a hidden file in the output. It counts only while `_SUCCESS` is there too. A run with
no output has a folder in the user's cache for both.
"""

from __future__ import annotations

import io
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from firstseen import corpus
from firstseen.commands.decontamination.job import Benchmark, Job
from firstseen.commands.decontamination.results import DecontaminationReport
from firstseen.corpus import Listing, Reading
from firstseen.corpus.formats import FOR_OTHER_NAMES
from firstseen.corpus.locations import entry_at
from firstseen.corpus.sources import FileRecord
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError, OutputError, SettingsError
from firstseen.pipeline.output import saving
from firstseen.pipeline.output.folders import WORK_PREFIX, folder_at
from firstseen.pipeline.output.guard import Guard, lies_in
from firstseen.pipeline.output.publishing import SUCCESS, Output
from firstseen.pipeline.throwaway import user_cache
from firstseen.runtime.resources import open_engine
from firstseen.runtime.tasks import Engine, Task

#: Raise this when the same inputs would give other results. Older records are then out of date.
_VERSION = 1
_RECORD = f"{WORK_PREFIX}decontamination"
_NO_FILES = Listing("", (), ())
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
        table: The digest of the benchmarks' table.
        side_files: By kind, each with its whole location as its path.
    """

    parameters: dict[str, Any]
    inputs: list[FileRecord]
    stamps: list[str]
    table: str
    outputs: list[FileRecord]
    side_files: dict[str, FileRecord]
    result: DecontaminationReport


class Step:
    """A job, with its files listed and its earlier record read."""

    def __init__(self, job: Job) -> None:
        self.job = job
        request = job.request
        self.listing = request.listing or self._discover(
            request.inputs, request.table, request.reading
        )
        self.benchmarks = [self._list_benchmark(each) for each in job.benchmarks]
        self.benchmark_sources = [s for listing in self.benchmarks for s in listing.sources]
        self.sources = [*self.listing.sources, *self.benchmark_sources]
        self.parameters = self._parameters()
        url = job.request.output or self._folder_in_cache()
        self.earlier = record_in(url)
        self.output = output_at(url, self.earlier)

    def check_destinations(self) -> None:
        """Have the guard look at each place that the job would write to."""
        request, side_files = self.job.request, self.job.side_files
        inputs = [*request.inputs, *(url for each in self.job.benchmarks for url in each.inputs)]
        guard, taken = Guard(inputs, self.sources), {}
        if request.output:
            guard.check_folder(self.output, request.overwrite)
            self.output.check_free(request.overwrite)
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
        # What a glob has left out must be this run's own. Anything else may be meant as input.
        for url in (
            url for listing in (self.listing, *self.benchmarks) for url in listing.excluded
        ):
            if request.output and lies_in(url, request.output):
                is_own = not self.output.foreign_files()
            else:
                is_own = any(_is_ours(kind, url) for kind in side_files)
            if not is_own:
                raise OutputError(
                    f"{url} is among the inputs, and would be overwritten; choose another"
                )

    def finish(self, record: Record) -> None:
        """Store the record, and then mark the folder complete."""
        if self.job.request.output or not self.job.has_tables:
            self.output.folder.create()
            self.output.folder.put(_RECORD, msgspec.json.encode(record))
            self.output.finish()

    def is_up_to_date(self, *, reads_output: bool) -> bool:
        """Whether the last run had these inputs and parameters, and its files are unchanged."""
        earlier = self.earlier
        if not earlier or earlier.parameters != self.parameters or self.job.has_tables:
            return False
        if set(self.output.folder.work_names()) - {_RECORD}:
            return False  # A run was interrupted, and has left files to clear away.
        listed = [(source.path, source.size) for source in self.sources]
        if listed != [(file.path, file.size) for file in earlier.inputs]:
            return False
        if self.output.sizes() != {SUCCESS: 0} | {file.path: file.size for file in earlier.outputs}:
            return False
        expected = {
            source.url: file.digest
            for source, file, stamp in zip(
                self.sources, earlier.inputs, earlier.stamps, strict=True
            )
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

    def has_output_for(self, engine: Engine, inputs: Sequence[FileRecord], table: str) -> bool:
        """Whether the cleaned files need not be written again, though a side file must be."""
        earlier, made_from = self.earlier, (self.parameters, list(inputs), table)
        if not earlier or (earlier.parameters, earlier.inputs, earlier.table) != made_from:
            return False
        is_whole = len(self.output.intact(engine, earlier.outputs)) == len(self.listing.sources)
        return is_whole and self.output.sizes().keys() == {
            SUCCESS,
            *(f.path for f in earlier.outputs),
        }

    def _list_benchmark(self, benchmark: Benchmark) -> Listing:
        try:
            return self._discover(benchmark.inputs, benchmark.table, Reading(benchmark.columns))
        except InputError as cause:
            remedy = "a benchmark needs such a name, as --format is for the corpus"
            raise InputError(str(cause).replace(FOR_OTHER_NAMES, remedy)) from None

    def _discover(self, inputs: Sequence[str], table: object, reading: Reading) -> Listing:
        """A glob never takes in the job's own results."""
        results = [
            place for place in (self.job.request.output, *self.job.side_files.values()) if place
        ]
        return corpus.discover(inputs, results, reading=reading) if table is None else _NO_FILES

    def _parameters(self) -> dict[str, Any]:
        """All that the results depend on, besides the files' contents."""
        parameters = {
            "version": _VERSION,
            "rule": self.job.rule,
            "reading": self.job.request.reading.stored(),
            "benchmarks": [
                {"name": each.name, "columns": each.columns, "files": len(listing.sources)}
                for each, listing in zip(self.job.benchmarks, self.benchmarks, strict=True)
            ],
        }
        return dict(msgspec.json.decode(msgspec.json.encode(parameters)))

    def _folder_in_cache(self) -> str:
        job = self.job
        places = repr((job.request.inputs, job.benchmarks, job.side_files)).encode()
        key = uuid.uuid4().hex if job.has_tables else xxhash.xxh3_64_hexdigest(places)
        name = f"decontamination-{key}"
        return os.fspath((job.request.scratch or user_cache()) / name)


def record_in(url: str) -> Record | None:
    """The record of the last run that finished in a folder. A damaged one is as good as none."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, SettingsError):
        record = msgspec.json.decode(folder_at(url).read(_RECORD) or b"", type=Record)
        if len(record.stamps) == len(record.inputs):
            return record
    return None


def output_at(url: str, record: Record | None) -> Output:
    """An output folder, whose own files are the record's and those of an interrupted run."""
    return Output(url, "decontaminate", record.outputs if record else ())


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
