"""The methods that remove whole documents."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from firstseen.errors import SettingsError
from firstseen.methods.record import Method, Tally
from firstseen.runtime.phrases import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from firstseen.methods.settings import Settings
    from firstseen.methods.sketch.units import Sketch


class Fuzzy(Method):
    """Near copies, by MinHash."""

    name = "fuzzy"
    skips_system = True
    measure = "estimated similarity"
    attribute_kind = "minhash"
    attribute_preset = "marin"
    labels: ClassVar[dict[str, str]] = {
        "minhash/spared": "kept because a part differs from that of a similar document",
        "minhash/text_truncated": "compared by their start only",
    }

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        from firstseen.methods.sketch.rules import Shingling
        from firstseen.methods.sketch.signatures import sign
        from firstseen.methods.sketch.texts import slices_of
        from firstseen.methods.sketch.units import of_documents

        shingling, slots = Shingling.of(settings), settings.num_perms
        signed = sign(slices_of(texts), shingling, slots, settings.seed, settings.bands)
        return of_documents(signed.keys, signed.fingerprints, signed.keyed, signed.truncated)

    def similarity(self, text: str, other: str, settings: Settings) -> float:
        from firstseen.methods.sketch.stages import exact_similarity

        return round(exact_similarity(text, other, settings), 6)

    def sketch_counters(
        self, settings: Settings, documents: int, without_text: int, truncated: int
    ) -> dict[str, int]:
        return {
            "minhash/documents": documents,
            "minhash/buckets": (documents - without_text) * settings.bands,
            "minhash/text_truncated": truncated,
            "minhash/empty_signatures": without_text,
        }

    def decision_counters(self, tally: Tally) -> dict[str, int]:
        return {} if tally.spared is None else {"minhash/spared": tally.spared}

    def describe(self, settings: Settings) -> list[str]:
        cap = settings.text_cap_chars
        return [
            f"preset {settings.cleaning}",
            settings.shingle,
            f"{settings.num_perms} slots",
            f"threshold {settings.threshold}" if settings.verify else "no verification",
            *(["whole"] if settings.whole else []),
            f"rule {settings.rule}",
            counted(settings.bands, "band"),
            f"seed {settings.seed}",
            *([f"text-cap-chars {cap:,}"] if cap else []),
        ]


class Exact(Method):
    """Exact copies."""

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


class Keys(Method):
    """The caller's own keys, with no text and no verification."""

    name = "keys"

    def sketch(self, texts: pa.Array, settings: Settings) -> Sketch:
        raise SettingsError(
            "these settings are for bare keys: give keys to Index.ingest_keys, or use "
            "Settings.preset for text"
        )

    def describe(self, settings: Settings) -> list[str]:
        return [counted(settings.bands, "band")]
