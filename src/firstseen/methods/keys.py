"""The caller's own keys, with no text and no verification."""

from __future__ import annotations

from typing import TYPE_CHECKING

from firstseen.errors import SettingsError
from firstseen.methods.record import Method
from firstseen.runtime.phrases import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch


class Keys(Method):
    name = "keys"

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        raise SettingsError(
            "these settings are for bare keys: give keys to Index.ingest_keys, or use "
            "Settings.preset for text"
        )

    def describe(self, settings: Settings) -> list[str]:
        return [counted(settings.bands, "band")]
