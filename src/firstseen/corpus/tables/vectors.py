"""From a column of any format to `Batch.vectors`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from firstseen.corpus.texts.arrow_types import is_list, is_string
from firstseen.errors import InputError

_VECTORS = pa.large_list(pa.float32())


def vectors_of(column: pa.Array, name: str) -> pa.Array:
    """The column `name` as lists of floats. Text formats give strings, such as `[0.1, 0.2]`."""
    try:
        if is_string(column.type):
            numbers = pc.utf8_trim(column.cast(pa.large_string()), "[] \r\n")
            numbers = pc.if_else(pc.equal(numbers, ""), None, numbers)
            column = pc.split_pattern_regex(pc.replace_substring(numbers, "null", "nan"), r"[,\s]+")
        if pa.types.is_null(column.type):
            return pa.nulls(len(column), _VECTORS)
        if is_list(column.type):
            return column.cast(_VECTORS, safe=False)
        cause = f"it holds {column.type}"
    except pa.ArrowException as error:
        cause = str(error)
    raise InputError(
        f"{name!r} must hold a list of numbers in each row ({cause:.200}); "
        "name the column of vectors with --embedding-column"
    )
