"""The account of a dataset: what became of each raw row, worked out from the steps' decisions.

A dataset's *stages* are 0, as it came, and then one after each of its visits. The account is an
array file, in which rows are numbered through all of the raw files:

| Array | For each raw row |
|---|---|
| `fate` | The stage at which it is first missing. 0 is a bad record, and `KEPT` is in the output |
| `sizes` | The bytes of its text at each stage |
| `value` | Which value it has in the breakdown column |

A step with an index numbers the rows that reach it afresh. `rows-N` has their raw numbers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from firstseen.commands.recipes.census import Census, parts_of
from firstseen.commands.recipes.context import ARRAYS, Cached, Trail
from firstseen.commands.recipes.results import Change
from firstseen.corpus.buffers import unflattened
from firstseen.corpus.tables.groups import NO_GROUP
from firstseen.errors import InputError, damaged
from firstseen.methods import method_of
from firstseen.runtime import arrayfile
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Array, Bools, Ints
from firstseen.runtime.tasks import windows
from firstseen.runtime.workspace import Room, Workspace
from firstseen.store.datasets.clustering import Clustering
from firstseen.store.datasets.decisions import Decisions, matches_by_dataset
from firstseen.store.manifest import Dataset
from firstseen.store.snapshot import Snapshot

KEPT = np.iinfo(np.uint16).max
MOST_VALUES = 10_000


class Indexed(NamedTuple):
    """A dataset in a step's index."""

    snapshot: Snapshot
    dataset: Dataset


class Account(Struct, frozen=True):
    """The sums of an account.

    Attributes:
        values: Those of the breakdown column. Without one, there is just None.
        documents, text_bytes: By stage, and then by value.
        cut_at: The stages at which some text is shorter than at the one before.
        matches: By stage, how many of its removals have their match in each dataset.
    """

    values: list[str | None]
    documents: list[list[int]]
    text_bytes: list[list[int]]
    cut_at: list[int]
    matches: dict[int, dict[str, int]]


def among(rows: Ints, first: int, count: int) -> Bools:
    """Which of some consecutive rows are among the ascending `rows`."""
    flags = np.zeros(count, np.bool_)
    flags[rows[slice(*rows.searchsorted([first, first + count]))] - first] = True
    return flags


def draw_up(
    folder: Path, trail: Trail, census: Cached[Census], deciders: Sequence[Path | Indexed]
) -> Account:
    """Write an account. For each visit, `deciders` has a screening's folder or the index."""
    rows, stages = sum(trail.rows), len(deciders) + 1
    indexed = {stage: d for stage, d in enumerate(deciders, 1) if isinstance(d, Indexed)}
    decisions = {stage: Decisions(*each) for stage, each in indexed.items()}
    screenings = {n: Mapped(d / ARRAYS) for n, d in enumerate(deciders, 1) if isinstance(d, Path)}
    shapes: dict[str, tuple[Any, tuple[int, ...]]] = {
        "fate": (np.uint16, (rows,)),
        "sizes": (np.uint32, (rows, stages)),
        "value": (np.uint16, (rows,)),
    } | {f"rows-{stage}": (np.int64, (each.rows,)) for stage, each in decisions.items()}
    values, reached, cut_at = dict[bytes, int](), Counter[int](), set[int]()
    documents, text_bytes = np.zeros((2, stages, MOST_VALUES), np.int64)
    with arrayfile.building(folder / ARRAYS, shapes) as put:
        for first, part in parts_of(census):
            count = part["text_bytes"].size
            fate = np.full(count, KEPT, np.uint16)
            sizes = np.repeat(part["text_bytes"][:, None], stages, axis=1)
            # An index that reads the raw files finds their bad records for itself.
            if 1 not in indexed:
                fate[part["skipped"]] = 0
            for stage, arrays in screenings.items():
                fate[among(arrays["skipped"], first, count) & (fate == KEPT)] = 0
                fate[among(arrays["removed"], first, count) & (fate == KEPT)] = stage
            for stage, each in decisions.items():
                here, start = np.flatnonzero(fate == KEPT), reached[stage]
                reached[stage] += here.size
                if reached[stage] > each.rows:
                    raise damaged(indexed[stage].snapshot.root, f"it lacks rows of {trail.tag!r}")
                put(f"rows-{stage}", start, first + here)
                fate[here[~each.kept(start, here.size)]] = stage
                fate[here[among(each.skipped, start, here.size)]] = 0
                lost = each.bytes_cut(start, here.size) * (fate[here] == KEPT)
                if trail.visits[stage - 1].reads_text and lost.any():
                    sizes[here, stage:] -= lost.astype(np.uint32)[:, None]
                    cut_at.add(stage)
            value = _numbered(part, values)
            for stage in range(stages):
                sizes[fate <= stage, stage] = 0
                np.add.at(documents[stage], value[fate > stage], 1)
                np.add.at(text_bytes[stage], value, sizes[:, stage].astype(np.int64))
            for name, array in {"fate": fate, "sizes": sizes, "value": value}.items():
                put(name, first, array)
    return Account(
        # A group's first byte only tells it from the absence of one.
        values=[None if v == NO_GROUP else v[1:].decode(errors="replace") for v in values],
        documents=documents[:, : len(values)].tolist(),
        text_bytes=text_bytes[:, : len(values)].tolist(),
        cut_at=sorted(cut_at),
        matches={stage: matches_by_dataset(*each) for stage, each in indexed.items()},
    )


