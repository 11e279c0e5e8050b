"""Where the record batches of an Arrow file lie, found without reading their data.

PyArrow tells a batch's rows only by decoding it, and never tells its codec. Both are in the
message's header, a FlatBuffers table whose fields `Message.fbs` and `File.fbs` number.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from firstseen.corpus.model import ColumnError
from firstseen.corpus.sources import Source
from firstseen.corpus.stored import StoredFile
from firstseen.errors import InputError

_MAGIC, _OLD_FEATHER_MAGIC = b"ARROW1", b"FEA1"
_CONTINUATION = b"\xff\xff\xff\xff"
_SCHEMA, _DICTIONARY, _RECORD_BATCH = 1, 2, 3
_CODECS = {0: "lz4", 1: "zstd"}

#: The numbers of fields: in a message, a record batch, a dictionary batch and a footer.
_KIND, _HEADER, _BODY_BYTES = 1, 2, 3
_ROWS, _ARRAYS, _COMPRESSION = 0, 1, 3
_IS_DELTA = 2
_BLOCKS = 3
#: A footer's entry for a record batch, which starts with its offset.
_BLOCK_FORM = "<q16x"


class Outline(NamedTuple):
    """The layout of a stream or a file.

    Attributes:
        offsets: Where each record batch starts. In a stream, its new dictionaries come first.
        first_rows: The rows before each batch, and then all of them.
        bring_dictionaries: In a stream, the batches that have new dictionaries.
        has_deltas: Whether a stream adds to its dictionaries.
    """

    is_stream: bool
    schema: pa.Schema
    codec: str | None
    offsets: list[int]
    first_rows: list[int]
    bring_dictionaries: list[int]
    has_deltas: bool


@contextmanager
def decoding(url: str) -> Iterator[None]:
    """Report what Arrow or a column's check finds wrong with a file as an `InputError`."""
    try:
        yield
    except ColumnError as cause:
        raise InputError(f"{url}: {cause}") from None
    except MemoryError:
        raise
    except pa.ArrowNotImplementedError as cause:
        raise InputError(f"{url}: PyArrow does not support this Arrow file: {cause}") from cause
    except (pa.ArrowException, OSError, UnicodeDecodeError, struct.error) as cause:
        reason = " ".join(str(cause).split())
        raise InputError(
            f"{url}: truncated, damaged or not Arrow ({reason}); fetch or write the file again"
        ) from cause


@functools.lru_cache(maxsize=16)
def outline_of(source: Source) -> Outline:
    """The outline, which every piece of a file needs."""
    with StoredFile(source.url, scattered=True) as file, decoding(source.url):
        head = file.read(len(_MAGIC))
        if head.startswith(_OLD_FEATHER_MAGIC):
            raise ColumnError("this is Feather version 1; save it again as version 2")
        file.seek(0)
        if is_stream := head != _MAGIC:
            messages = list(_stream_messages(file))
            file.seek(0)
            schema = pa.ipc.open_stream(file).schema
        else:
            schema = pa.ipc.open_file(file).schema
            messages = list(_file_messages(file))
        for message in messages:
            # A header that has lost its fields would pass for that of an empty batch.
            if message.kind == _RECORD_BATCH and len(schema) and not message.has_arrays:
                raise OSError(f"the record batch at byte {message.start} has no columns")

    offsets, rows, bring_dictionaries = list[int](), list[int](), list[int]()
    dictionaries_at = None
    for message in messages:
        if message.kind == _DICTIONARY and dictionaries_at is None:
            dictionaries_at = message.start
        elif message.kind == _RECORD_BATCH:
            if dictionaries_at is not None:
                bring_dictionaries.append(len(offsets))
            offsets.append(dictionaries_at or message.start)
            rows.append(message.rows)
            dictionaries_at = None
    codec = next((message.codec for message in messages if message.codec), None)
    has_deltas = any(message.is_delta for message in messages)
    first_rows = [0, *accumulate(rows)]
    return Outline(is_stream, schema, codec, offsets, first_rows, bring_dictionaries, has_deltas)


