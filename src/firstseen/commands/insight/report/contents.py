"""The figures and samples that the report shows, all under the live history."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firstseen.commands.insight.clusters import Clusters
from firstseen.commands.insight.diffs import Excerpt, excerpt, word_diff
from firstseen.commands.insight.results import ClustersReport, Line, Passage
from firstseen.commands.insight.sources import Unreadable, in_context, read_texts
from firstseen.commands.insight.view import View
from firstseen.methods.kinds import Units
from firstseen.methods.sketch.templates import ANY, FAMILY, TOLERANCE
from firstseen.runtime.arrays import Ints
from firstseen.runtime.phrases import abridged
from firstseen.runtime.tasks import windows
from firstseen.store.datasets.decisions import rounded
from firstseen.store.datasets.naming import Finder
from firstseen.store.datasets.places import Place
from firstseen.store.manifest import UNIT_BITS, Dataset

_DIFF_CHARS = 1200
_TEMPLATE_PASSAGES, _PASSAGE_CHARS = 16, 400
_SEED = 0


class Pair(NamedTuple):
    """A removal and its match. Without both texts, there is no exact similarity and no diff."""

    document: Place
    match: Place
    similarity: float | None
    exact_similarity: float | None
    diff: Excerpt | None
    unreadable: list[str]


class Template(NamedTuple):
    """A template of a dataset, with one of the documents that are mostly it."""

    example: Place
    documents: int
    #: The start of the example, against another such document. Empty unless both can be read.
    passages: list[Passage]


class Contents(NamedTuple):
    """All that the report needs to know of the datasets."""

    datasets: list[Dataset]
    #: For each dataset, how many of its removals have their match in each dataset.
    matches: list[dict[str, int]]
    #: The number of removals at each estimated similarity.
    similarities: dict[float, int]
    cluster_sizes: list[int]
    clusters: ClustersReport
    weakest: list[Pair]
    sampled: list[Pair]
    #: For passages, in place of the pairs: some cuts, each with its document.
    cuts: list[tuple[Place, Line]]
    templates: list[Template]


class _Removal(NamedTuple):
    similarity: float
    name: int
    match: int


def contents_of(view: View, top: int, pairs: int) -> Contents:
    """Go through every removal, and read back the texts of a few."""
    clusters = Clusters(view)
    datasets = [view.current(dataset) for dataset in view.recorded.datasets]
    weakest = _weakest(view, datasets, pairs)
    sampled = sorted(set(_sampled(view, datasets, pairs)) - set(weakest))
    cuts = _cuts(view, sampled) if view.method.units is Units.PASSAGES else []
    shown = [] if view.method.units is Units.PASSAGES else _pairs(view, weakest + sampled)
    return Contents(
        datasets=datasets,
        matches=[view.matches(dataset) for dataset in datasets],
        similarities=_similarities(view, datasets),
        cluster_sizes=clusters.sizes(),
        clusters=clusters.summary(None, top),
        weakest=sorted(shown[: len(weakest)], key=_strength),
        sampled=sorted(shown[len(weakest) :], key=_strength),
        cuts=cuts,
        templates=_templates(view, datasets, top),
    )


def _templates(view: View, datasets: list[Dataset], count: int) -> list[Template]:
    """The templates that most documents fill with text of their own."""
    found = []
    for dataset in datasets:
        units = view.snapshot.map(dataset.units_file) if dataset.units_file else None
        if units and "owners" in units:
            own = units["own_texts"]
            with_slots = np.flatnonzero(own[:, TOLERANCE] != ANY)
            families = own[with_slots, FAMILY]
            values, sizes = np.unique(families, return_counts=True)
            for at in np.argsort(-sizes, kind="stable")[:count]:
                ends = units["owners"][with_slots[families == values[at]][[0, -1]]]
                found.append((int(sizes[at]), *(dataset.serial << UNIT_BITS | ends).tolist()))
    found = sorted((each for each in found if each[0] > 1), key=lambda each: -each[0])[:count]
    places = view.places(np.array([name for _, *names in found for name in names], np.int64))
    texts, templates = read_texts(view.snapshot, places), []
    for (size, *_), first, last in zip(found, places[::2], places[1::2], strict=True):
        text, other = texts.get(first), texts.get(last)
        diff = word_diff(other, text) if isinstance(text, str) and isinstance(other, str) else ()
        shown = [passage for passage in diff if passage.side != "match"][:_TEMPLATE_PASSAGES]
        passages = [Passage(each.side, abridged(each.text, _PASSAGE_CHARS)) for each in shown]
        templates.append(Template(first, size, passages))
    return templates


def _strength(pair: Pair) -> tuple[float, float]:
    return pair.similarity or 0, pair.exact_similarity or 0


def _similarities(view: View, datasets: list[Dataset]) -> dict[float, int]:
    """An estimate has one value for each count of agreeing slots, so there are few."""
    totals: dict[float, int] = {}
    for dataset in datasets:
        estimates = view.decisions(dataset).removals["similarity"]
        for window in windows(estimates.size):
            values, counts = np.unique(estimates[window], return_counts=True)
            for value, count in zip(rounded(values).tolist(), counts.tolist(), strict=True):
                totals[value] = totals.get(value, 0) + count
    return totals


def _weakest(view: View, datasets: list[Dataset], count: int) -> list[_Removal]:
    """The least similar removals. Chance breaks ties, so that no one file supplies them all."""
    if not view.method.measure:
        return []
    found, chance = list[_Removal](), random.Random(_SEED)
    for dataset in datasets:
        estimates = view.decisions(dataset).removals["similarity"]
        for window in windows(estimates.size):
            shuffled = np.random.default_rng(_SEED).permutation(window.stop - window.start)
            least = shuffled[np.argsort(estimates[window][shuffled], kind="stable")[:count]]
            found += _removals(view, dataset, window.start + least)
            found = sorted(found, key=lambda each: (each.similarity, chance.random()))[:count]
    return found


def _sampled(view: View, datasets: list[Dataset], count: int) -> list[_Removal]:
    """Removals drawn evenly from all, and the same ones every time."""
    sizes = [view.decisions(dataset).removed.size for dataset in datasets]
    drawn = np.array(random.Random(_SEED).sample(range(sum(sizes)), min(count, sum(sizes))), int)
    found = []
    for dataset, size in zip(datasets, sizes, strict=True):
        found += _removals(view, dataset, drawn[(drawn >= 0) & (drawn < size)])
        drawn -= size
    return found


def _removals(view: View, dataset: Dataset, at: Ints) -> list[_Removal]:
    arrays = view.decisions(dataset).removals
    names = dataset.serial << UNIT_BITS | arrays["unit"][at]
    columns = rounded(arrays["similarity"][at]), names, arrays["match"][at]
    return list(map(_Removal, *(column.tolist() for column in columns)))


def _cuts(view: View, removals: list[_Removal]) -> list[tuple[Place, Line]]:
    """The merged cuts that some removed passages are part of."""
    found: dict[tuple[Place, int, int], Place] = {}
    for place in view.places(np.array([removal.name for removal in removals], np.int64)):
        dataset = view.current(view.recorded.require(place.dataset))
        decisions = view.decisions(dataset)
        cuts = decisions.cuts(Finder(view.snapshot, dataset).at(place.file, place.row), 1)
        at = int(cuts.starts.searchsorted(place.start or 0, "right")) - 1
        if at < 0 or cuts.ends[at] < (place.end or 0):
            continue  # The setting `cut` has left this repeat in its text.
        (match,) = view.places(decisions.removals["match"][cuts.removals[at : at + 1]])
        found[replace(place, start=None, end=None), int(cuts.starts[at]), int(cuts.ends[at])] = (
            match
        )
    texts = read_texts(view.snapshot, {document for document, _, _ in found})
    data = {place: text.encode() for place, text in texts.items() if isinstance(text, str)}
    return [
        (document, in_context(data.get(document), start, end, match))
        for (document, start, end), match in found.items()
    ]


def _pairs(view: View, removals: list[_Removal]) -> list[Pair]:
    names = [name for removal in removals for name in (removal.name, removal.match)]
    places = view.places(np.array(names, np.int64))
    texts, pairs = read_texts(view.snapshot, places), []
    for removal, document, match in zip(removals, places[::2], places[1::2], strict=True):
        text, other, exact, diff = texts.get(document), texts.get(match), None, None
        if isinstance(text, str) and isinstance(other, str):
            if not view.method.compares_vectors:
                exact = view.method.similarity(text, other, view.settings)
            diff = excerpt(word_diff(other, text), _DIFF_CHARS)
        unreadable = [
            f"The source of the {role} {found.cause}."
            for role, found in (("match", other), (f"removed {view.method.units.noun}", text))
            if isinstance(found, Unreadable)
        ]
        estimate = removal.similarity if view.method.units is not Units.KEYS else None
        pairs.append(Pair(document, match, estimate, exact, diff, unreadable))
    return pairs
