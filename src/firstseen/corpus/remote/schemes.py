"""Which code serves which URL, and what its failures mean."""

from __future__ import annotations

from typing import NamedTuple

from firstseen.corpus.remote.base import Remote
from firstseen.corpus.remote.gcs import CloudStorage
from firstseen.corpus.remote.hub import Hub
from firstseen.corpus.remote.s3 import S3
from firstseen.corpus.remote.web import Web
from firstseen.errors import InputError, OutputError

#: Second names of schemes.
ALIASES = {"s3a": "s3", "gcs": "gs"}


class _Service(NamedTuple):
    remote: type[Remote]
    #: The package of its driver, and firstseen's extra that installs it.
    driver: tuple[str, str] | None = None
    is_writable: bool = True


_SERVICES = {
    "s3": _Service(S3, ("s3fs", "s3")),
    "gs": _Service(CloudStorage, ("gcsfs", "gcs")),
    "hf": _Service(Hub, ("huggingface-hub", "hf"), is_writable=False),
    "http": _Service(Web, is_writable=False),
    "https": _Service(Web, is_writable=False),
}


def remote_at(url: str, *, writing: bool = False) -> Remote:
    """The file or folder at a URL, which need not exist."""
    import fsspec

    error = OutputError if writing else InputError
    scheme = url.partition("://")[0]
    service = _SERVICES.get(ALIASES.get(scheme, scheme), _Service(Remote))
    if writing and not service.is_writable:
        raise error(f"{url}: {scheme}:// is for input only; write elsewhere and upload the result")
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
        raise error(f"{url}: {cause}; use a local path, s3://, gs:// or hf://") from cause


def reason_for(failure: Exception, *, writing: bool = False) -> str:
    """Why a call to a file system failed, with the remedy if there is a known one."""
    if type(failure).__name__ == "NoCredentialsError":  # botocore's, which may not be installed.
        remedy = "no AWS credentials were found; set AWS_PROFILE or an access key"
        return remedy if writing else f"{remedy}, or FSSPEC_S3_ANON=true for a public bucket"
    return getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
