"""Tables in memory as inputs: `wrapping.wrapped` takes one, and `listing.listed` gives its source.

Importing this module loads nothing. No frame library is ever imported: a caller who has one of its
objects has imported it already.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping

#: What logs call the one source of a table, where they would give a file's path.
SOURCE_NAME = "table"


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether a value is of a class in a library that may not be installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_table(value: object) -> bool:
    """Whether an argument that may also name files holds rows. Strings and lists of them do not."""
    if isinstance(value, list | tuple):
        return any(isinstance(row, Mapping | list) for row in value)
    if isinstance(value, Mapping):
        return all(
            not isinstance(column, str) and hasattr(column, "__len__") for column in value.values()
        )
    return (
        hasattr(value, "__arrow_c_stream__")
        or hasattr(value, "__arrow_c_array__")
        or is_instance(value, "pandas", "DataFrame")
        or is_instance(value, "pandas", "Series")
        or is_instance(value, "datasets", "Dataset")
    )
