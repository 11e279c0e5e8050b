"""The one driver that plans, reads and rewrites a file of any format."""

from __future__ import annotations

import importlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from firstseen.corpus.contents import handler_name
from firstseen.corpus.formats import LFS_POINTER, NOT_FETCHED
from firstseen.corpus.model import Batch, Edit, Editor, OnBytes, Piece, Sink
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError
from firstseen.runtime.crew import Job, spread


class Handler(Protocol):
    """The functions of a format's module. Their arguments are those of the functions below.

    These are optional:
        KERNELS: Those that every read calls.
        pieces_at(source, rows): The smallest pieces that hold some ascending rows, each with
            those that it holds. Without it, the file is read from its start.
        must_rewrite(source): Whether a file changes even though it loses nothing.
    """

    plan: Callable[[Source, Reading, int], list[Piece]]
    #: In place of a batch, it may give a job that makes it.
    read: Callable[[Piece, Reading, int, Shelf | None], Iterator[Batch | Job[Batch]]]
    records: Callable[[Source, Reading], Generator[Any, None, None]]
    rewrite: Callable[[Rewriting], None]


class Rows(Protocol):
    """Consecutive rows of a file, in its format's own form."""

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many they are, their bytes in memory, and their share of the stored file's."""


_Rows = TypeVar("_Rows", bound=Rows)
_Result = TypeVar("_Result")


@dataclass
class Rewriting:
    """The arguments of one call of `rewrite`, and the rows and stored bytes that it has passed."""

    source: Source
    sink: Sink
    edit: Editor
    reading: Reading
    on_bytes: OnBytes
    shelf: Shelf | None
    scratch: Path | None
    rows: int = 0
    stored_bytes: int = 0

    def run(
        self,
        blocks: Generator[_Rows, None, None],
        apply: Callable[[_Rows, Edit, int], _Result],
        write: Callable[[_Result], object],
    ) -> None:
        """Call `apply` on any thread with each block, its edit and its first row's number.

        `write` gets the results in order, on this thread.
        """

        def applied(block: _Rows, change: Edit, first_row: int) -> tuple[_Result, int]:
            return apply(block, change, first_row), block.sizes[2]

        def jobs() -> Generator[Job[tuple[_Result, int]], None, None]:
            with closing(blocks):
                for block in blocks:
                    count, size, _ = block.sizes
                    first_row, change = self.rows, self.edit(self.rows, count)
                    self.rows += count
                    yield Job(size + change.nbytes, partial(applied, block, change, first_row))

        with spread(jobs()) as results:
            for result, stored_bytes in results:
                write(result)
                self.stored_bytes += stored_bytes
                self.on_bytes(stored_bytes)


def load_kernels(sources: Iterable[Source], reading: Reading | None = None) -> None:
    """Have the kernels that these files need compiled along with the first that is called."""
    from firstseen.runtime.jit import expect  # Slow to import.

    for source in sources:
        expect(*getattr(_handler(source, reading or Reading()), "KERNELS", ()))


def plan(source: Source, reading: Reading, piece_bytes: int = 8 << 20) -> list[Piece]:
    """Cut a file into pieces of about `piece_bytes` decoded.

    A file that lacks a named column, or can be read in two ways, is refused here if it can be.
    """
    names = reading.text_columns
    if not (names or reading.value_columns or reading.takes_every_column):
        raise InputError("no text column given; name one with --text-column")
    if reading.mode == "plain" and len(names) > 1:
        raise InputError(
            f"paragraph cutting needs one plain string column, not {len(names)} columns "
            f"({', '.join(names)}); give --text-column once"
        )
    with _naming_pointers(source):
        return _handler(source, reading).plan(source, reading, piece_bytes)


def read(
    piece: Piece, reading: Reading, batch_bytes: int | None = None, shelf: Shelf | None = None
) -> Iterator[Batch]:
    """The rows of a piece in order, in batches of about `batch_bytes`. No batch is empty.

    With a `shelf`, a format may leave decoded rows on it for `rewrite`.
    """
    return (job.work() for job in read_jobs(piece, reading, batch_bytes, shelf))


