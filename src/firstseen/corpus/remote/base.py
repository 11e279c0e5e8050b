"""What firstseen asks of a remote file system, in the calls that every fsspec driver has."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from firstseen.corpus.remote.secrets import revealed
from firstseen.corpus.sources import Entry

#: What drivers call an object's version, the most telling first.
_VERSION_KEYS = ("generation", "ETag", "etag", "blob_id", "mtime", "LastModified", "created")
_REQUESTS_AT_ONCE = 16
#: The waits before each further try, unless the server names one. It may ask for the longest.
_RETRY_SECONDS, _LONGEST_WAIT_SECONDS = (0.5, 1, 2, 4, 8, 16), 300
T = TypeVar("T")


class Upload(NamedTuple):
    """An upload that was begun and not finished. Its parts take up space, but are not listed."""

    name: str
    id: str


class VersionGoneError(Exception):
    """A read asked for a version of an object that has been replaced or deleted."""


class Remote:
    """A file or folder at a URL. Methods that take names take them relative to it.

    Attributes:
        url: Where reads go. It may be more exact than the URL that was asked for.
        path: The same, as `system` spells it. It may hold secrets, so never show it.
    """

    #: Whether the driver's `find` takes a prefix.
    lists_by_prefix = False

    def __init__(self, url: str) -> None:
        import fsspec  # Slow to import, and local files do not need it.

        self.url = url
        # A remembered listing would hide changes from a process that lives long.
        self.system, self.path = fsspec.url_to_fs(revealed(url), use_listings_cache=False)

    def entry(self) -> Entry:
        """What is here now. Raises FileNotFoundError if nothing is."""
        return self._entry(self.url, self.system.info(self.path))

    def listing(self, *, deep: bool) -> dict[str, Entry]:
        """The files and folders in this folder, or with `deep` all files below it, by name.

        A file's name is spelt as in the store, so it may have doubled slashes, or start with one.
        A folder's name ends in a slash, as an object may have the same name.
        """
        if deep:
            return self._by_name(self.system.find(self.path, detail=True).values())
        details = self.system.ls(self.path, detail=True)
        # Drivers show the keys that start with `folder//` as the folder itself.
        folders = {
            detail["name"].rstrip("/") for detail in details if detail["type"] == "directory"
        }
        if self.lists_by_prefix and self.path in folders:
            details = [*details, *self.system.find(self.path, prefix="/", detail=True).values()]
        return self._by_name(details)

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        """A range of this file's bytes; where the store allows, only if it is still `entry`."""
        data: bytes = self.system.cat_file(self.path, start=start, end=end)
        return data

    def fit_parts(self, file: Any, written_bytes: int) -> None:
        """Size the next parts of a file that is being uploaded."""

    def copy(self, source: str, target: str, size: int | None) -> None:
        """Copy a file within this folder. Knowing its size may save a request."""
        # The `_file` calls take a name as it is, where `cp` and `rm` would expand brackets.
        self.system.cp_file(f"{self.path}/{source}", f"{self.path}/{target}")

    def delete(self, names: Collection[str]) -> None:
        """Delete those of some files that are there."""

        def delete_one(name: str) -> None:
            with suppress(FileNotFoundError):
                self.system.rm_file(f"{self.path}/{name}")

        self.side_by_side(delete_one, names)

    def side_by_side(self, call: Callable[[str], None], names: Iterable[str]) -> None:
        """Make a call for each name. After a failure, those that have not begun are dropped."""
        # Other drivers have one connection, which threads cannot share.
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE if self.system.async_impl else 1) as pool:
            list(pool.map(call, names))

    def uploads(self) -> list[Upload]:
        """The unfinished uploads below this folder, in a store that keeps them for good."""
        return []

    def abort(self, upload: Upload) -> None:
        """Drop one of `uploads`."""
        raise NotImplementedError

    def _by_name(self, details: Collection[Mapping[str, Any]]) -> dict[str, Entry]:
        prefix = self.path.rstrip("/") + "/"
        found = {}
        for detail in details:
            name = detail["name"].removeprefix(prefix).rstrip("/")
            if not name or not detail["name"].startswith(prefix):
                continue
            entry = self._entry(f"{self.url.removesuffix('/')}/{name}", detail)
            if entry.is_folder:
                found[f"{name}/"] = entry
            elif not detail["name"].endswith("/"):  # That is how consoles mark a folder.
                found[name] = entry
        return found

    def _entry(self, url: str, detail: Mapping[str, Any]) -> Entry:
        is_folder, size = detail["type"] == "directory", detail.get("size")
        version = next((detail[key] for key in _VERSION_KEYS if detail.get(key)), "")
        if isinstance(version, datetime):  # A listing may give as a number what `info` does not.
            version = version.timestamp()
        entry = Entry(url, is_folder, size or 0, f"{size or 0}:{version}")
        if size is None and not is_folder:
            return entry._replace(refusal="the server does not give its size; download it first")
        return entry


def retried(call: Callable[[], T]) -> T:
    """Make a request, and again for as long as the server says that it is busy or has failed."""
    for seconds in _RETRY_SECONDS:
        try:
            return call()
        except Exception as failure:
            status, headers = answer_in(failure)
            if status not in (408, 429) and status < 500:
                raise
        asked = headers.get("Retry-After", "")
        time.sleep(min(int(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else seconds)
    return call()


def answer_in(failure: BaseException) -> tuple[int, Mapping[str, str]]:
    """The HTTP status and headers in an error of aiohttp or of the Hub's client; or else 0."""
    answer = getattr(failure, "response", failure)
    status = getattr(answer, "status", None) or getattr(answer, "status_code", 0)
    return status, getattr(answer, "headers", None) or {}


def version_of(entry: Entry) -> str:
    """The store's own name for the version of a remote file."""
    return entry.stamp.partition(":")[2]
