"""The sketch stage: read a release once, into sketch files and digests."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import pyarrow as pa
import xxhash

from firstseen import corpus, disk, sketch
from firstseen.corpus import Batch, Listing, Piece, Reading, Shelf, Source
from firstseen.corpus.formats import format_of
from firstseen.datasets.records import LISTED_PROBLEMS, Sources, reading_under
from firstseen.engine import Task, advance
from firstseen.errors import FirstseenError, InputError
from firstseen.reports import FileRecord
from firstseen.settings import KEY_SCHEME, Settings, key_bands
from firstseen.sketch import Sketch
from firstseen.stages import sketch_files
from firstseen.stages.run import Run
from firstseen.stages.sketch_files import Summary
from firstseen.store.arrayfile import draft_of
from firstseen.store.folder import SCRATCH
from firstseen.version import __version__

#: After bad input, sketches below this size are not worth leaving behind for the retry.
_WORTH_KEEPING_BYTES = 16 << 20
_PIECES_WANTED = 32
_LEAST_PIECE_BITS, _MOST_PIECE_BITS = 23, 27


class Stored(Protocol):
    """Sketches of one whole file that were made earlier."""

    def open(self) -> Callable[[pa.Array], Sketch]:
        """A stand-in for `sketch_texts`, to be called for each of the file's batches in turn."""


@dataclass(frozen=True)
class Release:
    """Input files, how to read and sketch them, and the folder that keeps the results."""

    listing: Listing
    reading: Reading
    settings: Settings
    cache: Path
    #: Whether a cleaned copy follows, for which decoded rows are worth keeping.
    is_rewritten: bool = False

    @property
    def columns(self) -> Reading:
        return reading_under(self.settings, self.reading)


class SketchFile(NamedTuple):
    """A sketch file, and the number of the source that it is from."""

    source: int
    path: Path
    summary: Summary


def cache_of(root: Path, tag: str) -> Path:
    """Where the sketches of an ingest wait until it is committed."""
    return root / SCRATCH / f"sketches-{xxhash.xxh3_128_hexdigest(tag.encode())}"


@contextmanager
def caching(cache: Path) -> Iterator[None]:
    """Keep a folder of sketches for a retry, unless the work succeeds or there was little of it."""
    disk.make_folder(cache)
    try:
        yield
    except FirstseenError:
        with suppress(OSError):
            if sum(path.stat().st_size for path in cache.iterdir()) < _WORTH_KEEPING_BYTES:
                disk.remove(cache)
        raise
    with suppress(OSError):  # A dead driver's task may still be writing in there.
        disk.remove(cache)


class Survey(NamedTuple):
    """The record of each input file, and its pieces."""

    files: tuple[FileRecord, ...]
    plans: tuple[list[Piece], ...]


def prepare(run: Run, settings: Settings | None, sources: Sequence[Source]) -> None:
    """Have every worker ready to read and rewrite these files, and with `settings`, to sketch."""
    one_of_each = {format_of(source.url).kind: source for source in sources}
    run.prepare(functools.partial(_load_kernels, settings, list(one_of_each.values())))


def survey_release(run: Run, release: Release) -> Survey:
    """Plan and digest every file. A wrong Parquet column is refused here, before any hashing."""
    columns, sources = release.columns, release.listing.sources
    prepare(run, release.settings, sources)
    # A large release has work for everyone with larger pieces, and each piece costs some Python.
    # The size ignores the workers, so that a retry with other workers finds the same sketch files.
    share = sum(source.size for source in sources) // _PIECES_WANTED
    piece_bytes = 1 << min(max(share.bit_length(), _LEAST_PIECE_BITS), _MOST_PIECE_BITS)
    shared = release.cache, columns, piece_bytes
    tasks = [Task(_survey, *shared, source, size=source.size) for source in sources]
    plans, files = zip(*run.engine.run("checksum", tasks, in_bytes=True), strict=True)
    return Survey(files, plans)


def sketch_release(
    run: Run, release: Release, survey: Survey, stored: Sequence[Stored] | None = None
) -> list[SketchFile]:
    """Sketch every piece that has no sketch file yet. With `stored`, no text is hashed."""
    columns, settings = release.columns, replace(release.settings, fanout=Settings.fanout)
    places, tasks, shelf = [], [], run.shelf if release.is_rewritten else None
    for number, plan in enumerate(survey.plans):
        for pieces in [plan] if stored else [[piece] for piece in plan]:
            path = release.cache / f"{_name_for(pieces, columns, settings)}.sketch"
            arguments = pieces, columns, settings, stored[number] if stored else None, shelf, path
            tasks.append(Task(_sketch, *arguments, size=sum(piece.size for piece in pieces)))
            places.append((number, path))
    summaries = run.engine.run("sketch", tasks, in_bytes=True)
    _check_columns(release, summaries)
    return [SketchFile(*place, summary) for place, summary in zip(places, summaries, strict=True)]


