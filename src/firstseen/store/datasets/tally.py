"""A dataset's figures, from its decisions."""

from __future__ import annotations

import numpy as np

from firstseen.methods import method_of
from firstseen.methods.record import Tally
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.manifest import Counts, Dataset
from firstseen.store.snapshot import Snapshot


def tally(snapshot: Snapshot, dataset: Dataset) -> Counts:
    """The counters that its decisions do not affect carry over."""
    decisions, method = Decisions(snapshot, dataset), method_of(snapshot.settings)
    documents, removed_units = decisions.rows - decisions.skipped.size, decisions.removed.size
    text_bytes, kept_bytes = _sizes(decisions)
    if method.units.are_spans:
        removed, removed_within, documents_cut = _fates_of_rows(decisions)
        cuts = sum(decisions.removed[removals].size for removals, _ in decisions.logged())
        bytes_cut = (text_bytes or 0) - (kept_bytes or 0)
        units = Tally(dataset.units, removed_units, documents_cut, cuts, bytes_cut)
    else:
        removed, removed_within = removed_units, int(np.count_nonzero(decisions.removals["within"]))
        units = Tally(documents, removed)
    return Counts(
        documents=documents,
        kept=documents - removed,
        removed_within=removed_within,
        removed_cross=removed - removed_within,
        counters=dataset.counts.counters | method.decision_counters(units),
        text_bytes=text_bytes,
        kept_text_bytes=kept_bytes,
    )


def _sizes(decisions: Decisions) -> tuple[int | None, int | None]:
    """The bytes of all text, and of the text that stays."""
    if decisions.text_bytes is None:
        return None, None
    total = kept = 0
    for first, count in decisions.row_windows():
        sizes = decisions.text_bytes[first : first + count].astype(np.int64)
        left = sizes - decisions.bytes_cut(first, sizes)
        total, kept = total + int(sizes.sum()), kept + int(left[decisions.kept(first, count)].sum())
    return total, kept


def _fates_of_rows(decisions: Decisions) -> tuple[int, int, int]:
    """Documents that go whole, those of them that would in their dataset alone, and those cut."""
    removed = removed_within = cut = 0
    for first, count in decisions.row_windows():
        dropped = decisions.dropped(first, count)
        removed += int(dropped.sum())
        if dropped.any():
            removed_within += int((dropped & decisions.dropped(first, count, alone=True)).sum())
        cut += int(np.count_nonzero(np.diff(decisions.bounds(first, count)))) - int(dropped.sum())
    return removed, removed_within, cut
