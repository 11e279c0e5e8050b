"""Folders that the `datasets` library wrote with `save_to_disk`.

The JSON files beside their shards are a format that has no rows. What they say of the rows is
taken out, so they stay true however often the shards are rewritten.
"""

from __future__ import annotations

import json
import posixpath
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from firstseen.corpus.contents import INFO, SPLITS, STATE, description_at
from firstseen.corpus.files import Rewriting
from firstseen.corpus.formats import name_in
from firstseen.corpus.model import Batch, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.errors import InputError

_COUNTS = ("splits", "dataset_size", "size_in_bytes")


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """A description is one piece."""
    return [Piece(source, source.size)]


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """There are no batches."""
    return iter(())


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """There are no records."""
    yield from ()


def rewrite(rewriting: Rewriting) -> None:
    """Write the description of the cleaned shards."""
    url = rewriting.source.url
    if (description := description_at(url)) is None:
        raise InputError(f"{url} changed while it was being read; run the command again")
    if name_in(url) == STATE:
        # The library keys its caches by this. Without one, it makes one from the shards.
        description["_fingerprint"] = None
    if name_in(url) == INFO:
        description = {key: value for key, value in description.items() if key not in _COUNTS}
        appended = rewriting.edit(0, 0).appended
        if appended is not None and description["features"]:
            for field in appended.schema:
                description["features"][field.name] = {"dtype": str(field.type), "_type": "Value"}
    rewriting.sink.write(json.dumps(description, indent=2).encode())


def as_saved(shards: set[str], stored_at: Mapping[str, str]) -> set[str]:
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
