"""Exact copies of whole documents."""

from __future__ import annotations

from typing import TYPE_CHECKING

from firstseen.methods.record import Method, Tally

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch


class Exact(Method):
    name = attribute_kind = "exact"
    mode = "exact"

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_hashed_documents

        if settings.cleaning == "url":
            from firstseen.methods.lists.urls import compared_as_urls

            return of_hashed_documents(compared_as_urls(texts))
        return of_hashed_documents(slices_of(texts))

    def similarity(self, text: str, other: str, settings: Settings) -> float:
        import pyarrow as pa

        first, second = self.sketch(pa.array([text, other], pa.large_string()), settings).keys
        return float(first[0] == second[0])

    def describe(self, settings: Settings) -> list[str]:
        return ["preset url"] if settings.cleaning == "url" else []

    def decision_counters(self, tally: Tally) -> dict[str, int]:
        return {
            "dedup/exact/document/total": tally.units,
            "dedup/exact/document/dups": tally.removed,
            "dedup/exact/document/unique": tally.units - tally.removed,
        }
