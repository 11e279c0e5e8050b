"""The report: one HTML page that needs no other file, with some matches marked on both sides."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firstseen import corpus
from firstseen.commands.decontamination.findings import Found, Names
from firstseen.commands.decontamination.results import DecontaminationReport
from firstseen.commands.insight.report import rendering
from firstseen.corpus import Copy, Listing
from firstseen.corpus.sources import FileRecord
from firstseen.methods.leaks import rule
from firstseen.methods.leaks.stream import NEXT_STRING, alphabet, bounds_of, stream_of
from firstseen.pipeline.run import Run
from firstseen.runtime.tasks import advance

_MOST_FOUND = 10
#: Of each benchmark.
_WEAKEST = 5
_CONTEXT_BYTES = 160
_SHOWN_BYTES = 2000

#: A row of the matches' table, with the numbers `source`, `item` and `field` besides.
Match = dict[str, Any]


class Fragment(NamedTuple):
    """Some text, and whether it is matching letters."""

    text: str
    is_marked: bool = False


class Sample(NamedTuple):
    """A match with both its texts. `documents` hold its item."""

    match: Match
    documents: int
    item: list[Fragment]
    document: list[Fragment]


def render(
    run: Run,
    found: Found,
    result: DecontaminationReport,
    listings: Sequence[Listing],
    benchmark_files: Sequence[FileRecord],
) -> str:
    """The page, given each benchmark's listing and the records of all their files."""
    release, files = found.scanned.release, iter(benchmark_files)
    copies = [run.copies.of(source) for source in release.listing.sources]
    most_found, weakest = run.one("samples", _samples, found, copies)
    return rendering.render(
        "firstseen.commands.decontamination",
        "decontamination.html",
        name=release.listing.root.rpartition("/")[2] or "table",
        result=result,
        rule=result.settings,
        limits=rule,
        meaning=found.loaded.meaning,
        most_found=most_found,
        weakest=weakest,
        text_columns=release.reading.text_columns,
        corpus_files=release.files if release.listing.root else [],
        benchmark_files=[list(islice(files, len(each.sources))) for each in listings],
    )


def _samples(found: Found, copies: Sequence[Copy]) -> tuple[list[Sample], list[Sample]]:
    """The items found most often, and then each benchmark's other items that were barely found.

    Each is shown in the first document that has its lowest share.
    """
    loaded, documents = found.loaded, found.documents()
    lowest = np.full(len(documents), np.inf)
    for _, batch in found.every_match():
        np.minimum.at(lowest, batch["item"].to_numpy(), batch["share"].to_numpy())
    by_count = np.argsort(-documents, kind="stable")[: np.count_nonzero(documents)]
    most_found, others = by_count[:_MOST_FOUND].tolist(), by_count[_MOST_FOUND:]
    others = others[np.argsort(lowest[others], kind="stable")]
    weakest = [
        item
        for number in range(len(loaded.benchmarks))
        for item in others[loaded.benchmarks_of(others) == number][:_WEAKEST].tolist()
    ]

    wanted = np.full(len(documents), np.nan)  # No share equals NaN.
    wanted[most_found + weakest] = lowest[most_found + weakest]
    names, matches = Names(found), list[Match]()
    for source, batch in found.every_match():
        items = batch["item"].to_numpy()
        rows = np.flatnonzero(wanted[items] == batch["share"].to_numpy())
        chosen = batch.take(np.sort(rows[np.unique(items[rows], return_index=True)[1]]))
        pairs = zip(chosen.to_pylist(), names.of_matches(source, chosen).to_pylist(), strict=True)
        matches += [numbers | named | {"source": source} for numbers, named in pairs]
        wanted[items[rows]] = np.nan

    samples, reading = {}, found.scanned.release.reading
    for source, group in groupby(matches, lambda match: match["source"]):
        of_file = list(group)
        with copies[source].in_use():
            numbers = sorted({match["row"] for match in of_file})
            for row, batch in corpus.rows_at(copies[source].source, reading, numbers):
                text = batch.texts.cast(pa.large_binary())[0].as_py()
                for match in (match for match in of_file if match["row"] == row):
                    samples[match["item"]] = _sample(found, match, text)
                advance()
    return [samples[item] for item in most_found], [samples[item] for item in weakest]


def _sample(found: Found, match: Match, document: bytes) -> Sample:
    loaded, start, end = found.loaded, match["start"], match["end"]
    first, after = match["field"], match["field"] + 1
    if match["is_joined"]:
        first, after = loaded.table()["first_fields"][match["item"] :][:2]
    fields, stretch = loaded.texts()[first:after].to_pylist(), document[start:end]
    in_item, in_stretch = [], np.zeros(len(letters := stream_of(stretch)), np.bool_)
    for field in map(stream_of, fields):
        size = min(len(field), loaded.rule.seed_bytes)
        in_item.append(_shared(field, letters, size))
        in_stretch |= _shared(letters, field, size)
    before = "… " * (start > _CONTEXT_BYTES) + _decoded(document[:start][-_CONTEXT_BYTES:])
    rest = _decoded(document[end:][:_CONTEXT_BYTES]) + " …" * (len(document) - end > _CONTEXT_BYTES)
    return Sample(
        match,
        int(found.documents()[match["item"]]),
        _marked(bytes([NEXT_STRING]).join(fields), np.concatenate(in_item)),
        [
            Fragment(before),
            *_marked(stretch, in_stretch),
            Fragment(rest if len(stretch) <= _SHOWN_BYTES else ""),
        ],
    )


def _shared(letters: bytes, other: bytes, size: int) -> Any:
    """Whether each letter is among `size` in a row that the other stream has too."""
    known = {other[start : start + size] for start in range(len(other) - size + 1)}
    is_shared = np.zeros(len(letters), np.bool_)
    for start in range(len(letters) - size + 1):
        if letters[start : start + size] in known:
            is_shared[start : start + size] = True
    return is_shared


def _marked(text: bytes, is_shared: Any) -> list[Fragment]:
    """A text, with some letters of its stream marked. A long one is cut."""
    spans = np.flatnonzero(np.diff(is_shared, prepend=False, append=False)).reshape(-1, 2)
    rows = np.zeros(len(spans), np.int64)
    edges = bounds_of(pa.array([text]), rows, spans, alphabet()).ravel().tolist()
    # What is shown starts a little before the first match, unless all of it fits.
    first = max(edges[0] - _CONTEXT_BYTES, 0) if edges and len(text) > _SHOWN_BYTES else 0
    last = min(first + _SHOWN_BYTES, len(text))
    cuts = pairwise([first, *(min(edge, last) for edge in edges), last])
    shown = [Fragment(_decoded(text[a:b]), n % 2 == 1) for n, (a, b) in enumerate(cuts)]
    fragments = Fragment("… " * (first > 0)), *shown, Fragment(" …" * (last < len(text)))
    return [each for each in fragments if each.text]


def _decoded(text: bytes) -> str:
    """A cut may go through a character."""
    return text.replace(bytes([NEXT_STRING]), b"\n").decode(errors="ignore")
