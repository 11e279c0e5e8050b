"""Whose removal log a file is. Its bytes name the dataset's tag, but not the index."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.parquet as pq

from firstseen.corpus.locations import entry_at
from firstseen.corpus.stored import StoredFile
from firstseen.pipeline.output.folders import folder_at
from firstseen.store.datasets.removal_log import TAG_KEY


def is_log_of(url: str, tag: str) -> bool:
    """Whether the file at `url` is the log of some dataset with this tag."""
    return _metadata(url).get(TAG_KEY) == tag.encode()


def discard_log(url: str, tag: str) -> None:
    """Delete a log, if it is still this dataset's."""
    if is_log_of(url, tag):
        parent, _, name = url.rpartition("/")
        folder_at(parent or "/").remove([name])


def _metadata(url: str) -> dict[bytes, bytes]:
    """A failure to read is an `InputError`, and is not taken for a file of another kind."""
    entry = entry_at(url)
    if entry is None or entry.is_folder:
        return {}
    with StoredFile(url) as file:
        try:
            return dict(pq.read_metadata(file).metadata or {})
        except (OSError, pa.ArrowException):
            return {}
