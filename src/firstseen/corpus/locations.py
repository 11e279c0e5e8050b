"""Local paths and URLs: their spelling, their file systems, and what is stored at them."""

from __future__ import annotations

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from firstseen.corpus.remote import hub
from firstseen.corpus.remote.base import VersionGoneError
from firstseen.corpus.remote.schemes import ALIASES, reason_for, remote_at
from firstseen.corpus.remote.secrets import WEB, hidden, recalled
from firstseen.corpus.remote.secrets import public as public
from firstseen.corpus.sources import Entry, Source
from firstseen.errors import FirstseenError, InputError

if TYPE_CHECKING:
    import fsspec

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_FILE_SCHEME = re.compile(r"(file|local)://(localhost(?=/))?", re.IGNORECASE)
#: Stores with keys instead of folders. In them, `a//b` and `a/b` are two objects.
_KEYED = ("s3://", "s3a://", "gs://", "gcs://", "memory://")
#: The only query of a store's URL. Any other `?` belongs to a name or a glob.
_VERSION_QUERY = re.compile(r"\?(versionId|generation)=[^/]*\Z|\?hidden-\d+\Z")


class Child(NamedTuple):
    """Something in a folder.

    Attributes:
        entry: Given where it costs nothing. Its url may be spelt otherwise than `name` suggests.
        inside: A folder's own children, if they came with the same listing.
    """

    name: str
    is_folder: bool
    entry: Entry | None = None
    inside: list[Child] | None = None


def absolute(location: str | os.PathLike[str]) -> str:
    """A local path (also `file://`) made absolute and normalised, or a URL without a final `/`.

    A URL loses its secrets here, and can still be read: see `remote.secrets`.
    """
    text = os.fspath(location)
    if found := _FILE_SCHEME.match(text):
        text = unquote(text[found.end() :])
    elif found := _SCHEME.match(text := hidden(text)):
        top, rest = found[0].lower(), text[found.end() :]
        if top in WEB and "?" in rest:
            return top + rest
        return top + (rest.strip("/") if top in _KEYED else rest.rstrip("/"))
    return os.path.abspath(os.path.expanduser(text))


def place_of(location: str | os.PathLike[str]) -> str:
    """One spelling for all that lead to the same file or folder. It is for comparing, not reading.

    Links are followed. All versions of an object, or of a file on the Hub, are one place.
    """
    url = absolute(location)
    if is_local(url):
        return os.path.realpath(url)
    scheme, _, rest = hub.without_revision(without_query(url)).partition("://")
    if not url.startswith(_KEYED + WEB):
        rest = re.sub("/+", "/", rest)
    return f"{ALIASES.get(scheme, scheme)}://{rest.rstrip('/')}"


def without_query(url: str) -> str:
    """A url up to the end of the file's name."""
    if url.startswith(WEB):
        return re.split("[?#]", url, maxsplit=1)[0]
    return url if is_local(url) else _VERSION_QUERY.sub("", url)


def is_local(url: str) -> bool:
    """Whether a result of `absolute` is a path on this machine."""
    return not _SCHEME.match(url)


def join(root: str, relative: str) -> str:
    """The url of `relative` below the folder `root`."""
    return root + relative if root.endswith("/") or not relative else f"{root}/{relative}"


def split(url: str) -> tuple[str, list[str]]:
    """The top of a url's file system (`/` or `s3://`), and the names below it.

    In a URL, a doubled slash gives an empty name.
    """
    top = found[0] if (found := _SCHEME.match(url)) else "/"
    rest = without_query(url)[len(top) :]
    return top, rest.split("/") if rest else []


def proper_names(names: list[str]) -> list[str]:
    """Those names of a key that a folder on a disk could have too."""
    return [name for name in names if name not in ("", ".")]


def file_system(url: str, *, writing: bool = False) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `url`, and the path within it."""
    import fsspec

    if is_local(url):
        return fsspec.filesystem("file"), url
    remote = remote_at(url, writing=writing)
    return remote.system, remote.path


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Report a failed call to a file system as an `InputError`."""
    try:
        yield
    except (FirstseenError, MemoryError):
        raise
    except FileNotFoundError as cause:
        cause.filename = url  # Arrow leaves it out, and the Ray engine needs it.
        raise missing(url) from cause
    except VersionGoneError as cause:
        raise InputError(f"{url} changed while it was being read; run the command again") from cause
    except Exception as cause:  # The drivers' errors share no narrower class.
        raise InputError(f"{url}: cannot be read: {reason_for(cause)}") from (
            cause if is_local(url) else None  # A driver's error may quote the URL's secrets.
        )


