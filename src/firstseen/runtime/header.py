"""The first bytes of every array file, and the cheap checks that need nothing more."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from firstseen.errors import damaged, too_new

#: The version that array files are written in. Version 1 differs only in its checksum.
ARRAY_VERSION = 2
MAGIC = b"1stseen\n"
#: Magic, format version, and the length of the table of contents that follows.
HEADER = struct.Struct("<8sII")


def read_header(start: bytes, path: Path) -> tuple[int, int]:
    """Check the start of a file. Gives its version, and the length of its table of contents."""
    if len(start) < HEADER.size or not start.startswith(MAGIC):
        raise damaged(path, "it does not start with firstseen's header")
    _, version, length = HEADER.unpack_from(start)
    if version > ARRAY_VERSION:
        raise too_new(path, f"it has format version {version}, and this one reads {ARRAY_VERSION}")
    if version < 1:
        raise damaged(path, f"there is no format version {version}")
    return version, length


def check_cheaply(path: Path, expected_size: int) -> None:
    """Check a file's presence, size, header and version."""
    try:
        with open(path, "rb", buffering=0) as stream:
            size, start = os.fstat(stream.fileno()).st_size, stream.read(HEADER.size)
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    if size != expected_size:
        raise damaged(path, f"it has {size:,} bytes, not {expected_size:,}")
    read_header(start, path)
