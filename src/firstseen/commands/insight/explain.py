"""Why one document was removed or kept, and what a given text would match."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from firstseen import corpus
from firstseen.commands.insight.diffs import word_diff
from firstseen.commands.insight.lookup import find
from firstseen.commands.insight.queries import groups_for
from firstseen.commands.insight.results import Evidence, Explanation, Outcome, Sighting
from firstseen.commands.insight.sources import Unreadable, in_context, read_texts
from firstseen.commands.insight.view import View, open_view
from firstseen.errors import SettingsError
from firstseen.methods.kinds import Units
from firstseen.methods.sketch.texts import text_chunks
from firstseen.runtime.arrays import Ints
from firstseen.runtime.resources import Resources
from firstseen.store.datasets.decisions import Cuts, Decisions, joined, rounded
from firstseen.store.datasets.finding import Finder
from firstseen.store.datasets.places import Place
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK

#: So many links of a chain, lines and namesakes are listed. All of them are counted.
LISTED = 100


def explain(
    root: Path, tag: str, label: str | None, file: str | None, row: int | None, resources: Resources
) -> Explanation:
    """Explain the first document with an id, or the one at a row of a file."""
    if (label is None) == (row is None) or (label is not None and file is not None):
        raise SettingsError("name the document either by id, or by file and row")
    with open_view(root, resources) as view:
        dataset = view.recorded.require(tag)
        finder, others, count = Finder(view.snapshot, dataset), list[int](), 1
        if row is None:
            (row, *others), count = finder.with_id(str(label), LISTED + 1)
        else:
            row = finder.at(file, row)
        document, decisions = finder.place(row), view.decisions(dataset)
        own = slice(*decisions.bounds(row, 1).tolist())
        matches = decisions.removals["match"][own]
        if not matches.size:
            evidence = Evidence()
        elif view.method.units.are_spans:
            cuts = decisions.cuts(row, 1)
            evidence = _about_cuts(view, document, cuts, decisions.removals["match"])
        else:
            similarity = rounded(decisions.removals["similarity"][own]).item()
            evidence = _about_match(view, document, matches.item(), similarity)
        return Explanation(
            **vars(evidence),
            document=document,
            outcome=_outcome(decisions, row),
            recorded_outcome=_outcome(Decisions(view.snapshot, dataset), row),
            has_output=bool(dataset.output),
            stale=dataset.stale,
            namesakes=tuple(map(finder.place, others)),
            namesake_count=count - 1,
        )


def explain_text(root: Path, text: str, group: str | None, resources: Resources) -> Sighting:
    """What a text matches, without ingesting it."""
    with open_view(root, resources) as view:
        (texts,) = text_chunks([text])
        groups = groups_for(view.settings, None if group is None else [group], 1)
        found, text = find(view.for_lookups(), texts, groups), texts[0].as_py()
        if not found.units.size:
            return Sighting(seen=False)
        if view.method.units.are_spans:
            starts, ends = found.sketch.spans[found.units].astype(np.int64).T
            cuts = Cuts(np.zeros_like(starts), starts, ends, np.arange(starts.size))
            cuts = joined(cuts) if view.method.units is Units.PASSAGES else cuts
            evidence = _about_cuts(view, text, cuts, found.matches)
        else:
            evidence = _about_match(view, text, found.matches.item(), found.similarities.item())
        return Sighting(**vars(evidence), seen=True)


def _outcome(decisions: Decisions, row: int) -> Outcome:
    if row in decisions.skipped:
        return "skipped"
    if decisions.dropped(row, 1)[0]:
        return "removed"
    first, end = decisions.bounds(row, 1)
    return "cut" if end > first else "kept"


def _about_match(view: View, document: Place | str, match: int, similarity: float) -> Evidence:
    chain, length = _chain(view, match)
    last = view.recorded.require(chain[-1].dataset)
    evidence = Evidence(
        match=chain[0], chain=chain, chain_length=length, ends_without_output=not last.output
    )
    if view.method.units is Units.KEYS:
        return evidence
    (text, other), unreadable = _texts(view, document, chain[0])
    evidence = replace(evidence, similarity=similarity, unreadable=unreadable)
    if text is None or other is None:
        return evidence
    exact = view.method.similarity(text, other, view.settings)
    return replace(evidence, exact_similarity=exact, diff=word_diff(other, text))


def _about_cuts(view: View, document: Place | str, cuts: Cuts, matches: Ints) -> Evidence:
    (text,), unreadable = _texts(view, document)
    data = None if text is None else text.encode()
    listed = zip(
        cuts.starts.tolist(),
        cuts.ends.tolist(),
        view.places(matches[cuts.removals[:LISTED]]),
        strict=False,
    )
    lines = tuple(in_context(data, start, end, match) for start, end, match in listed)
    return Evidence(
        lines=lines,
        removed_lines=cuts.rows.size,
        has_passages=view.method.units is Units.PASSAGES,
        unreadable=unreadable,
    )


def _chain(view: View, name: int) -> tuple[tuple[Place, ...], int]:
    """The first links and the last of the chain that starts at a unit, and its length."""
    datasets = {dataset.serial: dataset for dataset in view.recorded.datasets}
    links, length, serial = list[int](), 0, None
    while True:
        links[LISTED - 1 :], length = [name], length + 1
        if name >> UNIT_BITS != serial:
            serial = name >> UNIT_BITS
            decisions = view.decisions(datasets[serial])
            matches = decisions.removals["match"]
        unit = name & UNIT_MASK
        if not (match := matches[decisions.between(unit, unit + 1)]).size:
            return view.places(np.array(links)), length
        name = match.item()


def _texts(view: View, *documents: Place | str) -> tuple[list[str | None], tuple[str, ...]]:
    """The texts of documents that are named or given, and the causes of any that are None."""
    read = read_texts(view.snapshot, [each for each in documents if isinstance(each, Place)])
    causes = {}
    for place, text in read.items():
        if isinstance(text, Unreadable):
            root = view.recorded.require(place.dataset).source_root
            name = corpus.join(root, place.file or "") if root else f"dataset {place.dataset!r}"
            causes[name] = text.cause
    texts = [read[each] if isinstance(each, Place) else each for each in documents]
    unreadable = tuple(f"{url} {cause}" for url, cause in causes.items())
    return [text if isinstance(text, str) else None for text in texts], unreadable
