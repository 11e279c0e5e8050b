"""Chats with tool calls beside plain ones: the time per byte of reading them, and of `dedup`.

The words are the prose's. In a chat with tools, each question brings a call with its arguments in
JSON, and the call's result. Bytes are those of the chats as JSON Lines, for Parquet too.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import Bench
from firstseen import Settings, corpus, dedup
from firstseen.store.datasets.records import reading_under

_TEXT_MB = 40
_QUESTIONS = 2


def _chat(words: Iterator[str], number: int, has_tools: bool) -> list[dict[str, Any]]:
    def text(count: int) -> str:
        return " ".join(islice(words, count))

    turns: list[dict[str, Any]] = [{"role": "system", "content": text(30)}]
    for question in range(_QUESTIONS):
        turns.append({"role": "user", "content": text(30)})
        if has_tools:
            label = f"call_{number}_{question}"
            arguments = json.dumps({"query": text(6), "limit": number % 50, "exact": True})
            function = {"name": "search", "arguments": arguments}
            calls = [{"id": label, "type": "function", "function": function}]
            turns.append({"role": "assistant", "content": None, "tool_calls": calls})
            turns.append({"role": "tool", "tool_call_id": label, "content": text(40)})
        turns.append({"role": "assistant", "content": text(80 if has_tools else 126)})
    return turns


def _read(path: Path, _: Path) -> int:
    reading = reading_under(Settings.preset(), corpus.Reading(("messages",)))
    (source,) = corpus.discover([path]).sources
    pieces = corpus.plan(source, reading)
    return sum(len(batch.texts) for piece in pieces for batch in corpus.read(piece, reading))


def _dedup(path: Path, folder: Path) -> int:
    return dedup(path, output=folder / "clean", text_column="messages").kept


def run(bench: Bench) -> None:
    """Time both kinds of chat in both formats."""
    table = corpora.read(corpora.files_of(corpora.releases_of(bench, "prose")[:2]))
    share = bench.size(_TEXT_MB, 2) / corpora.megabytes(table["text"])
    words = " ".join(table["text"][: int(share * len(table))].drop_null().to_pylist()).split()
    sizes, contenders = {}, {}
    with bench.scratch() as inputs:
        for kind in "plain", "tools":
            source = iter(words)
            chats = [_chat(source, n, kind == "tools") for n in range(len(words) // 350)]
            lines = "".join(json.dumps({"messages": chat}) + "\n" for chat in chats)
            sizes[kind] = (inputs / f"{kind}.jsonl").write_text(lines)
            pq.write_table(pa.table({"messages": chats}), inputs / f"{kind}.parquet")
        cases = [(w, f) for w in ("read", "dedup") for f in ("jsonl", "parquet")]
        for work, suffix in cases:
            for kind in sizes:
                function = _read if work == "read" else _dedup
                contenders[f"{work} {suffix} {kind}"] = partial(
                    function, inputs / f"{kind}.{suffix}"
                )
        timings = bench.race(contenders, rounds=3)
    rows = []
    for work, suffix in cases:
        plain, tools = (timings[f"{work} {suffix} {k}"].cpu_seconds / sizes[k] * 1e9 for k in sizes)
        figures = {"Plain": plain, "With tools": tools, "Ratio": tools / plain}
        rows.append({"Work": work, "Format": suffix, **figures})
    bench.report("speed", f"CPU nanoseconds per byte, in {len(chats):,} chats of each kind", rows)
