"""URLs in one spelling, and the domains that their hosts lie in.

The spelling has no scheme, user, `www.`, usual port, fragment, trailing slash or tracking
parameter. A fragment that names a page, as `#!/alice` does, stays. The host is in lower
case, and escapes are decoded. Keys depend on it, so it never
changes.
"""

from __future__ import annotations

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.methods.sketch.texts import Slices, slices_of
from firstseen.runtime.arrays import Bytes, Ints

#: One line that starts with a scheme, or with a host that has a dot. The last bytes, which UTF-8
#: never holds, separate several columns.
_URL = r"^\s*(\w+://|//|[^\s/?#\xf8-\xff]+\.[^\s/?#\xf8-\xff]+([/?#]|\s*$))[^\n\xf8-\xff]*\s*$"


class Urls(NamedTuple):
    """Spelt URLs in one buffer. An empty or null one has no bytes."""

    data: Bytes
    starts: Ints
    host_ends: Ints
    ends: Ints

    @classmethod
    def of(cls, urls: pa.Array) -> Urls:
        """From a string or binary array."""
        from firstseen.methods.lists.kernels import spell_urls

        slices = slices_of(_with_ascii_hosts(urls))
        data = np.empty(int((slices.ends - slices.starts).sum()), np.uint8)
        bounds = np.empty((len(urls), 3), np.int64)
        spell_urls(*slices.read_only(), data, bounds)
        return cls(data[: bounds[-1, 2] if len(urls) else 0], *np.ascontiguousarray(bounds.T))

    def whole(self) -> Slices:
        """Each URL. `www.` is left in `data`, since a list of domains may name it."""
        has_www = self.host_ends - self.starts > 4
        for at, letter in enumerate(b"www."):
            has_www[has_www] = self.data[self.starts[has_www] + at] == letter
        return Slices(self.data, self.starts + 4 * has_www, self.ends)

    def hosts(self) -> Slices:
        """Each URL's host."""
        return Slices(self.data, self.starts, self.host_ends)

    def domains(self) -> tuple[Ints, Slices]:
        """Each host and every domain above it, with the number of its URL, in that order."""
        after_dots = np.flatnonzero(self.data == ord(".")) + 1
        rows = self.ends.searchsorted(after_dots)
        in_host = after_dots < self.host_ends[rows]
        rows = np.concatenate([np.arange(self.starts.size), rows[in_host]])
        order = np.argsort(rows, kind="stable")
        starts = np.concatenate([self.starts, after_dots[in_host]])[order]
        return rows[order], Slices(self.data, starts, self.host_ends[rows[order]])


def _with_ascii_hosts(urls: pa.Array) -> pa.Array:
    """Hosts such as `müller.de` as the DNS has them. They are rare, so Python does that."""
    texts = urls.cast(pa.large_binary()).view(pa.large_string())
    others = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    parts = pc.extract_regex(
        texts.filter(others),
        r"(?s)^(?P<a>\s*(?:[^/?#]*//)?(?:[^/?#]*@)?)(?P<host>[^/?#:]*)(?P<b>.*)",
    )
    if not len(parts):
        return texts
    hosts = parts.field("host").dictionary_encode()
    spelt = pa.array(map(_in_ascii, hosts.dictionary.to_pylist()), pa.large_string())
    pieces = parts.field("a"), spelt.take(hosts.indices), parts.field("b")
    joined = pc.binary_join_element_wise(*pieces, pa.scalar("", pa.large_string()))
    return pc.replace_with_mask(texts, others, joined)


def _in_ascii(host: str) -> str:
    # Python's `idna` codec would turn `faß.de` into `fass.de`, which is another site.
    labels = unicodedata.normalize("NFKC", host).lower().split(".")
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels
    )


def compared_as_urls(texts: pa.Array) -> Slices:
    """Each text in its one spelling if it is a URL, and otherwise as it is."""
    texts = texts.cast(pa.large_binary())
    is_url = pc.match_substring_regex(texts, _URL).fill_null(False)
    spelt, others = Urls.of(texts.filter(is_url)).whole(), slices_of(texts)
    starts, ends, rows = others.starts.copy(), others.ends.copy(), np.flatnonzero(is_url)
    starts[rows], ends[rows] = others.data.size + spelt.starts, others.data.size + spelt.ends
    return Slices(np.concatenate([others.data, spelt.data]), starts, ends)
