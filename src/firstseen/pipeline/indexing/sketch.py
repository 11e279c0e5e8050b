"""The sketch stage: read a release once, into sketch files."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol

from firstseen import corpus
from firstseen.corpus import Batch, Copy, Listing, Piece, Reading, Shelf
from firstseen.errors import InputError
from firstseen.methods import method_of
from firstseen.methods.settings import Settings
from firstseen.methods.sketch import Sketch
from firstseen.pipeline.checksum import Release, cached_name, check_unchanged
from firstseen.pipeline.indexing import sketch_files
from firstseen.pipeline.indexing.sketch_files import Summary
from firstseen.pipeline.indexing.sketch_parts import check_fits, most_part_bytes, sketched_parts
from firstseen.pipeline.run import Run
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.engine import Task, advance
from firstseen.store.datasets.records import LISTED_PROBLEMS, Sources


class StoredSketches(Protocol):
    """Sketches of one whole file that were made earlier."""

    def open(self) -> Callable[[Batch], Sketch | None]:
        """A stand-in for `sketch_texts`, to be called for each of the file's batches in turn.

        It gives None for a batch that has to be hashed after all.
        """


class SketchFile(NamedTuple):
    """A sketch file, and the number of the source that it is from."""

    source: int
    path: Path
    summary: Summary


class _Share(NamedTuple):
    """The pieces of one source that a task sketches, and the sketch file for them."""

    copy: Copy
    pieces: list[Piece]
    stored: StoredSketches | None
    path: Path


def sketch_release(
    run: Run,
    release: Release,
    stored: Sequence[StoredSketches] | None = None,
    *,
    is_rewritten: bool = False,
) -> list[SketchFile]:
    """Sketch every piece that has no sketch file yet.

    Args:
        stored: For each file, what to take instead of hashing its text.
        is_rewritten: A cleaned copy follows, for which decoded rows are worth keeping.
    """
    reading, settings = release.reading, replace(release.settings, fanout=Settings.fanout)
    places, tasks, shelf = [], [], run.shelf if is_rewritten else None
    for number, of_file in enumerate(release.pieces):
        stand_in = stored[number] if stored else None
        copy = run.copies.of(release.listing.sources[number])
        for pieces in [of_file] if stored else [[piece] for piece in of_file]:
            path = release.cache / f"{cached_name(pieces, reading, settings)}.sketch"
            size = sum(piece.size for piece in pieces)
            share = _Share(copy, pieces, stand_in, path)
            tasks.append(Task(_sketch, share, reading, settings, shelf, run.limit_bytes, size=size))
            places.append((number, path))
    summaries = run.engine.run("sketch", tasks, in_bytes=True)
    check_columns(release.listing, release.reading, summaries)
    return [SketchFile(*place, summary) for place, summary in zip(places, summaries, strict=True)]


def sources_of(release: Release, sketches: list[SketchFile]) -> Sources:
    """The record of a sketched release."""
    rows, problems = [0] * len(release.files), list[str]()
    for source, _, summary in sketches:
        rows[source] += summary.rows
        listed = summary.problems[: LISTED_PROBLEMS - len(problems)]
        problems += [f"{release.files[source].path}: {problem}" for problem in listed]
    return Sources(release.reading, release.files, tuple(rows), tuple(problems))


def counters_of(settings: Settings, sketches: list[SketchFile]) -> dict[str, int]:
    """The counters that sketching alone settles."""
    summaries = [file.summary for file in sketches]
    skipped = sum(summary.skipped for summary in summaries)
    documents = sum(summary.rows for summary in summaries) - skipped
    without_text = sum(summary.without_text for summary in summaries)
    truncated = sum(summary.truncated for summary in summaries)
    return {
        "input/skipped_records": skipped,
        "input/documents_without_text": without_text,
        **method_of(settings).sketch_counters(settings, documents, without_text, truncated),
    }


def _sketch(
    share: _Share,
    reading: Reading,
    settings: Settings,
    shelf: Shelf | None,
    limit_bytes: int | None,
) -> Summary:
    copy, pieces, stored, path = share
    if summary := sketch_files.reusable(path):
        advance(documents=summary.rows)
        return summary
    take_stored = stored.open() if stored else lambda _: None

    def parts_of(batch: Batch) -> Iterator[tuple[Batch, Sketch]]:
        check_fits(batch, copy.source.url, reading, settings, limit_bytes)
        yield from sketched_parts(batch, settings, take_stored)
        advance(batch.stored_bytes, len(batch.texts))

    def begun(job: Job[Batch]) -> Iterator[tuple[Batch, Sketch]]:
        """Most batches have one part. Others wait for their turn, and so do stored sketches."""
        parts = parts_of(job.work())
        return parts if stored else chain([next(parts)], parts)

    def jobs() -> Generator[Job[Iterator[tuple[Batch, Sketch]]], None, None]:
        for piece in pieces:
            for job in corpus.read_jobs(piece, reading, shelf=shelf):
                yield Job(job.size + most_part_bytes(settings), partial(begun, job))
        check_unchanged(copy.source)

    with copy.in_use(), spread(jobs()) as batches:
        return sketch_files.write(path, chain.from_iterable(batches), settings)


def check_columns(listing: Listing, reading: Reading, summaries: Sequence[Summary]) -> None:
    """JSONL has no schema, so a mistyped name shows only as a field that no record has."""
    filled = [summary for summary in summaries if summary.rows > summary.skipped]
    if not filled:
        return
    unfilled = frozenset.intersection(*(summary.unfilled or frozenset() for summary in filled))
    if not any(summary.has_text_field for summary in filled):
        unfilled |= set(reading.text_columns)
    elif len(reading.text_columns) == 1:
        unfilled -= set(reading.text_columns)
    for name, option in reading.named_columns():
        if name in unfilled:
            files = listing.sources
            where = files[0].url if len(files) == 1 else listing.root
            seen = ", ".join(filled[0].fields_seen) or "none"
            raise InputError(
                f"{where}: no record has a value for {name!r} (fields of one record: {seen}); "
                f"name the right column with {option}"
            )
