"""The columns in a benchmark's file."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

import pyarrow as pa

from firstseen.corpus import Reading, Source
from firstseen.corpus.arrow.outline import outline_of
from firstseen.corpus.contents import handler_name
from firstseen.corpus.csv.rows import header_of
from firstseen.corpus.json_array.elements import Elements, parts
from firstseen.corpus.jsonl import lines, values
from firstseen.corpus.jsonl.kernels import BODY, END
from firstseen.corpus.memory.pieces import table_of
from firstseen.corpus.model import ColumnError
from firstseen.corpus.parquet.scanning import decoding, opened
from firstseen.corpus.tables.batches import check_schema
from firstseen.corpus.texts.arrow_types import working_schema
from firstseen.errors import InputError

#: JSON has no schema, so the fields of its first records stand for one.
_SAMPLED_RECORDS = 1000
_SAMPLED_BYTES = 1 << 20
#: A first line with a longer field is an item, which would go unchecked as a header.
_MOST_WORDS_IN_A_NAME = 7


class Columns(NamedTuple):
    """The names at a file's top level, and its schema if it has one."""

    names: list[str]
    schema: pa.Schema | None = None

    def may_have_text(self, reading: Reading) -> bool:
        """Without a schema, only reading the text column can tell."""
        try:
            if self.schema is not None:
                check_schema(self.schema, reading, "")
        except ColumnError:
            return False
        return True


def columns_of(source: Source, reading: Reading) -> Columns:
    """The columns of a file of any format."""
    return _BY_FORMAT[handler_name(source, reading.format)](source, reading)


def _typed(schema: pa.Schema) -> Columns:
    return Columns(schema.names, working_schema(schema))


def _sampled(blocks: Iterable[lines.Block]) -> Columns:
    names: dict[str, None] = {}
    if block := next(iter(blocks), None):
        for record in block.records[:_SAMPLED_RECORDS]:
            with suppress(ColumnError, RecursionError):  # Reading will report a bad record.
                line = memoryview(block.data)[record[BODY] : record[END]]
                names |= dict.fromkeys(values.parse(line))
    return Columns(list(names))


def _of_parquet(source: Source, reading: Reading) -> Columns:
    with opened(source.url) as file, decoding(source.url):
        return _typed(file.schema_arrow)


def _of_json_lines(source: Source, reading: Reading) -> Columns:
    with closing(lines.blocks(source.url, _SAMPLED_BYTES, reading.skip_bad)) as blocks:
        return _sampled(blocks)


def _of_json_array(source: Source, reading: Reading) -> Columns:
    with closing(parts(source.url, _SAMPLED_BYTES)) as found:
        return _sampled(part.block for part in found if isinstance(part, Elements))


def _of_csv(source: Source, reading: Reading) -> Columns:
    """Every column is text. One without a name holds a data frame's row numbers."""
    names = [name for name in header_of(source.url, reading).names if name]
    if any(len(name.split()) > _MOST_WORDS_IN_A_NAME for name in names):
        raise InputError(
            f"{source.path}: the first line looks like an item; add one that names the columns"
        )
    return _typed(pa.schema((name, pa.large_string()) for name in names))


_BY_FORMAT: dict[str, Callable[[Source, Reading], Columns]] = {
    "parquet": _of_parquet,
    "arrow": lambda source, _: _typed(outline_of(source).schema),
    "arrow.descriptions": lambda *_: Columns([]),
    "csv": _of_csv,
    "jsonl": _of_json_lines,
    "json_array": _of_json_array,
    "memory.pieces": lambda source, _: _typed(table_of(source).schema),
}
