"""Word diffs whose cost is linear in the texts, and excerpts of them that fit on a screen."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from firstseen.insight.results import Passage, Side

#: Thai, Lao, Burmese, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"(?:[^\s!-/:-@\[-^`{{-~{_UNSPACED}]+|\S)[^\S\n]*|\s+")
#: Whatever follows this many characters is compared as one word.
_SPLIT_CHARS = 2_000_000
#: difflib is quadratic at best, so it gets only stretches with at most this many pairs of words.
_SMALL_PAIRS = 10_000
_ANCHOR_WORDS = 4
#: How often the words may be visited, each and in all. What is unaligned by then shows as changed.
_PASSES, _MOST_VISITS = 8, 1_200_000
_CONTEXT_CHARS = 120
_CHANGE_CHARS = 400
_LINE_BREAK_CHARS = 40


class Excerpt(NamedTuple):
    """Groups of nearby changes with their context, and the number of changes left out."""

    hunks: list[list[Passage]]
    omitted: int


def word_diff(match: str, document: str) -> tuple[Passage, ...]:
    """The passages that two texts share, and those that only one has, in order."""
    if match == document:
        return (Passage("both", match),)
    old, new = _words(match), _words(document)
    parts: list[tuple[Side, str]] = []
    done_old = done_new = 0
    for at_old, at_new, length in [*sorted(_shared_runs(old, new)), (len(old), len(new), 0)]:
        parts.append(("match", "".join(old[done_old:at_old])))
        parts.append(("document", "".join(new[done_new:at_new])))
        done_old, done_new = at_old + length, at_new + length
        parts.append(("both", "".join(old[at_old:done_old])))
    groups = groupby((part for part in parts if part[1]), key=lambda part: part[0])
    return tuple(Passage(side, "".join(text for _, text in group)) for side, group in groups)


def excerpt(diff: Sequence[Passage], budget_chars: int) -> Excerpt:
    """The first changes of a diff, with an ellipsis wherever text is left out."""
    if len(diff) == 1:
        return Excerpt([[Passage(diff[0].side, shortened(diff[0].text, _CHANGE_CHARS))]], 0)
    hunks: list[list[Passage]] = [[]]
    for number, passage in enumerate(diff):
        text = passage.text
        if passage.side != "both":
            start = shortened(text, _CHANGE_CHARS)
            spacing = "" if start == text else text[len(text.rstrip()) :][:1]
            hunks[-1].append(Passage(passage.side, start + spacing))
        elif budget_chars <= 0 or number == len(diff) - 1:
            hunks[-1].append(Passage("both", shortened(text, _CONTEXT_CHARS)))
            rest = [later.side == "both" for later in diff[number:]]
            return Excerpt(hunks, sum(not is_shared for is_shared, _ in groupby(rest)))
        elif _room(text) <= (2 if number else 1) * _CONTEXT_CHARS:
            hunks[-1].append(passage)
        else:
            if number:
                hunks[-1].append(Passage("both", shortened(text, _CONTEXT_CHARS)))
                hunks.append([])
                budget_chars -= _CONTEXT_CHARS
            hunks[-1].append(Passage("both", shortened(text[::-1], _CONTEXT_CHARS)[::-1]))
        budget_chars -= _room(hunks[-1][-1].text)
    return Excerpt(hunks, 0)


def shortened(text: str, chars: int) -> str:
    """As much of the start of a text as fits in some room, ending after a word if one is near."""
    if _room(text) <= chars:
        return text
    end = bisect_left(range(chars + 1), chars, key=lambda length: _room(text[:length]))
    gap = max(text.rfind(space, end * 3 // 4, end) for space in " \n")
    return f"{text[: gap if gap > 0 else end].rstrip()} …"


def _room(text: str) -> int:
    """The space that a text takes on a screen, in characters."""
    return len(text) + _LINE_BREAK_CHARS * text.count("\n")


def _words(text: str) -> list[str]:
    """Words and punctuation marks with the spaces after them, and line breaks with their indent."""
    rest = [text[_SPLIT_CHARS:]] if len(text) > _SPLIT_CHARS else []
    return [*_WORD.findall(text, 0, _SPLIT_CHARS), *rest]


def _shared_runs(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Where each run of common words starts in either text, and its length. No two runs cross."""
    budget = min(_PASSES * (len(old) + len(new)) + _SMALL_PAIRS, _MOST_VISITS)
    waiting = [(0, len(old), 0, len(new))]
    for first_old, end_old, first_new, end_new in waiting:
        left, right = old[first_old:end_old], new[first_new:end_new]
        head = _agreeing(left, right)
        tail = _agreeing(left[head:][::-1], right[head:][::-1])
        yield from ((first_old, first_new, head), (end_old - tail, end_new - tail, tail))
        left, right = left[head : len(left) - tail], right[head : len(right) - tail]
        first_old, first_new = first_old + head, first_new + head
        if not left or not right or budget <= 0:
            continue
        budget -= len(left) + len(right)
        if len(left) * len(right) <= _SMALL_PAIRS:
            budget -= len(left) * len(right) // 8
            blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
            yield from ((first_old + a, first_new + b, length) for a, b, length in blocks[:-1])
        elif anchors := _anchors(left, right):
            done_old, done_new = first_old, first_new
            for at_left, at_right in anchors:
                at_old, at_new = first_old + at_left, first_new + at_right
                if at_old > done_old and at_new > done_new:
                    waiting.append((done_old, at_old, done_new, at_new))
                yield at_old, at_new, 1
                done_old, done_new = at_old + 1, at_new + 1
            waiting.append((done_old, end_old - tail, done_new, end_new - tail))


def _agreeing(left: list[str], right: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differing, min(len(left), len(right)))


def _anchors(left: list[str], right: list[str]) -> list[tuple[int, int]]:
    """Places to align: phrases that each side has once, or else each phrase's nth occurrences."""
    phrases = [
        list(zip(*(words[skip:] for skip in range(_ANCHOR_WORDS)), strict=False))
        for words in (left, right)
    ]
    for label in (_unique, _numbered):
        in_left, in_right = map(label, phrases)
        if pairs := [(at, in_right[key]) for key, at in in_left.items() if key in in_right]:
            return _longest_ascending(pairs)
    return []


def _unique(phrases: Sequence[Hashable]) -> dict[Hashable, int]:
    counts = Counter(phrases)
    return {phrase: at for at, phrase in enumerate(phrases) if counts[phrase] == 1}


def _numbered(phrases: Sequence[Hashable]) -> dict[Hashable, int]:
    counts, places = Counter[Hashable](), dict[Hashable, int]()
    for at, phrase in enumerate(phrases):
        counts[phrase] += 1
        places[phrase, counts[phrase]] = at
    return places


def _longest_ascending(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second numbers ascend as their first ones do, by patience sorting."""
    tops: list[int] = []
    piles = []
    for _, second in pairs:
        pile = bisect_left(tops, second)
        tops[pile : pile + 1] = [second]
        piles.append(pile)
    chosen: list[tuple[int, int]] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(tops) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]
