"""The rule of docs/decontamination.md in plain Python: slow, obvious, and with no hashes."""

import re
import string
from collections import Counter
from typing import NamedTuple

from sketch import twin

SIGN = re.compile(f"[{re.escape(string.punctuation)}]")


def words_of(text):
    return tuple(twin.words(twin.UNSPACED.sub(r" \g<0> ", twin.clean(text or "", "default"))))


class Part(NamedTuple):
    item: tuple  # Its benchmark and row.
    column: str
    kind: str
    words: tuple


class Match(NamedTuple):
    column: str
    share: float
    words: tuple  # The document's, from the first matching one to the last.


class PlainRule:
    """`benchmarks` has the rows of each by its name, as dicts with the same text columns."""

    def __init__(self, benchmarks, ngram=8, min_share=0.5, min_words=13):
        self.ngram, self.min_share, self.min_words = ngram, min_share, min_words
        self.parts = [
            part
            for name, rows in benchmarks.items()
            for number, row in enumerate(rows)
            for part in self._parts_of((name, number), row)
        ]
        distinct = {(part.kind, part.words) for part in self.parts}
        self.sharers = Counter(
            (kind, ngram) for kind, words in distinct for ngram in set(self._ngrams(words))
        )

    def checked(self):
        """The items that can be found as they are written."""
        parts = (part for part in self.parts if part.kind in ("lone", "joined"))
        return {p.item for p in parts if self._covered(self._counted(p)) >= self.min_words}

    def matches(self, text):
        """The best match of each item that a text holds."""
        words, found = words_of(text), {}
        for part in self.parts:
            match = self._match(part, words)
            if match and (part.item not in found or match.share > found[part.item].share):
                found[part.item] = match
        return found

    def _parts_of(self, item, row):
        shortest = max(self.ngram, self.min_words)
        cells = {column: words_of(text) for column, text in row.items()}
        for column, words in cells.items():
            if len(words) >= shortest:
                yield Part(item, column, "lone", words)
            if len(words) >= shortest and len(SIGN.findall(row[column])) >= len(words) / 4:
                for kind, replacement in {"signs deleted": "", "signs spaced": " "}.items():
                    if len(bare := words_of(SIGN.sub(replacement, row[column]))) >= shortest:
                        yield Part(item, column, kind, bare)
        together = sum(cells.values(), ())
        if any(0 < len(words) < shortest for words in cells.values()) and len(together) >= shortest:
            yield Part(item, "+".join(row), "joined", together)

    def _ngrams(self, words):
        return [words[at : at + self.ngram] for at in range(len(words) - self.ngram + 1)]

    def _counted(self, part):
        """A part's n-grams that are no templates, each with its first place."""
        ngrams = self._ngrams(part.words)
        return {
            ngram: ngrams.index(ngram)
            for ngram in ngrams
            if self.sharers["lone", ngram] <= 3 and self.sharers[part.kind, ngram] <= 3
        }

    def _covered(self, places):
        return len({word for at in places.values() for word in range(at, at + self.ngram)})

    def _match(self, part, words):
        counted, longest = self._counted(part), 2 * len(part.words) + 50
        hits = [(at, ngram) for at, ngram in enumerate(self._ngrams(words)) if ngram in counted]
        best, stretch = 0, ()
        for last, _ in hits:
            end = last + self.ngram
            latest = {ngram: at for at, ngram in hits if end - longest <= at <= last}
            covered = self._covered({ngram: counted[ngram] for ngram in latest})
            if covered > best:
                best, stretch = covered, words[min(latest.values()) : end]
        needed = (1 + self.min_share) / 2 if part.kind.startswith("signs") else self.min_share
        if best >= self.min_words and best / self._covered(counted) >= needed:
            return Match(part.column, best / self._covered(counted), stretch)
        return None
