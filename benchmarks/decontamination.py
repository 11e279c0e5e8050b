"""Decontamination: what it finds, what it flags wrongly, and its speed beside `dedup` and a set.

The items come from `--evals DIR`, which holds gsm8k, gsm8k-train, humaneval, mmlu and bbh as
NAME.jsonl.gz, with the fields id, question and answer.
"""

from __future__ import annotations

import gzip
import json
import random
import re
import resource
import string
import subprocess
import textwrap
import unicodedata
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import COMMAND, Bench, Row, log, require
from firstseen import decontaminate

Item = dict[str, str]
_EVERY = ("gsm8k", "humaneval", "mmlu", "bbh")
_TIMED = ("gsm8k", "humaneval", "mmlu")
_BOTH = ("question", "answer")
_WORD = re.compile(r"\w+")


def _plain(text: str, _: random.Random) -> str:
    return "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text.swapcase())


def _squeezed(text: str, _: random.Random) -> str:
    return "".join(c for c in text.swapcase() if unicodedata.category(c)[0] != "P")


def _stripped(text: str, _: random.Random) -> str:
    return text.swapcase().translate(str.maketrans("", "", string.punctuation))


def _spaced(text: str, _: random.Random) -> str:
    return re.sub(r"[^\w\s]", " ", text.swapcase())


def _changed(text: str, chance: random.Random) -> str:
    words = text.split()
    first = chance.randrange(25)
    return " ".join("zebra" if n % 25 == first else word for n, word in enumerate(words))


#: The columns that are planted, and what is done to their text.
_FORMS: dict[str, tuple[tuple[str, ...], Callable[[str, random.Random], str]]] = {
    "Whole": (_BOTH, lambda text, _: text),
    "The question alone": (("question",), lambda text, _: text),
    "The answer alone": (("answer",), lambda text, _: text),
    "Rewrapped": (_BOTH, lambda text, _: textwrap.fill(text, 40, break_long_words=False)),
    "Other case, spaces for punctuation": (_BOTH, _plain),
    "Other case, punctuation deleted, symbols left": (_BOTH, _squeezed),
    "Other case, spaces for all signs": (_BOTH, _spaced),
    "Other case, all ASCII signs deleted": (_BOTH, _stripped),
    "One word in 25 changed": (_BOTH, _changed),
    "The question alone, one word in 25 changed": (("question",), _changed),
}


def run(bench: Bench) -> None:
    """Measure accuracy, and then speed."""
    if bench.evals is None:
        log("decontamination is left out: it needs --evals DIR")
        return
    paths = {name: bench.evals / f"{name}.jsonl.gz" for name in (*_EVERY, "gsm8k-train")}
    files = {name: corpora.files_of(corpora.releases_of(bench, name)) for name in corpora.NAMES}
    planted(bench, paths, files["prose"])
    flagged(bench, paths, files)
    commands(bench, paths, files)
    scanning(bench, paths, files["prose"])
    repeats(bench, paths)


def planted(bench: Bench, paths: dict[str, Path], prose: list[Path]) -> None:
    """Put each item in the middle of a page, in each form, and look for all four benchmarks."""
    chance, pages, rows = random.Random(0), corpora.read(prose[:1])["text"].to_pylist(), []
    against = {name: paths[name] for name in _EVERY}
    for form, (columns, change) in _FORMS.items():
        row: Row = {"Planted as": form}
        for name in "gsm8k", "humaneval":
            items = _items(paths[name])[: bench.size(None, 50)]
            texts = []
            for item in items:
                words = chance.choice(pages).split(" ")
                text = change("\n".join(item[column] for column in columns), chance)
                words.insert(chance.randrange(len(words) + 1), text)
                texts.append(" ".join(words))
            matches = _side_file(bench, "matches", {"text": texts}, against)
            right = {m["row"] for m in matches if m["item_id"] == items[m["row"]]["id"]}
            # What can be checked of these columns is what a benchmark of them alone says.
            states = _side_file(
                bench, "items", {"text": [""]}, f"{paths[name]}#{','.join(columns)}"
            )
            checked = {n for n in range(len(items)) if states[n]["state"] != "unchecked"}
            row[f"{name}: checkable"] = len(checked)
            row[f"{name}: found"] = len(right & checked)
        rows.append(row)
    bench.report("planted", "Items planted in prose, and found with the right item named", rows)


