"""Which code serves which URL, and what its failures mean. S3 and the Hub have their own files."""

from __future__ import annotations

import binascii
from collections.abc import Mapping
from http.client import responses
from typing import Any, NamedTuple

from firstseen.corpus.remote.base import Remote, VersionGoneError, answer_in, retried, version_of
from firstseen.corpus.remote.hub import Hub
from firstseen.corpus.remote.s3 import S3
from firstseen.corpus.remote.secrets import public_text, revealed
from firstseen.corpus.sources import Entry
from firstseen.errors import InputError, OutputError

#: Second names of schemes.
ALIASES = {"s3a": "s3", "gcs": "gs"}


class CloudStorage(Remote):
    """Google's store. It reads one generation, and refuses an object that would arrive decoded."""

    lists_by_prefix = True

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        try:
            data: bytes = self.system.cat_file(
                self.path, start=start, end=end, generation=version_of(entry) or None
            )
        except FileNotFoundError as cause:
            raise VersionGoneError from cause
        return data

    def _entry(self, url: str, detail: Mapping[str, Any]) -> Entry:
        entry, encoding = super()._entry(url, detail), detail.get("contentEncoding")
        if encoding in (None, "", "identity"):
            return entry
        # Sizes and ranges count the stored bytes, but what arrives is the decoded ones.
        return entry._replace(
            refusal=f"it is stored with Content-Encoding: {encoding}, so it cannot be read in "
            "ranges; download it, or store it without that header and under a name that shows "
            "its compression, such as .jsonl.gz"
        )


class Web(Remote):
    """A file at an `http://` or `https://` URL."""

    def entry(self) -> Entry:
        detail = self._request("info")
        version = detail.get("ETag") or detail.get("Last-Modified", "")
        if query := self.path.partition("?")[2]:
            # Another query may mean another file. These 16 bits tell, and give no secret away.
            version += f"?{binascii.crc_hqx(query.encode(), 0)}"
        return self._entry(self.url, detail | {"ETag": version})

    def listing(self, *, deep: bool) -> dict[str, Entry]:
        return {}  # The driver would follow a page's links, which give no sizes.

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        # A server that may compress its answer counts the range in the compressed bytes.
        headers = {**self.system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        return bytes(self._request("cat_file", start=start, end=end, headers=headers))

    def _request(self, method: str, **options: Any) -> Any:
        def once() -> Any:
            try:
                return getattr(self.system, method)(self.path, **options)
            except FileNotFoundError as error:
                cause = error.__cause__  # The driver's `info` calls every failure a missing file.
            is_missing = cause is None or answer_in(cause)[0] in (404, 410)
            raise cause if cause and not is_missing else FileNotFoundError(self.url)

        return retried(once)


class _Service(NamedTuple):
    remote: type[Remote]
    #: The package of its driver, and firstseen's extra that installs it.
    driver: tuple[str, str] | None = None
    is_writable: bool = True


_SERVICES = {
    "s3": _Service(S3, ("s3fs", "s3")),
    "gs": _Service(CloudStorage, ("gcsfs", "gcs")),
    "hf": _Service(Hub, ("huggingface-hub", "hf"), is_writable=False),
    "http": _Service(Web, ("aiohttp", "http"), is_writable=False),
    "https": _Service(Web, ("aiohttp", "http"), is_writable=False),
}


def remote_at(url: str, *, writing: bool = False) -> Remote:
    """The file or folder at a URL, which need not exist."""
    import fsspec

    error = OutputError if writing else InputError
    scheme = url.partition("://")[0]
    service = _SERVICES.get(ALIASES.get(scheme, scheme), _Service(Remote))
    if writing and not service.is_writable:
        raise error(f"{url}: {scheme}:// is for input only; write elsewhere and upload the result")
    if service.remote not in (Web, Remote) and revealed(url) != url:
        raise error(f"{url}: {scheme}:// takes its credentials from the environment, not the URL")
    try:
        fsspec.get_filesystem_class(scheme)
        return service.remote(url)
    except InputError:
        raise
    except ImportError as cause:
        if not service.driver:
            raise error(f"{url}: the driver for {scheme}:// is missing: {cause}") from cause
        driver, extra = service.driver
        raise error(
            f"{url}: {scheme}:// needs the {driver} package; run: pip install 'firstseen[{extra}]'"
        ) from cause
    except ValueError as cause:
        raise error(
            f"{url}: {reason_for(cause)}; use a local path, s3://, gs:// or hf://"
        ) from None


def reason_for(failure: Exception, *, writing: bool = False) -> str:
    """Why a call to a file system failed, with the remedy if there is a known one."""
    if type(failure).__name__ == "NoCredentialsError":  # botocore's, which may not be installed.
        remedy = "no AWS credentials were found; set AWS_PROFILE or an access key"
        return remedy if writing else f"{remedy}, or FSSPEC_S3_ANON=true for a public bucket"
    status = answer_in(failure)[0]
    if status and not hasattr(failure, "response"):  # aiohttp's text is mostly the URL.
        remedy = "; give the URL with a valid password or signature" * (status in (401, 403))
        return f"the server answered {status} {responses.get(status, '')}{remedy}"
    return public_text(getattr(failure, "strerror", None) or str(failure) or type(failure).__name__)
