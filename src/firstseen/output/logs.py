"""Telling a dataset's removal log from any other file."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.corpus.stored import StoredFile
from firstseen.datasets.removal_log import TAG_KEY
from firstseen.errors import InputError
from firstseen.output.folders import folder_at


def is_log_of(url: str, tag: str) -> bool:
    """Whether the file at `url` is the log of the dataset with this tag."""
    try:
        with StoredFile(corpus.absolute(url)) as file:
            return bool((pq.read_metadata(file).metadata or {}).get(TAG_KEY) == tag.encode())
    except (InputError, OSError, pa.ArrowException):
        return False


def discard_log(url: str, tag: str) -> None:
    """Delete a log, if it is still this dataset's."""
    if is_log_of(url, tag):
        parent, _, name = url.rpartition("/")
        folder_at(parent or "/").remove([name])
