"""The census: one reading of a dataset as it came, for each row's size, id and breakdown value."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from firstseen import corpus
from firstseen.commands.recipes.context import ARRAYS, Cached, Context, Files, name_of
from firstseen.commands.recipes.recipe import Entry, Recipe
from firstseen.corpus import Batch, Listing, Reading, Source
from firstseen.corpus.buffers import flattened, lengths_of
from firstseen.errors import InputError
from firstseen.pipeline.checksum import checksum_release
from firstseen.pipeline.output import digests
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Find, Finder, Part, Scanned, scan
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.phrases import counted


class Census(Struct, frozen=True):
    """The scan's findings are in the files that `pieces` names. Its arrays have `skipped`.

    Attributes:
        lacks_breakdown: Why the breakdown column could not be read, if so.
    """

    rows: tuple[int, ...]
    pieces: tuple[str, ...]
    bad_records: int
    first_problem: str | None
    lacks_breakdown: str | None


def list_raw(recipe: Recipe, entry: Entry) -> Listing:
    """A dataset's input files. No glob takes in what the recipe writes."""
    listing = corpus.discover(entry.inputs, [recipe.output, recipe.work], reading=entry.reading)
    return replace(listing, excluded=())


def reading_of(recipe: Recipe, entry: Entry) -> Reading:
    """How to read a dataset's own text. If no step reads that, the first step's stands in."""
    steps = [step for step in recipe.steps if entry.tag in step.tags]
    readings = [step.reading_of(entry) for step in steps]
    has_none = not entry.names_text and readings and entry.reading not in readings
    reading = readings[0] if has_none else entry.reading
    return replace(
        reading,
        keep_by=None,
        descending=False,
        tie_breakers=(),
        whole_messages=True,
        every_field=True,
    )


def identify(run: Run, listing: Listing, reading: Reading, findings: Path | None) -> Files:
    """A dataset's files with their digests. Only those that have been touched are read.

    With a folder for `findings`, the files are new, and are fetched for the scans that follow.
    """
    if not findings:
        return Files(listing, tuple(digests.identify(run.engine, listing.root, listing.sources)))
    records = checksum_release(run, listing, reading, findings).files
    digests.remember(listing.root, listing.sources, [record.digest for record in records])
    return Files(listing, records)


def take(
    context: Context, run: Run, tag: str, raw: Files, reading: Reading, findings: Path
) -> Cached[Census] | None:
    """A dataset's census, which also checks every record. A dry run gives None for a new one."""
    column = context.recipe.breakdown
    name = name_of("census", raw.identity(), reading, column)

    def count(folder: Path, group_by: str | None, lacks_breakdown: str | None) -> Census:
        release = checksum_release(run, raw.listing, replace(reading, group_by=group_by), findings)
        scanned = scan(run, dataclasses.replace(release, cache=folder), _Counter())
        arrayfile.save(folder / ARRAYS, {"skipped": bad_rows(scanned)})
        pieces = tuple(piece.path.name for piece in scanned.pieces)
        problem = next(iter(scanned.problems()), None)
        return Census(tuple(scanned.rows()), pieces, scanned.skipped, problem, lacks_breakdown)

    def make(folder: Path) -> Census:
        try:
            return count(folder, column, None)
        except InputError as error:
            if not column:
                raise
            # Datasets need not share the column. A fault of any other kind shows again here.
            return count(folder, None, str(error).partition(";")[0])

    census = context.cache.get(name, Census)
    if not (census or context.is_dry):
        census = context.cache.put(name, make)
        if problem := census.result.first_problem:
            skipped = counted(census.result.bad_records, "bad record")
            context.warnings.append(f"dataset {tag!r}: skipped {skipped}, such as {problem}")
    return census


def bad_rows(scanned: Scanned) -> Ints:
    """The raw numbers of the records that a scan has passed over."""
    firsts, found = list(accumulate(scanned.rows(), initial=0)), [np.empty(0, np.int64)]
    for piece in scanned.pieces:
        for rows, arrays in piece.parts() if piece.summary.skipped else ():
            found.append(firsts[piece.source] + rows.start + arrays["skipped"])
    return np.concatenate(found)


def parts_of(census: Cached[Census]) -> Iterator[tuple[int, dict[str, Array]]]:
    """Arrays for consecutive rows, each time with the first one's number among all raw rows."""
    first = 0
    for name in census.result.pieces:
        for arrays in arrayfile.unpacked(census.folder / name):
            yield first, arrays
            first += arrays["text_bytes"].size


class _Counter(Finder):
    stage = "count"
    identity = None

    def open(self, number: int, source: Source) -> Find:
        return _count


def _count(batch: Batch) -> Iterator[Part]:
    arrays = {"text_bytes": lengths_of(batch.texts).astype(np.uint32), **flattened("id", batch.ids)}
    if batch.groups is not None:
        groups = batch.groups.dictionary_encode()
        arrays |= {
            "value_numbers": np.asarray(groups.indices),
            **flattened("value", groups.dictionary),
        }
    yield Part(batch, arrays, {})
