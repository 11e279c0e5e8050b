"""Have we seen this? The rule, applied to texts that are not ingested."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from firstseen.corpus import Batch, Reading
from firstseen.corpus.memory.listing import batches_of, listed
from firstseen.corpus.memory.values import from_python
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.corpus.tables.groups import group_of, groups_of
from firstseen.corpus.texts.arrow_types import decoded
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import Settings, stored_bands
from firstseen.methods.sketch.texts import text_chunks
from firstseen.pipeline.indexing.indexed import batch_of_texts, indexed
from firstseen.runtime.tasks import windows
from firstseen.store.datasets.naming import Names
from firstseen.store.datasets.records import reading_under
from firstseen.store.rule.weighing import matches_in
from firstseen.store.snapshot import Snapshot

_KEYS_PER_WINDOW = 1 << 19


def lookup(
    snapshot: Snapshot, texts: Any, groups: Any, text_column: str | Sequence[str]
) -> pa.Table:
    """A row for each unit of the texts, with the match that it would have if ingested alone."""
    settings, names = snapshot.settings, Names(snapshot)
    if method_of(settings).units is Units.KEYS:
        raise SettingsError(
            "this index holds bare keys, not text; look keys up with ingest_keys(dry_run=True)"
        )
    step, answers, done = _KEYS_PER_WINDOW // stored_bands(settings), [], 0
    batches, given = _read(settings, texts, groups, text_column)
    for batch in batches:
        count = len(batch.texts)
        if given is not None:
            batch = batch._replace(groups=given.slice(done, count))
        for rows in windows(max(count, 1), step):
            part = batch.part(rows.start, rows.stop - rows.start)
            answers.append(_answer(snapshot, names, part, done + rows.start))
        done += count
    return pa.Table.from_batches(answers)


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
    column = from_python(values)
    if isinstance(column, list):
        return pa.array(map(group_of, column), pa.large_binary())
    return groups_of(decoded(pa.array(column)))


def _read(
    settings: Settings, data: Any, groups: Any, text_column: str | Sequence[str]
) -> tuple[Iterator[Batch], pa.Array | None]:
    """At least one batch, as an ingest would read it, and any groups that replace the batches'."""
    if isinstance(data, list | tuple) and set(map(type, data)) <= {str, type(None)}:
        # Bare strings need no reader, which would take longer than a lookup of a few.
        return map(batch_of_texts, text_chunks(data)), groups_for(settings, groups, len(data))
    reading = reading_under(settings, Reading.parse(text_column))
    table, given = wrapped(data, reading), None
    if groups is not None or table.is_bare:
        given, reading = groups_for(settings, groups, len(table)), replace(reading, group_by=None)

    def batches() -> Iterator[Batch]:
        if not len(table):
            yield batch_of_texts(pa.array([], pa.large_string()))
        with (
            tempfile.TemporaryDirectory(prefix="firstseen-") as folder,
            listed(table, reading, Path(folder)) as listing,
        ):
            yield from batches_of(listing.sources[0], reading)

    return batches(), given


def _answer(snapshot: Snapshot, names: Names, batch: Batch, first_row: int) -> pa.RecordBatch:
    sketch = indexed(batch, snapshot.settings)
    units, found, similarities = matches_in(snapshot, sketch)
    starts = sketch.unit_starts
    seen = np.zeros(starts[-1], np.bool_)
    seen[units] = True
    spread = pa.array(seen.cumsum() - 1, mask=~seen)
    matches = names.of_matches(found).take(spread)
    columns = {"row": first_row + np.repeat(np.arange(starts.size - 1), np.diff(starts))}
    if "start" in matches.schema.names:
        columns["start"], columns["end"] = sketch.spans.astype(np.int64).T
    columns["seen"] = seen
    columns |= {f"match_{name}": matches[name] for name in matches.schema.names}
    return pa.record_batch(columns | {"similarity": pa.array(similarities).take(spread)})
