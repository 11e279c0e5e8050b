"""JSON Lines files, plain or compressed.

What stays is copied byte for byte, even the escapes in a text that is cut.
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import concatenated, gather, offsets_of
from firstseen.corpus.contents import records_inside, sole_value
from firstseen.corpus.files import Rewriting
from firstseen.corpus.formats import TABLE, format_of
from firstseen.corpus.jsonl.kernels import BODY, END, LINE, START, copy_edited, find_records
from firstseen.corpus.jsonl.lines import Block, blocks
from firstseen.corpus.jsonl.reading import read as read
from firstseen.corpus.jsonl.values import field_at
from firstseen.corpus.model import Edit, Piece, name_taken
from firstseen.corpus.reading import BATCH_BYTES, Reading
from firstseen.corpus.sources import Source
from firstseen.corpus.text_files import encoding_like, spelt
from firstseen.corpus.texts import kernels as nodes
from firstseen.corpus.texts.values import Values
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bools

KERNELS = nodes.scan, nodes.decode, find_records


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """A file is one piece. One object that holds a whole dataset is refused."""
    whole = _whole(source, reading)
    if isinstance(whole, dict) and (place := records_inside(whole, reading.text_columns)):
        raise InputError(
            f"{source.url}: this is one JSON object, with its rows inside {place}; write an "
            "object for each row, on a line of its own or in an array, as jq or pandas' "
            "orient='records' can; if it is one document, name the file .jsonl"
        )
    return [Piece(source, source.size)]


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """The value on each line, or the one value of a `.json` file."""
    if (whole := _whole(source, reading)) is None:
        yield from values_in(blocks(source.url, BATCH_BYTES, skip_bad=False))
    else:
        yield from whole if isinstance(whole, list) else [whole]


def rewrite(rewriting: Rewriting) -> None:
    """Write the edited records. Blank lines go."""
    url, reading = rewriting.source.url, rewriting.reading

    def apply(block: Block, change: Edit, first_row: int) -> pa.Buffer | bytes:
        return kept_bytes(url, block, change, reading) if change.keep.any() else b""

    with encoding_like(url, rewriting.sink) as write:
        rewriting.run(blocks(url, reading.batch_bytes, reading.skip_bad), apply, write)


def values_in(found: Iterable[Block]) -> Generator[Any, None, None]:
    """The Python value of each record, or an `InputError` for one that is not JSON."""
    for block in found:
        for body, end, line in block.records[:, [BODY, END, LINE]].tolist():
            try:
                yield json.loads(block.data[body:end].to_pybytes().decode())
            except UnicodeDecodeError:
                yield InputError(f"line {line}: not valid UTF-8; convert it from its encoding")
            except (ValueError, RecursionError) as cause:
                yield InputError(f"line {line}: not valid JSON ({cause})")


def _whole(source: Source, reading: Reading) -> Any:
    is_json = format_of(source.url, reading.format) is TABLE["json"]
    return sole_value(source.url) if is_json else None


def kept_bytes(url: str, block: Block, change: Edit, reading: Reading) -> pa.Buffer:
    """The bytes that a block's records become, if any is kept."""
    records = block.records[change.keep]
    cuts = np.empty((0, 3), np.int64) if change.cuts is None else change.cuts
    if not len(cuts) and change.appended is None:
        return gather(block.data, records[:, [START, END]].ravel())

    def refuse(is_wrong: Bools, problem: str) -> None:
        if is_wrong.any():
            raise InputError(f"{url}: line {records[is_wrong.argmax(), LINE]}: {problem}")

    # From here on, a cut's row counts the kept records alone.
    cuts = np.ascontiguousarray(cuts[change.keep[cuts[:, 0]]], np.int64)
    cuts[:, 0] = np.cumsum(change.keep)[cuts[:, 0]] - 1
    values, quotes = Values.of_json(block.data, records[:, [BODY, END]]), np.full(len(records), -1)
    if len(cuts):
        texts = field_at(values, name := reading.text_columns[0])
        is_cut = np.bincount(cuts[:, 0], minlength=len(records)) > 0
        refuse(is_cut & ~texts.are(nodes.STRING), f"no string {name!r} to cut; the file changed")
        quotes[is_cut] = texts.nodes[is_cut, nodes.START]
    parts: list[pa.Array | bytes] = [pa.repeat(pa.scalar(b"", pa.large_binary()), len(records))]
    if change.appended is not None:
        for name, column in zip(change.appended.schema.names, change.appended.columns, strict=True):
            refuse(values.member(name).are_present, name_taken(name))
            parts += [f",{json.dumps(name)}:".encode(), spelt(column.filter(change.keep), "null")]
    members = concatenated(*parts)
    added, offsets = np.frombuffer(members.buffers()[2], np.uint8), offsets_of(members)
    kept = pa.allocate_buffer(records[-1, END] - records[0, START] + offsets[-1])
    space = np.frombuffer(kept, np.uint8)
    return kept[: copy_edited(block.array, records, quotes, cuts, added, offsets, space)]
