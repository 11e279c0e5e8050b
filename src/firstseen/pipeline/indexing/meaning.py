"""The stages of the `semantic` method: embed, and compare.

They take the place of sort, screen and decide, and leave the same removals file. So the log, the
report and the clusters need know nothing of vectors.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from firstseen import corpus
from firstseen.corpus import Batch, Listing, Reading, Source
from firstseen.errors import InputError, SettingsError
from firstseen.methods import semantic
from firstseen.methods.semantic import embedding, search
from firstseen.methods.semantic.embedding import EMPTY, Embedder, Vectors, from_column
from firstseen.methods.semantic.search import BLOCK_ROWS, NO_MATCH, Rows
from firstseen.methods.settings import Settings
from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.texts import slices_of
from firstseen.pipeline.checksum import Release
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Find, Finder, Part, Scanned, scan
from firstseen.runtime import arrayfile
from firstseen.runtime.tasks import R, Task, advance
from firstseen.store.datasets.tally import tally
from firstseen.store.manifest import UNIT_BITS, Dataset, Manifest
from firstseen.store.snapshot import Snapshot, seal


def check_request(listing: Listing, reading: Reading, settings: Settings) -> None:
    """Refuse options that are missing, and too many rows."""
    semantic.check_threshold(settings.threshold)
    if (settings.model is None) == (settings.embedding_column is None):
        raise SettingsError(
            "the semantic method takes its vectors from either --model, such as "
            "Xenova/all-MiniLM-L6-v2, or --embedding-column; give one of the two"
        )
    if has_more_rows(listing, reading, semantic.MOST_ROWS):
        raise InputError(
            f"the semantic method compares every pair of rows, and takes at most "
            f"{semantic.MOST_ROWS:,}; use the fuzzy method, or give it a part at a time"
        )


def has_more_rows(listing: Listing, reading: Reading, most: int) -> bool:
    """Whether the sources have over `most` rows. No more than those are read."""
    rows, of_texts = 0, replace(reading, vector_column=None)
    for piece in (piece for source in listing.sources for piece in corpus.plan(source, reading)):
        for batch in corpus.read(piece, of_texts):
            rows += len(batch.texts)
            if rows > most:
                return True
    return False


def decided_by_meaning(
    run: Run, manifest: Manifest, dataset: Dataset, release: Release, within: bool = True
) -> Snapshot:
    """The state with a collected dataset added, and its removals worked out.

    A match in an earlier dataset comes first, and every row there counts. Without `within`, no
    other match does.
    """
    path = _vectors_path(run.scratch, dataset)
    embed(run, release, manifest.settings, path)
    after = replace(
        manifest, datasets=(*manifest.datasets, dataset), next_serial=dataset.serial + 1
    )
    snapshot = Snapshot(run.root, after)
    return snapshot.updated(compare(run, path, _decide, snapshot, run.scratch, within))


def embed(run: Run, release: Release, settings: Settings, path: Path) -> None:
    """Write the vectors and groups of all rows, for `rows_in`."""
    reading = replace(
        release.reading, with_fields=not (settings.whole or settings.embedding_column)
    )
    finder = _Embedding(settings, release.cache)
    scanned = scan(run, dataclasses.replace(release, reading=reading), finder)
    run.one("collect", _collect, scanned, path)


def rows_in(path: Path) -> Rows:
    """The rows that `embed` wrote and that have something to compare."""
    vectors, groups = embedding.load(path), arrayfile.Mapped(path.with_suffix(".groups"))["groups"]
    return Rows(vectors, np.flatnonzero(vectors.filled()), groups if groups.size else None)


def compare(run: Run, path: Path, search: Callable[..., R], *arguments: Any) -> R:
    """Run the task that searches the vectors at `path`. All workers of its machine share in it."""
    task = Task(_on_single_threads, search, *arguments, size=path.stat().st_size)
    return run.engine.run("compare", [task], in_bytes=True)[0]  # type: ignore[no-any-return]


def blocks(path: Path, count: int, *, grow: bool = True) -> Iterator[slice]:
    """Cut rows into blocks, and show progress. The work on each may `grow` with its place."""
    size, power = path.stat().st_size, 2 if grow else 1
    for first in range(0, count, BLOCK_ROWS):
        end = min(first + BLOCK_ROWS, count)
        yield slice(first, end)
        advance(size * (end**power - first**power) // count**power, end - first)


def _on_single_threads(search: Callable[..., R], *arguments: Any) -> R:
    with threadpool_limits(1, "blas"):  # Each worker has a product of its own to work out.
        return search(*arguments)


class _Embedding(Finder):
    stage = "embed"
    is_sequential = True  # For the numbers of rows. A batch's chunks are still shared out.

    def __init__(self, settings: Settings, cache: Path) -> None:
        self._embedder = None if settings.model is None else Embedder(settings.model)
        self._cache = cache
        self.identity = self._embedder and self._embedder.identity

    def open(self, number: int, source: Source) -> Find:
        first_row = 0

        def find(batch: Batch) -> Iterator[Part]:
            nonlocal first_row
            if self._embedder:
                no_turns = pa.nulls(len(batch.texts))
                fields = batch.fields or (no_turns, no_turns, batch.texts)
                for at, chunk in enumerate(self._embedder.chunks(fields, self._cache)):
                    yield _part(batch.part(at * embedding.CHUNK_ROWS, len(chunk.views)), chunk)
            else:
                for at in range(0, len(batch.texts), BLOCK_ROWS):
                    part, row = batch.part(at, BLOCK_ROWS), first_row + at
                    yield _part(part, from_column(part.vectors, part.problems, source.url, row))
            first_row += len(batch.texts)

        return find


def _part(batch: Batch, vectors: Vectors) -> Part:
    groups = (
        np.empty(0, np.uint64) if batch.groups is None else xxh3(slices_of(batch.groups), 64)[0]
    )
    return Part(batch, vectors._asdict() | {"groups": groups}, {})


def _collect(scanned: Scanned, path: Path) -> None:
    parts, groups, widths = [], [np.empty(0, np.uint64)], set()
    for piece in scanned.pieces:
        for rows, arrays in piece.parts():
            parts.append(Vectors(arrays["table"], arrays["views"]))
            groups.append(arrays["groups"])
            widths |= {arrays["table"].shape[1]} - {0}
            if len(widths) > 1:
                where = scanned.release.listing.sources[piece.source].url
                raise _mixed_lengths(f"{where}, from row {rows.start}", widths)
    embedding.save(path, parts)
    arrayfile.save(path.with_suffix(".groups"), {"groups": np.concatenate(groups)})


def _mixed_lengths(where: str, lengths: set[int]) -> InputError:
    return InputError(
        f"{where}: there are vectors of the lengths {min(lengths)} and {max(lengths)}; "
        "embed all rows with one model"
    )


def _vectors_path(folder: Path, dataset: Dataset) -> Path:
    return folder / f"vectors-{dataset.serial}"


def _decide(snapshot: Snapshot, folder: Path, within: bool) -> Dataset:
    """Write the removals file of the last dataset, and count."""
    *earlier, dataset = snapshot.manifest.datasets
    threshold, path = snapshot.settings.threshold, _vectors_path(folder, dataset)
    assert threshold
    assert dataset.units_file
    rows, units = rows_in(path), snapshot.map(dataset.units_file)
    if "order" in units:
        rows = rows._replace(numbers=units["order"][rows.vectors.filled()[units["order"]]])
    others = {other.serial: rows_in(_vectors_path(folder, other)) for other in earlier}
    if len(widths := {each.vectors.table.shape[1] for each in (rows, *others.values())} - {0}) > 1:
        raise _mixed_lengths(f"{dataset.tag} and {earlier[-1].tag}", widths)

    matches, cosines = np.full(dataset.units, NO_MATCH), np.zeros(dataset.units, np.float32)

    def note(block: Rows, serial: int, found: tuple[Any, Any]) -> Rows:
        """Record the matches that were found in a dataset, and give the rows that have none."""
        has_match = found[0] != NO_MATCH
        matches[block.numbers[has_match]] = serial << UNIT_BITS | found[0][has_match]
        cosines[block.numbers] = found[1]
        return block.at(~has_match)

    kept, count = np.empty_like(rows.numbers), 0
    for block in map(rows.at, blocks(path, len(rows.numbers), grow=within)):
        for serial, other in others.items():
            block = note(block, serial, search.nearest(block, other, threshold))
        if within:
            found = search.nearest_kept(block, rows._replace(numbers=kept[:count]), threshold)
            new = note(block, dataset.serial, found).numbers
            kept[count : count + len(new)] = new
            count += len(new)

    removed = np.flatnonzero(matches != NO_MATCH)
    removals = {
        "unit": removed,
        "match": matches[removed],
        "similarity": cosines[removed],
        "within": matches[removed] >> UNIT_BITS == dataset.serial,
    }
    arrayfile.save(removals_path := path.with_suffix(".removals"), removals)
    dataset = replace(dataset, removals_file=seal(snapshot.root, removals_path))
    counts = tally(snapshot, dataset)
    counters = {
        "input/documents_without_text": counts.documents - len(rows.numbers),
        semantic.UNREADABLE: int((rows.vectors.views < EMPTY).any(1).sum()),
    }
    return replace(dataset, counts=replace(counts, counters=counts.counters | counters))
