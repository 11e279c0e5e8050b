"""Scan: read a release once, and keep what a finder learns from each batch.

A piece's findings are a file with a group of arrays for each part of a batch. The file stays for
a retry. Its summary, in a file beside it, holds its digest. So neither needs a sync: what a power
loss spoils is scanned again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from firstseen import corpus
from firstseen.corpus import Batch, Copy, Piece, Reading, Shelf, Source
from firstseen.corpus.buffers import lengths_of
from firstseen.corpus.texts.columnar import check_roles
from firstseen.errors import InputError
from firstseen.pipeline.checksum import Release, cached_name, check_unchanged
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of, packed, unpacked
from firstseen.runtime.arrays import Array
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.tasks import Task, advance
from firstseen.store.datasets.records import LISTED_PROBLEMS


class Part(NamedTuple):
    """Consecutive rows of a batch, with what was found in them."""

    batch: Batch
    arrays: dict[str, Array]
    #: Figures that add up over the parts, in `Summary.totals`.
    totals: dict[str, int]


#: Gives one part or more, which have all of the batch's rows in order.
Find = Callable[[Batch], Iterator[Part]]


class Finder(ABC):
    """What a command looks for. It goes to a cluster's workers, so it must be small to pickle."""

    #: The name of the stage, for progress.
    stage = "scan"
    #: All that its findings depend on besides the text and the reading, as a value for JSON.
    identity: object
    #: About the most memory that the findings of a part take.
    part_bytes = 0
    #: Whether it must see each file's batches one after another, from the first.
    is_sequential = False

    @abstractmethod
    def open(self, number: int, source: Source) -> Find:
        """Begin a task on the release's file with this number. Threads share what is returned."""


class Summary(msgspec.Struct):
    """The sizes and counts of one file of findings."""

    rows: int = 0
    text_bytes: int = 0
    #: The bad records, and the first of their problems.
    skipped: int = 0
    problems: list[str] = []
    #: Of each array, over all parts.
    lengths: dict[str, int] = {}
    totals: dict[str, int] = {}
    #: As in `Batch`, over all parts. None while there is no record.
    absent: frozenset[str] | None = None
    unfilled: frozenset[str] | None = None
    fields_seen: tuple[str, ...] = ()
    roles: frozenset[str] = frozenset()
    digest: str = ""

    def count(self, part: Part) -> None:
        """Add a part."""
        batch, lengths = part.batch, {name: len(array) for name, array in part.arrays.items()}
        self.rows += len(batch.texts)
        self.text_bytes += int(lengths_of(batch.texts).sum())
        self.skipped += len(batch.problems)
        listed = sorted(batch.problems)[: LISTED_PROBLEMS - len(self.problems)]
        self.problems += [batch.problems[row] for row in listed]
        for sums, more in (self.lengths, lengths), (self.totals, part.totals):
            sums.update({name: sums.get(name, 0) + count for name, count in more.items()})
        self.absent = batch.absent if self.absent is None else self.absent & batch.absent
        self.unfilled = batch.unfilled if self.unfilled is None else self.unfilled & batch.unfilled
        self.fields_seen = self.fields_seen or batch.fields_seen
        self.roles |= batch.roles


class Findings(NamedTuple):
    """The findings in one piece of a file."""

    #: The number of the file, and how many of its rows come before the piece.
    source: int
    first_row: int
    path: Path
    summary: Summary

    def parts(self) -> Iterator[tuple[range, dict[str, Array]]]:
        """Each part's rows in its file, and its arrays. `skipped` has its bad records, from 0."""
        first = self.first_row
        for arrays in unpacked(self.path):
            end = first + int(arrays["row_count"][0])
            yield range(first, end), arrays
            first = end


class Scanned(NamedTuple):
    """A release, and the findings in all of its pieces, in order."""

    release: Release
    pieces: list[Findings]

    def rows(self) -> list[int]:
        """How many rows each file has, bad records included."""
        rows = [0] * len(self.release.files)
        for piece in self.pieces:
            rows[piece.source] += piece.summary.rows
        return rows

    @property
    def skipped(self) -> int:
        """The number of bad records."""
        return sum(piece.summary.skipped for piece in self.pieces)

    @property
    def documents(self) -> int:
        """The number of good records."""
        return sum(self.rows()) - self.skipped

    @property
    def text_bytes(self) -> int:
        """The size of all texts."""
        return sum(piece.summary.text_bytes for piece in self.pieces)

    def problems(self) -> tuple[str, ...]:
        """The first bad records, each with its file, line and cause."""
        return tuple(
            f"{self.release.files[piece.source].path}: {problem}"
            for piece in self.pieces
            for problem in piece.summary.problems
        )[:LISTED_PROBLEMS]

    def totals(self) -> Counter[str]:
        """The finder's figures."""
        return sum((Counter(piece.summary.totals) for piece in self.pieces), Counter())


