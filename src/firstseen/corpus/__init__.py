"""Files to Arrow batches and back: discovery, formats and file systems. No dedup."""

from firstseen.corpus.discovery import discover
from firstseen.corpus.files import (
    load_kernels,
    must_rewrite,
    plan,
    read,
    read_jobs,
    records,
    rewrite,
    rows_at,
)
from firstseen.corpus.locations import absolute, file_system, is_local, join, locate, place_of
from firstseen.corpus.model import Batch, Edit, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Listing, PassedOver, Source
from firstseen.corpus.stored import Copies, Copy, digest

__all__ = [
    "Batch",
    "Copies",
    "Copy",
    "Edit",
    "Listing",
    "PassedOver",
    "Piece",
    "Reading",
    "Shelf",
    "Source",
    "absolute",
    "digest",
    "discover",
    "file_system",
    "is_local",
    "join",
    "load_kernels",
    "locate",
    "must_rewrite",
    "place_of",
    "plan",
    "read",
    "read_jobs",
    "records",
    "rewrite",
    "rows_at",
]
