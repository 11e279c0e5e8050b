"""The JSON files beside the shards of a `save_to_disk` folder, as a format that has no rows.

What they say of the rows is taken out, so they stay true however often the shards are rewritten.
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator, Sequence

from firstseen.corpus.contents import INFO, STATE, description_at
from firstseen.corpus.formats import name_in
from firstseen.corpus.model import Batch, Editor, Means, Piece, Sink
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.errors import InputError

_COUNTS = ("splits", "dataset_size", "size_in_bytes")


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """A file is one piece."""
    return [Piece(source, source.size)]


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """There are no batches."""
    return iter(())


def pieces_at(source: Source, rows: Sequence[int]) -> dict[Piece, list[int]]:
    """No piece holds a row."""
    return {}


def rewrite(
    source: Source, sink: Sink, edit: Editor, reading: Reading, means: Means
) -> Generator[tuple[int, int], None, None]:
    """Write the description of the cleaned shards to `sink`."""
    name, description = name_in(source.url), description_at(source.url)
    if description is None:
        raise InputError(f"{source.url} changed while it was being read; run the command again")
    if name == STATE:
        # The library keys its caches by this. Without one, it makes one from the shards.
        description["_fingerprint"] = None
    if name == INFO:
        description = {key: value for key, value in description.items() if key not in _COUNTS}
        appended = edit(0, 0).appended
        if appended is not None and description["features"]:
            for field in appended.schema:
                description["features"][field.name] = {"dtype": str(field.type), "_type": "Value"}
    sink.write(json.dumps(description, indent=2).encode())
    yield 0, source.size
