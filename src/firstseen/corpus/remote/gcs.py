"""Google Cloud Storage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from firstseen.corpus.remote.base import Remote, VersionGoneError, version_of
from firstseen.corpus.sources import Entry


class CloudStorage(Remote):
    """Reads one generation of an object, and refuses one that would be decoded on its way."""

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