def _numbered(part: Mapping[str, Array], values: dict[bytes, int]) -> Ints:
    """The number of each row's value, in a numbering that grows from part to part."""
    if "value_numbers" not in part:
        return np.full(part["text_bytes"].size, values.setdefault(NO_GROUP, 0))
    numbers = [values.setdefault(v, len(values)) for v in unflattened("value", part).to_pylist()]
    if len(values) > MOST_VALUES:
        raise InputError(
            f"the breakdown column has more than {MOST_VALUES:,} values; name a column with fewer, "
            "such as a source or a language"
        )
    return np.asarray(np.array(numbers, np.int64)[part["value_numbers"]])


def compare(old: Trail, old_account: Path, new: Trail, new_account: Path) -> Change:
    """How a dataset's output differs between two runs. Only unchanged files have rows in common."""
    before, after = Mapped(old_account / ARRAYS), Mapped(new_account / ARRAYS)
    old_firsts = dict(zip(old.files, old.first_rows(), strict=False))
    old_rows = dict(zip(old.files, old.rows, strict=True))
    stayed = brought_back = changed = 0
    for file, first, rows in zip(new.files, new.first_rows(), new.rows, strict=False):
        for window in windows(rows if old_rows.get(file) == rows else 0):
            was_at, is_at = (
                slice(n + window.start, n + window.stop) for n in (old_firsts[file], first)
            )
            was_kept, is_kept = before["fate"][was_at] == KEPT, after["fate"][is_at] == KEPT
            is_resized = before["sizes"][was_at, -1] != after["sizes"][is_at, -1]
            stayed += int((was_kept & is_kept).sum())
            brought_back += int((is_kept & ~was_kept).sum())
            changed += int((was_kept & is_kept & is_resized).sum())
    added, dropped = _kept(after) - stayed - brought_back, _kept(before) - stayed
    return Change(new.tag, added, brought_back, dropped, changed)


def _kept(account: Mapped) -> int:
    fate = account["fate"]
    return sum(int((fate[window] == KEPT).sum()) for window in windows(fate.size))


def sum_clusters(
    folder: Path,
    room: Room,
    trails: Sequence[Trail],
    accounts: Sequence[Path],
    indexes: Mapping[int, Snapshot],
) -> None:
    """Write, for each dataset, how many raw documents each of its raw rows stands for.

    A row starts as one. Each step that compares whole documents gives a kept row the sum over its
    cluster, and so also the copies that earlier steps had removed for the cluster's members.
    """
    firsts = np.cumsum([0, *(sum(trail.rows) for trail in trails)]).tolist()
    sizes = Workspace(room).array(firsts[-1], np.int64)
    sizes[:] = 1
    for step, snapshot in indexes.items():
        if method_of(snapshot.settings).units.are_spans:
            continue
        clustering, members = Clustering(snapshot, room), []
        sums = Workspace(room).array(clustering.roots.size, np.int64)
        sums[:] = 0
        for trail, account, first in zip(trails, accounts, firsts, strict=False):
            for stage in (n for n, visit in enumerate(trail.visits, 1) if visit.step == step):
                span = clustering.span(snapshot.manifest.require(trail.tag))
                members.append((Mapped(account / ARRAYS)[f"rows-{stage}"], first, span))
        for rows, first, span in members:
            for window in windows(rows.size):
                np.add.at(sums, clustering.roots[span][window], sizes[first + rows[window]])
        for rows, first, span in members:
            for window in windows(rows.size):
                sizes[first + rows[window]] = sums[span][window]
    arrays = {str(n): sizes[firsts[n] : firsts[n + 1]] for n in range(len(trails))}
    arrayfile.save(folder / ARRAYS, arrays)