class _Message(NamedTuple):
    kind: int
    start: int
    end: int
    rows: int
    codec: str | None
    has_arrays: bool
    is_delta: bool


def _stream_messages(file: StoredFile) -> Iterator[_Message]:
    start = 0
    while start < file.size and (message := _message_at(file, start)):
        yield message
        start = message.end
    if start < file.size and file.tell() < file.size:
        raise ColumnError("more data follows the end of the stream; save each stream on its own")


def _file_messages(file: StoredFile) -> Iterator[_Message]:
    footer_end = file.seek(file.size - len(_MAGIC) - 4)
    footer_bytes = int.from_bytes(file.read(4), "little")
    file.seek(footer_end - footer_bytes)
    blocks = _Table.root(file.read(footer_bytes)).vector(_BLOCKS, struct.calcsize(_BLOCK_FORM))
    for (start,) in struct.iter_unpack(_BLOCK_FORM, blocks):
        message = _message_at(file, start) if 0 < start < file.size else None
        if message is None or message.kind != _RECORD_BATCH:
            raise OSError(f"no record batch at byte {start}")
        yield message


def _message_at(file: StoredFile, start: int) -> _Message | None:
    """None for the mark that ends a stream."""
    file.seek(start)
    word = file.read(4)
    (size,) = struct.unpack("<I", file.read(4) if word == _CONTINUATION else word)
    if not size:
        return None
    if size > file.size - file.tell():
        raise OSError(f"no whole message at byte {start}")
    message = _Table.root(file.read(size))
    kind, header = message.number(_KIND, "B"), message.table(_HEADER)
    end = file.tell() + message.number(_BODY_BYTES, "Q")
    is_expected = kind in (_DICTIONARY, _RECORD_BATCH) if start else kind == _SCHEMA
    if header is None or end > file.size or not is_expected:
        raise OSError(f"no whole message at byte {start}")
    rows, codec, arrays = 0, None, b""
    if kind == _RECORD_BATCH:
        rows, arrays = header.number(_ROWS, "Q"), header.vector(_ARRAYS, 16)
        # Each array's entry starts with its length.
        if rows != int.from_bytes(arrays[:8], "little"):
            raise OSError(f"the record batch at byte {start} has a wrong length")
        if compression := header.table(_COMPRESSION):
            codec = _CODECS.get(compression.number(0, "B"))
    is_delta = kind == _DICTIONARY and bool(header.number(_IS_DELTA, "B"))
    return _Message(kind, start, end, rows, codec, bool(arrays), is_delta)


class _Table(NamedTuple):
    """A FlatBuffers table. It starts with the distance back to a list of its fields' offsets."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> _Table:
        return cls(data, struct.unpack_from("<I", data)[0])

    def number(self, field: int, form: str) -> int:
        at = self._place_of(field)
        return self._unpack(form, at) if at else 0

    def table(self, field: int) -> _Table | None:
        at = self._place_of(field)
        return _Table(self.data, at + self._unpack("I", at)) if at else None

    def vector(self, field: int, item_bytes: int) -> bytes:
        if not (at := self._place_of(field)):
            return b""
        at += self._unpack("I", at)
        return self.data[at + 4 : at + 4 + self._unpack("I", at) * item_bytes]

    def _place_of(self, field: int) -> int:
        """0 for a field that is left out."""
        fields = self.start - self._unpack("i", self.start)
        entry = 4 + 2 * field  # After the sizes of the list and of the table.
        offset = self._unpack("H", fields + entry) if entry < self._unpack("H", fields) else 0
        return offset and self.start + offset

    def _unpack(self, form: str, at: int) -> int:
        return int(struct.unpack_from(f"<{form}", self.data, at)[0])