def sources_of(
    release: Release, files: tuple[FileRecord, ...], sketches: list[SketchFile]
) -> Sources:
    """The record of a sketched release."""
    rows, problems = [0] * len(files), list[str]()
    for source, _, summary in sketches:
        rows[source] += summary.rows
        listed = summary.problems[: LISTED_PROBLEMS - len(problems)]
        problems += [f"{files[source].path}: {problem}" for problem in listed]
    return Sources(release.reading, files, tuple(rows), tuple(problems))


def counters_of(settings: Settings, sketches: list[SketchFile]) -> dict[str, int]:
    """The counters that sketching alone settles."""
    rows, skipped, without_text, truncated = (
        sum(getattr(file.summary, name) for file in sketches)
        for name in ("rows", "skipped", "without_text", "truncated")
    )
    counters = {"input/skipped_records": skipped, "input/documents_without_text": without_text}
    if settings.method == "fuzzy":
        counters |= {
            "minhash/documents": rows - skipped,
            "minhash/buckets": (rows - skipped - without_text) * key_bands(settings),
            "minhash/text_truncated": truncated,
            "minhash/empty_signatures": without_text,
        }
    return counters


def check_unchanged(source: Source) -> None:
    """Refuse a file that may have changed since it was listed."""
    if corpus.locate(source.url, "").stamp != source.stamp:
        raise changed(source)


def changed(source: Source) -> InputError:
    """The error for a file that changed during a run."""
    return InputError(f"{source.url} changed while it was being read; run the command again")


def _load_kernels(settings: Settings | None, sources: list[Source]) -> None:
    if settings:
        sketch.load_kernels(settings)
    corpus.load_kernels(sources)


def _survey(
    cache: Path, columns: Reading, piece_bytes: int, source: Source
) -> tuple[list[Piece], FileRecord]:
    return corpus.plan(source, columns, piece_bytes), _digest(cache, source)


def _name_for(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([__version__, KEY_SCHEME, *parts]))


def _digest(cache: Path, source: Source) -> FileRecord:
    path = cache / f"{_name_for(source)}.digest"
    known = path.read_text("latin-1") if path.exists() else ""
    if not re.fullmatch("[0-9a-f]{32}", known):  # A power loss leaves it empty or zeroed.
        known = corpus.digest(source.url, advance)
        check_unchanged(source)
        draft = draft_of(path)
        disk.write_file(draft, known.encode())
        disk.rename(draft, path)
    return FileRecord(source.path, source.size, known)


def _sketch(
    pieces: list[Piece],
    columns: Reading,
    settings: Settings,
    stored: Stored | None,
    shelf: Shelf | None,
    path: Path,
) -> Summary:
    if summary := sketch_files.reusable(path):
        advance(documents=summary.rows)
        return summary

    def batches() -> Iterator[tuple[Batch, Sketch]]:
        sketcher = stored.open() if stored else lambda texts: sketch.sketch_texts(texts, settings)
        # Long signatures would make a batch of short texts many times its size in keys.
        step = max(1, (1 << 20) // key_bands(settings))
        for piece in pieces:
            for batch in corpus.read(piece, columns, shelf=shelf):
                for part in _slices(batch, step):
                    yield part, sketcher(part.texts)
                advance(batch.stored_bytes, len(batch.texts))
        check_unchanged(pieces[0].source)

    return sketch_files.write(path, batches())


def _slices(batch: Batch, step: int) -> Iterator[Batch]:
    for first in range(0, len(batch.texts), step):
        rows = slice(first, first + step)
        yield batch._replace(
            texts=batch.texts[rows],
            ids=batch.ids[rows],
            sort_keys=None if batch.sort_keys is None else batch.sort_keys[rows],
            problems={r - first: why for r, why in batch.problems.items() if 0 <= r - first < step},
        )


def _check_columns(release: Release, summaries: list[Summary]) -> None:
    """JSONL has no schema, so a mistyped name shows only as a field that no record has."""
    filled = [summary for summary in summaries if summary.rows > summary.skipped]
    if not filled:
        return
    reading = release.reading
    unfilled = frozenset.intersection(*(summary.unfilled or frozenset() for summary in filled))
    if not any(summary.has_text_field for summary in filled):
        unfilled |= set(reading.text_columns)
    elif len(reading.text_columns) == 1:
        unfilled -= set(reading.text_columns)
    options: list[tuple[str | None, str]] = [(n, "--text-column") for n in reading.text_columns]
    for name, option in [
        *options,
        (reading.id_column, "--id-column"),
        (reading.keep_by, "--keep-by"),
    ]:
        if name in unfilled:
            files = release.listing.sources
            where = files[0].url if len(files) == 1 else release.listing.root
            seen = ", ".join(filled[0].fields_seen) or "none"
            raise InputError(
                f"{where}: no record has a value for {name!r} (fields of one record: {seen}); "
                f"name the right column with {option}"
            )
