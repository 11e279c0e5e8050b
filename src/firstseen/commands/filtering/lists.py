"""Lists, made ready to be looked up. Each lies in scratch files, so its size costs no memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.commands.common.screening import screen_release
from firstseen.commands.filtering.api import Block
from firstseen.corpus import Batch, Listing, Reading, Source
from firstseen.corpus.buffers import binary_over, flattened, lengths_of
from firstseen.corpus.formats import TABLE, format_named, name_in
from firstseen.errors import InputError
from firstseen.methods.lists import kernels
from firstseen.methods.lists.urls import Urls
from firstseen.methods.settings import Settings
from firstseen.methods.sketch.digests import xxh3
from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.pipeline.checksum import cached_name, checksum_release
from firstseen.pipeline.run import Run
from firstseen.pipeline.scan import Find, Finder, Findings, Part, scan
from firstseen.runtime import arrayfile
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Ints, Words
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store.manifest import Manifest
from firstseen.store.snapshot import Snapshot

#: Any listed text may be the match, also one that is a near copy of another.
_OF_TEXTS = Settings(rule="seen", whole=True)
#: What a list of domains may have around one: `*.example.com`, or a whole address with no path.
_DOMAIN = r"^(\w+://)?(\*?\.)?[\pL\pN\pM_.-]+(:\d+)?/?$"
#: A URL with something around or beside it, or a pattern, would match nothing.
_URL = r"^(\w+://|//)?[\pL\pN\pM_.:@%\[\]-]+([/?#]([^\t]*[^\t*])?)?$"
_UUID = r"^([0-9a-f]{8})-([0-9a-f]{4})-([0-9a-f]{4})-([0-9a-f]{4})-([0-9a-f]{12})$"
_UUID_CHARS = 36
_BLANKS = " \t\r\n\xa0\u200b\ufeff"


class Loaded(NamedTuple):
    """A list. Its entries are numbered through its files, and blank ones have no bytes."""

    block: Block
    #: Changes whenever an entry may have.
    digest: str
    #: An array file: each entry's text and hash, and a hash table of their numbers.
    path: Path
    #: For a list of texts, a throwaway index of them.
    of_texts: Snapshot | None

    def first_with(self, hashes: Words) -> Ints:
        """The first entry with each hash, or -1."""
        file, entries = Mapped(self.path), np.empty(len(hashes), np.int64)
        kernels.look_up(file["hashes"], file["slots"], hashes, entries)
        return entries

    def entries(self) -> pa.Array:
        """Every entry as it was written."""
        file = Mapped(self.path)
        data = pa.py_buffer(file["entry_bytes"])
        return binary_over(data, file["entry_starts"]).view(pa.large_string())


def reading_of(block: Block) -> Reading:
    """How to read a list. A name that tells no format is text, unless a column is named."""
    named = format_named(name_in(block.url)) if block.url else None
    is_text_file = named is TABLE["txt"] or not (named or block.own_column)
    format = "txt" if is_text_file and block.url else None
    column = block.own_column or ("text" if is_text_file else block.column) or "text"
    if block.kind == "texts":
        return Reading((column,), whole_messages=True, format=format)
    return Reading((), value_columns=(column,), format=format)


def load(run: Run, block: Block, listing: Listing | None, cache: Path) -> Loaded:
    """Read a list from the files that `reading_of` lists, or without those from memory."""
    try:
        release = checksum_release(run, listing or _saved(run, block), reading_of(block), cache)
        pieces = scan(run, release, _EntryFinder(block)).pieces
        index = None
        if block.kind == "texts":
            index = screen_release(run, Manifest(settings=_OF_TEXTS), "list", release)
    except InputError as error:
        message = re.sub(r"--(block(?!-)|text-column)", "PATH#COLUMN", error.args[0])
        raise InputError(f"the list {block.name}: {message}") from None
    path = run.one("lists", _save_table, run.room, pieces, run.new_path("list"))
    return Loaded(block, cached_name(block.kind, block.column, release.content), path, index)


def hashes_of(slices: Slices) -> Words:
    """A row of two words for each slice."""
    return np.ascontiguousarray(xxh3(slices, 128).T)


def texts_of(values: pa.Array) -> pa.Array:
    """The text of each of `Batch.values`, which is empty for a null."""
    return pc.binary_slice(values, 1, 2**31).view(pa.large_string())


def spelt_values(texts: pa.Array) -> Slices:
    """Values as they are compared. A UUID loses its dashes, as in a column of that type."""
    if (lengths_of(texts) == _UUID_CHARS).any():
        texts = pc.replace_substring_regex(texts, _UUID, r"\1\2\3\4\5")
    return slices_of(texts)


def _check_all(entries: pa.Array, pattern: str, what: str) -> None:
    fits = np.asarray(pc.match_substring_regex(entries, pattern))
    if (others := np.flatnonzero(~fits & (lengths_of(entries) > 0))).size:
        raise InputError(f"{entries[int(others[0])].as_py()!r} is not {what}")


def _saved(run: Run, block: Block) -> Listing:
    """Entries in memory, as a file that a cluster's workers can read too."""
    path = run.new_path("entries").with_suffix(".parquet")
    try:
        is_column = hasattr(block.entries, "__arrow_c_stream__") or hasattr(block.entries, "dtype")
        entries = pa.array(block.entries if is_column else list(block.entries))
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"it must be a path, or entries of one type ({error})") from None
    pq.write_table(pa.table({"text": entries if len(entries) else pa.array([], pa.string())}), path)
    return corpus.discover([path])


