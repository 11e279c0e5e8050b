"""What a user asks of an operation that reads a corpus."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from firstseen import corpus
from firstseen.corpus import Listing, Reading
from firstseen.corpus.memory import is_table
from firstseen.corpus.reading import FileOptions
from firstseen.errors import InputError, SettingsError
from firstseen.methods.settings import Choice, Overrides, Settings
from firstseen.runtime.resources import Resources
from firstseen.store.folder import local_path

if TYPE_CHECKING:
    from firstseen.corpus.memory.table import Table

Location = str | os.PathLike[str]


class Options(Overrides, FileOptions, Resources, total=False):
    """The keywords that name settings, and those that say how to read files and how to run."""

    preset: str | None


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of one run. Locations are absolute."""

    inputs: tuple[str, ...]
    #: What is read in place of `inputs`, which are then empty.
    table: Table | None = None
    tag: str
    reading: Reading
    choice: Choice
    resources: Resources
    output: str | None
    removals: str | None
    signatures: str | None
    scratch: Path | None
    priority: int | None
    dry_run: bool = False
    replace: bool = False
    protect: bool = False
    overwrite: bool = False
    order: str | None = None
    annotate: bool = False
    marker: bool = True

    def list_inputs(self, *side_files: str) -> Listing:
        """The input files. A glob never takes in the request's own results."""
        if self.table is not None:
            return Listing("", (), ())
        results = [place for place in (self.output, self.removals, *side_files) if place]
        return corpus.discover(self.inputs, results, order=self.order, reading=self.reading)


def request_for(
    inputs: Location | Sequence[Location],
    tag: str,
    reading: Reading,
    settings: Settings | None,
    options: Options,
    *,
    output: Location | None = None,
    removals: Location | None = None,
    signatures: Location | None = None,
    scratch: Location | None = None,
    priority: int | None = None,
    takes_tables: bool = False,
    **flags: Any,
) -> Request:
    """A request from the arguments of a public function."""
    choice, resources = split_options(settings, options)
    if flags.get("order") not in (None, "paths", "arguments"):
        raise SettingsError(f"order must be paths or arguments, not {flags['order']!r}")
    table = None
    if isinstance(inputs, Iterator) and not is_table(inputs):
        inputs = list(inputs)  # Only its items tell rows from paths.
    if takes_tables and is_table(inputs):
        from firstseen.corpus.memory.wrapping import wrapped

        if output is not None or signatures is not None:
            raise SettingsError(
                "`output` and `signatures` are for files; take a table's kept rows from the "
                "report's `cleaned`, or save it and ingest the file"
            )
        inputs, table = (), wrapped(inputs, reading)
    return Request(
        inputs=locations(inputs),
        table=table,
        tag=tag,
        reading=reading,
        choice=choice,
        resources=resources,
        output=None if output is None else location(output),
        removals=None if removals is None else location(removals),
        signatures=None if signatures is None else location(signatures),
        scratch=None if scratch is None else local_path(scratch, "scratch"),
        priority=priority,
        **flags,
    )


def split_options(settings: Settings | None, options: Options) -> tuple[Choice, Resources]:
    """Sort a call's keywords into those about settings and those about how to run."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

    def those_of(kind: type) -> Mapping[str, Any]:
        return {name: value for name, value in options.items() if name in kind.__annotations__}

    choice = Choice(settings, options.get("preset"), cast(Overrides, those_of(Overrides)))
    return choice, cast(Resources, those_of(Resources))


def file_options(options: Mapping[str, Any]) -> FileOptions:
    """Those of a call's keywords that say how to read files."""
    given = {name: value for name, value in options.items() if value is not None}
    return cast(
        FileOptions, {name: given[name] for name in given.keys() & FileOptions.__annotations__}
    )


def locations(inputs: Location | Sequence[Location]) -> tuple[str, ...]:
    """One location or several, made absolute."""
    if is_table(inputs):
        raise InputError(
            f"expected paths, not a {type(inputs).__name__} of rows; for a table in memory, "
            "use firstseen.find_duplicates"
        )
    several = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return tuple(map(location, several))


def location(place: Location) -> str:
    """A location made absolute. An unset shell variable must not mean the working folder."""
    if not os.fspath(place):
        raise SettingsError("a path is empty; write . for the working folder")
    return corpus.absolute(place)
