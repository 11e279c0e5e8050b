"""What a file's name says about its contents."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from firstseen.errors import InputError

_CODEC_OF_SUFFIX = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2", "xz": "xz"}
_JSONL_NAME = re.compile(rf"\.(?:jsonl|ndjson|json)(?:\.({'|'.join(_CODEC_OF_SUFFIX)}))?\Z")

FORMATS = (
    "Parquet (.parquet) and JSON Lines (.jsonl, .ndjson or .json, "
    "plain or with .gz, .zst, .zstd, .bz2 or .xz)"
)


class Format(NamedTuple):
    """A kind of file, and the codec around the whole of it, if any."""

    kind: Literal["parquet", "jsonl"]
    codec: str | None = None


def format_named(name: str) -> Format | None:
    """The format that a file name stands for, or None if it is not one that can be read."""
    name = name.lower()
    if name.endswith(".parquet"):
        return Format("parquet")
    if found := _JSONL_NAME.search(name):
        return Format("jsonl", _CODEC_OF_SUFFIX.get(found[1]))
    return None


def format_of(url: str) -> Format:
    """The format of a file that has to be read."""
    if found := format_named(url):
        return found
    raise InputError(f"{url}: not a format that firstseen reads; the formats are {FORMATS}")
