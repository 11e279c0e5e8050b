"""Repeated runs of sentences or lines, which are cut out of their documents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from firstseen.methods.paragraph import NEW_TEXT_LABEL, describe_cuts
from firstseen.methods.record import WINDOW_BYTES, Method, Tally

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch


class Passage(Method):
    name = attribute_kind = "passage"
    mode = "plain"
    labels: ClassVar[dict[str, str]] = {
        "dedup/exact/passage/documents_cut": "kept with passages cut",
        "dedup/exact/passage/cuts": "cuts",
        **NEW_TEXT_LABEL,
    }

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        from firstseen.methods.sketch.passages import CharacterCounter, find_passages
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_hashed_spans

        slices = slices_of(texts)
        passages = find_passages(slices, settings.min_chars, settings.ignores_spacing)
        char_spans = CharacterCounter(slices).spans(passages) if settings.min_left else None
        return of_hashed_spans(passages, char_spans)

    def sketch_in_parts(self, text: pa.Array, settings: Settings) -> Iterator[Sketch]:
        from firstseen.methods.sketch.passages import CharacterCounter, passage_windows
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_hashed_spans

        slices = slices_of(text)
        counter = CharacterCounter(slices)
        windows = passage_windows(
            slices, settings.min_chars, settings.ignores_spacing, WINDOW_BYTES
        )
        for passages in windows:
            yield of_hashed_spans(passages, counter.spans(passages) if settings.min_left else None)

    def decision_counters(self, tally: Tally) -> dict[str, int]:
        return {
            "dedup/exact/passage/total": tally.units,
            "dedup/exact/passage/dups": tally.removed,
            "dedup/exact/passage/unique": tally.units - tally.removed,
            "dedup/exact/passage/documents_cut": tally.documents_cut,
            "dedup/exact/passage/cuts": tally.cuts,
            "dedup/exact/passage/bytes_cut": tally.bytes_cut,
        }

    def describe(self, settings: Settings) -> list[str]:
        return [
            f"min-chars {settings.min_chars}",
            f"min-left {settings.min_left}",
            *describe_cuts(settings),
        ]
