"""The Hugging Face Hub, which allows few calls to its API.

Every URL is pinned to a commit. A commit never changes, so its file system may remember listings
for as long as the process lives, and every process of a cluster sees the same files.
"""

from __future__ import annotations

import functools
import re
import threading
import time
from typing import Any
from urllib.parse import unquote

from firstseen.corpus.remote.base import Remote, retried
from firstseen.corpus.sources import Entry
from firstseen.errors import InputError

_IN_REPOSITORY = re.compile(
    r"hf://(?:models/|(?P<kind>dataset|space)s/|(?!datasets/|spaces/|buckets/))"
    r"(?P<name>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?"
    r"(?P<path>/.*|)"
)
_COMMIT = re.compile(r"[0-9a-f]{40}")
#: How long the files of a recorded URL without a commit are looked for in the same one.
_BRANCH_SECONDS = 300

#: By kind, name and revision: the commit, and when that was asked.
_branches: dict[tuple[str | None, str, str | None], tuple[str, float]] = {}
#: Threads that miss the same listing wait for one call, instead of each making it.
_lock = threading.RLock()


class Hub(Remote):
    """A file or folder on the Hub."""

    def __init__(self, url: str) -> None:
        self.url = pinned(url)
        self.path = self.url.removeprefix("hf://")
        if found := _IN_REPOSITORY.fullmatch(self.url):
            with _lock:
                self.system = _system_for(found["revision"])
        else:
            self.system = _new_system()  # The Hub's buckets have no commits.

    def entry(self) -> Entry:
        with _lock:
            try:
                return retried(super().entry)
            except FileNotFoundError as error:
                # The driver would go on saying that the repository is missing, even after a login.
                if error.__cause__:
                    _system_for.cache_clear()
                raise

    def listing(self, *, deep: bool) -> dict[str, Entry]:
        with _lock:
            return retried(functools.partial(super().listing, deep=deep))

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        with _lock:
            file = retried(lambda: self.system.open(self.path, "rb", cache_type="none"))
        with file:
            file.seek(start)
            data: bytes = file.read(end - start)
        return data


def pinned(url: str) -> str:
    """A URL in a repository of the Hub with its branch or tag turned into a commit."""
    found = _IN_REPOSITORY.fullmatch(url)
    if not found:
        return url
    kind, name, revision = found["kind"], found["name"], found["revision"]
    if not _COMMIT.fullmatch(revision or ""):
        revision = _commit_of(url, kind, name, revision)
    return f"{_repository(kind, name)}@{revision}{found['path']}"


def without_revision(url: str) -> str:
    """A URL in a repository of the Hub with no branch, tag or commit."""
    found = _IN_REPOSITORY.fullmatch(url)
    return _repository(found["kind"], found["name"]) + found["path"] if found else url


def forget_branches() -> None:
    """Have `pinned` ask again where each branch is."""
    with _lock:
        _branches.clear()


def _repository(kind: str | None, name: str) -> str:
    return f"hf://{kind}s/{name}" if kind else f"hf://{name}"


def _commit_of(url: str, kind: str | None, name: str, revision: str | None) -> str:
    from huggingface_hub import HfApi, errors

    with _lock:
        known = _branches.get((kind, name, revision))
        if known and time.monotonic() - known[1] < _BRANCH_SECONDS:
            return known[0]
        options = _new_system()  # It has the endpoint and token of fsspec's configuration.
        api, ref = HfApi(options.endpoint, options.token), revision and unquote(revision)
        try:
            about = retried(
                lambda: api.repo_info(name, repo_type=kind, revision=ref, expand=["sha"])
            )
        except errors.RevisionNotFoundError as cause:
            raise InputError(f"{url}: the repository has no branch or tag {revision}") from cause
        except errors.RepositoryNotFoundError as cause:
            raise InputError(
                f"{url}: no such repository, or one that needs a login; check the name, "
                "or set HF_TOKEN"
            ) from cause
        _branches[kind, name, revision] = about.sha, time.monotonic()
        return str(about.sha)


@functools.lru_cache(maxsize=16)
def _system_for(commit: str) -> Any:
    return _new_system()


def _new_system() -> Any:
    import fsspec

    # With several workers, the driver lists a tree with one call for each folder.
    return fsspec.filesystem("hf", skip_instance_cache=True, max_workers=1)
