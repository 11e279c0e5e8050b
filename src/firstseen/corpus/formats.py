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
_CODEC = rf"(\.({'|'.join(_CODEC_OF_SUFFIX)}))?"
_SHARD = r"(-\d+-of-\d+)?"


class Format(NamedTuple):
    """A kind of file. The module `firstseen.corpus.NAME` is its `Handler`."""

    name: str
    #: A regular expression for the end of a file's name, in lower case.
    ending: str


#: By the word that `--format` takes.
TABLE = {
    "parquet": Format("parquet", rf"\.(parquet|parq|pq){_SHARD}"),
    "jsonl": Format("jsonl", rf"\.(jsonl|ndjson){_SHARD}{_CODEC}"),
    "json": Format("jsonl", rf"\.json{_SHARD}{_CODEC}"),
    "arrow": Format("arrow", rf"\.(arrows?|feather|ipc){_SHARD}"),
    "csv": Format("csv", rf"\.csv{_SHARD}{_CODEC}"),
    "tsv": Format("csv", rf"\.tsv{_SHARD}{_CODEC}"),
    "txt": Format("csv", rf"\.txt{_SHARD}{_CODEC}"),
}
FORMATS = (
    "Parquet (.parquet), Arrow (.arrow or .feather), and JSON Lines, JSON arrays, CSV, TSV and "
    "text (.jsonl, .ndjson, .json, .csv, .tsv or .txt, plain or with .gz, .zst, .zstd, .bz2 or "
    ".xz); for other names, give --format"
)
#: The file that stands for a table in memory during a run. No listing of files takes it.
IN_MEMORY_SUFFIX = ".firstseen-table"
_IN_MEMORY = Format("memory.pieces", re.escape(IN_MEMORY_SUFFIX))


def format_named(name: str, given: str | None = None) -> Format | None:
    """The format that a file name stands for, or None if it is not one that can be read.

    People name all kinds of text `.txt`, so that stands for none if a format is `given`.
    """
    name = name.lower()
    found = next((each for each in TABLE.values() if re.search(rf"{each.ending}\Z", name)), None)
    return None if found is TABLE["txt"] and given not in (None, "txt") else found


def format_of(url: str, given: str | None = None) -> Format:
    """The format of a file that has to be read: that of its name, or else the one `given`."""
    if url.endswith(IN_MEMORY_SUFFIX):
        return _IN_MEMORY
    if found := format_named(without_query(url), given) or TABLE.get(given or ""):
        return found
    raise InputError(f"{url}: not a format that firstseen reads; the formats are {FORMATS}")


def codec_of(url: str) -> str | None:
    """The codec around the whole of a file, if there is one."""
    return _CODEC_OF_SUFFIX.get(without_query(url).lower().rpartition(".")[2])


def has_extension(name: str) -> bool:
    """Whether a name ends in something like `.txt`, apart from the suffix of a codec."""
    stem = name.rpartition(".")[0] if codec_of(name) else name
    return bool(re.search(r"\.[a-z][a-z0-9]*\Z", stem, re.IGNORECASE))


def name_in(url: str) -> str:
    """The last name in a url."""
    return without_query(url).rpartition("/")[2]
