"""What a file holds where its name does not settle that: `.json` stands for several things."""

from __future__ import annotations

import codecs
import functools
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from firstseen.corpus.formats import TABLE, codec_of, format_of, name_in
from firstseen.corpus.model import MAX_RECORD_BYTES
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile

#: The files in which `save_to_disk` describes a dataset, each with a key that it always has.
STATE, INFO, SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_DESCRIPTION_KEYS = {STATE: "_data_files", INFO: "features", SPLITS: "splits"}

ARRAY_START = rb"""(?x)
    \s*\[
    (?!.*\]\s*\n\s*\{)  # If an object follows on the next line, it is a bad record of JSON Lines.
    \s*(["\]]|((null|true|false|NaN|[-\d\[])[^{\]]*)?\{)  # Other values may precede an object.
"""
INDENTED_START = rb'\s*\{\s*\n\s*"'
_SECOND_RECORD = re.compile(rb"\}\s*\n\s*\{")
_HEAD_BYTES = 4096
#: An object with one of these keys is a message of a chat, and no record of a dataset.
_SPEAKER_KEYS = {"role", "from"}


def handler_name(source: Source, given: str | None) -> str:
    """The module below `firstseen.corpus` that reads a file. For `.json`, the contents decide."""
    found = format_of(source.url, given)
    return _json_handler_name(source) if found is TABLE["json"] else found.name


def head_of(url: str, size: int = _HEAD_BYTES) -> bytes:
    """The first plain bytes of a file. Damage is left for its reader to report."""
    from firstseen.corpus.compression import DAMAGE, decompressed  # Slow to import.

    head, part = bytearray(), memoryview(bytearray(max(_HEAD_BYTES, size // 64)))
    with StoredFile(url, scattered=True) as file, suppress(DAMAGE):
        stream = decompressed(file, codec_of(url))
        while len(head) < size and (count := stream.readinto(part)):
            head += part[:count]
    return bytes(head[:size].removeprefix(codecs.BOM_UTF8))


def sole_value(url: str) -> Any:
    """The value of a file that is one JSON value, on however many lines; None for other files."""
    size = 16 * _HEAD_BYTES
    # Valid JSON has no `}` and `{` with just a line break between them, and JSON Lines soon does.
    while not _SECOND_RECORD.search(head := head_of(url, size)) and size <= MAX_RECORD_BYTES:
        if len(head) < size - len(codecs.BOM_UTF8):
            with suppress(ValueError, RecursionError):
                return json.loads(head.decode())
            break
        size *= 8
    return None


def description_at(url: str) -> dict[str, Any] | None:
    """The contents of a file that `save_to_disk` wrote to describe a dataset; None for others."""
    key = _DESCRIPTION_KEYS.get(name_in(url))
    found = sole_value(url) if key else None
    return found if isinstance(found, dict) and key in found else None


def records_inside(whole: dict[str, Any], text_columns: Sequence[str]) -> str | None:
    """Where an object holds a dataset's rows, in words for an error; None if it is a document.

    The text columns show where to look. If the object has none, its members' shapes do.
    """
    has_a_text = False
    for name in text_columns:
        value, path = whole, list[str]()
        for step in [name] if name in whole else name.split("."):
            if not (keys := [key for key in value if key.casefold() == step.casefold()]):
                break
            path.append(step if step in keys else keys[0])
            if _holds_rows(value := value[path[-1]]):
                return repr(".".join(path))
            if not isinstance(value, dict):
                has_a_text = True
                break
    if has_a_text or not whole:
        return None
    shapes = {frozenset(value) if isinstance(value, dict) else None for value in whole.values()}
    if len(whole) > 1 and len(shapes) == 1 and all(shapes):
        return "its members"
    largest = max(whole, key=lambda key: len(json.dumps(whole[key])))
    return repr(largest) if _holds_rows(whole[largest]) else None


def _holds_rows(value: Any) -> bool:
    """Whether a value is a list that is no chat, or a column as pandas writes it: by row number."""
    if isinstance(value, dict):
        return bool(value) and all(key.isdigit() for key in value)
    items = value if isinstance(value, list) else []
    return bool(items) and not any(isinstance(i, dict) and _SPEAKER_KEYS & i.keys() for i in items)


@functools.lru_cache(maxsize=1 << 12)
def _json_handler_name(source: Source) -> str:
    if description_at(source.url):
        return "saved"
    return "json_array" if re.match(ARRAY_START, head_of(source.url)) else "jsonl"
