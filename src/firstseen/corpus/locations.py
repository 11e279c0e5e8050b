"""Local paths and URLs: their spelling, their file systems, and what is stored at them."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from firstseen.corpus.sources import Source
from firstseen.errors import FirstseenError, InputError, OutputError

if TYPE_CHECKING:
    import fsspec

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_FILE_SCHEME = re.compile(r"file://(localhost(?=/))?", re.IGNORECASE)
_DRIVERS = {
    "s3": ("s3fs", "s3"),
    "s3a": ("s3fs", "s3"),
    "gs": ("gcsfs", "gcs"),
    "gcs": ("gcsfs", "gcs"),
    "hf": ("huggingface-hub", "hf"),
}
#: What drivers call an object's version, the most telling first.
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "created")


class Entry(NamedTuple):
    """A file or a folder."""

    url: str
    is_folder: bool
    size: int
    stamp: str


def absolute(location: str | os.PathLike[str]) -> str:
    """A local path (also `file://`) made absolute and normalised, or a URL without a final `/`."""
    text = os.fspath(location)
    if found := _FILE_SCHEME.match(text):
        text = unquote(text[found.end() :])
    elif found := _SCHEME.match(text):
        return found[0].lower() + text[found.end() :].rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def place_of(url: str) -> str:
    """A local path with links followed, or a URL as it is."""
    return os.path.realpath(url) if is_local(url) else url


def is_local(url: str) -> bool:
    """Whether a result of `absolute` is a path on this machine."""
    return not _SCHEME.match(url)


def join(root: str, relative: str) -> str:
    """The url of `relative` below the folder `root`."""
    return root + relative if root.endswith("/") or not relative else f"{root}/{relative}"


def split(url: str) -> tuple[str, list[str]]:
    """The top of a url's file system (`/` or `s3://`), and the names below it."""
    top = found[0] if (found := _SCHEME.match(url)) else "/"
    return top, [name for name in url[len(top) :].split("/") if name]


def file_system(url: str, *, writing: bool = False) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `url`, with no remembered listings, and the path within it."""
    import fsspec

    if is_local(url):
        return fsspec.filesystem("file"), url
    error = OutputError if writing else InputError
    scheme = url.partition("://")[0]
    if scheme == "hf" and writing:
        raise error(f"{url}: hf:// is for input only; write elsewhere and upload the result")
    # The Hub's driver relies on its listings, so it gets a new instance instead of none of them.
    options = {"skip_instance_cache": True} if scheme == "hf" else {"use_listings_cache": False}
    try:
        system, path = fsspec.url_to_fs(url, **options)
    except ImportError as cause:
        if scheme not in _DRIVERS:
            raise error(f"{url}: the driver for {scheme}:// is missing: {cause}") from cause
        driver, extra = _DRIVERS[scheme]
        raise error(
            f"{url}: {scheme}:// needs the {driver} package; run: pip install 'firstseen[{extra}]'"
        ) from cause
    except ValueError as cause:
        raise error(f"{url}: {cause}; use a local path, s3://, gs:// or hf://") from cause
    return system, path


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
    except Exception as cause:  # The drivers' errors share no narrower class.
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        raise InputError(f"{url}: cannot be read: {reason}") from cause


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
                system, path = file_system(url)
                return _remote_entry(url, system.info(path))
            status = os.stat(url)
        except (FileNotFoundError, NotADirectoryError):
            return None
    is_folder = stat.S_ISDIR(status.st_mode)
    if not is_folder and not stat.S_ISREG(status.st_mode):
        raise InputError(f"{url}: not a regular file; inputs are read twice, so save it to one")
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"
    return Entry(url, is_folder, status.st_size, stamp)


def children(folder: str) -> Iterator[tuple[str, bool, Entry | None]]:
    """Each name in a folder, whether it is a folder, and its entry where that costs nothing."""
    with reaching(folder):
        if is_local(folder):
            found = [(name, os.path.isdir(join(folder, name)), None) for name in os.listdir(folder)]
            return iter(found)
        system, path = file_system(folder)
        details = system.ls(path, detail=True)
    entries = (
        _remote_entry(join(folder, detail["name"].rstrip("/").rpartition("/")[2]), detail)
        for detail in details
        # Consoles mark a folder with an empty object of the folder's own name.
        if detail["name"].strip("/") != path.strip("/")
    )
    return ((entry.url.rpartition("/")[2], entry.is_folder, entry) for entry in entries)


def locate(root: str, path: str) -> Source:
    """The file at `path` below `root`, as it is now."""
    url = join(root, path)
    entry = entry_at(url)
    if entry is None:
        raise missing(url)
    if entry.is_folder:
        raise InputError(f"{url}: a folder, where a file was expected")
    return Source(url, path, entry.size, entry.stamp)


def _remote_entry(url: str, detail: Mapping[str, Any]) -> Entry:
    size = detail.get("size") or 0
    version = next((detail[key] for key in _VERSION_KEYS if detail.get(key)), "")
    return Entry(url, detail["type"] == "directory", size, f"{size}:{version}")
