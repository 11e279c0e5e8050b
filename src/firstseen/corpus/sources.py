"""Input files, as a listing finds them."""

from __future__ import annotations

import msgspec


class Source(msgspec.Struct, frozen=True):
    """One input file.

    Attributes:
        url: An absolute local path, or a URL with a scheme.
        path: Relative to the listing's root, with `/`.
        stamp: Changes whenever the file may have.
    """

    url: str
    path: str
    size: int
    stamp: str


class Listing(msgspec.Struct, frozen=True):
    """The files that some arguments name.

    Attributes:
        root: The arguments' common folder.
        sources: Sorted by path as UTF-8 bytes.
        passed_over: Files that are not inputs. A folder that is not entered counts as one.
    """

    root: str
    sources: tuple[Source, ...]
    passed_over: int
