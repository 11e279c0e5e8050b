"""What it takes for an item to be found in a document."""

from __future__ import annotations

from dataclasses import dataclass

from firstseen.errors import SettingsError, check_whole

#: Raise this when the same inputs would give other results. Older outputs are then out of date.
VERSION = 2
#: What more fields or items than this have in common says little about any of them.
MOST_SHARERS = 3
#: A field's matches must lie within twice its length and this much, which is about 50 words.
SLACK_BYTES = 250
#: Between two fields that adjoin, as "Answer:" or a choice's letter stands there.
MOST_LETTERS_BETWEEN = 16
#: The fields of a short item may each be a string of a document, so many from the longest.
NEARBY_STRINGS = 16
_SHORTEST_PROMPT_WORDS = 4
_SEED_BYTES_PER_WORD = 3
_LONGEST_NGRAM = 100


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The settings of a decontamination, as `decontaminate` describes them."""

    ngram: int = 8
    min_share: float = 0.5
    min_words: int = 13
    ignore_common: int | None = None

    def __post_init__(self) -> None:
        check_whole("ngram", self.ngram, 1, _LONGEST_NGRAM)
        check_whole("min_words", self.min_words, 1)
        if self.ignore_common is not None:
            check_whole("ignore_common", self.ignore_common, 1)
        if not isinstance(self.min_share, int | float) or not 0 < self.min_share <= 1:
            raise SettingsError(f"min_share must be above 0 and at most 1, not {self.min_share!r}")
        object.__setattr__(self, "min_share", float(self.min_share))

    @property
    def seed_bytes(self) -> int:
        """How much of a stream must match in a row."""
        return _SEED_BYTES_PER_WORD * self.ngram

    @property
    def prompt_words(self) -> int:
        """The fewest words that are found when they are all of a column or a turn."""
        return min(_SHORTEST_PROMPT_WORDS, self.min_words)
