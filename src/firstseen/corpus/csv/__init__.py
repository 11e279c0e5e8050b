"""CSV and TSV files, and plain text as a table of one column. All may be compressed.

PyArrow's reader does not tell where a row lies in the file. Kept rows could then only be written
anew, with other quoting and line ends, and a file could not be cut into pieces. The `csv` module
takes a Python call for each row. So a kernel finds the rows, and the tests hold it to that module.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from firstseen.corpus.buffers import lengths_of
from firstseen.corpus.contents import head_of
from firstseen.corpus.csv.kernels import FIELDS, MISQUOTED, START, STOP, find_rows, unquote
from firstseen.corpus.csv.rows import TAB, Block, Header, blocks, header_of, texts_of
from firstseen.corpus.csv.writing import rewrite as rewrite
from firstseen.corpus.formats import codec_of
from firstseen.corpus.locations import is_local
from firstseen.corpus.model import MEND_OR_SKIP, Batch, ColumnError, Piece
from firstseen.corpus.reading import BATCH_BYTES, Reading, column_named
from firstseen.corpus.shelf import Shelf
from firstseen.corpus.sources import Source
from firstseen.corpus.tables.batches import batch_of, check_schema
from firstseen.corpus.tables.labels import combined_keys, number_key, sort_keys_of
from firstseen.errors import InputError
from firstseen.runtime.arrays import Bools
from firstseen.runtime.phrases import counted

KERNELS = find_rows, unquote

_PLANNING_BYTES = 1 << 20
_MISQUOTED = "a quoted field is not closed, or has a quote inside that is not doubled"
_SAY_WHICH = "give --quoting none if quotes are just text here, or else --quoting standard"
#: A quoted field with a backslash before a quote inside it.
_BACKSLASHED = rb'(?s)(?:\A|%(delimiter)s)"[^"]*\\"(?:[^"\\]|\\.)*+"(?:%(delimiter)s|[\r\n]|\Z)'

_INTEGER = r"^-?\d+$"
_NUMBER = r"(?i)^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"
_DECIMAL_COMMA = r"^(-?\d+),(\d+([eE][-+]?\d+)?)$"
#: Such as `1,234`, `1 234,5`, `$12` or `50%`. As a string, it would sort wrongly without a word.
_FORMATTED = r"^[-(\p{Sc} ]*\d[\d.]*([,'\p{Zs}]\d[\d.]*)*\p{Zs}?[)%\p{Sc}]?$"
_DOTTED = r"^[\d.]+$"
_POINTED_THOUSANDS = r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"


class _Lines(Piece, frozen=True):
    """A piece of a plain file, whose `start` and `stop` count bytes."""

    first_line: int = 1


def plan(source: Source, reading: Reading, piece_bytes: int) -> list[Piece]:
    """Check the dialect. A large plain file on disk is gone through, to cut it between rows."""
    url = source.url
    header = header_of(url, reading)
    _columns(url, header, reading)
    _check_dialect(url, header, reading)
    if codec_of(url) or not is_local(url) or source.size < 2 * piece_bytes:
        return [Piece(source, source.size)]
    cuts, rows = [(0, 0, 1)], 0  # The byte, the row and the line at which each piece starts.
    for block in blocks(url, header, [], min(piece_bytes, _PLANNING_BYTES)):
        if cuts[-1][0] + piece_bytes <= block.position <= source.size - piece_bytes // 2:
            cuts.append((block.position, rows, block.line))
        rows += len(block.rows)
    return [
        _Lines(source, stop - start, start, stop, first_row, first_line=line)
        for (start, first_row, line), (stop, _, _) in pairwise([*cuts, (source.size, 0, 0)])
    ]


def read(piece: Piece, reading: Reading, batch_bytes: int, shelf: Shelf | None) -> Iterator[Batch]:
    """The batches of a piece."""
    url = piece.source.url
    header = header_of(url, reading)
    columns = _columns(url, header, reading)
    span = range(piece.start, piece.stop)
    line = piece.first_line if isinstance(piece, _Lines) else 1
    with closing(blocks(url, header, list(columns.values()), batch_bytes, span, line)) as found:
        for block in found:
            batch = _batch_of(block, header, list(columns), reading)
            if batch.problems and not reading.skip_bad:
                raise InputError(f"{url}: {batch.problems[min(batch.problems)]}; {MEND_OR_SKIP}")
            yield batch


def records(source: Source, reading: Reading) -> Generator[Any, None, None]:
    """Each row as a dictionary of strings."""
    url, header = source.url, header_of(source.url, reading)
    _check_dialect(url, header, reading)
    names = header.distinct_names
    for block in blocks(url, header, range(len(names)), BATCH_BYTES):
        columns = [texts_of(block.data, fields).to_pylist() for fields in block.fields]
        for row, (line, *fields) in enumerate(zip(block.lines_of(header), *columns, strict=True)):
            if block.is_bad[row]:
                yield InputError(f"line {line}: {_fault(block, header, row)}")
                continue
            try:
                record = dict(zip(names, map(bytes.decode, fields), strict=True))
            except UnicodeDecodeError:
                raise InputError(
                    f"{url}: line {line}: the encoding is not UTF-8; convert it, as with iconv"
                ) from None
            yield record


def _check_dialect(url: str, header: Header, reading: Reading) -> None:
    """Refuse a file whose rows could be others than those found, unless the options settle it."""
    if header.is_plain_text and not reading.format:
        column = re.escape(header.names[0].encode(errors="replace"))
        fields = rb"([\w ]*[\t,;])+%b([\t,;][\w ]*)*|%b(\t[\w ]*)+" % (column, column)
        if re.match(rb'\s*\[?\s*\{\s*"|(%b)\r?\n' % fields, head_of(url)):
            raise InputError(
                f"{url}: this looks like JSON or a table; say what it is with --format, "
                "which is txt if each line is a text"
            )
    # With another delimiter than tab, a misplaced quote stops a run that skips nothing.
    if header.has_quoting and not reading.quoting and (header.delimiter == TAB or reading.skip_bad):
        _check_quoting(url, header)


def _check_quoting(url: str, header: Header) -> None:
    """Refuse quotes that are escaped by backslashes, or that may be text and swallow rows."""
    backslashed = re.compile(_BACKSLASHED % {b"delimiter": re.escape(bytes([header.delimiter]))})
    has_stray_quotes, first_long_row = False, 0
    for block in blocks(url, header, [], _PLANNING_BYTES):
        lines = block.lines_of(header)
        for row in np.flatnonzero(block.rows[:, MISQUOTED]):
            has_stray_quotes, (start, stop) = True, block.rows[row, [START, STOP]]
            found = backslashed.search(memoryview(block.data)[start : stop + _PLANNING_BYTES])
            if found and found.start() < stop - start:
                raise InputError(
                    f"{url}: line {lines[row]}: quotes are escaped by backslashes, as Spark does; "
                    "write the file with doubled quotes (its option escape='\"') or as Parquet, "
                    "or give --quoting none if each line is a row"
                )
        long_rows = lines[lines < block.lines_of(header, STOP)]
        first_long_row = first_long_row or int(long_rows[:1].sum())
    if first_long_row and header.delimiter == TAB:
        unquoted = blocks(url, header._replace(has_quoting=False), [], _PLANNING_BYTES)
        if has_stray_quotes or (
            len(header.names) > 1 and not any(b.is_bad.any() for b in unquoted)
        ):
            raise InputError(
                f"{url}: line {first_long_row}: a quote here either encloses a field of several "
                f"lines, or is text, and those lines are rows; {_SAY_WHICH}"
            )


def _columns(url: str, header: Header, reading: Reading) -> dict[str, int]:
    """The number of each column that is read."""
    if not header.names:
        return {}
    schema = pa.schema((name, pa.large_binary()) for name in header.names)
    try:
        check_schema(schema, reading, url)
    except ColumnError as cause:
        advice = (
            " (the first line must name the columns, unless you give --no-header; if another "
            f"character than {chr(header.delimiter)!r} parts them, give --delimiter)"
        )
        raise InputError(f"{url}: {cause}{'' if header.is_plain_text else advice}") from None
    for name, _ in reading.named_columns():
        if header.names.count(column_named(name, header.names)) > 1:
            raise InputError(f"{url}: the header has {name!r} more than once; rename one")
    names = header.distinct_names
    return {name: names.index(name) for name in reading.columns_among(names)}


def _batch_of(block: Block, header: Header, names: list[str], reading: Reading) -> Batch:
    """The batch of a block, with its bad rows among the problems."""
    causes = {row: _fault(block, header, row) for row in np.flatnonzero(block.is_bad).tolist()}
    columns = {}
    for name, fields in zip(names, block.fields, strict=True):
        texts = texts_of(block.data, fields)
        if reading.takes_every_column:  # Bytes that are not UTF-8 would pass for no text at all.
            texts = texts.view(pa.large_string())
        # An empty field is a missing value, as CSV has no other way to write one.
        columns[name] = _without(texts, lengths_of(texts) == 0)
    table = pa.table(columns)
    batch = batch_of(table, table.schema, replace(reading, skip_bad=True), 0)
    for row, problem in batch.problems.items():
        causes[row] = problem.partition(": ")[2]

    keys, decimal_comma = {}, header.delimiter == ord(";")
    for name, _ in reading.sort_columns():
        fields = columns[column_named(name, names)]
        keys[name], is_unclear = _sort_keys(fields, name, decimal_comma)
        for row in pc.indices_nonzero(is_unclear).to_pylist():
            value = fields[row].as_py().decode()
            causes[row] = f"{name!r} is {value!r}, and --keep-by needs a plain number like 1234.5"

    batch = batch._replace(sort_keys=combined_keys(keys, reading), stored_bytes=block.stored_bytes)
    if not causes:
        return batch
    rows = sorted(causes)
    lines = block.lines_of(header)[rows]
    is_bad = np.isin(np.arange(len(block.rows)), rows)
    return batch._replace(
        texts=_without(batch.texts, is_bad),
        fields=batch.fields and tuple(_without(field, is_bad) for field in batch.fields),
        problems={row: f"line {n}: {causes[row]}" for row, n in zip(rows, lines, strict=True)},
    )


def _without(values: pa.Array, is_missing: Bools) -> pa.Array:
    """The values, with null where they are missing."""
    return pc.if_else(is_missing, None, values) if is_missing.any() else values


def _fault(block: Block, header: Header, row: int) -> str:
    if block.rows[row, MISQUOTED]:
        return f"{_MISQUOTED} (if quotes are just text here, give --quoting none)"
    fields, delimiter = len(header.names), chr(header.delimiter)
    first = "the header" if header.stop else "the first row"
    cause = f"{first} has {counted(fields, 'field')}, and this row {block.rows[row, FIELDS]}"
    # A lone name shows no delimiter.
    return cause if fields > 1 else f"{cause} (if {delimiter!r} is text here, give --delimiter)"


def _sort_keys(fields: pa.Array, name: str, decimal_comma: bool) -> tuple[pa.Array, pa.Array]:
    """The sort keys of `large_binary` fields, and which are numbers in a form that is unclear.

    Fields are all text, but one that spells a number sorts as that number.
    """
    # A number is ASCII, but Arrow's patterns for strings also pass over invalid UTF-8.
    spelt = pc.ascii_trim_whitespace(fields.view(pa.large_string()))
    spelt = pc.replace_substring_regex(spelt, r"^\+", "")

    def matching(pattern: str) -> pa.Array:
        return pc.match_substring_regex(spelt, pattern).fill_null(False)

    # Beside `1,5`, the point in `1.200` is no decimal point.
    decimal_comma = decimal_comma and pc.any(matching(_DECIMAL_COMMA)).as_py()
    has_thousands = pc.and_(matching(_POINTED_THOUSANDS), bool(decimal_comma))
    if decimal_comma:
        spelt = pc.replace_substring_regex(spelt, _DECIMAL_COMMA, r"\1.\2")
    is_integer, is_number = matching(_INTEGER), matching(_NUMBER)
    floats = pc.if_else(is_number, spelt, None).cast(pa.float64())
    keys = pc.if_else(is_number, sort_keys_of(floats, name), sort_keys_of(fields, name))
    keys = pc.if_else(is_integer, _integer_keys(pc.if_else(is_integer, spelt, "0"), name), keys)
    is_clear = pc.or_(is_number, matching(_DOTTED))  # A version, or an address, is a string.
    return keys, pc.or_(has_thousands, pc.and_not(matching(_FORMATTED), is_clear))


def _integer_keys(digits: pa.Array, name: str) -> pa.Array:
    try:
        return sort_keys_of(digits.cast(pa.int64()), name)
    except pa.ArrowInvalid:
        keys = [number_key(Decimal(number)) for number in digits.to_pylist()]
        return pa.array(keys, pa.large_binary())
