"""The files that a step reads, and whether they are still those that it read last time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec

from firstseen import corpus
from firstseen.commands.recipes.recipe import Entry, Recipe, Step
from firstseen.corpus import Listing, Reading
from firstseen.corpus.sources import FileRecord
from firstseen.errors import InputError
from firstseen.methods.settings import Choice
from firstseen.pipeline.request import Request
from firstseen.runtime import disk
from firstseen.runtime.resources import Resources
from firstseen.runtime.tasks import Engine, Task, advance

#: Each dataset's files, by tag. None, in a dry run, where an earlier step has yet to write them.
Listings: TypeAlias = Mapping[str, Listing | None]


def list_raw(recipe: Recipe) -> dict[str, Listing]:
    """The inputs of the first step. No glob takes in what the recipe writes."""
    listings = {}
    for entry in recipe.entries:
        try:
            listings[entry.tag] = corpus.discover(
                entry.inputs, [recipe.output, recipe.work], reading=entry.reading
            )
        except InputError as error:
            raise InputError(f"dataset {entry.tag!r}: {error}") from None
    return {tag: msgspec.structs.replace(each, excluded=()) for tag, each in listings.items()}


def list_written(step: Step, tag: str, read: Listing) -> Listing:
    """What a step has made of some files. Nothing else in its folder goes on to the next step."""
    root = step.output_of(tag)
    return Listing(root, tuple(corpus.locate(root, source.path) for source in read.sources), ())


def request_of(
    step: Step, entry: Entry, listing: Listing, reading: Reading, resources: Resources
) -> Request:
    """A request to take one dataset through one step."""
    return Request(
        inputs=entry.inputs if step.number == 1 else (listing.root,),
        listing=listing,
        tag=entry.tag,
        reading=reading,
        choice=Choice(None, None, {}),
        resources=resources,
        output=step.output_of(entry.tag),
        removals=None,
        signatures=None,
        scratch=None,
        priority=None,
    )


class Stamps:
    """The stamps that a dataset's inputs had when they were last known to have some digests.

    This only saves reading files that have not been touched, so losing it changes no result.
    """

    def __init__(self, step: Step, tag: str) -> None:
        self._path: Path = step.folder.stamps / tag

    def begin(self) -> None:
        """Leave a trace of the dataset before anything else, by which `--prune` finds its files."""
        if not self._path.exists():
            disk.make_folder(self._path.parent)
            disk.write_file(self._path, b"")

    def confirm(self, engine: Engine, listing: Listing, records: Sequence[FileRecord]) -> bool:
        """Whether the listed files are the recorded ones."""
        if [(s.path, s.size) for s in listing.sources] != [(r.path, r.size) for r in records]:
            return False
        known = self._read()
        touched = [
            (source, record)
            for source, record in zip(listing.sources, records, strict=True)
            if known.get(source.path) != (source.stamp, record.digest)
        ]
        tasks = [Task(corpus.digest, s.url, advance, size=s.size) for s, _ in touched]
        digests = engine.run("checksum", tasks, in_bytes=True) if tasks else []
        return digests == [record.digest for _, record in touched]

    def save(self, listing: Listing, records: Sequence[FileRecord]) -> None:
        """Note that the listed files are the recorded ones."""
        pairs = zip(listing.sources, records, strict=True)
        known = {source.path: (source.stamp, record.digest) for source, record in pairs}
        if known != self._read():
            disk.make_folder(self._path.parent)
            disk.write_file(self._path, msgspec.json.encode(known))

    def _read(self) -> dict[str, tuple[str, str]]:
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, tuple[str, str]])
        return {}
