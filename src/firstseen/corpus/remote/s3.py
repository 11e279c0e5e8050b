"""Amazon S3, and the stores that speak its protocol."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

from firstseen.corpus.remote.base import Remote, Upload, VersionGoneError, version_of
from firstseen.corpus.sources import Entry

#: An object has at most 10,000 parts. If each is this fraction of all before it, and at least
#: 16 MiB, 5 TiB take 9,600 of them.
_PART_FRACTION = 1500
#: s3fs copies a large object in parts too. Its own part size would stop at 488 GiB.
_COPY_PART_BYTES = 525 << 20


class S3(Remote):
    """Adds conditional reads, and the care of uploads in parts."""

    lists_by_prefix = True

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        from s3fs.utils import FileExpired

        try:
            with _known_file_class()(self.system, self.path, entry) as file:
                file.seek(start)
                data: bytes = file.read(end - start)
        except FileExpired as cause:
            raise VersionGoneError from cause
        return data

    def fit_parts(self, file: Any, written_bytes: int) -> None:
        # Cloudflare's R2 takes only parts of one size, and its users tell s3fs so.
        if not self.system.fixed_upload_size:
            file.blocksize = max(file.blocksize, written_bytes // _PART_FRACTION)

    def copy(self, source: str, target: str) -> None:
        paths = f"{self.path}/{source}", f"{self.path}/{target}"
        self.system.cp_file(*paths, block=_COPY_PART_BYTES)

    def uploads(self) -> list[Upload]:
        bucket, prefix = self._bucket_and_prefix()
        found: list[Upload] = []
        markers: dict[str, str] = {}
        # Listing uploads is a right of its own, and no result depends on it.
        with suppress(OSError):
            while True:
                page = self.system.call_s3(
                    "list_multipart_uploads", Bucket=bucket, Prefix=prefix, **markers
                )
                for upload in page.get("Uploads", []):
                    found.append(Upload(upload["Key"].removeprefix(prefix), upload["UploadId"]))
                if not page.get("IsTruncated"):
                    break
                markers["KeyMarker"] = page["NextKeyMarker"]
                markers["UploadIdMarker"] = page["NextUploadIdMarker"]
        return found

    def abort(self, upload: Upload) -> None:
        bucket, prefix = self._bucket_and_prefix()
        with suppress(FileNotFoundError, PermissionError):
            self.system.call_s3(
                "abort_multipart_upload",
                Bucket=bucket,
                Key=prefix + upload.name,
                UploadId=upload.id,
            )

    def _bucket_and_prefix(self) -> tuple[str, str]:
        bucket, key, _ = self.system.split_path(self.path)
        return bucket, f"{key}/" if key else ""


@functools.cache
def _known_file_class() -> Any:
    """Made on first use, as s3fs is optional."""
    from s3fs import S3File

    class KnownFile(S3File):  # type: ignore[misc]
        """Opens without a request. s3fs makes each read conditional on the ETag in `details`."""

        def __init__(self, system: Any, path: str, entry: Entry) -> None:
            self.details = {"name": path, "size": entry.size}
            if etag := version_of(entry):
                self.details["ETag"] = etag
            super().__init__(system, path, cache_type="none", requester_pays=bool(system.req_kw))

    return KnownFile