class _EntryFinder(Finder):
    stage = "lists"

    def __init__(self, block: Block) -> None:
        self.identity = self._kind = block.kind

    def open(self, number: int, source: Source) -> Find:
        is_text_file = format_named(source.path) in (TABLE["txt"], None)

        def find(batch: Batch) -> Iterator[Part]:
            entries = batch.texts.fill_null("")
            for values in batch.values.values():
                entries = texts_of(values)
            try:
                entries.validate(full=True)
            except pa.ArrowInvalid:
                raise InputError(f"{source.url} is not UTF-8; save it as that") from None
            if is_text_file or self._kind != "values":
                entries = pc.utf8_trim(entries, _BLANKS)
            if self._kind in ("urls", "domains"):
                entries = pc.if_else(pc.starts_with(entries, "#"), "", entries)  # A comment.
            arrays = flattened("entry", entries) | {"hashes": hashes_of(self._compared(entries))}
            yield Part(batch, arrays, {})

        return find

    def _compared(self, entries: pa.Array) -> Slices:
        if self._kind == "urls":
            _check_all(entries, _URL, "one URL; give each alone on its line, with no quotes or *")
            return Urls.of(entries).whole()
        if self._kind != "domains":
            return spelt_values(entries)
        _check_all(
            entries, _DOMAIN, "a domain; give each alone on its line, and pages to --block-urls"
        )
        return Urls.of(pc.replace_substring_regex(entries, r"^(\w+://)?\*?\.", "")).hosts()


def _save_table(room: Room, pieces: Sequence[Findings], path: Path) -> Path:
    count, size = (
        sum(p.summary.lengths.get(n, 0) for p in pieces) for n in ("hashes", "entry_bytes")
    )
    workspace = Workspace(room)
    # With half of the slots free, a search ends after two or three.
    hashes = workspace.array(2 * count, np.uint64).reshape(count, 2)
    slots = workspace.array(2 * count + 1, np.int64)
    shapes = {
        "hashes": (np.uint64, hashes.shape),
        "slots": (np.int64, slots.shape),
        "entry_starts": (np.int64, (count + 1,)),
        "entry_bytes": (np.uint8, (size,)),
    }
    with arrayfile.building(path, shapes) as put:
        first = first_byte = 0
        for rows, arrays in (part for piece in pieces for part in piece.parts()):
            hashes[first : first + len(rows)] = arrays["hashes"]
            put("entry_starts", first + 1, first_byte + arrays["entry_starts"])
            put("entry_bytes", first_byte, arrays["entry_bytes"])
            first, first_byte = first + len(rows), first_byte + arrays["entry_bytes"].size
        slots[:] = -1
        kernels.fill_slots(hashes, slots)
        put("hashes", 0, hashes)
        put("slots", 0, slots)
    return path
