"""Input files, as a listing finds them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import msgspec

#: Folders in which Spark, Delta Lake and archivers keep files that only look like data.
_BOOKKEEPING_FOLDER = re.compile(
    r"_(temporary|delta_log|change_data|spark_metadata|metadata)|__MACOSX|__pycache__"
)
#: JSON files that describe a dataset.
_BOOKKEEPING_FILE = re.compile(
    r"(dataset_(infos?|dict)|state|(.*\.)?(metadata|manifest)|croissant|datapackage"
    r"|readme|checksums?|_.*)\.json",
    re.IGNORECASE,
)
#: What the `datasets` library leaves beside a dataset's shards as it maps, filters or shuffles.
_CACHE_FILE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")
#: Files that come with data: notes, markers, checksums and their like.
_COMPANION = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|changes|citation|authors|requirements|manifest"
    r"|checksums?|(md5|sha\d*)(sums?)?|_success|_(common_)?metadata|_started|_committed)([-_.].*)?"
    r"|.*\.(md|rst|crc|md5|sha\d*|sig|asc|lock|done|log|idx|py|sh|ipynb|ya?ml|toml|png|jpe?g|svg)",
    re.IGNORECASE,
)
#: The suffixes of tables, archives and codecs that cannot be read.
_FOREIGN = (
    "orc|avro|lance|mds|tfrecords?|warc|wet|xlsx?|db|sqlite3?|duckdb|jl"
    "|zip|tar|tgz|7z|rar|gz|gzip|zstd?|bz2|xz|lz4|br|snappy"
)
#: Those, and the suffixes of other tables and texts, also before another: `a.jsonl.tmp`.
_DATA_SUFFIX = re.compile(
    rf"\.({_FOREIGN}|csv|tsv|txt|xml|html?|arrow|feather|ipc|parquet|parq|pq|jsonl?|ndjson)(\.|\Z)",
    re.IGNORECASE,
)
#: `part-00003`, `train-00000-of-00004`, `wiki_07`, and Hive's `000000_0`.
_SHARD = re.compile(
    r"(part|shard|chunk|split|data|train|test|valid\w*)[-_.]?\d.*|.*\d-of-\d.*|([^.]*[-_])?\d{2,}"
    r"|\d+_\d+",
    re.IGNORECASE,
)
#: From these sizes, a file looks like data although its name does not.
_LARGE_WITHOUT_EXTENSION, _LARGE = 1 << 20, 16 << 20


class Entry(NamedTuple):
    """A file or a folder.

    Attributes:
        refusal: Why the file cannot be read rightly, and the remedy; empty if it can.
    """

    url: str
    is_folder: bool
    size: int
    stamp: str
    refusal: str = ""


class Source(msgspec.Struct, frozen=True):
    """One input file.

    Attributes:
        url: An absolute local path, or a URL with a scheme.
        path: Relative to the listing's root, with `/`.
        stamp: Changes whenever the file may have.
    """

    url: str
    path: str
    size: int
    stamp: str
    #: False for a table in memory, whose stamp is a digest of its rows.
    is_stored: ClassVar[bool] = True


class PassedOver(msgspec.Struct, frozen=True, order=True):
    """A file that is no input, or a folder that was not entered, whose size is given as 0."""

    url: str
    size: int
    looks_like_data: bool


class Listing(msgspec.Struct, frozen=True):
    """The files that some arguments name.

    Attributes:
        root: The arguments' common folder.
        sources: In the order that `discover` describes.
        passed_over: Sorted by url.
        excluded: The files and folders that a glob reached, and left out because it was told to.
            If one holds files that the run did not write, the user may have meant them as inputs.
        is_derived: An earlier step wrote these files, and may have removed every record that had
            some column.
    """

    root: str
    sources: tuple[Source, ...]
    passed_over: tuple[PassedOver, ...]
    excluded: tuple[str, ...] = ()
    is_derived: bool = False


def is_bookkeeping(name: str, is_folder: bool) -> bool:
    """Whether a file or folder is read only if an argument spells out its name."""
    if _CACHE_FILE.fullmatch(name):
        return True
    known = _BOOKKEEPING_FOLDER if is_folder else _BOOKKEEPING_FILE
    # In an object store, `..` is a name like any other.
    return (name.startswith(".") and name != "..") or bool(known.fullmatch(name))


def is_companion(name: str) -> bool:
    """Whether a file of this name comes with data, but is none."""
    return bool(_COMPANION.fullmatch(name) or _CACHE_FILE.fullmatch(name))


def looks_like_data(name: str, size: int) -> bool:
    """Whether someone might miss a file that is passed over."""
    if not size or name.startswith(".") or is_companion(name):
        return False
    if _BOOKKEEPING_FILE.fullmatch(name):
        return size >= _LARGE
    if _DATA_SUFFIX.search(name) or _SHARD.fullmatch(name):
        return True
    return size >= (_LARGE if "." in name else _LARGE_WITHOUT_EXTENSION)


def is_foreign_data(name: str) -> bool:
    """Whether a file is a shard, a table or an archive by its name, which tells no known format."""
    name = name.lower()
    if is_companion(name) or name == "thumbs.db":
        return False
    return bool(re.search(rf"\.({_FOREIGN})\Z", name) if "." in name else _SHARD.fullmatch(name))


@dataclass(frozen=True)
class FileRecord:
    """A file's path below its folder, its size, and the XXH3-128 of its bytes."""

    path: str
    size: int
    digest: str
