"""Have we seen this? The rule, applied to texts that are not ingested."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import sketch
from firstseen.arrays import Array, Ints, Words
from firstseen.datasets.naming import Names
from firstseen.errors import SettingsError
from firstseen.settings import fingerprint_slots, slots_to_agree, stored_bands
from firstseen.sketch import Sketch
from firstseen.sketch.fingerprints import agreeing_slots, estimated_similarity
from firstseen.sketch.texts import Texts, text_chunks
from firstseen.store.building import mixed
from firstseen.store.kernels.screen import NOBODY
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK, damaged
from firstseen.store.screening import Holders
from firstseen.store.snapshot import Snapshot

_KEYS_AT_ONCE = 1 << 19


class Found(NamedTuple):
    """The units of some texts that have a match, ascending, with its name and similarity."""

    sketch: Sketch
    units: Ints
    matches: Ints
    similarities: Array


def lookup(root: Path, texts: Texts) -> pa.Table:
    """A row for each unit of the texts, with its match if it has one."""
    snapshot = Snapshot.pinned(root)
    names, step = Names(snapshot), _KEYS_AT_ONCE // stored_bands(snapshot.settings)
    batches, done = [], 0
    for chunk in text_chunks(texts):
        for first in range(0, max(len(chunk), 1), step):
            found = find(snapshot, chunk[first : first + step])
            batches.append(_batch(names, found, done + first))
        done += len(chunk)
    return pa.Table.from_batches(batches)


def find(snapshot: Snapshot, texts: pa.Array) -> Found:
    """Match each text as if it alone were the next dataset."""
    settings = snapshot.settings
    if settings.method == "keys":
        raise SettingsError(
            "this index holds bare keys, not text; look keys up with ingest_keys(dry_run=True)"
        )
    sketched = sketch.sketch_texts(texts, settings)
    keyed = np.flatnonzero(sketched.keyed)
    keys = sketched.keys[keyed]
    if settings.verify:
        keys = np.column_stack([keys, sketch.signature_keys(keys)])
    askers, holders = _candidates(snapshot, keys)
    units = keyed[askers]
    names, agreements = _weigh(snapshot, holders, sketched.fingerprints[units])
    passing = np.flatnonzero(agreements >= slots_to_agree(settings))
    earliest = passing[np.diff(units[passing], prepend=-1) > 0]
    estimates = estimated_similarity(agreements[earliest], fingerprint_slots(settings))
    return Found(sketched, units[earliest], names[earliest], rounded(estimates.astype(np.float32)))


def rounded(similarities: Array) -> Array:
    """Stored estimates as the removal log gives them."""
    return similarities.astype(np.float64).round(6)


def _candidates(snapshot: Snapshot, keys: Words) -> tuple[Ints, Ints]:
    """Distinct pairs of a row of keys and a holder, in ascending order of both."""
    holders, earliest = np.empty(keys.shape, np.int64), np.empty(len(keys), np.int64)
    history = Holders(snapshot, snapshot.manifest.next_serial, len(keys))
    for band, column in enumerate(mixed(keys)):
        queries, asked = np.unique(column, return_inverse=True)
        history.find_earliest(band, queries, earliest[: queries.size])
        holders[:, band] = earliest[asked]
    holders.sort(axis=1)
    is_candidate = (holders != NOBODY) & (np.diff(holders, prepend=-1) > 0)
    return np.nonzero(is_candidate)[0], holders[is_candidate]


def _weigh(snapshot: Snapshot, holders: Ints, fingerprints: Words) -> tuple[Ints, Ints]:
    """Each holder's name as a match, and in how many slots it agrees with its asker."""
    names, agreements = np.empty_like(holders), np.empty_like(holders)
    by_rank = np.argsort(holders)
    ranks = holders[by_rank] >> UNIT_BITS
    for dataset in snapshot.manifest.datasets:
        group = by_rank[slice(*ranks.searchsorted([dataset.rank, dataset.rank + 1]))]
        if not group.size:
            continue
        assert dataset.units_file
        arrays, units = snapshot.map(dataset.units_file), holders[group] & UNIT_MASK
        try:
            units = arrays["order"][units] if "order" in arrays else units
            held = arrays["fingerprints"][units]
        except IndexError:
            raise damaged(arrays.path, "it lacks a unit that a segment names") from None
        names[group] = dataset.serial << UNIT_BITS | units
        agreements[group] = agreeing_slots(
            held, fingerprints[group], fingerprint_slots(snapshot.settings)
        )
    return names, agreements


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
