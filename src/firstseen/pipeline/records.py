"""What a dataset records of its files: the sources that it came from, and its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import xxhash
from msgspec import Struct

from firstseen.corpus import Columns
from firstseen.errors import SettingsError
from firstseen.reports import FileRecord
from firstseen.store import arrayfile
from firstseen.store.manifest import Dataset, File
from firstseen.store.snapshot import Snapshot, seal

#: So many bad records are listed. All of them are counted.
LISTED_PROBLEMS = 1000


class Reading(Struct, frozen=True):
    """The options that say how to read a release."""

    text_columns: tuple[str, ...] = ("text",)
    id_column: str | None = None
    keep_by: str | None = None
    descending: bool = False
    skip_bad: bool = False

    @classmethod
    def parse(
        cls,
        text_column: str | Sequence[str],
        id_column: str | None,
        keep_by: str | None,
        on_error: str,
    ) -> Self:
        """From the options as users give them."""
        if on_error not in ("fail", "skip"):
            raise SettingsError(f"on_error must be fail or skip, not {on_error!r}")
        column, _, direction = (keep_by or "").rpartition(":")
        if direction not in ("asc", "desc") or not column:
            column, direction = keep_by or "", "asc"
        texts = (text_column,) if isinstance(text_column, str) else tuple(text_column)
        return cls(texts, id_column, column or None, direction == "desc", on_error == "skip")

    def columns(self, method: str) -> Columns:
        """What a reader needs to be told, for this method."""
        return Columns(
            text=self.text_columns,
            id=self.id_column,
            keep_by=self.keep_by,
            skip_bad=self.skip_bad,
            mode="exact" if method == "exact" else "plain" if method == "paragraph" else "joined",
        )

    def content(self, files: Sequence[FileRecord]) -> str:
        """A digest of all that makes one release differ from another."""
        options = self.text_columns, self.id_column or "id", self.keep_by, self.descending
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode([options, files]))


class Sources(Struct, frozen=True):
    """A dataset's input files in order. Its rows are numbered through all of them."""

    reading: Reading
    files: tuple[FileRecord, ...]
    rows: tuple[int, ...]
    problems: tuple[str, ...]

    def first_rows(self) -> list[int]:
        """The number of each file's first row, and then the total."""
        return list(accumulate(self.rows, initial=0))


def save_record(root: Path, path: Path, record: Sources | Sequence[FileRecord]) -> File:
    """Write a record as an array file."""
    encoded = np.frombuffer(msgspec.json.encode(record), np.uint8)
    arrayfile.save(path, {"json": encoded}, durable=True)
    return seal(root, path)


def load_sources(snapshot: Snapshot, dataset: Dataset) -> Sources:
    """A dataset's sources. One of bare keys has no files."""
    if not dataset.sources_file:
        return Sources(Reading(), (), (), ())
    return msgspec.json.decode(snapshot.checked(dataset.sources_file)["json"].data, type=Sources)


def load_outputs(snapshot: Snapshot, dataset: Dataset) -> list[FileRecord]:
    """A dataset's output files, in the order of its sources. One that was only indexed has none."""
    if not dataset.outputs_file:
        return []
    encoded = snapshot.checked(dataset.outputs_file)["json"].data
    return msgspec.json.decode(encoded, type=list[FileRecord])
