"""What a file holds where its name does not settle that: `.json` stands for several things."""

from __future__ import annotations

import codecs
import functools
import json
import re
from contextlib import suppress
from typing import Any

from firstseen.corpus.formats import TABLE, codec_of, format_of, name_in
from firstseen.corpus.model import Piece
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile

#: The files in which `save_to_disk` describes a dataset, each with a key that it always has.
STATE, INFO, SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_DESCRIPTION_KEYS = {STATE: "_data_files", INFO: "features", SPLITS: "splits"}
_MAX_DESCRIPTION_BYTES = 64 << 20

#: An array on the first line is a mere bad record of JSON Lines if an object follows it.
ARRAY_START = re.compile(rb'\s*\[(?!.*\]\s*\n\s*\{)\s*[{"\]]')
INDENTED_START = re.compile(rb'\s*\{\s*\n\s*"')
_HEAD_BYTES = 4096


class ArrayPiece(Piece, frozen=True):
    """The piece of a `.json` file that has turned out to hold an array."""


def handler_name(source: Source, given: str | None) -> str:
    """The module below `firstseen.corpus` that reads a file. For `.json`, the contents decide."""
    found = format_of(source.url, given)
    return _json_handler_name(source) if found is TABLE["json"] else found.name


def is_array(head: bytes) -> bool:
    """Whether a file that starts like this holds one JSON array."""
    return bool(ARRAY_START.match(head[:_HEAD_BYTES]))


def is_indented(head: bytes) -> bool:
    """Whether a file starts with a JSON object that is spread over several lines."""
    return bool(INDENTED_START.match(head))


def description_at(url: str) -> dict[str, Any] | None:
    """The contents of a file that `save_to_disk` wrote to describe a dataset; None for others."""
    if key := _DESCRIPTION_KEYS.get(name_in(url)):
        with suppress(ValueError, RecursionError):
            found = json.loads(head_of(url, _MAX_DESCRIPTION_BYTES))
            if isinstance(found, dict) and key in found:
                return found
    return None


def head_of(url: str, size: int) -> bytes:
    """The first plain bytes of a file. Damage is left for its reader to report."""
    from firstseen.corpus.compression import DAMAGE, decompressed  # Slow to import.

    head, part = bytearray(), memoryview(bytearray(_HEAD_BYTES))
    with StoredFile(url, scattered=True) as file, suppress(DAMAGE):
        stream = decompressed(file, codec_of(url))
        while len(head) < size and (count := stream.readinto(part)):
            head += part[:count]
    return bytes(head[:size].removeprefix(codecs.BOM_UTF8))


@functools.lru_cache(maxsize=1 << 12)
def _json_handler_name(source: Source) -> str:
    if description_at(source.url):
        return "arrow.descriptions"
    return "json_array" if is_array(head_of(source.url, _HEAD_BYTES)) else "jsonl"