def read_jobs(
    piece: Piece, reading: Reading, batch_bytes: int | None = None, shelf: Shelf | None = None
) -> Iterator[Job[Batch]]:
    """A job for each batch of `read`, which does the parsing that need not be done in order."""
    from firstseen.corpus.tables.groups import in_folders

    batch_bytes = batch_bytes or reading.batch_bytes
    source = piece.source

    def finished(part: Batch | Job[Batch]) -> Batch:
        batch = part.work() if isinstance(part, Job) else part
        return in_folders(batch, source.url, reading)

    with _naming_pointers(source):
        for part in _handler(source, reading).read(piece, reading, batch_bytes, shelf):
            size = part.size if isinstance(part, Job) else part.texts.get_total_buffer_size()
            yield Job(size, partial(finished, part))


def rows_at(source: Source, reading: Reading, rows: Sequence[int]) -> Iterator[tuple[int, Batch]]:
    """Each of some ascending rows, with a batch of it alone. As little as can be is read."""
    pieces_at = getattr(_handler(source, reading), "pieces_at", None)
    pieces = pieces_at(source, rows) if pieces_at else {Piece(source, source.size): rows}
    for piece, held in pieces.items():
        first, waiting = piece.first_row, deque(held)
        for batch in read(piece, reading):
            while waiting and waiting[0] < first + len(batch.texts):
                row = waiting.popleft()
                yield row, batch.part(row - first, 1)
            if not waiting:
                break
            first += len(batch.texts)


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """Each row of a small file as a Python value, with all of its columns.

    A bad record is given as an `InputError`, and damage is raised. A `.json` file that is one
    object gives that object. Of `reading`, only the `FileOptions` count.
    """
    with _naming_pointers(source):
        yield from _handler(source, reading).records(source, reading)


def rewrite(
    source: Source,
    sink: Sink,
    edit: Editor,
    reading: Reading,
    *,
    on_bytes: OnBytes = lambda _: None,
    shelf: Shelf | None = None,
    scratch: Path | None = None,
) -> int:
    """Stream a file to `sink` in the same format, codec and schema, and return the rows seen.

    The bytes written depend on the file and the edits alone. The exceptions of `edit`, `on_bytes`
    and `sink` pass through unchanged.

    Args:
        edit: Called by one thread at a time, and maybe twice for the same rows. It must not keep
            a bad record.
        on_bytes: Hears of progress through the stored file.
        shelf: The one that `read` was given, if the file has not changed since.
        scratch: A folder for temporary files. By default, the system's.
    """
    rewriting = Rewriting(source, sink, edit, reading, on_bytes, shelf, scratch)
    _handler(source, reading).rewrite(rewriting)
    if rewriting.stored_bytes < source.size:
        on_bytes(source.size - rewriting.stored_bytes)
    return rewriting.rows


def must_rewrite(source: Source, reading: Reading) -> bool:
    """Whether a file with rows needs `rewrite` even if it loses nothing, so no copy will do."""
    check = getattr(_handler(source, reading), "must_rewrite", None)
    return bool(check and check(source))


@contextmanager
def _naming_pointers(source: Source) -> Iterator[None]:
    """If a file cannot be read because it is a Git LFS pointer, say that instead."""
    try:
        yield
    except InputError:
        if source.is_stored:
            with StoredFile(source.url) as file:
                if file.read(len(LFS_POINTER)) == LFS_POINTER:
                    raise InputError(f"{source.url}: this is {NOT_FETCHED}") from None
        raise


def _handler(source: Source, reading: Reading) -> Handler:
    """Imported on first use, so that listing files loads neither Arrow nor Numba."""
    return importlib.import_module(f"firstseen.corpus.{handler_name(source, reading.format)}")
