"""What it takes for an item to be found in a document."""

from __future__ import annotations

from dataclasses import dataclass

from firstseen.errors import SettingsError, check_whole

#: An n-gram that more distinct parts share is a template.
MOST_SHARERS = 3
#: A part's words must lie within twice its length and this many words.
SLACK_WORDS = 50
#: In all the benchmarks of one run.
MOST_WORDS = 50_000_000
#: A column with an ASCII sign for every so many words is also looked for without its signs.
WORDS_PER_SIGN = 4
#: The kinds of part: a column, all columns joined, and a column whose signs are deleted or spaces.
LONE, JOINED, SIGNS_DELETED, SIGNS_SPACED = range(4)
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
    def min_share_without_signs(self) -> float:
        """Halfway to 1. Such a part has lost words, so a chance match covers more of it."""
        return (1 + self.min_share) / 2

    @property
    def shortest_part(self) -> int:
        """The fewest words that can be looked for."""
        return max(self.min_words, self.ngram)
