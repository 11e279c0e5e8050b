"""Why one document was removed or kept, and what a given text would match."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from firstseen import corpus
from firstseen.commands.insight.diffs import word_diff
from firstseen.commands.insight.lookup import groups_for
from firstseen.commands.insight.results import Evidence, Explanation, Outcome, Part, Sighting
from firstseen.commands.insight.sources import Unreadable, in_context, read_texts
from firstseen.commands.insight.view import View, open_view
from firstseen.errors import SettingsError
from firstseen.methods.kinds import Units
from firstseen.methods.sketch.texts import text_chunks
from firstseen.pipeline.indexing.indexed import batch_of_texts, indexed
from firstseen.runtime.arrayfile import Mapped
from firstseen.runtime.arrays import Array, Ints
from firstseen.runtime.resources import Resources
from firstseen.store.datasets.decisions import Cuts, Decisions, joined, rounded
from firstseen.store.datasets.naming import Finder
from firstseen.store.datasets.places import Place
from firstseen.store.manifest import UNIT_BITS, UNIT_MASK
from firstseen.store.rule import verifying
from firstseen.store.rule.weighing import lookup_removals

#: So many links of a chain, lines and namesakes are listed. All of them are counted.
LISTED = 100
_PARTS: dict[int, Part] = {
    verifying.FIELD: "field",
    verifying.OWN_TEXT: "own text",
    verifying.QUESTION: "closing question",
    verifying.SIGNS: "signs",
    verifying.UNKNOWN: "unknown",
}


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
        own = decisions.in_effect(row, 1)
        matches = decisions.removals["match"][own]
        if not matches.size:
            evidence = _about_similar(view, document, decisions.removals, row)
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
        sketch, text = indexed(batch_of_texts(texts, groups), view.settings), texts[0].as_py()
        found = lookup_removals(view.for_lookups(), sketch)
        if not found["unit"].size:
            return Sighting(**vars(_about_similar(view, text, found, 0)), seen=False)
        if view.method.units.are_spans:
            starts, ends = sketch.spans[found["unit"]].astype(np.int64).T
            cuts = Cuts(np.zeros_like(starts), starts, ends, np.arange(starts.size))
            cuts = joined(cuts) if view.method.units is Units.PASSAGES else cuts
            evidence = _about_cuts(view, text, cuts, found["match"])
        else:
            similarity = rounded(found["similarity"]).item()
            evidence = _about_match(view, text, found["match"].item(), similarity)
        return Sighting(**vars(evidence), seen=True)


def _outcome(decisions: Decisions, row: int) -> Outcome:
    if row in decisions.skipped:
        return "skipped"
    if decisions.dropped(row, 1)[0]:
        return "removed"
    return "cut" if decisions.cuts(row, 1).rows.size else "kept"


def _about_match(view: View, document: Place | str, match: int, similarity: float) -> Evidence:
    chain, length = _chain(view, match)
    last = view.recorded.require(chain[-1].dataset)
    evidence = Evidence(
        match=chain[0], chain=chain, chain_length=length, ends_without_output=not last.output
    )
    if view.method.units is Units.KEYS:
        return evidence
    return _compared(view, document, chain[0], replace(evidence, similarity=similarity))


def _about_similar(
    view: View, document: Place | str, removals: Mapped | dict[str, Array], unit: int
) -> Evidence:
    """What kept a unit without a match apart from a similar one, if there is one."""
    if "spared" not in removals:
        return Evidence()
    at = slice(*removals["spared"].searchsorted([unit, unit + 1]).tolist())
    if at.start == at.stop:
        return Evidence()
    (similar,) = view.places(removals["spared_from"][at])
    part = _PARTS[removals["spared_by"][at].item()]
    return _compared(view, document, similar, Evidence(similar=similar, differing_part=part))


def _compared(view: View, document: Place | str, earlier: Place, evidence: Evidence) -> Evidence:
    """The evidence with the diff of two documents, if both can be read."""
    (text, other), unreadable = _texts(view, document, earlier)
    evidence = replace(evidence, unreadable=unreadable)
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
