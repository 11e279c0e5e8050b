"""Removed rows beside their matches, for a terminal and for a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from firstseen.commands.insight.diffs import excerpt, word_diff
from firstseen.commands.insight.results import Passage
from firstseen.runtime.phrases import counted, plain

_DIFF_CHARS = 600
_TEXT_MARKS = {"both": "{}", "match": "[-{}-]", "document": "{{+{}+}}"}
_HTML_MARKS = {
    "both": "{}",
    "match": '<del style="background:#f004">{}</del>',
    "document": '<ins style="background:#0c04">{}</ins>',
}


class Pair(NamedTuple):
    """A removal and its match, with their texts as they were compared."""

    row: int
    match_row: int
    similarity: float
    against: bool
    text: str
    match_text: str


class Pairs(tuple[Pair, ...]):
    """Pairs that print as diffs, in which `[-this-]` is only in the match."""

    def __repr__(self) -> str:
        blocks = []
        for pair in self:
            lines = [_marked(hunk, _TEXT_MARKS) for hunk in _hunks(pair)]
            blocks.append("\n    ".join([_heading(pair), *lines]))
        return "\n\n".join(blocks) or "Nothing was removed."

    def _repr_html_(self) -> str:
        return as_html([] if self else [repr(self)], self)


def as_html(lines: Sequence[str], pairs: Iterable[Pair]) -> str:
    """Lines of text, and then a diff for each pair."""
    parts = [f"<div>{escape(line)}</div>" for line in lines]
    for pair in pairs:
        hunks = ([Passage(p.side, escape(p.text)) for p in hunk] for hunk in _hunks(pair))
        diff = "\n".join(_marked(hunk, _HTML_MARKS) for hunk in hunks)
        # Notebooks look for formulas between dollar signs, but not in `pre`.
        parts.append(
            f'<p><b>{_heading(pair)}</b></p><pre style="white-space:pre-wrap">{diff}</pre>'
        )
    return f"<div>{''.join(parts)}</div>"


def _heading(pair: Pair) -> str:
    where = " of `against`" if pair.against else ""
    return f"row {pair.row} matches row {pair.match_row}{where}, similarity {pair.similarity:.2f}"


def _hunks(pair: Pair) -> list[list[Passage]]:
    """The first changes with their context, without any character that a terminal would act on."""
    hunks, omitted = excerpt(word_diff(pair.match_text, pair.text), _DIFF_CHARS)
    if omitted:
        hunks.append([Passage("both", f"and {counted(omitted, 'more change')}")])
    return [[Passage(p.side, plain(p.text)) for p in hunk] for hunk in hunks]


def _marked(hunk: Iterable[Passage], marks: dict[str, str]) -> str:
    return "".join(marks[passage.side].format(passage.text) for passage in hunk)
