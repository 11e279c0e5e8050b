"""The first bytes of every array file, and the cheap checks that need nothing more."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from firstseen.store.manifest import FORMAT_VERSION, File, damaged

MAGIC = b"1stseen\n"
#: Magic, format version, and the length of the table of contents that follows.
HEADER = struct.Struct("<8sII")


def contents_length(start: bytes, path: Path) -> int:
    """Check the header at the start of a file, and give the length of its table of contents."""
    if len(start) < HEADER.size or not start.startswith(MAGIC):
        raise damaged(path, "it does not start with firstseen's header")
    _, version, length = HEADER.unpack_from(start)
    if version != FORMAT_VERSION:
        raise damaged(path, f"its header has format version {version}, not {FORMAT_VERSION}")
    return int(length)


def check_cheaply(root: Path, file: File) -> None:
    """Check a file's presence, size, header and version."""
    path = root / file.name
    try:
        with open(path, "rb", buffering=0) as stream:
            size, start = os.fstat(stream.fileno()).st_size, stream.read(HEADER.size)
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    if size != file.size:
        raise damaged(path, f"it has {size:,} bytes, not {file.size:,}")
    contents_length(start, path)
