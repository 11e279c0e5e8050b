"""From a batch of documents to the items that they hold."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from firstseen.commands.decontamination.table import Table
from firstseen.corpus.buffers import offsets_from
from firstseen.methods.leaks.kernels.scanning import (
    FIND_COLUMNS,
    HIT_COLUMNS,
    Lookup,
    ScanSpace,
    scan_texts,
)
from firstseen.methods.leaks.words import bounds_of, shingling_for
from firstseen.methods.sketch.texts import slices_of
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import advance
from firstseen.runtime.workspace import Room, Workspace

_USUAL_HITS = 1 << 16
_FINDS_PER_CALL = 1 << 12


class Scanner:
    """One task's use of the table."""

    def __init__(self, table: Table, room: Room) -> None:
        self._rule, self._room = table.rule, room
        self._arrays = table.arrays()
        self._lookup = Lookup(*(self._arrays[name] for name in Lookup._fields))
        patterns, longest = len(self._lookup.words), int(self._lookup.words.max())
        self._space = ScanSpace(
            hits=np.empty((_USUAL_HITS, HIT_COLUMNS), np.uint32),
            finds=np.empty((patterns + _FINDS_PER_CALL, FIND_COLUMNS), np.int64),
            last_hits=np.zeros(patterns, np.uint32),
            ngram_counts=np.zeros(longest, np.uint32),
            word_counts=np.zeros(longest, np.uint32),
        )

    def matches(self, texts: pa.Array) -> dict[str, Array]:
        """A match for each text and item in it, in that order, by the item's best part."""
        rows, patterns, covered, first_words, last_words = self._finds(texts).T
        finds, parts = self._holders(patterns)
        shares = (covered / self._lookup.counted_words[patterns])[finds]
        rows, items = rows[finds], self._arrays["part_items"][parts]
        order = np.lexsort((parts, self._arrays["part_labels"][parts], -shares, items, rows))
        is_best = (np.diff(rows[order], prepend=-1) > 0) | (np.diff(items[order], prepend=-1) != 0)
        best = order[is_best]
        words = np.concatenate([first_words[finds[best]], last_words[finds[best]]])
        starts, ends = bounds_of(texts, np.tile(rows[best], 2), words)
        return {
            "row": rows[best],
            "item": items[best],
            "part": parts[best],
            "share": shares[best],
            "start": starts[: len(best)],
            "end": ends[len(best) :],
        }

    def _finds(self, texts: pa.Array) -> Ints:
        slices, rule, space = slices_of(texts).read_only(), self._rule, self._space
        shingling = shingling_for(rule.ngram)
        row, finds = 0, [space.finds[:0]]
        while row < len(texts):
            row, count, hits_needed = scan_texts(
                slices, row, *shingling, self._lookup, space, rule.min_words
            )
            finds.append(space.finds[:count].copy())
            if hits_needed:
                hits = Workspace(self._room).array(hits_needed * HIT_COLUMNS, np.uint32)
                space = space._replace(hits=hits.reshape(-1, HIT_COLUMNS))
            advance()
        return np.concatenate(finds)

    def _holders(self, patterns: Ints) -> tuple[Ints, Ints]:
        """Every part that has one of the patterns, after the index of its pattern among them."""
        first_holders = self._arrays["first_holders"]
        counts = first_holders[patterns + 1] - first_holders[patterns]
        indexes = np.repeat(np.arange(len(patterns)), counts)
        within = np.arange(len(indexes)) - offsets_from(counts)[indexes]
        return indexes, self._arrays["holders"][first_holders[patterns][indexes] + within]
