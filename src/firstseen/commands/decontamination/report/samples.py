"""Choosing the matches that the page shows, and marking their words on both sides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.decontamination.findings import Findings, Names
from firstseen.corpus import Copy, Reading
from firstseen.methods.leaks.words import bounds_of, hashed
from firstseen.runtime.arrays import Words
from firstseen.runtime.tasks import advance

_MOST_FOUND = 10
#: Of each benchmark.
_WEAKEST = 5
_CONTEXT_BYTES = 160
_SHOWN_BYTES = 2000

#: A row of the matches' table, with the numbers `source`, `item` and `part` besides.
Match = dict[str, Any]


class Fragment(NamedTuple):
    """Some text, and whether it is matching words."""

    text: str
    is_marked: bool = False


class Sample(NamedTuple):
    """A match with both its texts. `documents` hold its item."""

    match: Match
    documents: int
    is_ignored: bool
    part: list[Fragment]
    document: list[Fragment]


class Samples(NamedTuple):
    """The items found most often, and then each benchmark's other items that were barely found."""

    most_found: list[Sample]
    weakest: list[Sample]


def samples_of(findings: Findings, copies: Mapping[int, Copy], reading: Reading) -> Samples:
    """Each chosen item is shown in the first document that has its lowest share."""
    table, documents = findings.table, findings.documents()
    lowest = np.full(len(documents), np.inf)
    for _, batch in findings.every_match():
        np.minimum.at(lowest, batch["item"].to_numpy(), batch["share"].to_numpy())
    found = np.flatnonzero(documents)
    by_count = found[np.argsort(-documents[found], kind="stable")]
    most_found, others = by_count[:_MOST_FOUND].tolist(), by_count[_MOST_FOUND:]
    others = others[np.argsort(lowest[others], kind="stable")]
    weakest = [
        item
        for number in range(len(table.benchmarks))
        for item in others[table.benchmarks_of(others) == number][:_WEAKEST].tolist()
    ]

    wanted = np.full(len(documents), np.nan)  # No share equals NaN.
    wanted[most_found + weakest] = lowest[most_found + weakest]
    names, matches = Names(table), list[Match]()
    for piece, batch in findings.every_match():
        items = batch["item"].to_numpy()
        rows = np.flatnonzero(wanted[items] == batch["share"].to_numpy())
        for row in np.sort(rows[np.unique(items[rows], return_index=True)[1]]):
            one = batch.slice(row, 1)
            named = names.of_matches(findings.sources[piece.source], piece.first_row, one)
            matches.append(one.to_pylist()[0] | named.to_pylist()[0] | {"source": piece.source})
            wanted[items[row]] = np.nan

    samples = {}
    for source, group in groupby(matches, lambda match: match["source"]):
        of_file = list(group)
        with copies[source].in_use():
            numbers = sorted({match["row"] for match in of_file})
            for row, batch in corpus.rows_at(copies[source].source, reading, numbers):
                text = batch.texts[0].as_py().encode()
                for match in (match for match in of_file if match["row"] == row):
                    samples[match["item"]] = _sample(findings, match, text)
                advance()
    return Samples([samples[item] for item in most_found], [samples[item] for item in weakest])


def _sample(findings: Findings, match: Match, document: bytes) -> Sample:
    table, start, end = findings.table, match["start"], match["end"]
    arrays, size = table.arrays(), table.rule.ngram
    part, stretch = table.part_texts()[match["part"]].as_py().encode(), document[start:end]
    of_part, of_stretch = _ngrams(part, size), _ngrams(stretch, size)
    first = arrays["first_ngrams"][arrays["part_patterns"][match["part"]]]
    counted = of_part[arrays["is_counted"][first : first + len(of_part)]]
    shared = np.intersect1d(counted, of_stretch)

    inside = _marked(stretch, np.isin(of_stretch, shared).nonzero()[0], size)
    before = "… " * (start > _CONTEXT_BYTES) + _decoded(document[:start][-_CONTEXT_BYTES:])
    after = _decoded(document[end:][:_CONTEXT_BYTES]) + " …" * (
        len(document) - end > _CONTEXT_BYTES
    )
    return Sample(
        match,
        documents=int(findings.documents()[match["item"]]),
        is_ignored=bool(findings.is_ignored()[match["item"]]),
        part=_marked(part, np.isin(of_part, shared).nonzero()[0], size),
        document=[
            Fragment(before),
            *inside,
            Fragment(after if len(stretch) <= _SHOWN_BYTES else ""),
        ],
    )


def _ngrams(text: bytes, size: int) -> Words:
    found = hashed(pa.array([text]), size, room=len(text))
    return found.ngrams[: max(found.words[0] - size + 1, 0)]


def _marked(text: bytes, ngrams: Iterable[int], size: int) -> list[Fragment]:
    """A text, with the n-grams marked that start at some ascending words. A long one is cut."""
    spans: list[list[int]] = []
    for first in ngrams:
        if spans and first <= spans[-1][1] + 1:
            spans[-1][1] = first + size - 1
        else:
            spans.append([first, first + size - 1])
    words = np.array(spans, np.int64).ravel()
    starts, ends = bounds_of(pa.array([text]), np.zeros_like(words), words)
    edges = np.column_stack([starts[::2], ends[1::2]]).ravel().tolist()
    # What is shown starts a little before the first match, unless all of it fits.
    first = max(edges[0] - _CONTEXT_BYTES, 0) if edges and len(text) > _SHOWN_BYTES else 0
    last = min(first + _SHOWN_BYTES, len(text))
    cuts = [first, *(min(edge, last) for edge in edges), last]
    fragments = [
        Fragment(_decoded(text[cuts[n] : cuts[n + 1]]), n % 2 == 1) for n in range(len(cuts) - 1)
    ]
    return [
        each
        for each in (Fragment("… " * (first > 0)), *fragments, Fragment(" …" * (last < len(text))))
        if each.text
    ]


def _decoded(text: bytes) -> str:
    """A cut may go through a character."""
    return text.decode(errors="ignore")
