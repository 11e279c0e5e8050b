"""Single result files, such as logs and pages. Each appears whole or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus.formats import codec_of
from firstseen.corpus.locations import entry_at
from firstseen.errors import OutputError
from firstseen.pipeline.output.folders import DRAFT, folder_at
from firstseen.pipeline.output.guard import Guard, taken
from firstseen.pipeline.output.record import Owner, Record, Written
from firstseen.runtime.tasks import windows

TABLE_SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv")
PAGE_SUFFIXES = (".html", ".htm")
_COPY_BYTES = 8 << 20
_DISTINCT_COLUMNS = ("id", "row", "start", "end", "entry")
_ARROW_CODECS = {"gzip": "gzip", "zstd": "zstd", "bzip2": "bz2"}

#: Writes a result to a local file. It may run on a cluster's worker.
Save = Callable[[Path], object]


class SideFile:
    """A single file, as one owner sees it.

    Args:
        also_own: Versions that it may replace besides those in its record.
    """

    def __init__(self, owner: Owner, url: str, also_own: Sequence[Written] = ()) -> None:
        self.owner, self.url = owner, url
        self.record = owner.record_of(url) or Record(url, is_folder=False)
        self._also_own = also_own

    def is_current(self) -> bool:
        """Whether the file is as the owner's last finished run left it."""
        return not self.record.pending and self._is_among(self.record.files)

    def is_free(self, *new: Written) -> bool:
        """Whether nothing is here but an unedited file of the owner's, or one that is as `new`."""
        own = [*self.record.files, *self.record.pending, *self._also_own, *new]
        return not entry_at(self.url) or self._is_among(own)

    def publish(self, path: Path, version: Written) -> None:
        """Record a finished local file, and copy it to its place."""
        pending = tuple(dict.fromkeys([*self.record.pending, version]))
        self.record = replace(self.record, pending=pending)
        self.owner.save(self.record)
        parent, _, name = self.url.rpartition("/")
        folder, draft = folder_at(parent or "/"), f"{DRAFT}-{name}"
        folder.create()
        try:
            with open(path, "rb") as source, folder.writing(draft) as sink:
                shutil.copyfileobj(source, sink, _COPY_BYTES)
            folder.move({draft: name})
        finally:
            folder.remove([draft])

    def finish(self, version: Written) -> None:
        """Record that only the published version can be here."""
        self.record = replace(self.record, files=(version,), pending=())
        self.owner.save(self.record)

    def discard(self) -> None:
        """Delete the file, if it is still the owner's."""
        if self.is_free():
            parent, _, name = self.url.rpartition("/")
            folder_at(parent or "/").remove([name])
            folder_at(parent or "/").settle([name])
        self.owner.forget(self.url)

    def _is_among(self, versions: Sequence[Written]) -> bool:
        entry = entry_at(self.url) if versions else None
        digests = {each.digest for each in versions if entry and each.size == entry.size}
        return bool(digests) and corpus.digest(self.url) in digests


def version_of(url: str) -> Written:
    """The file that is at a place now."""
    return Written("", corpus.locate(url, "").size, corpus.digest(url))


def check_suffix(url: str, suffixes: tuple[str, ...]) -> None:
    """Refuse a name that does not say what the file will hold."""
    if not _uncompressed(url).endswith(suffixes):
        raise OutputError(f"{url}: give a file name that ends in {' or '.join(suffixes)}")


def save_result(guard: Guard, file: SideFile, save: Save, overwrite: bool) -> int:
    """Write the only result of a command that reads an index, and give its size."""
    guard.check_file(file.url, "the file", may_replace=True)
    with tempfile.TemporaryDirectory(prefix="firstseen-") as scratch:
        save(path := Path(scratch) / "result")
        version = version_of(str(path))
        if not (overwrite or file.is_free(version)):
            raise taken(file.url)
        file.publish(path, version)
    file.finish(version)
    return version.size


def save_bytes(data: bytes, path: Path) -> None:
    """With its first argument given, the `Save` of a page."""
    path.write_bytes(data)


def as_records(rows: pa.RecordBatchReader) -> Iterator[list[dict[str, Any]]]:
    """A table's rows as dictionaries, few enough at a time to hold in memory."""
    return (batch[part].to_pylist() for batch in rows for part in windows(len(batch), 1024))


def check_table_name(url: str) -> None:
    """Refuse a name that promises a format which `save_table` does not write."""
    is_text = _uncompressed(url).endswith((".jsonl", ".ndjson", ".json", ".csv", ".tsv"))
    if codec_of(url) and not (is_text and codec_of(url) in _ARROW_CODECS):
        raise OutputError(f"{url}: only JSON Lines and CSV can be compressed, as .gz, .zst or .bz2")


def save_table(rows: pa.RecordBatchReader, url: str, path: Path) -> None:
    """Write a local file in the format that the name `url` says, and as Parquet if it says none."""
    import pyarrow.csv
    import pyarrow.parquet

    check_table_name(url)
    suffix = _uncompressed(url).rpartition(".")[2]
    with pa.output_stream(str(path), _ARROW_CODECS.get(codec_of(url) or "")) as file:
        if suffix in ("jsonl", "ndjson", "json"):
            encoder = msgspec.json.Encoder()
            for records in as_records(rows):
                file.write(encoder.encode_lines(records))
            return
        if suffix in ("csv", "tsv"):
            options = pyarrow.csv.WriteOptions(delimiter="," if suffix == "csv" else "\t")
            writer = pyarrow.csv.CSVWriter(file, rows.schema, write_options=options)
        elif suffix in ("arrow", "feather"):
            writer = pa.ipc.new_file(file, rows.schema)
        else:
            # Dictionaries of ids and rows would take most of the time, and save nothing.
            few = [name for name in rows.schema.names if not name.endswith(_DISTINCT_COLUMNS)]
            writer = pyarrow.parquet.ParquetWriter(
                file, rows.schema, compression="zstd", use_dictionary=few, write_statistics=few
            )
        with writer:
            for batch in filter(len, rows):
                writer.write_batch(batch)


def _uncompressed(url: str) -> str:
    return (url.rpartition(".")[0] if codec_of(url) else url).lower()
