"""Digests of files, remembered with their stamps so that an untouched file is not read again.

They are kept in the user's cache, a file for each folder. Losing one changes no result.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from firstseen import corpus
from firstseen.corpus import Source
from firstseen.corpus.sources import FileRecord
from firstseen.pipeline.output.record import user_cache
from firstseen.runtime.tasks import Engine, Task, advance

#: By path, a file's stamp and the digest that it had with that stamp.
_Known = dict[str, tuple[str, str]]


def identify(engine: Engine, root: str, sources: Sequence[Source]) -> list[FileRecord]:
    """The record of each of some files below `root`. Only touched ones are read."""
    known = _read(root)
    digests = {s: known[s.path][1] for s in sources if known.get(s.path, "-")[0] == s.stamp}
    if touched := [source for source in sources if source not in digests]:
        tasks = [Task(corpus.digest, source.url, advance, size=source.size) for source in touched]
        digests.update(zip(touched, engine.run("checksum", tasks, in_bytes=True), strict=True))
        remember(root, touched, [digests[source] for source in touched])
    return [FileRecord(source.path, source.size, digests[source]) for source in sources]


def remember(root: str, sources: Sequence[Source], digests: Sequence[str]) -> None:
    """Note that some files below `root` had these digests when they had their stamps."""
    known, path = _read(root), _path_for(root)
    more = {
        s.path: (s.stamp, digest) for s, digest in zip(sources, digests, strict=True) if s.stamp
    }
    if not more.items() <= known.items():
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(msgspec.json.encode(known | more))
            draft.replace(path)


def _read(root: str) -> _Known:
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(_path_for(root).read_bytes(), type=_Known)
    return {}


def _path_for(root: str) -> Path:
    return user_cache() / "digests" / xxhash.xxh3_128_hexdigest(ascii(root).encode())
