"""The table of the benchmarks' n-grams: one mapped file, which every worker shares.

Items and parts are numbered through all the benchmarks. Parts that have the same words are one
**pattern**, so an item that is listed many times costs no more, and makes no template.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.decontamination.items import Items
from firstseen.corpus.buffers import offsets_from
from firstseen.errors import InputError
from firstseen.methods.leaks.kernels.slots import add_patterns, finish_table
from firstseen.methods.leaks.rule import JOINED, LONE, Rule
from firstseen.methods.leaks.words import hashed
from firstseen.pipeline.run import Run
from firstseen.runtime import arrayfile
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.tasks import advance
from firstseen.runtime.workspace import Room, Workspace

#: With 3 bits set for each, about 1 in 50 other n-grams passes a full filter.
_NGRAMS_PER_FILTER_WORD = 6


class Table(NamedTuple):
    """The benchmarks, ready to be looked for."""

    benchmarks: list[Items]
    rule: Rule
    path: Path
    #: That of the file, once it is built.
    digest: str = ""

    def arrays(self) -> arrayfile.Mapped:
        """The arrays that `_build` lists."""
        return arrayfile.Mapped(self.path)

    def first_items(self) -> list[int]:
        """The number of each benchmark's first item, and then the total."""
        return list(accumulate((items.size for items in self.benchmarks), initial=0))

    def benchmarks_of(self, items: Ints) -> Ints:
        """The number of each item's benchmark."""
        return np.searchsorted(self.first_items(), items, "right") - 1

    def labels(self) -> list[str]:
        """What `part_labels` indexes."""
        return [label for items in self.benchmarks for label in items.labels]

    def part_texts(self) -> pa.ChunkedArray:
        """The text of each part."""
        return pa.concat_tables(items.parts() for items in self.benchmarks)["text"]


def build_table(run: Run, benchmarks: list[Items], rule: Rule) -> Table:
    """Build the table, and refuse a benchmark of which nothing can be looked for."""
    table = Table(benchmarks, rule, run.new_path("table"))
    checked, digest = run.one("table", _build, table, run.room)
    for items, count in zip(benchmarks, checked, strict=True):
        if not count:
            raise InputError(
                f"benchmark {items.name!r}: no item is long enough to check: none has "
                f"{rule.shortest_part} words in {', '.join(items.columns)}, apart from repeats and "
                "templates; name other columns after a #, or lower --min-words and --ngram"
            )
    return table._replace(digest=digest)


def _build(table: Table, room: Room) -> tuple[list[int], str]:
    """Write the file. Gives how many items of each benchmark can be checked, and its digest."""
    rule, workspace = table.rule, Workspace(room)
    items, labels, kinds, words, keys = _part_columns(table)
    _, firsts, distinct = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), np.bool_)
    is_first[firsts] = True
    patterns = (np.cumsum(is_first) - 1)[firsts][distinct]  # Numbered as they first come.
    first_ngrams = offsets_from(words[is_first] - rule.ngram + 1)
    ngrams = int(first_ngrams[-1])

    def zeros(length: int, dtype: type) -> Array:
        array = workspace.array(max(length, 1), dtype)
        array.fill(0)
        return array

    bit_filter = zeros(ngrams // _NGRAMS_PER_FILTER_WORD, np.uint64)
    is_counted = zeros(ngrams, np.bool_)
    slots = zeros(2 * (ngrams + ngrams // 2 + 1), np.int64).reshape(-1, 2)
    done = 0
    for parts, kind in _batches_of_patterns(table, is_first):
        counts = np.diff(first_ngrams[done : done + len(parts) + 1])
        found = hashed(parts, rule.ngram, int(counts.sum()))
        add_patterns(slots, found.ngrams, counts, done, kind)
        done += len(parts)
        advance()
    counted_words = np.empty(len(firsts), np.int64)
    finish_table(slots, first_ngrams, rule.ngram, bit_filter, is_counted, counted_words)

    is_checked = np.zeros(table.first_items()[-1], np.bool_)
    is_as_written = np.isin(kinds, [LONE, JOINED])
    is_checked[items[is_as_written & (counted_words[patterns] >= rule.min_words)]] = True
    arrays = {
        "bit_filter": bit_filter,
        "slots": slots,
        # For each pattern:
        "words": words[is_first],
        "counted_words": counted_words,
        "min_shares": np.where(
            is_as_written[is_first], rule.min_share, rule.min_share_without_signs
        ),
        "first_ngrams": first_ngrams,
        "first_holders": offsets_from(np.bincount(patterns)),
        # For each n-gram of each pattern:
        "is_counted": is_counted,
        # The parts, in the order of their patterns:
        "holders": np.argsort(patterns, kind="stable"),
        # For each part:
        "part_items": items,
        "part_labels": labels,
        "part_patterns": patterns,
        # For each item:
        "is_checked": is_checked,
    }
    arrayfile.save(table.path, arrays)
    checked = [int(flags.sum()) for flags in np.split(is_checked, table.first_items()[1:-1])]
    return checked, corpus.digest(str(table.path))


def _part_columns(table: Table) -> list[Array]:
    """Each part's item, label, kind and words, and a key that its pattern's parts share."""
    rows, first_label = [], 0
    for items, first_item in zip(table.benchmarks, table.first_items(), strict=False):
        parts = items.parts()
        item, column, kind, words, digest = (
            parts[name].to_numpy() for name in ("item", "column", "kind", "words", "digest")
        )
        key = digest + kind.astype(np.uint64)  # Parts of two kinds are never one pattern.
        rows.append((first_item + item, first_label + column, kind, words, key))
        first_label += len(items.labels)
    return [np.concatenate(arrays) for arrays in zip(*rows, strict=True)]


def _batches_of_patterns(table: Table, is_first: Array) -> Iterator[tuple[pa.Array, int]]:
    """The patterns' texts in order, and the kind of those in each batch."""
    first = 0
    for items in table.benchmarks:
        for batch in filter(len, items.parts().to_batches()):
            texts = batch["text"].filter(is_first[first : first + len(batch)])
            yield texts, batch["kind"][0].as_py()
            first += len(batch)
