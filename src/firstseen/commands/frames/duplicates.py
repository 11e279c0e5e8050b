"""The result of `find_duplicates`, and how it shows in a terminal and in a notebook."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.insight.diffs import excerpt, word_diff
from firstseen.commands.insight.results import Passage
from firstseen.commands.insight.sources import readable
from firstseen.corpus import Edit, Reading
from firstseen.corpus.memory.listing import listed
from firstseen.corpus.memory.table import Table
from firstseen.errors import SettingsError, check_whole
from firstseen.methods import method_of
from firstseen.methods.settings import Settings
from firstseen.runtime.arrays import Bools, Ints
from firstseen.runtime.phrases import counted, plain

_PAIRS_IN_A_NOTEBOOK = 3
_DIFF_CHARS = 600
_TEXT_MARKS = {"both": "{}", "match": "[-{}-]", "document": "{{+{}+}}"}
_HTML_MARKS = {
    "both": "{}",
    "match": '<del style="background:#f004">{}</del>',
    "document": '<ins style="background:#0c04">{}</ins>',
}


class Side(NamedTuple):
    """The data, or what it is held against, with its own removals."""

    table: Table
    reading: Reading
    removals: pa.Table

    def texts(self, rows: Iterable[int]) -> dict[int, bytes]:
        """The texts of a few rows, as they were compared."""
        with (
            tempfile.TemporaryDirectory(prefix="firstseen-") as folder,
            listed(self.table, self.reading, Path(folder)) as listing,
        ):
            found = corpus.rows_at(listing.sources[0], self.reading, sorted(set(rows)))
            return {row: batch.texts.view(pa.large_binary())[0].as_py() for row, batch in found}


class Clusters(NamedTuple):
    """The cluster of each row of the data, as `Duplicates` gives it."""

    ids: Ints
    sizes: Ints


class Duplicates:
    """What becomes of each row of a table. Rows are counted from 0, whatever a frame's index says.

    Attributes:
        keep: A NumPy flag for each row.
        removals: An Arrow table of `row`, `match_row`, `similarity`, and `against`, which says
            that the match is a row of `against`. A method that cuts spans has a row for each,
            with `start`, `end`, `match_start` and `match_end` in bytes of UTF-8.
        skipped: With `on_error="skip"`, the first thousand bad rows, each with its cause.
        settings: Those that were used.
    """

    def __init__(
        self,
        data: Side,
        against: Side | None,
        change: Edit,
        clusters: Clusters | None,
        settings: Settings,
        skipped: tuple[str, ...],
    ) -> None:
        self.keep: Bools = change.keep.copy()
        self.removals: pa.Table = data.removals
        self.skipped = skipped
        self.settings = settings
        self._data = data
        self._against = against
        self._change = change
        self._clusters = clusters
        self._method = method_of(settings)

    @cached_property
    def kept(self) -> Any:
        """The kept rows, with any spans cut out, as the type that came in."""
        return self._data.table.edited(self._change, self._data.reading)

    @property
    def cluster_ids(self) -> Ints:
        """For each row, the kept row that stands for it. Row n of `against` is `len(data) + n`."""
        return self._require_clusters().ids.copy()

    @property
    def cluster_sizes(self) -> Ints:
        """For each row, how many rows its cluster has, with those of `against`. A bad row has 0."""
        return self._require_clusters().sizes.copy()

    def weakest(self, count: int = 5) -> Pairs:
        """The removals that are least like their matches, with the texts. Printing shows diffs."""
        check_whole("count", count, 0)
        order = np.argsort(self.removals["similarity"].to_numpy(), kind="stable")
        rows = self.removals.take(order[:count]).to_pylist()
        if not rows:
            return Pairs()
        within = [row["match_row"] for row in rows if not row["against"]]
        outside = [row["match_row"] for row in rows if row["against"]]
        own = self._data.texts([row["row"] for row in rows] + within)
        others = self._against.texts(outside) if self._against and outside else {}
        pairs = []
        for row in rows:
            text = own[row["row"]][row.get("start") : row.get("end")]
            match = (others if row["against"] else own)[row["match_row"]]
            match = match[row.get("match_start") : row.get("match_end")]
            place = row["row"], row["match_row"], row["similarity"], row["against"]
            pairs.append(Pair(*place, readable(text), readable(match)))
        return Pairs(pairs)

    def __repr__(self) -> str:
        return "\n".join(self._summary())

    def _repr_html_(self) -> str:
        pairs = self.weakest(_PAIRS_IN_A_NOTEBOOK)
        return _as_html(self._summary() + ["The weakest pairs:"] * bool(pairs), pairs)

    def _require_clusters(self) -> Clusters:
        if self._clusters is None:
            raise SettingsError(
                f"the {self._method.name} method matches {self._method.units.noun}s, so rows "
                "have no clusters; see `removals` for what each one repeats"
            )
        return self._clusters

    def _summary(self) -> list[str]:
        rows, kept, method = self.keep.size, int(self._change.keep.sum()), self._method
        share = f" ({1 - kept / rows:.1%})" if rows else ""
        lines = [f"{counted(rows, 'row')}: {kept:,} kept, {rows - kept:,} removed{share}"]
        if method.units.are_spans and self._change.cuts is not None:
            cut = counted(np.unique(self._change.cuts[:, 0]).size, "kept row")
            lines.append(
                f"{counted(len(self.removals), 'repeated ' + method.units.noun)}; {cut} cut"
            )
        if self._against:
            outside = np.count_nonzero(self.removals["against"].to_numpy())
            lines.append(f"{counted(int(outside), 'removal')} matched in `against`")
        if method.measure and len(self.removals):
            lines.append(f"lowest similarity {self.removals['similarity'].to_numpy().min():.2f}")
        if self.skipped:
            lines.append(f"bad rows were dropped, such as {plain(self.skipped[0])}")
        return [*lines, ", ".join([f"method {method.name}", *method.describe(self.settings)])]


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
        return _as_html([] if self else [repr(self)], self)


def _as_html(lines: Sequence[str], pairs: Iterable[Pair]) -> str:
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
