"""Array files: named arrays in one file, filled in any order and read by mapping."""

from __future__ import annotations

import ctypes
import math
import mmap
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from firstseen.errors import damaged
from firstseen.runtime import disk
from firstseen.runtime.arrays import Array, Bytes
from firstseen.runtime.crew import side_by_side
from firstseen.runtime.header import ARRAY_VERSION, HEADER, MAGIC, read_header
from firstseen.runtime.tasks import advance

_ALIGNMENT = 64
#: A file's checksum is made from the digests of pieces of this size. Part of the format.
_PIECE_BYTES = 16 << 20
#: A segment's blocks carry checksums of their own, so the file's checksum stops before them.
SELF_CHECKED = "blocks"
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

#: For each array, its NumPy type and shape.
Shapes = Mapping[str, tuple[Any, tuple[int, ...]]]
#: Writes values into a named array, from a given index along its first axis.
Put = Callable[[str, int, Array], None]


class _Section(msgspec.Struct, frozen=True):
    """An entry in a file's table of contents."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class _Place(NamedTuple):
    """Where an array lies in its file."""

    shape_and_type: tuple[tuple[int, ...], np.dtype[Any]]
    start: int
    end: int

    def view(self, data: Bytes) -> Array:
        return np.ndarray(*self.shape_and_type, data, self.start)


_Places = Mapping[str, _Place]
_decode_sections = msgspec.json.Decoder(list[_Section]).decode


class Blank:
    """A file of its final size, whose arrays tasks fill in side by side."""

    def __init__(self, path: Path, shapes: Shapes, *, durable: bool = False) -> None:
        head, self._places, size = _head(shapes)
        self.path = path
        self.names = set(shapes)
        self._durable = durable
        with disk.Writer(path, create=True) as writer:
            writer.write_at(0, head)
            writer.resize(size)

    @contextmanager
    def filling(self) -> Iterator[Put]:
        """Open the file for writing. This never creates it, so no stray task can revive it."""
        with disk.Writer(self.path, durable=self._durable) as writer:

            def put(name: str, first: int, values: Array) -> None:
                (shape, dtype), start, _ = self._places[name]
                flat = np.ascontiguousarray(values, dtype).reshape(-1)
                offset = start + first * math.prod(shape[1:]) * flat.itemsize
                writer.write_at(offset, flat.view(np.uint8).data)

            yield put


@contextmanager
def building(path: Path, shapes: Shapes, *, durable: bool = False) -> Iterator[Put]:
    """Fill a file within one task. It gets its name only once it is whole."""
    blank = Blank(draft_of(path), shapes, durable=durable)
    with blank.filling() as put:
        yield put
    disk.rename(blank.path, path)


def draft_of(path: Path) -> Path:
    """A name beside `path` that no other run of the same task uses."""
    return path.with_name(f"{path.name}.{uuid.uuid4().hex}")


def save(path: Path, arrays: Mapping[str, Array], *, durable: bool = False) -> None:
    """Write whole arrays."""
    shapes = {name: (array.dtype, array.shape) for name, array in arrays.items()}
    with building(path, shapes, durable=durable) as put:
        for name, array in arrays.items():
            put(name, 0, array)


def packed(arrays: Mapping[str, Array]) -> Bytes:
    """The bytes of an array file, padded so that another can follow. `unpacked` reads them."""
    head, places, size = _head({name: (a.dtype, a.shape) for name, a in arrays.items()})
    data = np.zeros(_aligned(size), np.uint8)
    data[: len(head)] = np.frombuffer(head, np.uint8)
    for name, place in places.items():
        place.view(data)[...] = arrays[name]
    return data


def unpacked(path: Path) -> Iterator[dict[str, Array]]:
    """Each group of arrays in a file that is a series of `packed` ones, mapped read-only."""
    data = _map(path)
    while data.size:
        places, size = _read_head(data, path)
        yield {name: place.view(data) for name, place in places.items()}
        data = data[_aligned(size) :]
        advance()


class Mapped:
    """An array file, mapped read-only. It holds no descriptor, and outlives the file's deletion."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes = _map(path)
        self._places, self.size = _read_head(self._bytes, path)
        if self.size != self._bytes.size:
            raise damaged(path, "its table of contents does not describe it")

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise damaged(self.path, f"it has no array {name!r}")
        return self._places[name].view(self._bytes)

    def read_ahead(self, wanted: bool) -> None:
        """Say whether a page that comes from the disk should bring its neighbours, as it would."""
        advice = mmap.MADV_NORMAL if wanted else mmap.MADV_RANDOM
        _madvise(self._bytes.ctypes.data, self.size, advice)

    def pieces(self) -> list[range]:
        """The stretches of bytes whose digests make the checksum. Version 1 has only one."""
        end = self._places[SELF_CHECKED].start if SELF_CHECKED in self else self.size
        version, _ = read_header(self._bytes[: HEADER.size].tobytes(), self.path)
        step = _PIECE_BYTES if version > 1 else end
        return [range(start, min(start + step, end)) for start in range(0, end, step)]

    def digest(self, piece: range) -> bytes:
        """The digest of one of `pieces`."""
        digest = xxhash.xxh3_128()
        for start in piece[::_PIECE_BYTES]:
            digest.update(self._bytes[start : min(start + _PIECE_BYTES, piece.stop)].data)
            advance()
        return digest.digest()

    def checksum(self) -> str:
        """The checksum that the manifest records."""
        return checksum_from(side_by_side(self.digest, self.pieces()))


def checksum_from(digests: Sequence[bytes]) -> str:
    """A file's checksum: the digest of its one piece, or else the digest of its pieces' digests."""
    return digests[0].hex() if len(digests) == 1 else xxhash.xxh3_128_hexdigest(b"".join(digests))


def _map(path: Path) -> Bytes:
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), np.uint8)


def _head(shapes: Shapes) -> tuple[bytes, _Places, int]:
    """A file's header and table of contents, its arrays' places, and its size."""
    sections = [_Section(name, np.dtype(t).str, shape) for name, (t, shape) in shapes.items()]
    contents = msgspec.json.encode(sections)
    places, size = _lay_out(contents)
    return HEADER.pack(MAGIC, ARRAY_VERSION, len(contents)) + contents, places, size


def _read_head(data: Bytes, path: Path) -> tuple[_Places, int]:
    _, length = read_header(data[: HEADER.size].tobytes(), path)
    try:
        return _lay_out(data[HEADER.size : HEADER.size + length].tobytes())
    except (ValueError, TypeError, SyntaxError, msgspec.DecodeError):
        raise damaged(path, "its table of contents cannot be read") from None


@lru_cache(maxsize=1024)  # Stage after stage opens the same files.
def _lay_out(contents: bytes) -> tuple[_Places, int]:
    """The places of the arrays that a table of contents lists, and the size of their file."""
    places, end = {}, HEADER.size + len(contents)
    for section in _decode_sections(contents):
        dtype, start = np.dtype(section.dtype), _aligned(end)
        if dtype.hasobject or min(section.shape, default=0) < 0:
            raise ValueError
        end = start + math.prod(section.shape) * dtype.itemsize
        places[section.name] = _Place((section.shape, dtype), start, end)
    return places, end


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT
