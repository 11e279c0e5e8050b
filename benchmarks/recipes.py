"""One recipe over the prose and the code, each with its own steps, through a few changes.

The takedown list names documents by id. Tokens are those of GPT-2, which comes from Hugging Face.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow.parquet as pq
from tokenizers import Tokenizer

import firstseen
from benchmarks import corpora
from benchmarks.harness import Bench, Row, require, timed

_TOKENIZER = "openai-community/gpt2"
_STEPS = """
[[steps]]
filter = { block = { id = "takedown.txt" } }
[[steps]]
decontaminate = { quiz = "quiz.jsonl" }
[[steps]]
name = "near-prose"
method = "fuzzy"
datasets = "prose-*"
[[steps]]
method = "passage"
datasets = "prose-*"
[[steps]]
name = "near-code"
method = "fuzzy"
preset = "code"
datasets = "code-*"
"""


def run(bench: Bench) -> None:
    """Time a first run and each later one, and hold the tokens to a full count."""
    datasets = {
        f"{name}-{number}": files
        for name in corpora.NAMES
        for number, files in enumerate(corpora.releases_of(bench, name))
    }
    rows: list[Row] = []
    with bench.scratch() as folder:

        def measure(change: str, listed: Mapping[str, Sequence[Path]], top: str = "") -> None:
            tables = (
                f'[[datasets]]\ntag = "{tag}"\ninputs = {json.dumps(list(map(str, files)))}\n'
                for tag, files in listed.items()
            )
            recipe = folder / "recipe.toml"
            recipe.write_text(f'output = "out"\n{top}\n{"".join(tables)}{_STEPS}')
            cpu = time.process_time()
            seconds, report = timed(firstseen.run, recipe)
            times = {"Seconds": seconds, "CPU seconds": time.process_time() - cpu}
            rows.append({"Run": change, **times, "Output files written": report.files_written})

        (folder / "takedown.txt").write_text("none\n")
        (folder / "quiz.jsonl").write_text(json.dumps({"text": " ".join("abcdefghijklm" * 3)}))
        measure("First, without the last release", dict(list(datasets.items())[:-1]))
        measure("Adding that release", datasets)
        measure("Nothing to do", datasets)
        kept = corpora.read(sorted(folder.glob("out/prose-0/*.parquet")))
        (folder / "takedown.txt").write_text(f"none\n{kept['id'][0]}\n")
        measure("Taking down a document of the first release", datasets)
        measure("Counting tokens", datasets, f'tokenizer = "{_TOKENIZER}"')

        raw = [file for files in datasets.values() for file in files]
        # A file that is linked between steps takes its room once.
        work = {s.st_ino: s.st_size for s in map(Path.stat, (folder / "work").rglob("*"))}
        card = json.loads((folder / "work/card.json").read_text())
        counts = [_tokens(folder / "out" / tag) for tag in datasets]
    estimates = [each["steps"][-1]["tokens"] for each in card["datasets"]]
    error = card["totals"]["tokens"] / sum(counts) - 1
    require(abs(error) < 0.02, "the total of tokens is within 2%")
    bench.report("runs", "A recipe over the prose and the code", rows)
    figures = {
        "Work folder / raw data": sum(work.values()) / sum(file.stat().st_size for file in raw),
        "Time for tokens, %": 100 * rows[-1]["Seconds"] / (rows[0]["Seconds"] + rows[1]["Seconds"]),
        "Error of their total, %": 100 * error,
        "Worst dataset, %": max(
            100 * abs(a / b - 1) for a, b in zip(estimates, counts, strict=True)
        ),
    }
    bench.report("figures", "Its work folder and its tokens", [figures])


def _tokens(folder: Path) -> int:
    tokenizer = Tokenizer.from_pretrained(_TOKENIZER).compile()
    texts = (pq.read_table(file)["text"].to_pylist() for file in folder.glob("*.parquet"))
    return sum(
        sum(map(len, tokenizer.encode_batch(some, add_special_tokens=False))) for some in texts
    )
