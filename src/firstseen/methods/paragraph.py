"""Repeated lines, which are cut out of their documents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from firstseen.methods.record import WINDOW_BYTES, Method, Tally

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch

#: With `max_seen`, the text of dropped documents that had not come before, and may be nowhere else.
NEW_TEXT_COUNTER = "dedup/exact/new_bytes_dropped"
NEW_TEXT_LABEL = {NEW_TEXT_COUNTER: "bytes of new text went with the removed documents"}


def describe_cuts(settings: Settings) -> list[str]:
    """What is cut and dropped, as phrases for people, unless it is the usual."""
    cut = [] if settings.cut == "all" else [f"cut {settings.cut}"]
    return cut if settings.max_seen is None else [*cut, f"max-seen {settings.max_seen}"]


class Paragraph(Method):
    name = attribute_kind = "paragraph"
    mode = "plain"
    labels: ClassVar[dict[str, str]] = {
        "dedup/exact/paragraph/documents_cut": "kept with lines cut",
        "dedup/exact/paragraph/dups": "repeated lines",
        **NEW_TEXT_LABEL,
    }

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        from firstseen.methods.sketch.lines import split_lines
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_hashed_spans

        return of_hashed_spans(split_lines(slices_of(texts), min_chars=settings.min_chars))

    def sketch_in_parts(self, text: pa.Array, settings: Settings) -> Iterator[Sketch]:
        from firstseen.methods.sketch.lines import line_windows
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_hashed_spans

        # Lines can be as short as two bytes, so these windows are smaller than those of passages.
        return map(
            of_hashed_spans, line_windows(slices_of(text), settings.min_chars, WINDOW_BYTES // 4)
        )

    def decision_counters(self, tally: Tally) -> dict[str, int]:
        return {
            "dedup/exact/paragraph/total": tally.units,
            "dedup/exact/paragraph/dups": tally.removed,
            "dedup/exact/paragraph/unique": tally.units - tally.removed,
            "dedup/exact/paragraph/documents_cut": tally.documents_cut,
        }

    def describe(self, settings: Settings) -> list[str]:
        return [f"min-chars {settings.min_chars}", *describe_cuts(settings)]