def flagged(bench: Bench, paths: dict[str, Path], files: dict[str, list[Path]]) -> None:
    """Check texts in which nothing was planted. Their reports are kept, to be read."""
    against = {name: paths[name] for name in _EVERY}
    inputs: dict[str, Any] = {"gsm8k-train": paths["gsm8k-train"], **files}
    rows = []
    for name, given in inputs.items():
        place = bench.results_path(f"decontamination-{name}")
        with bench.scratch() as folder:  # Without an earlier run's record, nothing is skipped.
            report = decontaminate(
                given,
                against,
                text_column="text" if name in files else _BOTH,
                report=place.with_suffix(".html"),
                matches=place.with_suffix(".jsonl"),
                scratch=folder,
            )
        rows.append({"Corpus": name, "Documents": report.documents, "Flagged": report.removed})
    bench.report("flagged", f"Against all four benchmarks; the reports are in {place.parent}", rows)
    rows = [
        {"Benchmark": b.name, "Items": b.items, "Checked": b.checked} for b in report.benchmarks
    ]
    bench.report("checked", "What can be checked", rows)


def commands(bench: Bench, paths: dict[str, Path], files: dict[str, list[Path]]) -> None:
    """Time whole commands, each with an output."""
    against = [word for name in _TIMED for word in ("--against", paths[name])]
    rows = []
    for name, inputs in files.items():
        cpu_seconds: dict[str, list[float]] = {"dedup": [], "decontaminate": []}

        def command(
            folder: Path, *words: Any, inputs: Any = inputs, cpu: Any = cpu_seconds
        ) -> None:
            before = _children_seconds()
            subprocess.run([*COMMAND, *words, *inputs, "-q", "--output", folder], check=True)
            cpu[words[0]].append(_children_seconds() - before)

        dedup, ours = bench.race(
            {
                "dedup": lambda folder: command(folder, "dedup"),
                "decontaminate": lambda folder: command(folder, "decontaminate", *against),
            }
        ).values()
        dedup_cpu, our_cpu = (median(runs[1:]) for runs in cpu_seconds.values())
        row = {"Corpus": name, "`dedup`, s": dedup.seconds, "`decontaminate`, s": ours.seconds}
        rows.append(row | {"Ratio": ours.seconds / dedup.seconds, "CPU ratio": our_cpu / dedup_cpu})
    bench.report("commands", f"Whole commands, against {', '.join(_TIMED)}", rows)


def scanning(bench: Bench, paths: dict[str, Path], prose: list[Path]) -> None:
    """Time the scan of texts in memory on one thread. Loading the items is taken off."""
    against, table = {name: paths[name] for name in _TIMED}, corpora.read(prose)
    parts = (item[column] for name in _TIMED for item in _items(paths[name]) for column in _BOTH)
    known = {ngram for part in parts for ngram in _ngrams(part)}
    sample = table["text"][:: bench.size(8, 16)]
    texts = sample.to_pylist()
    loading, ours, python = bench.race(
        {
            "loading": lambda _: decontaminate(table[:1], against, workers=1),
            "ours": lambda _: decontaminate(table, against, workers=1),
            "set": lambda _: [len(known.intersection(_ngrams(text))) for text in texts],
        },
        rounds=3,
    ).values()
    speeds = {
        "A Python set of 8-grams": corpora.megabytes(sample) / python.cpu_seconds,
        "firstseen": corpora.megabytes(table["text"]) / (ours.cpu_seconds - loading.cpu_seconds),
    }
    slow = speeds["A Python set of 8-grams"]
    rows = [{"Scan": name, "MB/s": speed, "Ratio": speed / slow} for name, speed in speeds.items()]
    title = f"Prose on one thread, by CPU time. Loading takes firstseen {loading.cpu_seconds:.2f} s"
    bench.report("scanning", title, rows)


def repeats(bench: Bench, paths: dict[str, Path]) -> None:
    """Time one document that repeats an item, at several lengths."""
    question, rows = _items(paths["gsm8k"])[0]["question"], []
    for count in bench.size((25_000, 100_000, 400_000), (1000, 4000)):
        table = pa.table({"text": [f"{question}\n" * count]})
        (timing,) = bench.race(
            {"": lambda _, table=table: decontaminate(table, paths["gsm8k"]).removed}, rounds=3
        ).values()
        require(timing.result == 1, "the document is flagged")
        seconds = timing.cpu_seconds
        rows.append({"Repeats": count, "CPU seconds": seconds, "µs each": 1e6 * seconds / count})
    bench.report("repeats", "One document that repeats a question, loading included", rows)


def _items(path: Path) -> list[Item]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def _ngrams(text: str) -> zip[tuple[str, ...]]:
    words = _WORD.findall(text.lower())
    return zip(*(words[first:] for first in range(8)), strict=False)


def _side_file(bench: Bench, kind: str, corpus: Any, against: Any) -> list[Row]:
    with bench.scratch() as folder:
        place: Any = {kind: folder / "rows.parquet"}
        decontaminate(corpus, against, **place)
        return list(pq.read_table(place[kind]).to_pylist())


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
