"""Word diffs of bounded cost, and excerpts of them that fit on a screen."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from firstseen.commands.insight.results import Passage

#: Thai, Lao, Burmese, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"(?:[^\s!-/:-@\[-^`{{-~{_UNSPACED}]+|\S)[^\S\n]*|\s+")
#: Whatever follows this many characters is compared as one word.
_SPLIT_CHARS = 2_000_000
#: Aligning costs words times edits. Where texts need more edits than this, only their first
#: this many words are aligned, and the rest is compared as one word.
_MOST_EDITS = 20_000
#: After a change of more words than this, one shared word is chance, and joins the change.
_REWRITTEN_WORDS = 8
_CONTEXT_CHARS = 120
_CHANGE_CHARS = 400
_LINE_BREAK_CHARS = 40


class Excerpt(NamedTuple):
    """Groups of nearby changes with their context, and the number of changes left out."""

    hunks: list[list[Passage]]
    omitted: int


def word_diff(match: str, document: str) -> tuple[Passage, ...]:
    """The passages that two texts share, and those that only one has, in order."""
    from rapidfuzz.distance import Levenshtein  # At the top, it would slow every command's start.

    if match == document:
        return (Passage("both", match),)
    old, new = _words(match), _words(document)
    edits = Levenshtein.distance(old, new, score_cutoff=_MOST_EDITS, score_hint=1)
    if edits > _MOST_EDITS:
        old = [*old[:_MOST_EDITS], "".join(old[_MOST_EDITS:])]
        new = [*new[:_MOST_EDITS], "".join(new[_MOST_EDITS:])]
    passages = []
    done_old = done_new = 0
    # The last block is empty, and lies at the end of both texts.
    for block in Levenshtein.editops(old, new, score_hint=edits).as_matching_blocks():
        changed_words = block.a - done_old + block.b - done_new
        if block.size == 1 and changed_words > _REWRITTEN_WORDS:
            continue
        passages.append(Passage("match", "".join(old[done_old : block.a])))
        passages.append(Passage("document", "".join(new[done_new : block.b])))
        done_old, done_new = block.a + block.size, block.b + block.size
        passages.append(Passage("both", "".join(old[block.a : done_old])))
    return tuple(passage for passage in passages if passage.text)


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
            # One change follows each shared passage, unless that passage ends the diff.
            return Excerpt(hunks, sum(later.side == "both" for later in diff[number:-1]))
        elif _room(text) <= (2 if number else 1) * _CONTEXT_CHARS:
            hunks[-1].append(passage)
        else:
            if number:
                hunks[-1].append(Passage("both", shortened(text, _CONTEXT_CHARS)))
                hunks.append([])
                budget_chars -= _CONTEXT_CHARS
            ending = shortened(text[::-1], _CONTEXT_CHARS)[::-1]
            hunks[-1].append(Passage("both", ending))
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
