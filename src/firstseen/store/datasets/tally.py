"""A dataset's figures, from its decisions."""

from __future__ import annotations

from collections import Counter

import numpy as np

from firstseen.methods import method_of
from firstseen.methods.paragraph import NEW_TEXT_COUNTER
from firstseen.methods.record import Tally
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.manifest import Counts, Dataset
from firstseen.store.snapshot import Snapshot


def tally(snapshot: Snapshot, dataset: Dataset) -> Counts:
    """The counts of a whole dataset, on this thread."""
    rows = range(Decisions(snapshot, dataset).rows)
    return counts_from(snapshot, dataset, tally_rows(snapshot, dataset, rows))


def tally_rows(snapshot: Snapshot, dataset: Dataset, rows: range) -> Counter[str]:
    """Figures that add up over ranges of rows."""
    decisions, sums = Decisions(snapshot, dataset), Counter[str]()
    has_spans = method_of(snapshot.settings).units.are_spans
    for first, count in decisions.row_windows(rows.start, rows.stop):
        dropped = decisions.dropped(first, count)
        sums["removed"] += int(dropped.sum())
        if dropped.any():
            sums["within"] += int((dropped & decisions.dropped(first, count, alone=True)).sum())
        if decisions.text_bytes is None:  # Format 1, which cuts every repeat.
            sums["cut"] += int(np.count_nonzero(np.diff(decisions.bounds(first, count))[~dropped]))
            continue
        sizes = decisions.text_bytes[first : first + count].astype(np.int64)
        lost = decisions.bytes_cut(first, count)
        sums["cut"] += int(np.count_nonzero(lost[~dropped]))
        sums["bytes"] += int(sizes.sum())
        # A bad record has no text.
        sums["kept bytes"] += int((sizes - lost)[~dropped].sum())
        if snapshot.settings.max_seen is not None:
            new = sizes - decisions.bytes_cut(first, count, all_repeats=True)
            sums["new bytes"] += int(new[dropped].sum())
    if has_spans:
        sums["cuts"] = sum(decisions.removed[some].size for some, _ in decisions.logged(rows))
    return sums


def counts_from(snapshot: Snapshot, dataset: Dataset, sums: Counter[str]) -> Counts:
    """The counts that follow from `tally_rows`. Counters that no decision affects carry over."""
    decisions, method = Decisions(snapshot, dataset), method_of(snapshot.settings)
    documents, removed = decisions.rows - decisions.skipped.size, sums["removed"]
    if method.units.are_spans:
        bytes_cut = sums["bytes"] - sums["kept bytes"]
        units = Tally(dataset.units, decisions.removed.size, sums["cut"], sums["cuts"], bytes_cut)
    else:
        spared = len(decisions.removals["spared"]) if "spared" in decisions.removals else None
        units = Tally(documents, removed, spared=spared)
    counters = dataset.counts.counters | method.decision_counters(units)
    if snapshot.settings.max_seen is not None:
        counters[NEW_TEXT_COUNTER] = sums["new bytes"]
    has_sizes = decisions.text_bytes is not None
    return Counts(
        documents=documents,
        kept=documents - removed,
        removed_within=sums["within"],
        removed_cross=removed - sums["within"],
        counters=counters,
        text_bytes=sums["bytes"] if has_sizes else None,
        kept_text_bytes=sums["kept bytes"] if has_sizes else None,
    )
