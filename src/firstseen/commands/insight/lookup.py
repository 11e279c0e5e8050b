"""Have we seen this? The rule, applied to texts that are not ingested."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firstseen.commands.insight.queries import queries
from firstseen.errors import SettingsError
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.methods.settings import stored_bands
from firstseen.methods.sketch import Sketch
from firstseen.pipeline.indexing.indexed import batch_of_texts, indexed
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import windows
from firstseen.store.datasets.naming import Names
from firstseen.store.rule.weighing import matches_in
from firstseen.store.snapshot import Snapshot

_KEYS_PER_WINDOW = 1 << 19


class Found(NamedTuple):
    """The units of some texts that have a match, ascending, with its name and similarity."""

    sketch: Sketch
    units: Ints
    matches: Ints
    similarities: Array


def lookup(
    snapshot: Snapshot, texts: Any, groups: Any, text_column: str | Sequence[str]
) -> pa.Table:
    """A row for each unit of the texts, with its match if it has one."""
    names, step = Names(snapshot), _KEYS_PER_WINDOW // stored_bands(snapshot.settings)
    batches, done = [], 0
    for chunk, of_chunk in queries(snapshot.settings, texts, groups, text_column):
        for rows in windows(max(len(chunk), 1), step):
            found = find(snapshot, chunk[rows], None if of_chunk is None else of_chunk[rows])
            batches.append(_batch(names, found, done + rows.start))
        done += len(chunk)
    return pa.Table.from_batches(batches)


def find(snapshot: Snapshot, texts: pa.Array, groups: pa.Array | None = None) -> Found:
    """Match each text as if it alone were the next dataset."""
    settings = snapshot.settings
    if method_of(settings).units is Units.KEYS:
        raise SettingsError(
            "this index holds bare keys, not text; look keys up with ingest_keys(dry_run=True)"
        )
    sketch = indexed(batch_of_texts(texts, groups), settings)
    return Found(sketch, *matches_in(snapshot, sketch))


def _batch(names: Names, found: Found, first_row: int) -> pa.RecordBatch:
    starts = found.sketch.unit_starts
    seen = np.zeros(starts[-1], np.bool_)
    seen[found.units] = True
    spread = pa.array(seen.cumsum() - 1, mask=~seen)
    matches = names.of_matches(found.matches).take(spread)
    columns = {"row": first_row + np.repeat(np.arange(starts.size - 1), np.diff(starts))}
    if "start" in matches.schema.names:
        columns["start"], columns["end"] = found.sketch.spans.astype(np.int64).T
    columns["seen"] = seen
    columns |= {f"match_{name}": matches[name] for name in matches.schema.names}
    return pa.record_batch(columns | {"similarity": pa.array(found.similarities).take(spread)})
