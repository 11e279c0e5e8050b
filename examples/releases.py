"""Made-up, overlapping releases of field notes: `python examples/releases.py FOLDER`."""

import json
import random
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
    lines = (json.dumps(row) + "\n" for row in rows[len(rows) // 2 :])
    (folder / "part-1.jsonl").write_text("".join(lines))


def make(root: Path) -> None:
    """Write four monthly releases, a corrected one, and a file of benchmark questions."""
    chance, seen = random.Random(0), list[str]()
    for month in ("2026-01", "2026-02", "2026-03", "2026-04"):
        rows = []
        for number in range(DOCUMENTS):
            is_copy = len(seen) > 10 and chance.random() < (0.1 if month == "2026-01" else 0.3)
            seen.append(recrawled(chance.choice(seen), chance) if is_copy else note(chance))
            rows.append({"id": f"{month}-{number}", "text": seen[-1], "quality": chance.random()})
        write(root / "crawl" / month, rows)
        if month == "2026-02":
            write(root / "crawl" / "2026-02-fixed", rows[:-20])
    (root / "benchmarks").mkdir(exist_ok=True)
    questions = (json.dumps({"text": text}) + "\n" for text in seen[-5:])
    (root / "benchmarks" / "questions.jsonl").write_text("".join(questions))


if __name__ == "__main__":
    make(Path(sys.argv[1]))
