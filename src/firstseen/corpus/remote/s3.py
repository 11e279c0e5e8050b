"""Amazon S3, and the stores that speak its protocol."""

from __future__ import annotations

import functools
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from firstseen.corpus.remote.base import Remote, Upload, VersionGoneError, version_of
from firstseen.corpus.sources import Entry

#: An object has at most 10,000 parts. If each is this fraction of all before it, and at least
#: 16 MiB, 5 TiB take 9,600 of them.
_PART_FRACTION = 1500
#: s3fs copies a large object in parts too. Its own part size would stop at 488 GiB.
_COPY_PART_BYTES = 525 << 20
#: Up to here s3fs would copy with one request too, after another for the size.
_COPIED_AT_ONCE_BYTES = 150 << 20
_DELETED_AT_ONCE = 1000


class S3(Remote):
    """Adds conditional reads, and the care of uploads in parts."""

    lists_by_prefix = True

    def listing(self, *, deep: bool) -> dict[str, Entry]:
        if not deep:
            return super().listing(deep=False)
        # Given a folder and no prefix, s3fs makes two more requests if it finds nothing.
        bucket, prefix = self._bucket_and_prefix()
        return self._by_name(self.system.find(bucket, prefix=prefix, detail=True).values())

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

    def copy(self, source: str, target: str, size: int | None) -> None:
        if size is None or size > _COPIED_AT_ONCE_BYTES:
            paths = f"{self.path}/{source}", f"{self.path}/{target}"
            self.system.cp_file(*paths, block=_COPY_PART_BYTES)
            return
        bucket, prefix = self._bucket_and_prefix()
        original = {"Bucket": bucket, "Key": prefix + source}
        self.system.call_s3("copy_object", Bucket=bucket, Key=prefix + target, CopySource=original)

    def delete(self, names: Collection[str]) -> None:
        bucket, prefix = self._bucket_and_prefix()
        ordered = sorted(names)
        for first in range(0, len(ordered), _DELETED_AT_ONCE):
            some = ordered[first : first + _DELETED_AT_ONCE]
            wanted = {"Objects": [{"Key": prefix + name} for name in some], "Quiet": True}
            with suppress(OSError):
                answer = self.system.call_s3("delete_objects", Bucket=bucket, Delete=wanted)
                if not answer.get("Errors"):
                    continue
            # Some stores lack that call. A real refusal shows again here, as an error.
            super().delete(some)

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