def scan(run: Run, release: Release, finder: Finder, *, is_rewritten: bool = False) -> Scanned:
    """Scan every piece that has no findings yet, and refuse files that lack a named column.

    Args:
        is_rewritten: A cleaned copy follows, for which decoded rows are worth keeping.
    """
    places, tasks, shelf = [], [], run.shelf if is_rewritten else None
    for number, of_file in enumerate(release.pieces):
        copy = run.copies.of(release.listing.sources[number])
        for pieces in [of_file] if finder.is_sequential else [[piece] for piece in of_file]:
            name = cached_name(pieces, release.reading, finder.stage, finder.identity)
            path, size = release.cache / f"{name}.findings", sum(piece.size for piece in pieces)
            arguments = finder, number, copy, pieces, release.reading, shelf, path
            tasks.append(Task(_scan_pieces, *arguments, size=size))
            places.append((number, path))
    summaries = run.engine.run(finder.stage, tasks, in_bytes=True)
    findings, rows = [], [0] * len(release.files)
    for (number, path), summary in zip(places, summaries, strict=True):
        findings.append(Findings(number, rows[number], path, summary))
        rows[number] += summary.rows
    if not release.listing.is_derived:
        _check_columns(release, findings)
    return Scanned(release, findings)


def _scan_pieces(
    finder: Finder,
    number: int,
    copy: Copy,
    pieces: list[Piece],
    reading: Reading,
    shelf: Shelf | None,
    path: Path,
) -> Summary:
    if summary := _reusable(path):
        advance(documents=summary.rows)
        return summary
    find = finder.open(number, copy.source)

    def parts_of(batch: Batch) -> Iterator[Part]:
        for part in find(batch):
            rows = len(part.batch.texts)
            advance(batch.stored_bytes * rows // len(batch.texts), rows)
            yield part

    def begun(job: Job[Batch]) -> Iterator[Part]:
        """Any thread may find a batch's first part. Most have no other, and those wait in line."""
        parts = parts_of(job.work())
        return parts if finder.is_sequential else chain([next(parts)], parts)

    def jobs() -> Generator[Job[Iterator[Part]], None, None]:
        for piece in pieces:
            for job in corpus.read_jobs(piece, reading, shelf=shelf):
                yield Job(job.size + finder.part_bytes, partial(begun, job))
        check_unchanged(copy.source)

    with copy.in_use(), spread(jobs()) as batches:
        return save_findings(path, chain.from_iterable(batches))


def save_findings(path: Path, parts: Iterable[Part]) -> Summary:
    """Write a file of findings and its summary, unless `parts` raises."""
    summary, digest, draft = Summary(), xxhash.xxh3_128(), draft_of(path)
    try:
        with disk.Writer(draft, create=True) as writer:
            end = 0
            for part in parts:
                of_rows = {
                    "row_count": np.array([len(part.batch.texts)], np.int64),
                    "skipped": np.array(sorted(part.batch.problems), np.int64),
                }
                part = part._replace(arrays=part.arrays | of_rows)
                summary.count(part)
                group = packed(part.arrays).data
                writer.write_at(end, group)
                digest.update(group)
                end += len(group)
        disk.rename(draft, path)
        summary.digest = digest.hexdigest()
        disk.write_file(draft, msgspec.json.encode(summary))
        disk.rename(draft, path.with_suffix(".summary"))
    finally:
        draft.unlink(missing_ok=True)
    return summary


def _reusable(path: Path) -> Summary | None:
    """The summary of a file of findings that is there and whole."""
    try:
        summary = msgspec.json.decode(path.with_suffix(".summary").read_bytes(), type=Summary)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
    is_whole = path.exists() and corpus.digest(str(path), lambda _: advance()) == summary.digest
    return summary if is_whole else None


def _check_columns(release: Release, findings: Sequence[Findings]) -> None:
    """JSON has no schema, so a wrong name shows only as a field that no record has.

    Every file needs every text and value column. Any other named column needs a value in some file.
    """
    listing, reading = release.listing, release.reading
    by_file: dict[int, list[Summary]] = {}
    for piece in findings:
        if piece.summary.rows > piece.summary.skipped:
            by_file.setdefault(piece.source, []).append(piece.summary)
    summaries = [summary for of_file in by_file.values() for summary in of_file]
    where = listing.sources[0].url if len(listing.sources) == 1 else listing.root
    check_roles(reading, {role for summary in summaries for role in summary.roles}, where)
    for name, option in reading.named_columns() if summaries else ():
        if name in (*reading.text_columns, *reading.value_columns):
            for number, of_file in by_file.items():
                if all(name in (summary.absent or ()) for summary in of_file):
                    raise _no_value(listing.sources[number].url, name, option, of_file[0])
        elif all(name in (summary.unfilled or ()) for summary in summaries):
            raise _no_value(where, name, option, summaries[0])


def _no_value(where: str, column: str, option: str, summary: Summary) -> InputError:
    seen = ", ".join(summary.fields_seen) or "none"
    return InputError(
        f"{where}: no record has a value for {column!r} (fields of one record: {seen}); "
        f"name the right column with {option}"
    )
