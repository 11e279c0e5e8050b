"""Planning, reading and rewriting a file of any format.

Each format's code is imported on first use, so that listing files loads neither Arrow nor Numba.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator

from firstseen.corpus.formats import format_of
from firstseen.corpus.model import Batch, Editor, OnBytes, Piece, Sink
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.errors import InputError


def load_kernels(sources: Iterable[Source]) -> None:
    """Import, and compile if need be, all that reading and rewriting these files takes."""
    for kind in {format_of(source.url).kind for source in sources}:
        importlib.import_module(f"firstseen.corpus.{kind}.reading")
        importlib.import_module(f"firstseen.corpus.{kind}.writing")


def plan(source: Source, columns: Reading, piece_bytes: int = 8 << 20) -> list[Piece]:
    """Cut a file into pieces of about `piece_bytes` decoded, and check its schema if it has one."""
    if not columns.text_columns:
        raise InputError("no text column given; name one with --text-column")
    if columns.mode == "plain" and len(columns.text_columns) > 1:
        raise InputError(
            f"paragraph cutting needs one plain string column, not {len(columns.text_columns)} columns "
            f"({', '.join(columns.text_columns)}); give --text-column once"
        )
    if format_of(source.url).kind == "jsonl":
        return [Piece(source, 0, 0, source.size)]
    from firstseen.corpus.parquet.reading import plan_parquet

    return plan_parquet(source, columns, piece_bytes)


def read(
    piece: Piece, columns: Reading, batch_bytes: int | None = None, shelf: Shelf | None = None
) -> Iterator[Batch]:
    """The rows of a piece in order, in batches of about `batch_bytes`. No batch is empty.

    With a `shelf`, Parquet rows are left on it for `rewrite`.
    """
    batch_bytes = batch_bytes or columns.batch_bytes
    if format_of(piece.source.url).kind == "jsonl":
        from firstseen.corpus.jsonl.reading import read_jsonl

        return read_jsonl(piece.source, columns, batch_bytes)
    from firstseen.corpus.parquet.reading import read_parquet

    return read_parquet(piece, columns, batch_bytes, shelf)


def rewrite(
    source: Source,
    sink: Sink,
    edit: Editor,
    columns: Reading,
    *,
    read_ahead: bool = False,
    on_bytes: OnBytes | None = None,
    shelf: Shelf | None = None,
) -> int:
    """Stream a file to `sink` in the same format, codec and schema, and return the rows seen.

    The bytes written depend on the data and the edits alone. The exceptions of `edit`, `on_bytes`
    and `sink` pass through unchanged.

    Args:
        edit: Called for consecutive ranges of rows. It must not keep a bad record.
        read_ahead: Decode and edit on one more thread while this one encodes.
        on_bytes: Hears of progress through the stored file.
        shelf: The one that `read` was given, if the file has not changed since.
    """
    progress = on_bytes or (lambda _: None)
    if format_of(source.url).kind == "jsonl":
        from firstseen.corpus.jsonl.writing import rewrite_jsonl

        return rewrite_jsonl(source, sink, edit, columns, read_ahead, progress)
    from firstseen.corpus.parquet.writing import rewrite_parquet

    return rewrite_parquet(source, sink, edit, columns, read_ahead, progress, shelf)
