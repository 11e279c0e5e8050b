"""Single files on web servers."""

from __future__ import annotations

from firstseen.corpus.remote.base import Remote
from firstseen.corpus.sources import Entry


class Web(Remote):
    """A file at an `http://` or `https://` URL."""

    def listing(self, *, deep: bool) -> dict[str, Entry]:
        return {}  # The driver would follow a page's links, which give no sizes.

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        # A server that may compress its answer counts the range in the compressed bytes.
        headers = {**self.system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        data: bytes = self.system.cat_file(self.path, start=start, end=end, headers=headers)
        return data
