"""Whole documents that mean the same, by the cosine of their vectors.

Importing this package loads no array library.
"""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, ClassVar

from firstseen.errors import SettingsError
from firstseen.methods.record import Method

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch

#: Every pair of rows is compared, so twice the rows take four times as long.
MOST_ROWS = 2_000_000
#: Counts the rows with a field in words that the model does not know.
UNREADABLE = "semantic/unreadable"


class Semantic(Method):
    name = "semantic"
    skips_system = True
    measure = "cosine"
    labels: ClassVar[dict[str, str]] = {
        UNREADABLE: "in words that the model does not know, so only exact copies match"
    }

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        """A hash of each text, by which a report knows it again. It decides nothing."""
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_hashed_documents

        return of_hashed_documents(slices_of(texts))

    def describe(self, settings: Settings) -> list[str]:
        column, model = settings.embedding_column, settings.model
        source = f"vectors of {column}" if column else f"model {name_of(model)}"
        return [source, f"threshold {settings.threshold}"]


def name_of(model: object) -> str:
    """A model's name or folder, or else its class."""
    is_object = hasattr(model, "encode") and not isinstance(model, str)
    return type(model).__name__ if is_object else str(model)


def check_threshold(threshold: object) -> None:
    """Refuse a least cosine that is missing or out of range."""
    if threshold is None:
        raise SettingsError(
            "matching by meaning needs --threshold, because cosines differ from model to model; "
            "with all-MiniLM-L6-v2, try 0.95 for duplicates and 0.85 for rephrased benchmarks"
        )
    if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise SettingsError(f"threshold must be above 0 and at most 1, not {threshold!r}")
