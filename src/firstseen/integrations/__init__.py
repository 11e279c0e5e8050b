"""Steps for other tools' pipelines, each of which drops what an index has seen.

`firstseen.integrations.datatrove` needs datatrove. `firstseen.integrations.ray` does not need Ray.
"""

from __future__ import annotations

from firstseen.errors import SettingsError
from firstseen.index import Index
from firstseen.methods import method_of
from firstseen.methods.kinds import Units
from firstseen.pipeline.request import Location


def index_of_documents(index: Index | Location) -> Index:
    """An index that says of each whole text whether it has seen it."""
    index = index if isinstance(index, Index) else Index.open(index)
    method = method_of(index.settings)
    if method.units.are_spans or method.units is Units.KEYS:
        raise SettingsError(
            f"the index at {index.path} has the {method.name} method, which does not match whole "
            "texts; use an index of the fuzzy or the exact method"
        )
    return index
