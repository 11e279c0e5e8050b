"""What a caller looks up, as the texts and groups that an ingest would have read."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from firstseen.corpus import Reading
from firstseen.corpus.memory.listing import batches_of, listed
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.corpus.tables.groups import groups_of
from firstseen.corpus.texts.arrow_types import decoded
from firstseen.errors import SettingsError
from firstseen.methods.settings import Settings
from firstseen.methods.sketch.texts import text_chunks
from firstseen.store.datasets.records import reading_under


def queries(
    settings: Settings, data: Any, groups: Any, text_column: str | Sequence[str]
) -> Iterator[tuple[pa.Array, pa.Array | None]]:
    """At least one chunk of texts, each with its groups if the index has them.

    Any `groups` take the place of a table's group column.
    """
    if _is_plain(data):
        chunks = text_chunks(data)
        given, first = groups_for(settings, groups, sum(map(len, chunks))), 0
        for chunk in chunks:
            yield chunk, None if given is None else given.slice(first, len(chunk))
            first += len(chunk)
        return

    reading = reading_under(settings, Reading.parse(text_column))
    table, given, first = wrapped(data, reading), None, 0
    if groups is not None or table.is_bare:
        given, reading = groups_for(settings, groups, len(table)), replace(reading, group_by=None)
    if not len(table):
        yield pa.array([], pa.large_string()), None
    with (
        tempfile.TemporaryDirectory(prefix="firstseen-") as folder,
        listed(table, reading, Path(folder)) as listing,
    ):
        for batch in batches_of(listing.sources[0], reading):
            yield (
                batch.texts,
                batch.groups if given is None else given.slice(first, len(batch.texts)),
            )
            first += len(batch.texts)


def groups_for(settings: Settings, values: Any, count: int) -> pa.Array | None:
    """The groups of `count` texts as a reader would give them, if the index has groups."""
    if settings.group_by is None:
        if values is not None:
            raise SettingsError("this index has no --group-by; omit the groups")
        return None
    if values is None or isinstance(values, str) or len(values) != count:
        raise SettingsError(
            f"this index is grouped by {settings.group_by!r}; give each text's value there, "
            "with groups=[...] or --group"
        )
    return groups_of(decoded(pa.array(values)))


def _is_plain(data: Any) -> bool:
    """Whether these are bare strings, which need no reader."""
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return not pa.types.is_nested(data.type)
    return isinstance(data, list | tuple) and set(map(type, data)) <= {str, type(None)}
