"""A callable for Ray Data's `map_batches`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from firstseen.corpus import Edit, Reading
from firstseen.corpus.memory.wrapping import wrapped
from firstseen.index import Index
from firstseen.integrations import index_of_documents
from firstseen.pipeline.request import Location

__all__ = ["DropSeen"]


class DropSeen:
    """Gives a batch of any format without the rows that an index has seen.

    The index must be at the same path on every node. It is not changed, so copies among the
    batches themselves all stay.
    """

    def __init__(self, index: Index | Location, text_column: str | Sequence[str] = "text") -> None:
        self._index = index_of_documents(index)
        self._text_column = text_column

    def __call__(self, batch: Any) -> Any:
        seen = self._index.lookup(batch, text_column=self._text_column)["seen"].to_numpy()
        reading = Reading.parse(self._text_column)
        return wrapped(batch, reading).edited(Edit(~seen), reading)
