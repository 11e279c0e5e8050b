"""What leaks across a split, beside a split at random: of the code, and of a fine-tuning mix.

The mix is every file in the folder of --evals, as a prompt and an answer. A row *leaks* if
`find_duplicates` matches it on the other side. Exact similarity is that of all its columns' text.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from benchmarks import corpora
from benchmarks.harness import Bench, Row
from benchmarks.jaccard import best_earlier
from firstseen import Settings, find_duplicates, split
from firstseen.methods.sketch.stages import shingle_hashes

SHARE, CLOSE = 0.1, 0.85


def run(bench: Bench) -> None:
    """Count, for each set and its columns."""
    code = corpora.read(corpora.files_of(corpora.releases_of(bench, "code")), ["text"])
    cases = [("code", code, ["text"])]
    if bench.evals:
        mix = pa.concat_tables(map(_prompts_and_answers, sorted(bench.evals.glob("*.jsonl.gz"))))
        cases += [("mix", mix, ["prompt"]), ("mix", mix, ["prompt", "answer"])]
    rows = []
    for name, table, columns in cases:
        is_test = np.random.default_rng(0).random(len(table)) < SHARE
        ways = {
            "`split`": split(table, columns, test_size=SHARE),
            "At random": (table.filter(~is_test), table.filter(is_test)),
        }
        for way, (train, test) in ways.items():
            about = {"Data": name, "Columns": ", ".join(columns), "Split": way}
            rows.append(about | _leaks(train, test, columns))
    bench.report("splits", f"Asking for a test share of {SHARE}", rows)


def _prompts_and_answers(path: Path) -> pa.Table:
    table = pyarrow.json.read_json(str(path))
    prompts = [table[n] for n in ("question", "instruction", "input") if n in table.column_names]
    answers = [table[n] for n in ("answer", "output") if n in table.column_names]
    answer = answers[0].cast(pa.string()) if answers else pa.nulls(len(table), pa.string())
    return pa.table({"prompt": _joined(prompts), "answer": answer})


def _joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    texts = [column.cast(pa.string()) for column in columns]
    return pc.binary_join_element_wise(*texts, "\n", null_handling="replace")


def _leaks(train: pa.Table, test: pa.Table, columns: list[str]) -> Row:
    both = pa.concat_tables([train, test])
    offsets, hashes = shingle_hashes(_joined([both[name] for name in columns]), Settings())
    best = best_earlier(offsets, hashes, np.arange(len(both)) < len(train), CLOSE)[len(train) :]

    def leaking(side: pa.Table, other: pa.Table) -> int:
        return len(find_duplicates(side, columns, against=other, within=False).removals)

    return {
        "Rows": len(both),
        "Test rows": len(test),
        "Test rows that leak": leaking(test, train),
        "Training rows that leak": leaking(train, test),
        f"Test rows with a training row at {CLOSE}": int((best >= CLOSE).sum()),
    }
