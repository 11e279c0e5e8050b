"""What a dataset records of its files: the sources that it came from, and its outputs."""

from __future__ import annotations

from itertools import accumulate
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from firstseen.corpus import Reading
from firstseen.corpus.sources import FileRecord
from firstseen.methods import method_of
from firstseen.methods.settings import Settings, compares_parts
from firstseen.runtime import arrayfile
from firstseen.store.manifest import Dataset, File
from firstseen.store.snapshot import Snapshot, seal

#: So many bad records are listed. All of them are counted.
LISTED_PROBLEMS = 1000


def reading_under(settings: Settings, reading: Reading) -> Reading:
    """A dataset's options, with those that follow from the settings."""
    method = method_of(settings)
    return replace(
        reading,
        mode=method.mode,
        whole_messages=settings.whole_messages,
        skips_system=settings.whole_messages and method.skips_system,
        every_field=settings.every_field,
        with_fields=compares_parts(settings),
        vector_column=settings.embedding_column,
        roles=settings.roles,
        group_by=settings.group_by,
    )


class Sources(Struct, frozen=True):
    """A dataset's input files in order. Its rows are numbered through all of them."""

    reading: Reading
    files: tuple[FileRecord, ...]
    rows: tuple[int, ...]
    problems: tuple[str, ...]

    def first_rows(self) -> list[int]:
        """The number of each file's first row, and then the total."""
        return list(accumulate(self.rows, initial=0))


def save_record(root: Path, path: Path, sources: Sources) -> File:
    """Write a dataset's sources as an array file."""
    stored = asdict(sources) | {"reading": sources.reading.stored()}
    encoded = np.frombuffer(msgspec.json.encode(stored), np.uint8)
    arrayfile.save(path, {"json": encoded}, durable=True)
    return seal(root, path)


def load_sources(snapshot: Snapshot, dataset: Dataset) -> Sources:
    """A dataset's sources. One of bare keys has no files."""
    if not dataset.sources_file:
        return Sources(Reading(), (), (), ())
    sources = msgspec.json.decode(snapshot.checked(dataset.sources_file)["json"].data, type=Sources)
    return replace(sources, reading=reading_under(snapshot.settings, sources.reading))
