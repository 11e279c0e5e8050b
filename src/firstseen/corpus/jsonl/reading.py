"""JSON Lines files as batches."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.buffers import binary_over
from firstseen.corpus.jsonl.kernels import BODY, END, LINE
from firstseen.corpus.jsonl.lines import Block, blocks, too_large
from firstseen.corpus.jsonl.values import field_at, json_groups, json_ids, json_sort_keys
from firstseen.corpus.model import MAX_DEPTH, MEND_OR_SKIP, Batch, ColumnError, Piece
from firstseen.corpus.reading import Reading
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.tables.labels import combined_keys
from firstseen.corpus.tables.vectors import vectors_of
from firstseen.corpus.texts.arrow_types import is_utf8
from firstseen.corpus.texts.columnar import ColumnTexts, Find, Found, NotPlainError, with_texts
from firstseen.corpus.texts.form import DECODER
from firstseen.corpus.texts.kernels import INVALID, KIND, OBJECT, TOO_DEEP
from firstseen.corpus.texts.values import NOUNS, Values, merged
from firstseen.errors import InputError
from firstseen.runtime.crew import Job

_MAX_FIELDS_SEEN = 50


def read(
    piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None
) -> Iterator[Job[Batch]]:
    """A job for each block of a file."""
    url = piece.source.url
    with closing(blocks(url, batch_bytes, reading.skip_bad)) as found:
        for block in found:
            yield Job(len(block.data), partial(batch_of_block, url, block, reading))


def batch_of_block(url: str, block: Block, reading: Reading) -> Batch:
    """The batch of a block's records. A bad one raises, unless it is to be passed over."""
    records = _objects_in(block)
    labels = {name: field_at(records, name) for name in reading.label_columns()}
    keys = {name: json_sort_keys(labels[name], name) for name, _ in reading.sort_columns()}
    vectors = None
    if name := reading.vector_column:
        is_filled = labels[name].are_filled
        spelt = merged(len(records), [(is_filled, labels[name][is_filled].texts())])
        vectors = vectors_of(spelt, name)
    batch = Batch(
        texts=pa.nulls(len(records), pa.large_string()),
        ids=json_ids(labels[reading.id_column or "id"]),
        sort_keys=combined_keys(keys, reading),
        problems={},
        stored_bytes=block.stored_bytes,
        absent=frozenset(n for n in reading.value_columns if not labels[n].are_present.any()),
        unfilled=frozenset(
            name
            for name, _ in reading.named_columns()
            if name in labels and not labels[name].are_filled.any()
        ),
        fields_seen=_fields_seen(records),
        groups=json_groups(labels[reading.group_by]) if reading.group_by else None,
        vectors=vectors,
        values={name: json_groups(labels[name]) for name in reading.value_columns},
    )
    finds: list[Find] = [(name, partial(_text_at, records, name)) for name in reading.text_columns]
    if reading.takes_every_column:
        finds = [("", lambda finder: finder.at(records, []))]
    batch = with_texts(batch, reading, finds, records.problems)
    return batch._replace(problems=_described(url, block, reading, records.problems))


def _objects_in(block: Block) -> Values:
    """A block's records. Where there is no JSON object, the fault is noted and nothing is read."""
    spans = block.records[:, [BODY, END]]
    bad_rows: list[int] = []
    if not is_utf8(binary_over(block.data, np.array([spans[0, 0], spans[-1, 1]]))).all():
        bad_rows = np.flatnonzero(~is_utf8(binary_over(block.data, spans.ravel()))[::2]).tolist()
    spans[bad_rows] = 0
    records = Values.of_json(block.data, spans)
    if not (is_bad := ~records.are(OBJECT)).any():
        return records
    faults = {
        row: _fault(block, row, records.nodes[row, KIND]) for row in np.flatnonzero(is_bad).tolist()
    }
    spans[is_bad] = 0
    records = Values.of_json(block.data, spans)
    records.problems.update({row: ColumnError(fault) for row, fault in faults.items()})
    return records


def _fault(block: Block, row: int, kind: int) -> str:
    """Why a record is no JSON object. Python's own parser finds the words for it."""
    if kind == TOO_DEEP:
        return f"the record nests more than {MAX_DEPTH} deep"
    if kind != INVALID:
        return f"the record is {NOUNS[kind]}, not a JSON object"
    line = memoryview(block.data)[block.records[row, BODY] : block.records[row, END]]
    try:
        DECODER.decode(str(line, "utf-8"))
    except UnicodeDecodeError as cause:
        return f"not valid UTF-8 at byte {cause.start + 1}"
    except json.JSONDecodeError as cause:
        reason = cause.msg.removesuffix(" at").removesuffix(" starting")
        return f"not valid JSON at character {cause.pos + 1} ({reason})"
    return "not valid JSON"


def _text_at(records: Values, name: str, finder: ColumnTexts) -> Found:
    """The text at a path. A field of that whole name comes first, unless it is null."""
    whole = records.member(name, in_any_case=True)
    found = finder.at(whole, [])
    if "." not in name:
        return found
    if not whole.are_filled.any():
        return finder.at(records, name.split("."))
    is_inner = ~whole.are_filled
    inner = finder.at(records[is_inner], name.split("."))
    return Found(*map(pc.coalesce, found, (merged(len(whole), [(is_inner, x)]) for x in inner)))


def _fields_seen(records: Values) -> tuple[str, ...]:
    members = records.children
    first = members[members.parents == members.parents[0]] if members else members
    return tuple(name.decode() for name in first.keys()[:_MAX_FIELDS_SEEN].to_pylist())


def _described(
    url: str, block: Block, reading: Reading, causes: dict[int, ColumnError]
) -> dict[int, str]:
    """`Batch.problems`. Raises at the first that is not to be passed over."""
    problems = {}
    for row, cause in sorted(causes.items()):
        line = int(block.records[row, LINE])
        problems[row] = too_large(line) if block.oversized else f"line {line}: {cause}"
        if isinstance(cause, NotPlainError):
            raise InputError(f"{url}: {problems[row]}")
        if not reading.skip_bad:
            raise InputError(f"{url}: {problems[row]}; {MEND_OR_SKIP}")
    return problems
