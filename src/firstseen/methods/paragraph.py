"""Repeated lines, which are cut out of their documents."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from firstseen.methods.record import Method

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.settings import Settings
    from firstseen.sketch.units import Sketch


class Paragraph(Method):
    name = attribute_kind = "paragraph"
    options = (*Method.options, "min_chars")
    unit = "line"
    has_spans = True
    mode = "plain"
    labels: ClassVar[dict[str, str]] = {
        "dedup/exact/paragraph/documents_cut": "kept with lines cut",
        "dedup/exact/paragraph/dups": "repeated lines",
    }

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        from firstseen.sketch.lines import split_lines
        from firstseen.sketch.texts import slices_of
        from firstseen.sketch.units import of_hashed_spans

        return of_hashed_spans(split_lines(slices_of(texts), min_chars=settings.min_chars))

    def decision_counters(self, units: int, removed: int, documents_cut: int) -> dict[str, int]:
        return {
            "dedup/exact/paragraph/total": units,
            "dedup/exact/paragraph/dups": removed,
            "dedup/exact/paragraph/unique": units - removed,
            "dedup/exact/paragraph/documents_cut": documents_cut,
        }

    def describe(self, settings: Settings) -> list[str]:
        return [f"min-chars {settings.min_chars}"]
