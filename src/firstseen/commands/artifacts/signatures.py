"""MinHash attribute files: written from sketch files, and read back into them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.commands.artifacts import record as artifacts
from firstseen.commands.reports import Artifact
from firstseen.corpus import Batch, Reading
from firstseen.corpus.buffers import unflattened
from firstseen.corpus.sources import FileRecord
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError, SettingsError
from firstseen.methods import method_of
from firstseen.methods.settings import KEY_SCHEME, Settings, fingerprint_words
from firstseen.methods.sketch.units import Sketch, of_documents
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Findings
from firstseen.runtime.tasks import Task, advance

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "buckets": pa.list_(pa.string()),
        "row": pa.int64(),
        "fingerprint": pa.list_(pa.uint64()),
    }
)
#: In a file's metadata: how many of its source's texts were cut by `text_cap_chars`.
TRUNCATED = "firstseen.text_truncated"
_BATCH_ROWS = 4096


def attribute_batches(pieces: Sequence[Findings], bands: int) -> Iterator[pa.RecordBatch]:
    """A row for each document of one sketched source. One without text has no buckets."""
    for rows, arrays in (part for piece in pieces for part in piece.parts()):
        keyed = arrays["keyed"]
        counts = np.concatenate([[0], keyed.cumsum()]).astype(np.int32)
        buckets, fingerprints = (
            pa.ListArray.from_arrays(counts * values.shape[1], values[keyed].reshape(-1))
            for values in (arrays["keys"][:, :bands], arrays["fingerprints"])
        )
        numbers = np.arange(rows.start, rows.stop)
        columns = [unflattened("id", arrays), buckets, numbers, fingerprints]
        batch = pa.record_batch(columns, names=SCHEMA.names).cast(SCHEMA)
        yield batch.take(np.delete(numbers - rows.start, arrays["skipped"]))


class AttributeFile(NamedTuple):
    """One attribute file, as a stand-in for hashing its source."""

    url: str
    settings: Settings

    def open(self) -> Callable[[Batch], Sketch]:
        return _Cursor(self.url, self.settings).take


@dataclass(frozen=True)
class OpenArtifact:
    """A MinHash artifact whose parameters suit a release."""

    url: str
    record: Artifact
    settings: Settings

    def sketches_of(self, run: Run, files: Sequence[FileRecord]) -> list[AttributeFile]:
        """The stored sketches of each input. The artifact may cover more files than these."""
        made_from = {
            (source.size, source.digest): output
            for source, output in zip(self.record.inputs, self.record.outputs, strict=True)
        }
        for file in files:
            if (file.size, file.digest) not in made_from:
                is_known = any(source.path == file.path for source in self.record.inputs)
                cause = "has changed since" if is_known else "was not among the inputs when"
                raise InputError(
                    f"{file.path} {cause} the signatures at {self.url} were made; "
                    "run `firstseen attributes minhash` again"
                )
        outputs = [made_from[file.size, file.digest] for file in files]
        tasks = [Task(_check_intact, self.url, output, size=output.size) for output in outputs]
        run.engine.run("checksum", tasks, in_bytes=True)
        # Schema version 1 and older indexes read chats in other ways, so then the text is hashed.
        if self.record.schema_version == 1 or not self.settings.whole_messages:
            return []
        return [AttributeFile(corpus.join(self.url, o.path), self.settings) for o in outputs]


def open_artifact(url: str | None, settings: Settings, reading: Reading) -> OpenArtifact | None:
    """Read the record of any artifact, and hold it to a run's settings and text columns."""
    if url is None:
        return None
    record = artifacts.read(url)
    if record is None:
        raise InputError(
            f"{url} has no {artifacts.RECORD}; finish `firstseen attributes minhash` first"
        )
    if record.kind != "minhash" or not method_of(settings).is_graded:
        raise SettingsError(
            f"--signatures takes a minhash artifact for the fuzzy method; {url} is of kind "
            f"{record.kind}, and the method is {settings.method}"
        )
    wanted = artifacts.parameters_of(settings, reading) | {"key_scheme": KEY_SCHEME}
    found = record.parameters | {"key_scheme": record.key_scheme}
    differences = [
        f"{'preset' if name == 'cleaning' else name} {found.get(name)}, not {wanted.get(name)}"
        for name in ("key_scheme", *artifacts.KEY_SETTINGS, "text_columns", "roles", "delimiter")
        if found.get(name) != wanted.get(name)
    ]
    if differences:
        raise SettingsError(
            f"the signatures at {url} were made with {'; '.join(differences)}; make them again "
            "with the settings of this run, or give this run theirs"
        )
    return OpenArtifact(url, record, settings)


def _check_intact(folder: str, record: FileRecord) -> None:
    url = corpus.join(folder, record.path)
    if corpus.digest(url, advance) != record.digest:
        raise InputError(f"{url} has changed since it was written; make the signatures again")


class _Cursor:
    """Walks an attribute file in step with its source, which also has the skipped rows."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._widths = {"buckets": settings.bands, "fingerprint": fingerprint_words(settings)}
        file = pq.ParquetFile(
            StoredFile(url, scattered=True), pre_buffer=False, buffer_size=1 << 20
        )
        self._truncated = int(file.schema_arrow.metadata[TRUNCATED.encode()])
        columns = ["row", *self._widths]
        self._batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
        self._waiting = file.schema_arrow.empty_table().select(columns)
        self._first_row = 0

    def take(self, of_source: Batch) -> Sketch:
        count = len(of_source.texts)
        while len(self._waiting) < count and (batch := next(self._batches, None)) is not None:
            self._waiting = pa.concat_tables([self._waiting, pa.table(batch)])
        rows = self._waiting["row"].to_numpy() - self._first_row
        rows = rows[: rows.searchsorted(count)]
        taken, self._waiting = self._waiting[: rows.size], self._waiting[rows.size :]
        self._first_row += count

        lists = {name: taken[name].combine_chunks() for name in self._widths}
        keyed = np.zeros(count, np.bool_)
        keyed[rows] = lists["buckets"].value_lengths().to_numpy() > 0
        keys, fingerprints = (
            np.zeros((count, width), np.uint64) for width in self._widths.values()
        )
        for name, values in (("buckets", keys), ("fingerprint", fingerprints)):
            flat = lists[name].flatten().cast(pa.uint64()).to_numpy()
            values[keyed] = flat.reshape(-1, values.shape[1])
        truncated, self._truncated = self._truncated, 0
        return of_documents(keys, fingerprints, keyed, truncated)
