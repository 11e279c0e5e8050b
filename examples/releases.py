"""Made-up, overlapping releases of field notes: `python examples/releases.py FOLDER`."""

import json
import random
import shutil
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

DOCUMENTS = 200
FOOTER = "Sign up for the weekly bulletin to get every sighting by post."
WORDS = {
    "count": "Two, Three, Four, Five, Six, Nine, Twelve, Twenty, Forty, Several",
    "bird": "red kites, herons, curlews, swifts, dippers, lapwings, ravens, avocets, wrens, terns",
    "verb": "circled, fed, roosted, called, gathered, sheltered, waded, quarrelled, preened",
    "where": "over, beside, behind, near, below, beyond",
    "place": "old mill, salt marsh, north quarry, reed beds, harbour wall, weir, orchard, ford",
    "when": "at dawn, before noon, after the rain, at low tide, until dusk, in thick fog, all day",
}
SENTENCE = "{count} {bird} {verb} {where} the {place} {when}."
NOTICE = " ".join(
    f"Rule {number} of the society is that visitors keep to the path near the {place}."
    for number, place in enumerate(WORDS["place"].split(", "), 1)
)
RECIPE = """\
output = "corpus"

[[datasets]]            # of two copies, the earlier dataset's stays
tag = "wiki"
inputs = "wiki"

[[datasets]]
tag = "2026-01"
inputs = "crawl/2026-01"

[[steps]]
filter = { block_urls = { url = "takedown.txt" } }

[[steps]]
decontaminate = { quiz = "evals/quiz.jsonl#question" }

[[steps]]
method = "fuzzy"        # remove near copies

[[steps]]
method = "passage"      # cut repeated passages
datasets = "wiki"
"""


def note(chance: random.Random) -> str:
    """A text of a few lines that is like no other."""
    lines = [
        SENTENCE.format_map(
            {slot: chance.choice(words.split(", ")) for slot, words in WORDS.items()}
        )
        for _ in range(chance.randint(8, 12))
    ]
    return "\n".join([*lines, FOOTER] if chance.random() < 0.3 else lines)


def recrawled(text: str, chance: random.Random) -> str:
    """A text as a later crawl might find it."""
    return chance.choice(
        [
            text,
            text.replace(".", "!").replace("\n", "  \n"),
            text.replace(" the ", " the flooded ", 1),
            f"Updated.\n{text}",
        ]
    )


def write(folder: Path, rows: list[dict[str, Any]]) -> None:
    """Half of the rows as Parquet, and half as JSONL."""
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows[: len(rows) // 2]), folder / "part-0.parquet")
    write_lines(folder / "part-1.jsonl", rows[len(rows) // 2 :])


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    """Rows as JSONL."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def make(root: Path) -> None:
    """Write four monthly releases, a corrected one, other sources and a recipe."""
    chance, seen = random.Random(0), list[str]()
    for month in ("2026-01", "2026-02", "2026-03", "2026-04"):
        rows = []
        for number in range(DOCUMENTS):
            is_copy = len(seen) > 10 and chance.random() < (0.1 if month == "2026-01" else 0.3)
            seen.append(recrawled(chance.choice(seen), chance) if is_copy else note(chance))
            url = f"https://notes.example/{month}/{number}"
            row = {"id": f"{month}-{number}", "url": url, "text": seen[-1]}
            rows.append(row | {"quality": chance.random()})
        write(root / "crawl" / month, rows)
        if month == "2026-02":
            write(root / "crawl" / "2026-02-fixed", rows[:-20])
    write_lines(root / "benchmarks/questions.jsonl", [{"text": text} for text in seen[-5:]])
    make_other_sources(root, chance, seen)
    shutil.copytree(root / "crawl/2026-01", root / "in")
    (root / "corpus.toml").write_text(RECIPE)
    (root / "takedown.txt").write_text("# A URL on each line.\n")


def make_other_sources(root: Path, chance: random.Random, crawled: list[str]) -> None:
    """Write a small input for each of the tasks in the docs."""
    texts = chance.sample(crawled, 20) + [note(chance) for _ in range(30)]
    # Long articles end in the same notice, which no near-copy search would find.
    articles = [f"{note(chance)}\n{note(chance)}\n{NOTICE}" for _ in range(10)]
    wiki = enumerate(texts + articles)
    write(root / "wiki", [{"id": f"w{n}", "url": f"wiki.example/{n}", "text": t} for n, t in wiki])
    quiz = [" ".join(text.splitlines()[1:4]) for text in crawled[:400:100]]
    write_lines(root / "evals/quiz.jsonl", [{"question": text} for text in quiz])

    def chat(question: str) -> dict[str, Any]:
        turns = {"system": NOTICE, "user": question, "assistant": note(chance)}
        return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}

    write_lines(root / "chats.jsonl", [chat(text) for text in crawled[:50]])
    for name, texts in {"train": crawled[:80], "test": crawled[75:95]}.items():
        write_lines(root / f"{name}.jsonl", [{"text": text} for text in texts])
    pages = [
        {"url": f"https://example.org/{n % 40}", "lang": ("en", "cy")[n % 2], "text": text}
        for n, text in enumerate(crawled[:60])
    ]
    write_lines(root / "pages.jsonl", pages)
    programs = [f"def f(a, b):\n    return a{sign}b\n" for sign in ("+", " + ", "-", " * ")]
    write_lines(root / "code.jsonl", [{"content": text} for text in programs])


if __name__ == "__main__":
    make(Path(sys.argv[1]))
