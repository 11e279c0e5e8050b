"""Small corpora, ways to read results, and the command line as users run it."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

COMMAND = [sys.executable, "-m", "firstseen"]
VOCABULARY = [f"w{number}" for number in range(2000)]


def seeds(by_default, in_all):
    """Seeds for a test, of which only the first few run outside `make test-all`."""
    import pytest  # smoke.py uses this module where pytest is not installed.

    others = range(by_default, in_all)
    return [*range(by_default), *(pytest.param(n, marks=pytest.mark.thorough) for n in others)]


def page(seed, lines=6, words=12):
    """A text that is like no other seed's."""
    chance = random.Random(seed)
    return "\n".join(" ".join(chance.choices(VOCABULARY, k=words)) for _ in range(lines))


def edited(text, seed, words=1):
    """A near copy, with some words changed."""
    chance, parts = random.Random(seed), text.split(" ")
    for _ in range(words):
        parts[chance.randrange(len(parts))] = chance.choice(VOCABULARY)
    return " ".join(parts)


def overlapping(seed, count, pages=30):
    """Texts from a pool that all seeds share: copies, near copies, far ones, and no text."""
    chance = random.Random(seed)
    return [
        edited(page(chance.randrange(pages)), chance.randrange(4), chance.choice([0, 0, 1, 2, 4]))
        if chance.random() < 0.95
        else chance.choice([None, "", "?!"])
        for _ in range(count)
    ]


def drifting(seed, count, pages=3, words=80, step=4):
    """Windows that slide over a few long pages, so that near copies form chains."""
    chance = random.Random(seed)
    streams = [page(f"stream {n}", lines=1, words=words + 8 * step).split() for n in range(pages)]
    starts = [step * chance.randrange(8) for _ in range(count)]
    return [" ".join(chance.choice(streams)[start : start + words]) for start in starts]


def write(path, rows, **parquet_options):
    """Write Parquet or JSONL, by the path's suffix. Rows are dicts, or texts that get ids."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [
        row if isinstance(row, dict) else {"id": f"{path.stem}-{number}", "text": row}
        for number, row in enumerate(rows)
    ]
    if path.suffix == ".parquet":
        empty = pa.schema({"id": pa.string(), "text": pa.string()}).empty_table()
        table = pa.Table.from_pylist(rows) if rows else empty
        if table["text"].null_count == len(table):
            table = table.set_column(1, "text", table["text"].cast(pa.string()))
        pq.write_table(table, path, **parquet_options)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rows_in(path):
    """The records of a file, or of every corpus file below a folder in order."""
    path = Path(path)
    if path.is_dir():
        files = [p for p in path.rglob("*") if p.suffix in (".parquet", ".jsonl") and p.is_file()]
        return [row for file in sorted(files, key=str) for row in rows_in(file)]
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read().to_pylist()
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def texts_in(path):
    return [row.get("text") for row in rows_in(path)]


def tree(folder, without=()):
    """The bytes of every file below a folder, except under the top-level names in `without`."""
    files = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {str(p): (folder / p).read_bytes() for p in files if p.parts[0] not in without}


def cli(*arguments, status=0, **options):
    """Run the command line in a new process, and check its exit status."""
    command = [*COMMAND, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
