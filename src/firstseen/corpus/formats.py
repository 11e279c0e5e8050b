"""The table of formats, and which of them a file has."""

from __future__ import annotations

import codecs
import functools
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from firstseen.corpus.locations import without_query
from firstseen.corpus.model import Piece
from firstseen.corpus.sources import Source
from firstseen.errors import InputError

#: How the small file starts that Git LFS leaves in place of one of any format.
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
NOT_FETCHED = "a Git LFS pointer, not the data; fetch the data with git lfs pull"

#: The files in which `save_to_disk` describes a dataset, each with a key that it always has.
STATE, INFO, SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_DESCRIPTION_KEYS = {STATE: "_data_files", INFO: "features", SPLITS: "splits"}
_MAX_DESCRIPTION_BYTES = 64 << 20

_CODEC_OF_SUFFIX = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2", "xz": "xz"}
_CODEC = rf"(\.({'|'.join(_CODEC_OF_SUFFIX)}))?"
_SHARD = r"(-\d+-of-\d+)?"
#: The names that need no feature in the manifest.
_FIRST_NAMES = re.compile(rf"\.(parquet|(jsonl|ndjson|json){_CODEC})\Z", re.IGNORECASE)
#: An array on the first line is a mere bad record of JSON Lines if an object follows it.
_ARRAY_START = re.compile(rb'\s*\[(?!.*\]\s*\n\s*\{)\s*[{"\]]')
_HEAD_BYTES = 4096


class Format(NamedTuple):
    """A kind of file. The module `firstseen.corpus.NAME` is its `Handler`."""

    name: str
    #: A regular expression for the end of a file's name, in lower case.
    ending: str
    #: A folder's files of this format are inputs whatever lies beside them.
    is_primary: bool = False


class ArrayPiece(Piece, frozen=True):
    """The piece of a `.json` file that has turned out to hold an array."""


#: By the word that `--format` takes.
TABLE = {
    "parquet": Format("parquet", rf"\.(parquet|parq|pq){_SHARD}", is_primary=True),
    "jsonl": Format("jsonl", rf"\.(jsonl|ndjson){_SHARD}{_CODEC}", is_primary=True),
    "json": Format("jsonl", rf"\.json{_SHARD}{_CODEC}", is_primary=True),
    "arrow": Format("arrow", rf"\.(arrows?|feather|ipc){_SHARD}"),
    "csv": Format("csv", rf"\.csv{_SHARD}{_CODEC}"),
    "tsv": Format("csv", rf"\.tsv{_SHARD}{_CODEC}"),
}
FORMATS = (
    "Parquet (.parquet), Arrow (.arrow or .feather), and JSON Lines, JSON arrays, CSV and TSV "
    "(.jsonl, .ndjson, .json, .csv or .tsv, plain or with .gz, .zst, .zstd, .bz2 or .xz); "
    "for other names, give --format"
)
#: The file that stands for a table in memory during a run. No listing of files takes it.
IN_MEMORY_SUFFIX = ".firstseen-table"
_IN_MEMORY = Format("memory.pieces", re.escape(IN_MEMORY_SUFFIX))


def format_named(name: str) -> Format | None:
    """The format that a file name stands for, or None if it is not one that can be read."""
    name = without_query(name).lower()
    return next((each for each in TABLE.values() if re.search(rf"{each.ending}\Z", name)), None)


def format_of(url: str, given: str | None = None) -> Format:
    """The format of a file that has to be read: that of its name, or else the one `given`."""
    if url.endswith(IN_MEMORY_SUFFIX):
        return _IN_MEMORY
    if found := format_named(url) or TABLE.get(given or ""):
        return found
    raise InputError(f"{url}: not a format that firstseen reads; the formats are {FORMATS}")


def codec_of(url: str) -> str | None:
    """The codec around the whole of a file, if there is one."""
    return _CODEC_OF_SUFFIX.get(without_query(url).lower().rpartition(".")[2])


def has_extension(name: str) -> bool:
    """Whether a name ends in something like `.txt`, apart from the suffix of a codec."""
    stem = name.rpartition(".")[0] if codec_of(name) else name
    return bool(re.search(r"\.[a-z][a-z0-9]*\Z", stem, re.IGNORECASE))


def handler_name(source: Source, given: str | None) -> str:
    """The module below `firstseen.corpus` that reads a file. For `.json`, the contents decide."""
    found = format_of(source.url, given)
    return _json_handler_name(source) if found is TABLE["json"] else found.name


def features_of(pieces: Iterable[Piece], given: str | None, delimiter: str | None) -> set[str]:
    """What a release must know, beyond Parquet and JSON Lines, to read these files again."""
    features = {"csv"} if delimiter else set()
    if given:
        features.add("file-names")
    for piece in pieces:
        url = piece.source.url
        if not (found := format_of(url, given)).is_primary:
            features.add(found.name)
        elif not _FIRST_NAMES.search(without_query(url)):
            features.add("file-names")
        if isinstance(piece, ArrayPiece):
            features.add("json-arrays")
    return features


def name_in(url: str) -> str:
    """The last name in a url."""
    return without_query(url).rpartition("/")[2]


def description_at(url: str) -> dict[str, Any] | None:
    """The contents of a file that `save_to_disk` wrote to describe a dataset; None for others."""
    if key := _DESCRIPTION_KEYS.get(name_in(url)):
        with suppress(ValueError, RecursionError):
            found = json.loads(_head(url, _MAX_DESCRIPTION_BYTES))
            if isinstance(found, dict) and key in found:
                return found
    return None


@functools.lru_cache(maxsize=1 << 12)
def _json_handler_name(source: Source) -> str:
    if description_at(source.url):
        return "arrow.descriptions"
    return "json_array" if _ARRAY_START.match(_head(source.url, _HEAD_BYTES)) else "jsonl"


def _head(url: str, size: int) -> bytes:
    """The first plain bytes of a file. Damage is left for its reader to report."""
    from firstseen.corpus.compression import DAMAGE, decompressed
    from firstseen.corpus.stored import StoredFile

    head, part = bytearray(), memoryview(bytearray(_HEAD_BYTES))
    with StoredFile(url) as file, suppress(DAMAGE):
        stream = decompressed(file, codec_of(url))
        while len(head) < size and (count := stream.readinto(part)):
            head += part[:count]
    return bytes(head[:size].removeprefix(codecs.BOM_UTF8))
