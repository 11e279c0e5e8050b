"""The one record of whose an output is, and what it was made from.

Each output folder or single file has a record, which its **owner** keeps: an index for its
datasets, a recipe in its work folder, and any other command in the user's cache. So an output holds
nothing but data and a marker, and files of which an owner has no record are someone else's.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash
from msgspec.structs import replace

from firstseen import corpus
from firstseen.corpus.locations import public
from firstseen.errors import damaged
from firstseen.runtime import disk
from firstseen.store.moving import followed, is_copy, twins_of

OUTPUTS = "outputs"
T = TypeVar("T")


class Written(msgspec.Struct, frozen=True):
    """One version of a file in an output."""

    path: str
    size: int
    digest: str
    #: A digest of its source and its edits. Empty where that is not known.
    made_from: str = ""
    #: Whether it has the very bytes of its source.
    is_copy: bool = False


class Record(msgspec.Struct, frozen=True):
    """What an owner has written at one place."""

    url: str
    files: tuple[Written, ...] = ()
    #: Files that were being published. After an interruption, any of them may be there too.
    pending: tuple[Written, ...] = ()
    is_folder: bool = True
    #: Whether the folder gets a marker when it is complete.
    has_marker: bool = True
    #: The owner's root when this was saved, from which a move of both is noticed.
    home: str = ""


@dataclass(frozen=True)
class Owner:
    """Who writes some outputs. Its records are files in a folder of its own below `root`."""

    root: Path
    name: str

    @classmethod
    def in_cache(cls, *name: object) -> Owner:
        """An owner that has no folder of its own to keep records in."""
        return cls(user_cache(), ascii(name))

    def records(self) -> list[Record]:
        """One for each of its outputs."""
        return [record for _, record in self._stored()]

    def record_of(self, url: str) -> Record | None:
        """That of one place, if it has written there."""
        return next((record for _, record in self._stored(url)), None)

    def save(self, record: Record) -> None:
        """Store a record durably, in place of any other of the same place."""
        stored = [path for path, _ in self._stored(record.url)]
        path = stored[0] if stored else self._folder / f"{_hashed(record.url)}.record"
        self._put(path, replace(record, url=public(record.url), home=str(self.root)))
        if record.is_folder:
            with suppress(OSError):  # For `has_lost`.
                _signature_of(record.url).parent.mkdir(parents=True, exist_ok=True)
                _signature_of(record.url).write_text(_hashed(f"{self.root} {self.name}"))

    def has_lost(self, record: Record) -> bool:
        """Whether another owner is known to have written there since, perhaps the same bytes."""
        with suppress(OSError):
            signature = _signature_of(record.url).read_text()
            return signature not in ("", _hashed(f"{record.home} {self.name}"))
        return False

    def forget(self, url: str) -> None:
        """Delete the record of a place."""
        for path, _ in self._stored(url):
            disk.remove(path)
            disk.sync(self._folder)

    def note(self, kind: type[T]) -> T | None:
        """What the owner has noted about all of its outputs, if anything."""
        return self._read(self._folder / "note", kind)

    def save_note(self, note: object) -> None:
        """Store that durably."""
        self._put(self._folder / "note", note)

    @property
    def _folder(self) -> Path:
        return self.root / OUTPUTS / _hashed(self.name)

    @property
    def _is_in_cache(self) -> bool:
        """Losing such a record loses nothing: its files then count as someone else's."""
        return self.root == user_cache()

    def _stored(self, url: str | None = None) -> Iterator[tuple[Path, Record]]:
        for path in sorted(self._folder.glob("*.record")) if os.path.isdir(self._folder) else ():
            if record := self._read(path, Record):
                yield from ((path, found) for found in self._located(record, url))

    def _located(self, record: Record, url: str | None) -> Iterator[Record]:
        """The record with its output's place as it is now, if that is `url` or none is given."""
        home = self.root if self._is_in_cache else Path(record.home)
        if url is not None:
            places = map(corpus.place_of, [record.url, *twins_of(record.url, home, self.root)])
            if corpus.place_of(url) in places:
                yield replace(record, url=url)
        # A copy of an owner has only the outputs that were copied with it.
        elif (now := followed(record.url, home, self.root)) != record.url or not is_copy(
            home, self.root
        ):
            yield replace(record, url=now)

    def _read(self, path: Path, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            if isinstance(error, FileNotFoundError) or self._is_in_cache:
                return None
            raise damaged(path, str(error)) from None

    def _put(self, path: Path, value: object) -> None:
        data = msgspec.json.encode(value)
        with suppress(*[OSError] * self._is_in_cache):
            if path.exists() and path.read_bytes() == data:
                disk.sync(self._folder)  # An interrupted run may have left this out.
            else:
                disk.make_durable_folder(self._folder)
                disk.replace_file(path, data, path.with_suffix(".new"))


def user_cache() -> Path:
    """firstseen's folder among the user's caches."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "firstseen"


def _signature_of(url: str) -> Path:
    """The file in the user's cache that says who last wrote to a folder."""
    return user_cache() / "writers" / _hashed(corpus.place_of(url))


def _hashed(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(text).encode())
