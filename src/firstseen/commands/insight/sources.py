"""Reading a few documents back from the files that they were ingested from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.insight.results import Line
from firstseen.corpus.texts import LIST_END, LIST_START, NEXT_FIELD, NEXT_ITEM
from firstseen.errors import InputError
from firstseen.pipeline.indexing.indexed import batch_of_texts, indexed
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.places import Place
from firstseen.store.datasets.records import Sources, load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

#: A file up to this size must have its old digest. In a larger one, only wanted rows are tested.
DIGESTED_BYTES = 64 << 20
_CONTEXT_BYTES = 160
_CHANGED = "has changed since it was ingested"
_MARKS_TO_LINE_FEEDS = bytes.maketrans(NEXT_ITEM + NEXT_FIELD, b"\n\n")


class Unreadable(NamedTuple):
    """Why there is no text, as the end of a sentence about the source file."""

    cause: str


def read_texts(snapshot: Snapshot, places: Iterable[Place]) -> dict[Place, str | Unreadable]:
    """The text at each place, reading each file once. Bare keys have none, and get no entry."""
    wanted: dict[str, dict[str, list[Place]]] = defaultdict(lambda: defaultdict(list))
    for place in places:
        if place.file is not None:
            wanted[place.dataset][place.file].append(place)
    texts: dict[Place, str | Unreadable] = {}
    for tag, files in wanted.items():
        dataset = snapshot.manifest.require(tag)
        sources = load_sources(snapshot, dataset)
        for number, record in enumerate(sources.files):
            if record.path in files:
                texts |= _read_file(snapshot, dataset, sources, number, files[record.path])
    return texts


def in_context(data: bytes | None, start: int, end: int, match: Place) -> Line:
    """A cut with its text and a little of what is around it, if its document could be read."""
    if data is None:
        return Line(start=start, end=end, text=None, match=match)
    # The context may begin or end inside a character.
    before = data[max(start - _CONTEXT_BYTES, 0) : start].decode(errors="ignore")
    after = data[end : end + _CONTEXT_BYTES].decode(errors="ignore")
    return Line(
        start=start, end=end, text=data[start:end].decode(), match=match, before=before, after=after
    )


def _read_file(
    snapshot: Snapshot, dataset: Dataset, sources: Sources, number: int, places: list[Place]
) -> dict[Place, str | Unreadable]:
    if not dataset.source_root:
        return dict.fromkeys(places, Unreadable("came from memory, so its text is not stored"))
    record, first_row = sources.files[number], sources.first_rows()[number]
    try:
        source = corpus.locate(dataset.source_root, record.path)
        is_intact = source.size == record.size and (
            source.size > DIGESTED_BYTES or corpus.digest(source.url) == record.digest
        )
    except InputError:
        return dict.fromkeys(places, Unreadable("is missing or cannot be read"))
    texts: dict[Place, str | Unreadable] = dict.fromkeys(places, Unreadable(_CHANGED))
    if not is_intact:
        return texts
    with suppress(InputError):  # It could be parsed when it was ingested, so it has changed.
        rows = sorted({place.row for place in places})
        for row, batch in corpus.rows_at(source, sources.reading, rows):
            label, text = batch.ids[0].as_py(), batch.texts
            if _has_fingerprints(snapshot, dataset, first_row + row, text):
                data = text.cast(pa.large_binary())[0].as_py() or b""
                here = (place for place in places if (place.row, place.id) == (row, label))
                texts |= {place: readable(data[place.start : place.end]) for place in here}
    return texts


def _has_fingerprints(snapshot: Snapshot, dataset: Dataset, row: int, text: pa.Array) -> bool:
    """Whether a text gives the fingerprints that the index holds for a row."""
    assert dataset.units_file
    first, end = Decisions(snapshot, dataset).first_units(np.array([row, row + 1]))
    held = snapshot.map(dataset.units_file)["fingerprints"][first:end]
    sketch = indexed(batch_of_texts(text), snapshot.settings)
    return np.array_equal(sketch.fingerprints, held)


def readable(data: bytes) -> str:
    """Text, with line feeds for the marks that the `exact` method puts between its parts."""
    return data.translate(_MARKS_TO_LINE_FEEDS, LIST_START + LIST_END).decode(errors="replace")
