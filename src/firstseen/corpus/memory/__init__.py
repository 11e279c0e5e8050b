"""Tables in memory as inputs: `wrapping.wrapped` takes one, and `listing.listed` gives its source.

Importing this module loads nothing. No frame library is ever imported: a caller who has one of its
objects has imported it already.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

#: Kinds that `wrapped` takes, or refuses with a remedy, which no protocol gives away.
_KINDS = [
    ("polars", "LazyFrame"),
    *(("datasets", name) for name in ("Dataset", "Column", "IterableDataset")),
]


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether a value is of a class in a library that may not be installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_table(value: Any) -> bool:
    """Whether an argument that may also name files holds rows. Strings and lists of them do not."""
    if isinstance(value, list | tuple):
        return any(isinstance(row, Mapping | list) or getattr(row, "ndim", 0) for row in value)
    if isinstance(value, Mapping):
        return all(
            not isinstance(column, str) and hasattr(column, "__len__") for column in value.values()
        )
    if is_instance(value, "numpy", "ndarray"):  # `numpy.array_split` makes these of paths too.
        return not (len(value) and all(os.path.exists(str(row)) for row in value))
    protocols = "__arrow_c_stream__", "__arrow_c_array__", "__array__"
    return any(hasattr(value, name) for name in protocols) or any(
        is_instance(value, *kind) for kind in _KINDS
    )
