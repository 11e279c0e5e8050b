"""Decontamination: what it finds in each disguise, what it leaves, and what it flags wrongly.

The items come from `--evals DIR`, which holds gsm8k, gsm8k-train, humaneval, math, mmlu, bbh and
mmlu-choices as NAME.jsonl.gz. Their fields are id, question, and answer or else choices.
"""

from __future__ import annotations

import gzip
import html
import json
import random
import re
import string
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import corpora
from benchmarks.harness import Bench, Row, log
from firstseen import decontaminate

Item = dict[str, Any]
_EVERY = ("gsm8k", "humaneval", "math", "mmlu", "mmlu-choices", "bbh")
_NO_SIGNS = str.maketrans("", "", string.punctuation)
#: Of the page that an item is planted in.
_PAGE_CHARS = 1000


class Disguise(NamedTuple):
    """How some of a benchmark's items are written. `columns` say which can be checked."""

    benchmark: str
    write: Callable[[Item], str]
    columns: str = ""
    is_short_only: bool = False


def _both(item: Item) -> str:
    return f"{item['question']}\n{item['answer']}"


def _lettered(item: Item) -> str:
    return str(item["question"]) + "".join(map("\n{}. {}".format, "ABCD", item["choices"]))


def _changed(item: Item) -> str:
    words, first = item["question"].split(), random.Random(item["id"]).randrange(25)
    return " ".join("zebra" if n % 25 == first else word for n, word in enumerate(words))


_DISGUISES = {
    "With `A.` to `D.`": Disguise("mmlu-choices", _lettered),
    "Short questions, the same": Disguise("mmlu-choices", _lettered, is_short_only=True),
    "Short `Q: ... A: ...` pairs": Disguise(
        "mmlu", "Q: {question}\nA: {answer}".format_map, is_short_only=True
    ),
    r"The question, with `\( \)` for `$`": Disguise(
        "math", lambda item: re.sub(r"\$(.*?)\$", r"\\( \1 \\)", item["question"]), "#question"
    ),
    "In a JSON string": Disguise("humaneval", lambda item: json.dumps({"code": _both(item)})),
    "In capitals, without signs": Disguise(
        "humaneval", lambda item: _both(item).upper().translate(_NO_SIGNS)
    ),
    "The question, one word in 25 changed": Disguise("gsm8k", _changed, "#question"),
    "The answer, without its notes": Disguise(
        "gsm8k", lambda item: re.sub("<<.*?>>", "", item["answer"]), "#answer"
    ),
    "Rewrapped, and escaped as HTML": Disguise(
        "gsm8k", lambda item: html.escape(textwrap.fill(_both(item), 40))
    ),
}


def run(bench: Bench) -> None:
    """Count finds and flags. Nothing is timed."""
    if bench.evals is None:
        log("decontamination is left out: it needs --evals DIR")
        return
    paths = {name: bench.evals / f"{name}.jsonl.gz" for name in _EVERY}
    files = {name: corpora.files_of(corpora.releases_of(bench, name)) for name in corpora.NAMES}
    planted(bench, paths, files["prose"])
    themselves(bench, paths)
    flagged(bench, paths, {"gsm8k-train": [bench.evals / "gsm8k-train.jsonl.gz"], **files})


def planted(bench: Bench, paths: dict[str, Path], prose: list[Path]) -> None:
    """Put each item in the middle of a page. It counts as found if that very item is named."""
    chance, pages, rows = random.Random(0), corpora.read(prose[:1])["text"].to_pylist(), []
    for label, (name, write, columns, is_short_only) in _DISGUISES.items():
        items = _items(paths[name])[: bench.size(None, 200)]
        items = [each for each in items if not is_short_only or len(each["question"].split()) < 13]
        texts = []
        for item in items:
            words = chance.choice(pages)[:_PAGE_CHARS].split(" ")
            words.insert(chance.randrange(len(words) + 1), write(item))
            texts.append(" ".join(words))
        report: Any = decontaminate({"text": texts}, {name: paths[name]})
        matches = report.matches.to_pylist()
        right = {m["item_id"] for m in matches if m["item_id"] == items[m["row"]]["id"]}
        report = decontaminate({"text": [""]}, {name: f"{paths[name]}{columns}"})
        clean = {each["item_id"] for each in report.items.to_pylist() if each["state"] == "clean"}
        checked = clean & {item["id"] for item in items}
        row = {"Benchmark": name, "Planted as": label, "Items": len(items), "Checked": len(checked)}
        found = len(right & checked)
        rows.append(row | {"Found": found, "Share": f"{found / len(checked):.1%}"})
    bench.report("planted", "Items planted in prose, and found with the right item named", rows)


def themselves(bench: Bench, paths: dict[str, Path]) -> None:
    """Check each benchmark against itself. Rows of fewer than four words do not count."""
    rows = []
    for name, path in paths.items():
        items, row = _items(path)[: bench.size(None, 200)], Row(Benchmark=name)
        questions = [{"question": item["question"]} for item in items]
        for label, table in {"Whole": items, "Questions": questions}.items():
            report: Any = decontaminate(table, {name: path})
            texts = (str([value for key, value in each.items() if key != "id"]) for each in table)
            is_long = [len(re.findall(r"[^\W_]+", text)) >= 4 for text in texts]
            row |= {
                f"{label}: rows": sum(is_long),
                f"{label}: left": int(report.keep[is_long].sum()),
            }
        (figures,) = report.benchmarks
        rows.append(row | {"Whole only": figures.whole_only, "Uncheckable": figures.uncheckable})
    bench.report("themselves", "Each benchmark as its own corpus", rows)


def flagged(bench: Bench, paths: dict[str, Path], files: dict[str, list[Path]]) -> None:
    """Check texts in which nothing was planted. Their reports are kept, to be read."""
    rows = []
    for name, inputs in files.items():
        place = bench.results_path(f"decontamination-{name}")
        page, matches = place.with_suffix(".html"), place.with_suffix(".jsonl")
        report = decontaminate(inputs, paths, report=page, matches=matches, overwrite=True)
        rows.append({"Corpus": name, "Documents": report.documents, "Flagged": report.removed})
    bench.report("flagged", f"Against all the benchmarks; the reports are in {place.parent}", rows)


def _items(path: Path) -> list[Item]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
