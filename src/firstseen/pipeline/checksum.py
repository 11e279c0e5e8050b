"""The checksum stage: identify each input file by its digest, and cut it into pieces."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from firstseen import corpus
from firstseen.corpus import Copy, Listing, Piece, Reading, Source
from firstseen.corpus.formats import format_of
from firstseen.corpus.sources import FileRecord
from firstseen.errors import FirstseenError, InputError
from firstseen.methods.settings import KEY_SCHEME
from firstseen.pipeline.run import Run
from firstseen.runtime import disk
from firstseen.runtime.arrayfile import draft_of
from firstseen.runtime.tasks import Task, advance
from firstseen.store.folder import SCRATCH
from firstseen.version import __version__

#: After bad input, findings below this size are not worth leaving behind for the retry.
_WORTH_KEEPING_BYTES = 16 << 20
_PIECES_WANTED = 32
_LEAST_PIECE_BITS, _MOST_PIECE_BITS = 23, 27


@dataclass(frozen=True)
class Release:
    """Input files, and how to read them."""

    listing: Listing
    reading: Reading
    #: The folder that keeps digests and findings for a retry.
    cache: Path
    files: tuple[FileRecord, ...]
    #: Those of each file.
    pieces: tuple[list[Piece], ...]

    @property
    def content(self) -> str:
        """A digest of all that makes one release differ from another."""
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode([self.reading.identity(), self.files]))


def checksum_release(
    run: Run,
    listing: Listing,
    reading: Reading,
    cache: Path,
    load_kernels: Callable[[], object] = lambda: None,
) -> Release:
    """Plan and digest every file. A wrong Parquet column is refused here, before any scan.

    `load_kernels` makes a worker ready for the scan that follows.
    """
    sources = listing.sources
    prepare(run, sources, reading, load_kernels)
    # A large release has work for everyone with larger pieces, and each piece costs some Python.
    # The size ignores the workers, so that a retry with other workers finds the same findings.
    share = sum(source.size for source in sources) // _PIECES_WANTED
    piece_bytes = 1 << min(max(share.bit_length(), _LEAST_PIECE_BITS), _MOST_PIECE_BITS)
    tasks = [
        Task(_checksum, cache, reading, piece_bytes, run.copies.of(source), size=source.size)
        for source in sources
    ]
    files, pieces = zip(*run.engine.run("checksum", tasks, in_bytes=True), strict=True)
    return Release(listing, reading, cache, files, pieces)


def prepare(
    run: Run,
    sources: Sequence[Source],
    reading: Reading,
    load_kernels: Callable[[], object] = lambda: None,
) -> None:
    """Have every worker ready to read and rewrite these files, and then call `load_kernels`."""
    one_of_each = {format_of(source.url, reading.format).name: source for source in sources}
    run.prepare(partial(_load_kernels, list(one_of_each.values()), reading, load_kernels))


@contextmanager
def caching(root: Path, tag: str) -> Iterator[Path]:
    """A folder in an index that stays for a retry, unless the work succeeds or was very little."""
    cache = root / SCRATCH / f"sketches-{xxhash.xxh3_128_hexdigest(tag.encode())}"
    disk.make_folder(cache)
    try:
        yield cache
    except FirstseenError:
        with suppress(OSError):
            if sum(path.stat().st_size for path in cache.iterdir()) < _WORTH_KEEPING_BYTES:
                disk.remove(cache)
        raise
    with suppress(OSError):  # A dead driver's task may still be writing in there.
        disk.remove(cache)


def cached_name(*parts: Any) -> str:
    """The name in the cache of a result that depends on just these things."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([__version__, KEY_SCHEME, *parts]))


def check_unchanged(source: Source) -> None:
    """Refuse a file that may have changed since it was listed."""
    if source.is_stored and corpus.locate(source.url, "").stamp != source.stamp:
        raise changed(source)


def changed(source: Source) -> InputError:
    """The error for a file that changed during a run."""
    return InputError(f"{source.url} changed while it was being read; run the command again")


def _load_kernels(sources: list[Source], reading: Reading, others: Callable[[], object]) -> None:
    # The formats come first, so that their kernels compile beside the scan's, which is slowest.
    corpus.load_kernels(sources, reading)
    others()


def _checksum(
    cache: Path, reading: Reading, piece_bytes: int, copy: Copy
) -> tuple[FileRecord, list[Piece]]:
    source = copy.source
    if not source.is_stored:  # A table in memory comes with its digest.
        record = FileRecord(source.path, source.size, source.stamp)
        return record, corpus.plan(source, reading, piece_bytes)
    path = cache / f"{cached_name(source)}.digest"
    known = path.read_text("latin-1") if path.exists() else ""
    is_known = re.fullmatch("[0-9a-f]{32}", known)  # A power loss leaves it empty or zeroed.
    if not is_known:
        copy.fetch(advance)
    with copy.in_use():
        pieces = corpus.plan(source, reading, piece_bytes)
        known = known if is_known else corpus.digest(source.url, advance)
    if not is_known:
        check_unchanged(source)
        draft = draft_of(path)
        disk.write_file(draft, known.encode())
        disk.rename(draft, path)
    return FileRecord(source.path, source.size, known), pieces
