"""JSON Lines files, plain or compressed.

What stays is copied byte for byte, even the escapes in a text that is cut.
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from firstseen.corpus.buffers import concatenated, gather, offsets_of
from firstseen.corpus.contents import records_inside, sole_value
from firstseen.corpus.files import Rewriting
from firstseen.corpus.formats import TABLE, format_of
from firstseen.corpus.jsonl.kernels import (
    BODY,
    END,
    LINE,
    START,
    append_members,
    copy_without_cuts,
    enter_members,
)
from firstseen.corpus.jsonl.lines import Block, blocks
from firstseen.corpus.jsonl.reading import read as read
from firstseen.corpus.model import Edit, Piece, name_taken
from firstseen.corpus.reading import BATCH_BYTES, Reading, path_among
from firstseen.corpus.sources import Source
from firstseen.corpus.text_files import encoding_like, spelt
from firstseen.errors import InputError
from firstseen.runtime.arrays import Ints

_QUOTE = ord('"')


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """A file is one piece. One object that holds a whole dataset is refused."""
    whole = _whole(source, reading)
    if isinstance(whole, dict) and (path := records_inside(whole, reading.text_columns)):
        raise InputError(
            f"{source.url}: this is one JSON object, with its rows inside {path!r}; write an "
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

    def apply(block: Block, change: Edit, first_row: int) -> pa.Buffer:
        lines = kept_bytes(url, block, change, reading)
        if change.appended is None or not len(lines):
            return lines
        return _with_members(lines, change.appended.filter(pa.array(change.keep)))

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
    """The bytes of a block that stay, as yet without appended columns."""
    if not change.keep.any():
        return pa.allocate_buffer(0)
    if change.appended is not None:
        _refuse_taken_names(url, block, change.appended.schema.names)
    if change.cuts is None or not len(change.cuts):
        return gather(block.data, block.records[change.keep][:, [START, END]].ravel())
    is_cut = np.zeros(len(block.records), np.bool_)
    is_cut[change.cuts[:, 0]] = True
    is_cut &= change.keep
    by_row = np.zeros(len(block.records), np.int64)
    by_row[is_cut] = _texts_in(url, block, block.records[is_cut], reading.text_columns[0])
    kept = pa.allocate_buffer(block.records[-1, END] - block.records[0, START])
    keep, cuts = np.ascontiguousarray(change.keep), np.ascontiguousarray(change.cuts, np.int64)
    space = np.frombuffer(kept, np.uint8)
    return kept[: copy_without_cuts(block.array, block.records, keep, by_row, cuts, space)]


def _texts_in(url: str, block: Block, records: Ints, name: str) -> Ints:
    """The opening quote of each record's text."""
    quotes = _strings_at(block, records, [name])
    if "." in name:
        quotes = np.where(quotes < 0, _strings_at(block, records, name.split(".")), quotes)
    while (is_missing := quotes < 0).any():
        # The name is in another letter case. One record shows how, most likely for all.
        first = is_missing.argmax()
        (record,) = values_in([block._replace(records=records[first : first + 1])])
        keys = [k for k, v in record.items() if v is not None] if isinstance(record, dict) else []
        quotes[is_missing] = _strings_at(block, records[is_missing], path_among(name, keys))
        if quotes[first] < 0:
            raise InputError(
                f"{url}: line {records[first, LINE]}: no string {name!r} to cut; "
                "the file changed after it was read, so run again"
            )
    return quotes


def _strings_at(block: Block, records: Ints, steps: Sequence[str]) -> Ints:
    """The opening quote of each record's string at a path, or -1."""
    positions = _values_at(block, records, steps)
    return np.where(block.array[positions] == _QUOTE, positions, -1)


def _values_at(block: Block, records: Ints, steps: Sequence[str]) -> Ints:
    """Where each record's value at a path starts, or -1."""
    positions, ends = records[:, BODY].copy(), records[:, END].copy()
    for step in steps:
        enter_members(block.array, positions, ends, np.array(list(map(ord, step)), np.int64))
    return positions


def _refuse_taken_names(url: str, block: Block, names: Sequence[str]) -> None:
    for name in names:
        if (is_taken := _values_at(block, block.records, [name]) >= 0).any():
            line = block.records[is_taken.argmax(), LINE]
            raise InputError(f"{url}: line {line}: {name_taken(name)}")


def _with_members(lines: pa.Buffer, columns: pa.RecordBatch) -> pa.Buffer:
    """Records, each with its row of `columns` before its closing brace."""
    parts: list[pa.Array | bytes] = []
    for name, values in zip(columns.schema.names, columns.columns, strict=True):
        parts += [f",{json.dumps(name)}:".encode(), spelt(values, null="null")]
    members = concatenated(*parts)
    offsets, added = offsets_of(members), np.frombuffer(members.buffers()[2], np.uint8)
    longer = pa.allocate_buffer(len(lines) + offsets[-1])
    space = np.frombuffer(longer, np.uint8)
    return longer[: append_members(np.frombuffer(lines, np.uint8), added, offsets, space)]
