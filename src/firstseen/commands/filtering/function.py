"""The public function. Importing this loads neither NumPy, Arrow nor Numba."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack, cast

from firstseen.commands.filtering.api import Block, FilterReport, reading_for
from firstseen.corpus import Reading
from firstseen.corpus.reading import FileOptions
from firstseen.errors import SettingsError, check_whole
from firstseen.pipeline.request import Location, file_options, location, request_for
from firstseen.runtime.resources import Resources

#: By column, a list or several; or as the command line spells them, `COLUMN=PATH`.
ByColumn = Mapping[str, Any] | Sequence[str] | None


class Options(FileOptions, Resources, total=False):
    """The keywords that say how to read files and how to run."""


def filter(
    inputs: Any,
    *,
    output: Location | None = None,
    block: ByColumn = None,
    block_urls: ByColumn = None,
    block_domains: ByColumn = None,
    block_texts: Any = None,
    min_chars: int | None = None,
    removals: Location | None = None,
    receipt: Location | None = None,
    text_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    on_error: str = "fail",
    overwrite: bool = False,
    marker: bool = True,
    scratch: Location | None = None,
    **options: Unpack[Options],
) -> FilterReport:
    """Remove the documents that lists name, unless an earlier run is up to date.

    A list is a path, as in `"takedown.txt"` or `"claims.jsonl#text"`; a list of `Path` objects; or
    any other collection, which holds the entries themselves.

    Args:
        inputs: Files, folders, globs or URLs; or a table in memory, as `Index.ingest` takes it.
            The report of a table also has `keep` and `cleaned`.
        block: By column, a list of values, as in `{"id": "takedown.txt"}`.
        block_urls: By column, a list of URLs, however they are spelt.
        block_domains: By column, a list of domains. Hosts below one are blocked too.
        block_texts: A list of texts. Their copies and near copies go.
        min_chars: Remove documents with fewer characters.
        removals: A file with a row for each removed document, and the entry that named it.
        receipt: A file with a row for each entry, and the number of documents that it named.

    The other arguments are those of `dedup`.
    """
    from firstseen.commands.filtering.operation import filter_corpus

    blocks = [
        *_by_column("values", "--block", block),
        *_by_column("urls", "--block-urls", block_urls),
        *_by_column("domains", "--block-domains", block_domains),
        *([] if block_texts is None else _blocks("texts", None, block_texts)),
    ]
    check_whole("min_chars", min_chars or 0, 0)
    if not (blocks or min_chars):
        raise SettingsError(
            "nothing to filter by; give --block, --block-urls, --block-domains, --block-texts or "
            "--min-chars"
        )
    reading = Reading.parse(
        text_column or "text", id_column, None, on_error, **file_options(options)
    )
    reads_text = bool(text_column or min_chars or block_texts is not None)
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    request = request_for(
        inputs,
        "filter",
        reading_for(reading, blocks, reads_text),
        None,
        cast(Any, options),
        output=output,
        removals=removals,
        scratch=scratch,
        overwrite=overwrite,
        marker=marker,
        takes_tables=True,
    )
    return filter_corpus(
        request, blocks, min_chars or 0, None if receipt is None else location(receipt)
    )


def _by_column(kind: str, flag: str, given: ByColumn) -> list[Block]:
    if isinstance(given, Mapping):
        return [each for column, value in given.items() for each in _blocks(kind, column, value)]
    blocks = []
    for text in [given] if isinstance(given, str) else given or ():
        column, _, path = str(text).partition("=")
        if not (column and path) or "/" in column:
            raise SettingsError(f"{flag} needs a column and a list, as in url=takedown.txt")
        blocks.append(Block.at(kind, column, path))
    return blocks


def _blocks(kind: Any, column: str | None, given: Any) -> list[Block]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if paths is not given or (
        isinstance(given, list | tuple)
        and given
        and all(isinstance(each, os.PathLike) for each in given)
    ):
        return [Block.at(kind, column, os.fspath(path)) for path in paths]
    return [Block(kind, column, f"the given {kind}", entries=given)]
