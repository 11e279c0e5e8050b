"""A filter for datatrove's pipelines."""

from __future__ import annotations

from typing import Any

from datatrove.data import Document
from datatrove.pipeline.filters.base_filter import BaseFilter

from firstseen.index import Index
from firstseen.integrations import index_of_documents
from firstseen.pipeline.request import Location

__all__ = ["SeenFilter"]


class SeenFilter(BaseFilter):  # type: ignore[misc]
    """Drops the documents that an index has seen. Any group comes from their metadata.

    The index is not changed, so copies among the pipeline's own documents all stay.

    Args:
        exclusion_writer: A datatrove writer for the dropped documents.
        batch_size: How many documents to look up at once.
    """

    name = "firstseen"

    def __init__(
        self, index: Index | Location, exclusion_writer: Any = None, batch_size: int = 1000
    ) -> None:
        super().__init__(exclusion_writer, batch_size)
        self.index = index_of_documents(index)
        self.group_by = self.index.settings.group_by

    def filter(self, doc: Document) -> bool:
        """Whether a document stays."""
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Document]) -> list[bool]:
        """Whether each document stays."""
        rows: Any = [doc.text for doc in batch]
        if path := self.group_by:
            rows = {path: [_value_at(doc.metadata, path) for doc in batch], "text": rows}
        return [not seen for seen in self.index.lookup(rows)["seen"].to_pylist()]


def _value_at(fields: Any, path: str) -> Any:
    """The value at a dotted path. Without one, a document is in the group of those with none."""
    for step in [path] if path in fields else path.split("."):
        fields = fields.get(step) if isinstance(fields, dict) else None
    return fields
