"""The names of the columns in a benchmark's file."""

from __future__ import annotations

from contextlib import closing, suppress

from firstseen.corpus import Reading, Source
from firstseen.corpus.arrow.outline import outline_of
from firstseen.corpus.formats import format_of
from firstseen.corpus.jsonl import values
from firstseen.corpus.jsonl.kernels import BODY, END
from firstseen.corpus.jsonl.lines import blocks
from firstseen.corpus.model import ColumnError
from firstseen.corpus.parquet.scanning import decoding, opened

#: JSON has no schema, so the fields of this many records stand for one.
_RECORDS_SAMPLED = 1000


def column_names(source: Source, reading: Reading) -> list[str]:
    """A file's columns at the top level, whether or not they hold text."""
    return _BY_FORMAT[format_of(source.url).name](source, reading)


def _of_parquet(source: Source, reading: Reading) -> list[str]:
    with opened(source.url) as file, decoding(source.url):
        return list(file.schema_arrow.names)


def _of_arrow(source: Source, reading: Reading) -> list[str]:
    return list(outline_of(source).schema.names)


def _of_json_lines(source: Source, reading: Reading) -> list[str]:
    names: dict[str, None] = {}
    with closing(blocks(source.url, reading.batch_bytes, reading.skip_bad)) as found:
        if block := next(found, None):
            for record in block.records[:_RECORDS_SAMPLED]:
                with suppress(ColumnError, RecursionError):  # Reading will report a bad record.
                    line = memoryview(block.data)[record[BODY] : record[END]]
                    names |= dict.fromkeys(values.parse(line))
    return list(names)


_BY_FORMAT = {"parquet": _of_parquet, "arrow": _of_arrow, "jsonl": _of_json_lines}
