"""Which files of a folder or a glob are its data, and which only lie beside the data.

Wherever there is Parquet or JSON Lines, the choice must stay as it is: an index knows a dataset by
its list of files, so with one more or less it would refuse a retry.
"""

from __future__ import annotations

import json
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from firstseen.corpus.contents import (
    INFO,
    SPLITS,
    STATE,
    description_at,
    head_of,
    is_array,
    is_indented,
)
from firstseen.corpus.formats import TABLE, format_named, has_extension
from firstseen.corpus.reading import Reading
from firstseen.corpus.sources import is_companion
from firstseen.errors import InputError

#: More `.json` files than this are shards. Looking into each would cost a request at a store.
_MOST_NOTES = 64
_NOTE_BYTES = 1 << 20


class _Kind(Enum):
    """What a file is, as far as choosing goes."""

    #: Parquet or JSON Lines.
    SHARD = auto()
    ARROW = auto()
    CSV = auto()
    #: A JSON array with text.
    ARRAY = auto()
    #: One line of JSON without text, such as `{"rows": 5}`. It passes for JSON Lines.
    ONE_LINE = auto()
    #: Any other JSON without records of text.
    NOTE = auto()


#: The first of these kinds that is present is the data, and is read with the kinds beside it.
_READ_WITH = {
    _Kind.SHARD: (_Kind.ARRAY, _Kind.ONE_LINE),
    _Kind.ARROW: (_Kind.ARRAY,),
    _Kind.CSV: (_Kind.ARRAY,),
    _Kind.ARRAY: (),
}


def chosen(candidates: Sequence[str], stored_at: Mapping[str, str], reading: Reading) -> set[str]:
    """The inputs among the files that one argument has reached.

    Args:
        candidates: The urls of those that are no bookkeeping.
        stored_at: For the url of every file, the one to open it by.
        reading: If it names no text column, any array of objects counts as having text.
    """
    if reading.format:
        candidates = _of_format(candidates, reading.format)
    else:
        candidates = [url for url in candidates if format_named(posixpath.basename(url))]
    may_be_notes = [url for url in candidates if url.lower().endswith(".json")]
    looked_into = set(may_be_notes if len(may_be_notes) <= _MOST_NOTES else ())
    by_kind = defaultdict[_Kind, set[str]](set)
    for url in candidates:
        is_json = url in looked_into
        kind = _kind_of_json(stored_at[url], reading) if is_json else _kind_of(url, reading.format)
        by_kind[kind].add(url)
    for kind, others in _READ_WITH.items():
        if data := by_kind[kind]:
            if kind is _Kind.ARROW:
                data = _as_saved(data, stored_at)
            return data.union(*(by_kind[other] for other in others))
    return set(candidates)  # Their reader will say what is wrong with them.


def _of_format(urls: Sequence[str], format: str) -> list[str]:
    """The files whose names tell that format or have no extension; or else those like `a.txt`."""
    likely, others = list[str](), list[str]()
    for url in urls:
        name = posixpath.basename(url)
        if named := format_named(name):
            if named.name == TABLE[format].name:
                likely.append(url)
        elif not is_companion(name):
            (others if has_extension(name) else likely).append(url)
    return likely or others


def _kind_of(url: str, given: str | None) -> _Kind:
    found = format_named(posixpath.basename(url)) or TABLE[given or ""]
    return {"arrow": _Kind.ARROW, "csv": _Kind.CSV}.get(found.name, _Kind.SHARD)


def _kind_of_json(url: str, reading: Reading) -> _Kind:
    try:
        head = head_of(url, _NOTE_BYTES)
    except InputError:
        return _Kind.SHARD
    fields = {step for name in reading.text_columns for step in (name, name.partition(".")[0])}
    if is_array(head):
        has_text = any(_has_key(head, field) for field in fields) if fields else b"{" in head
        return _Kind.ARRAY if has_text else _Kind.NOTE
    if is_indented(head):
        return _Kind.NOTE
    try:
        record = json.loads(head.strip() or b"{}")
    except (ValueError, RecursionError):
        return _Kind.SHARD  # More than one line, or damage that must be reported.
    if isinstance(record, dict):
        values = [record[field] for field in fields if record.get(field) is not None]
        if not values:
            return _Kind.ONE_LINE
        if any(isinstance(value, str | list | dict) for value in values):
            return _Kind.SHARD
    return _Kind.ONE_LINE if reading.skip_bad else _Kind.NOTE  # As a record, it is a bad one.


def _has_key(head: bytes, field: str) -> bool:
    """Whether some object in the start of a JSON file has this key, with or without escapes."""
    keys = (json.dumps(field, ensure_ascii=escapes) for escapes in (True, False))
    compact = head.translate(None, b" \t\r\n")
    return any(f"{key}:".replace(" ", "").encode(errors="replace") in compact for key in keys)


def _as_saved(shards: set[str], stored_at: Mapping[str, str]) -> set[str]:
    """Arrow files, but of each `save_to_disk` folder just its own shards, and its descriptions."""

    def description(url: str) -> Mapping[str, Any]:
        return (description_at(stored_at[url]) if url in stored_at else None) or {}

    by_folder = defaultdict[str, set[str]](set)
    for url in shards:
        by_folder[posixpath.dirname(url)].add(url)
    inputs = set[str]()
    for folder, files in by_folder.items():
        state, info = f"{folder}/{STATE}", f"{folder}/{INFO}"
        match description(state).get("_data_files"):
            case [*entries] if entries and all(isinstance(entry, dict) for entry in entries):
                own = {f"{folder}/{entry.get('filename')}" for entry in entries}
                if own <= files and description(info):
                    files = own | {state, info}
        inputs |= files
    for parent in set(map(posixpath.dirname, by_folder)):
        match description(f"{parent}/{SPLITS}").get("splits"):
            case [*splits] if all(f"{parent}/{split}/{STATE}" in inputs for split in splits):
                inputs.add(f"{parent}/{SPLITS}")
    return inputs
