"""Which segments to rewrite next. Every plan is a pure function of the manifest."""

from __future__ import annotations

from collections.abc import Callable, Set
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from firstseen.store.manifest import Manifest, Member, Segment


class Part(NamedTuple):
    """A segment to be written."""

    level: int
    members: tuple[Member, ...]


class Merge(NamedTuple):
    """One commit of a compaction: `inputs` give way to `parts`."""

    inputs: tuple[Segment, ...]
    parts: tuple[Part, ...]


#: Gives the next merge, or None when there is no more to do.
Policy = Callable[[Manifest], Merge | None]


def tiered(manifest: Manifest) -> Merge | None:
    """What follows every change: free protected datasets, drop replaced ones, merge full tiers."""
    live, protected = manifest.live_serials(), _protected_serials(manifest)
    ranks = {dataset.rank for dataset in manifest.datasets}
    for segment in manifest.segments:
        traps_protected = len(segment.members) > 1 and _holds(segment, protected)
        holds_replaced = any(m.serial not in live and m.rank in ranks for m in segment.members)
        if traps_protected or holds_replaced:
            return _merge(manifest, (segment,), segment.level)

    # The newest dataset is the likeliest to be withdrawn or replaced, so it keeps its own file.
    newest = sorted(manifest.datasets, key=lambda dataset: dataset.rank)[-1:]
    apart = protected | {dataset.serial for dataset in newest}
    eligible = [s for s in manifest.segments if len(s.members) > 1 or not _holds(s, apart)]
    fanout = manifest.settings.fanout
    for level, tier in groupby(sorted(eligible, key=_level), _level):
        if len(inputs := tuple(tier)[:fanout]) == fanout:
            return _merge(manifest, inputs, level + 1)
    return None


def without(serial: int) -> Policy:
    """Rewrite only the segment that holds this withdrawn ingest."""

    def policy(manifest: Manifest) -> Merge | None:
        holders = (segment for segment in manifest.segments if _holds(segment, {serial}))
        return next((_merge(manifest, (segment,), segment.level) for segment in holders), None)

    return policy


def before_reordering(reordered: Manifest) -> Policy:
    """Take out of their segments the datasets whose new order contradicts the one in there."""
    places = _places(reordered)

    def policy(manifest: Manifest) -> Merge | None:
        for segment in manifest.segments:
            old = [member.serial for member in segment.members if member.serial in places]
            new = sorted(old, key=places.__getitem__)
            if old != new:
                runs = SequenceMatcher(None, old, new).get_matching_blocks()
                in_order = {serial for run in runs for serial in old[run.a : run.a + run.size]}
                return _merge(manifest, (segment,), segment.level, apart=set(old) - in_order)
        return None

    return policy


def reclaiming(manifest: Manifest) -> Merge | None:
    """Merge full tiers, and then rewrite whatever still holds a withdrawn dataset."""
    serials = {member.serial for segment in manifest.segments for member in segment.members}
    dead = serials - manifest.live_serials()
    return tiered(manifest) or (without(min(dead))(manifest) if dead else None)


def full(manifest: Manifest) -> Merge | None:
    """Merge everything unprotected into one segment."""
    protected = _protected_serials(manifest)
    inputs = tuple(s for s in manifest.segments if len(s.members) > 1 or not _holds(s, protected))
    if len(inputs) < 2:
        return reclaiming(manifest)
    return _merge(manifest, inputs, max(map(_level, inputs)) + 1)


def _merge(
    manifest: Manifest, inputs: tuple[Segment, ...], level: int, apart: Set[int] = frozenset()
) -> Merge:
    """The live members of `inputs` in one segment. Protected ones and `apart` get their own."""
    live, alone = manifest.live_serials(), _protected_serials(manifest) | apart
    members = [member for segment in inputs for member in segment.members if member.serial in live]
    # A probe stops at a key's first holder in a segment, so members are in the manifest's order.
    places = _places(manifest)
    members.sort(key=lambda member: places[member.serial])
    parts = [Part(0, (member,)) for member in members if member.serial in alone]
    if rest := tuple(member for member in members if member.serial not in alone):
        parts.append(Part(level, rest))
    return Merge(inputs, tuple(parts))


def _places(manifest: Manifest) -> dict[int, int]:
    return {dataset.serial: place for place, dataset in enumerate(manifest.datasets)}


def _protected_serials(manifest: Manifest) -> set[int]:
    return {dataset.serial for dataset in manifest.datasets if dataset.protected}


def _holds(segment: Segment, serials: set[int]) -> bool:
    return any(member.serial in serials for member in segment.members)


def _level(segment: Segment) -> int:
    return segment.level
