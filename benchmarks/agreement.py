"""Checks on whole corpora that results equal an independent implementation's. Nothing is timed.

The transforms are held to dupekit on prose. The exact and paragraph methods, ingesting code release
by release, are held to a Python set of the texts or lines seen so far.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from types import ModuleType
from typing import Any

import dupekit

from benchmarks import corpora
from benchmarks.harness import Bench, Row, require
from firstseen import Settings, transforms

#: An id and a text.
Document = tuple[str, str]


def run(bench: Bench) -> None:
    """Stop at the first difference, or else say what was compared."""
    rows = [*_transforms(bench), *_methods(bench)]
    bench.report("agreement", "Results that are equal, row for row", rows)


def _steps(library: ModuleType) -> dict[str, Any]:
    step, algorithms = library.Transformation, ("Xxh3_128", "Xxh3_64", "Blake2b", "Blake3")
    return {
        "`CleanText`": step.CleanText("text", "clean"),
        "`SplitParagraphs`": step.SplitParagraphs("text", "id"),
        **{
            f"`Hash`, {name}": step.Hash("text", "hash", getattr(library.HashAlgorithm, name))
            for name in algorithms
        },
    }


def _transforms(bench: Bench) -> Iterator[Row]:
    table = corpora.read(corpora.files_of(corpora.releases_of(bench, "prose")))
    their_steps = _steps(dupekit)
    for name, step in _steps(transforms).items():
        rows = 0
        for batch in table.to_batches(1000):
            ours = transforms.transform(batch, [step])
            theirs = dupekit.transform(batch, [their_steps[name]])
            require(ours.schema.names == theirs.schema.names, f"{name} has dupekit's columns")
            require(ours.columns == theirs.columns, f"{name} gives dupekit's types and values")
            rows += len(ours)
        yield {"Work": name, "Beside": "dupekit, on prose", "Rows in": len(table), "Rows out": rows}


def _methods(bench: Bench) -> Iterator[Row]:
    releases = corpora.releases_of(bench, "code")
    for method, oracle in (("exact", _first_texts), ("paragraph", _first_lines)):
        with bench.scratch() as folder:
            status = corpora.ingest_all(releases, Settings.preset(method=method), folder).status()
            expected = oracle(_documents(corpora.files_of(releases)))
            for ours, theirs in zip_longest(_documents(corpora.outputs_in(folder)), expected):
                require(ours == theirs, f"{method} agrees with a set on {(ours or theirs)[0]}")
        yield {
            "Work": f"`--method {method}`",
            "Beside": "a set, on code",
            "Rows in": status.documents,
            "Rows out": status.kept,
        }


def _documents(files: Iterable[Path]) -> Iterator[Document]:
    for file in files:
        yield from zip(*corpora.read([file]).to_pydict().values(), strict=True)


def _first_texts(documents: Iterable[Document]) -> Iterator[Document]:
    seen = set()
    for label, text in documents:
        if not text or text not in seen:
            seen.add(text)
            yield label, text


def _first_lines(documents: Iterable[Document]) -> Iterator[Document]:
    seen = set()
    for label, text in documents:
        lines, left = text.split("\n"), []
        for number, line in enumerate(lines, 1):
            if line not in seen:
                left.append(line if number == len(lines) else line + "\n")
                if line.strip():
                    seen.add(line)
        if (rest := "".join(left)).strip() or rest == text:
            yield label, rest
