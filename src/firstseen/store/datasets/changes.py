"""How two sets of decisions about one dataset differ."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from firstseen.runtime.tasks import windows
from firstseen.store.datasets.decisions import Decisions
from firstseen.store.datasets.naming import Names
from firstseen.store.datasets.places import Change
from firstseen.store.datasets.records import load_sources
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot


class Difference(NamedTuple):
    """How many units return or go, and the first of them."""

    returned: int
    newly_removed: int
    changes: list[Change]
    #: The numbers of the files that hold them.
    files: set[int]


def compare(snapshot: Snapshot, old: Dataset, new: Dataset, listed: int) -> Difference:
    """From the decisions of `old` to those of `new`, with `listed` changes at most."""
    before, after, names = Decisions(snapshot, old), Decisions(snapshot, new), Names(snapshot)
    first_units = after.first_units(np.array(load_sources(snapshot, new).first_rows()))
    counts, changes, files = {"returns": 0, "goes": 0}, list[Change](), set[int]()
    for window in windows(new.units):
        was, now = (d.removed[d.between(window.start, window.stop)] for d in (before, after))
        units = np.setxor1d(was, now, assume_unique=True)
        goes = np.isin(units, now, assume_unique=True)
        counts["goes"] += int(goes.sum())
        counts["returns"] += int((~goes).sum())
        files.update(np.unique(first_units.searchsorted(units, "right") - 1).tolist())
        places = names.of_units(new, units[: listed - len(changes)]).drop_columns("dataset")
        for place, it_goes in zip(places.to_pylist(), goes, strict=False):
            change: Any = "goes" if it_goes else "returns"
            changes.append(Change(change=change, **place))
    return Difference(counts["returns"], counts["goes"], changes, files)
