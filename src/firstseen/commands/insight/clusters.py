"""Clusters: each kept unit's copies, the largest clusters, and how many there are of each size."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from firstseen.commands.insight.diffs import shortened
from firstseen.commands.insight.removals import chosen
from firstseen.commands.insight.results import Cluster, ClustersReport
from firstseen.commands.insight.sources import read_texts
from firstseen.commands.insight.view import View
from firstseen.methods.kinds import Units
from firstseen.runtime.arrays import Ints
from firstseen.runtime.tasks import windows
from firstseen.store.datasets.clustering import Clustering
from firstseen.store.manifest import UNIT_BITS, Dataset

_SAMPLED_COPIES = 3
_EXCERPT_CHARS = 250
#: So many passages are considered for each that is listed, as some will overlap.
_SPARE_PASSAGES = 8


class Clusters:
    """The clusters of the live history, whether or not it has been refreshed."""

    def __init__(self, view: View) -> None:
        self._view = view
        traced = Clustering(view.refreshed(), view.run.room)
        self._roots, self._copies = traced.roots, traced.copies
        self._span, self._names, self._count = traced.span, traced.names, traced.count

    def copies(self, tag: str | None) -> pa.RecordBatchReader:
        """A row for each kept unit of one dataset or all, with the size of its cluster."""
        datasets, names = chosen(self._view.recorded, tag), self._view.names
        schema = pa.schema([*names.schema, ("copies", pa.int64()), ("stale", pa.bool_())])

        def batches() -> Iterator[pa.RecordBatch]:
            for dataset in datasets:
                copies = self._copies[self._span(dataset)]
                for window in windows(dataset.units):
                    units = window.start + np.flatnonzero(copies[window])
                    more = [copies[units], pa.repeat(dataset.stale, units.size)]
                    yield pa.record_batch(names.of_units(dataset, units).columns + more, schema)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def summary(self, tag: str | None, top: int, output: str | None = None) -> ClustersReport:
        """The figures of one dataset or all, with the clusters that have most of their units."""
        view, datasets = self._view, chosen(self._view.recorded, tag)
        shares = self._copies if tag is None else self._count(datasets)
        matches = sum((Counter(view.matches(d)) for d in datasets), Counter[str]())
        kept = sum(int(np.count_nonzero(self._copies[self._span(d)])) for d in datasets)
        return ClustersReport(
            dataset=tag,
            unit=view.method.units.noun,
            units=kept + matches.total(),
            kept=kept,
            matches=dict(matches.most_common()),
            largest=self._described(self._largest(shares, top), tag),
            stale=view.recorded.stale_tags(),
            output=output,
        )

    def sizes(self) -> list[int]:
        """How many clusters have 1 unit, 2, up to 4, up to 8, and so on to the largest."""
        counts = np.zeros(UNIT_BITS + 1, np.int64)
        for window in windows(self._copies.size):
            copies = self._copies[window]
            counts += np.bincount(np.frexp(copies[copies > 0] - 1)[1], minlength=counts.size)
        return list(np.trim_zeros(counts, "b").tolist())

    def _largest(self, shares: Ints, top: int) -> Ints:
        """The roots that have copies, by descending share, then descending size, then number."""
        overlaps = self._view.method.units is Units.PASSAGES
        best, wanted = np.empty(0, np.int64), top * _SPARE_PASSAGES if overlaps else top
        for window in windows(shares.size):
            roots = window.start + np.flatnonzero((shares[window] > 0) & (self._copies[window] > 1))
            if overlaps:  # A long repeat has a unit for each sentence. Its first stands for all.
                roots = roots[(roots == 0) | (self._copies[roots] > self._copies[roots - 1])]
            best = np.concatenate([best, roots])
            best = best[np.lexsort((-self._copies[best], -shares[best]))[:wanted]]
        return self._apart(best)[:top] if overlaps else best

    def _apart(self, roots: Ints) -> Ints:
        """Those roots whose passage overlaps that of none before them."""
        kept, taken = [], defaultdict[object, list[range]](list)
        for root, place in zip(roots, self._view.places(self._names(roots)), strict=True):
            span = range(place.start or 0, place.end or 0)
            others = taken[place.dataset, place.file, place.row]
            if all(span.stop <= other.start or other.stop <= span.start for other in others):
                kept.append(root)
                others.append(span)
        return np.array(kept, np.int64)

    def _described(self, roots: Ints, tag: str | None) -> tuple[Cluster, ...]:
        view = self._view
        spread: dict[int, Counter[str]] = defaultdict(Counter)
        samples: dict[int, list[int]] = defaultdict(list)
        for dataset in view.recorded.datasets:
            for root, members in self._members(dataset, roots):
                spread[root][dataset.tag] += members.size
                if tag in (None, dataset.tag):
                    room = _SAMPLED_COPIES - len(samples[root])
                    samples[root] += members[members != root][:room].tolist()
        places = view.places(self._names(roots))
        texts = read_texts(view.snapshot, places)
        excerpts = {
            place: shortened(" ".join(text.split(maxsplit=_EXCERPT_CHARS)), _EXCERPT_CHARS)
            for place, text in texts.items()
            if isinstance(text, str)
        }
        return tuple(
            Cluster(
                kept=place,
                copies=int(self._copies[root]),
                datasets=dict(spread[root]),
                excerpt=excerpts.get(place),
                sample=view.places(self._names(np.array(samples[root], np.int64))),
            )
            for root, place in zip(roots.tolist(), places, strict=True)
        )

    def _members(self, dataset: Dataset, wanted: Ints) -> Iterator[tuple[int, Ints]]:
        """Groups of a dataset's units that have one of the wanted roots, each with that root."""
        span = self._span(dataset)
        for window in windows(dataset.units):
            roots = self._roots[span][window]
            found = np.flatnonzero(np.isin(roots, wanted))
            found = found[np.argsort(roots[found], kind="stable")]
            for group in np.split(found, np.flatnonzero(np.diff(roots[found], prepend=-1)))[1:]:
                yield int(roots[group[0]]), span.start + window.start + group