def missing(url: str) -> InputError:
    """The error for a url with nothing at it."""
    if is_local(url) and os.path.islink(url):
        return InputError(f"{url}: a link to a file that is missing; restore it or remove the link")
    return InputError(f"{url}: no such file or folder")


def entry_at(url: str) -> Entry | None:
    """What is at `url` now, links followed; None if nothing is."""
    with reaching(url):
        try:
            if not is_local(url):
                return remote_at(url).entry()
            status = os.stat(url)
        except (FileNotFoundError, NotADirectoryError):
            return None
    is_folder = stat.S_ISDIR(status.st_mode)
    if not is_folder and not stat.S_ISREG(status.st_mode):
        raise InputError(f"{url}: not a regular file; inputs are read twice, so save it to one")
    # No inode: on a FUSE mount, each node of a cluster makes up its own.
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Entry(url, is_folder, status.st_size, stamp)


def is_also_folder(url: str) -> bool:
    """Whether a file's name is the prefix of other files as well, as an object's can be."""
    return url.startswith(_KEYED) and url == without_query(url) and bool(children(url))


def readable(entry: Entry | None, url: str) -> Entry:
    """The entry found at `url`, if that is a file which can be read rightly."""
    if entry is None:
        raise missing(url)
    if entry.is_folder:
        raise InputError(f"{url}: a folder, where a file was expected")
    if entry.refusal:
        raise InputError(f"{url}: {entry.refusal}")
    return entry


def children(folder: str, *, deep: bool = False) -> list[Child]:
    """What is in a folder. With `deep`, a store lists all below it at once, in fewer requests."""
    with reaching(folder):
        if is_local(folder):
            return [Child(name, os.path.isdir(join(folder, name))) for name in os.listdir(folder)]
        remote = remote_at(folder)
        listing = remote.listing(deep=deep)
        if "./" in listing:
            listing = remote.listing(deep=True)
    return _tree([(proper_names(name.split("/")), entry) for name, entry in listing.items()])


def locate(root: str, path: str) -> Source:
    """The file at `path` below `root`, as it is now."""
    url = join(root, path)
    if path and root.startswith(WEB):
        folder = without_query(root)
        is_the_file = folder != root and folder.endswith(f"/{path}")  # Signed for it alone.
        url = root if is_the_file else recalled(join(folder, path))
    entry = entry_at(url)
    if entry is None and path and url.startswith(_KEYED):
        entry = _search(root, path.split("/"))
    entry = readable(entry, url)
    return Source(entry.url, path, entry.size, entry.stamp)


def _tree(entries: list[tuple[list[str], Entry]]) -> list[Child]:
    """Sort entries, each with the names that lead to it, into folders."""
    below: dict[str, list[tuple[list[str], Entry]]] = defaultdict(list)
    for names, entry in entries:
        if len(names) > 1:
            below[names[0]].append((names[1:], entry))
    found = [Child(name, True, None, _tree(inner)) for name, inner in below.items()]
    found += [
        Child(names[0], entry.is_folder, entry) for names, entry in entries if len(names) == 1
    ]
    # Some tools mark a folder with an empty object of the folder's own name.
    folders = {child.name for child in found if child.is_folder}
    return [c for c in found if c.is_folder or c.name not in folders or (c.entry and c.entry.size)]


def _search(root: str, names: list[str]) -> Entry | None:
    """The object that a listing gives these names, although its key has a `//` or a `/./`."""
    if not entry_at(root):
        return None
    level = children(root)
    for name in names[:-1]:
        folders = [child for child in level if child.name == name and child.is_folder]
        level = []
        for folder in folders:
            level += children(folder.entry.url) if folder.entry else folder.inside or []
    return next((c.entry for c in level if c.name == names[-1] and not c.is_folder), None)
