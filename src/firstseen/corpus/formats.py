"""The table of formats, and what a file's name says about its contents."""

from __future__ import annotations

import re
from typing import NamedTuple

from firstseen.corpus.locations import without_query
from firstseen.errors import InputError

#: How the small file starts that Git LFS leaves in place of one of any format.
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
NOT_FETCHED = "a Git LFS pointer, not the data; fetch the data with git lfs pull"

_CODEC_OF_SUFFIX = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2", "xz": "xz"}


class Format(NamedTuple):
    """A kind of file. The module `firstseen.corpus.NAME` is its `Handler`."""

    name: str
    #: A regular expression for the end of a file's name, in lower case.
    ending: str
    description: str


_TABLE = (
    Format("parquet", r"\.parquet", "Parquet (.parquet)"),
    Format(
        "jsonl",
        rf"\.(jsonl|ndjson|json)(\.({'|'.join(_CODEC_OF_SUFFIX)}))?",
        "JSON Lines (.jsonl, .ndjson or .json, plain or with .gz, .zst, .zstd, .bz2 or .xz)",
    ),
    Format("arrow", r"\.(arrow|arrows|feather|ipc)", "Arrow (.arrow, .feather or .ipc)"),
)
#: The file that stands for a table in memory during a run. No listing of files takes it.
IN_MEMORY_SUFFIX = ".firstseen-table"
_IN_MEMORY = Format("memory.pieces", re.escape(IN_MEMORY_SUFFIX), "a table in memory")
FORMATS = ", ".join(known.description for known in _TABLE)


def format_named(name: str) -> Format | None:
    """The format that a file name stands for, or None if it is not one that can be read."""
    return next((known for known in _TABLE if re.search(rf"{known.ending}\Z", name.lower())), None)


def format_of(url: str) -> Format:
    """The format of a file that has to be read."""
    if url.endswith(IN_MEMORY_SUFFIX):
        return _IN_MEMORY
    if found := format_named(without_query(url)):
        return found
    raise InputError(f"{url}: not a format that firstseen reads; the formats are {FORMATS}")


def codec_of(url: str) -> str | None:
    """The codec around the whole of a file, if there is one."""
    return _CODEC_OF_SUFFIX.get(without_query(url).lower().rpartition(".")[2])
