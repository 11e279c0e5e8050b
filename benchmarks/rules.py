"""What the rule `kept` costs beside `seen`, in whole ingests with outputs.

- Short texts are twelve made-up words, and each of half the rows repeats an earlier one. They are
  one release, ingested under `--memory 256MiB`.
- A chain is windows of 60 words, each 2 words on from the last: every decision rests on another.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora, stream
from benchmarks.corpora import Releases
from benchmarks.harness import Bench, Row, require
from firstseen import Settings

_WORD_BYTES, _WINDOW_WORDS, _STEP_WORDS = 8, 60, 2


def run(bench: Bench) -> None:
    """Compare the rules, and then two lengths of chain."""
    rows = [
        _beside_seen(bench, name, corpora.releases_of(bench, name), 11) for name in corpora.NAMES
    ]
    count = bench.size(10_000_000, 20_000)
    with bench.scratch() as folder:
        releases = _half_copies(folder, count)
        rows.append(_beside_seen(bench, f"{count:,} short texts", releases, 3, "256MiB"))
    bench.report("rules", "Ingests under each rule", rows)

    with bench.scratch() as folder:
        chains = {
            n: _chain(folder / f"{n}.parquet", n) for n in bench.size((10**5, 10**6), (1000, 10**4))
        }
        times = bench.race(
            {str(n): partial(_ingest, chain, "kept", None) for n, chain in chains.items()}, 3
        )
    least = min(timing.seconds for timing in times.values())
    rows = [
        {
            "Windows": int(n),
            "Kept": timing.result,
            "Seconds": timing.seconds,
            "Ratio": timing.seconds / least,
        }
        for n, timing in times.items()
    ]
    bench.report("chain", "Ingesting one chain of near copies", rows)


def _beside_seen(
    bench: Bench, name: str, releases: Releases, rounds: int, memory: str | None = None
) -> Row:
    contenders = {rule: partial(_ingest, releases, rule, memory) for rule in ("seen", "kept")}
    seen, kept = bench.race(contenders, rounds).values()
    require(kept.result >= seen.result, "`kept` removes no more than `seen`")
    return {
        "Corpus": name,
        "Seconds, `seen`": seen.seconds,
        "Seconds, `kept`": kept.seconds,
        "Ratio": kept.seconds / seen.seconds,
    }


def _ingest(releases: Releases, rule: str, memory: str | None, folder: Path) -> int:
    return corpora.ingest_all(releases, Settings(rule=rule), folder, memory=memory).status().kept


def _half_copies(folder: Path, count: int, files: int = 20) -> Releases:
    paths, each = [folder / f"{number:02}.parquet" for number in range(files)], count // files // 2
    # Every fifth text of the stream is a repeat already.
    size = -(-count // 2 * stream.PERIOD // (stream.PERIOD - 1))
    new = stream.texts(0, size).filter(pa.array(stream.is_new(0, size)))
    chance = np.random.default_rng(0)
    for number, path in enumerate(paths):
        firsts = np.arange(number * each, (number + 1) * each)
        rows = np.column_stack([firsts, chance.integers(firsts + 1)]).ravel()
        pq.write_table(pa.table({"text": new.take(rows)}), path, 100_000)
    return [paths]


def _chain(path: Path, count: int) -> Releases:
    words = _STEP_WORDS * count + _WINDOW_WORDS
    letters = np.random.default_rng(0).integers(ord("a"), ord("z"), words * _WORD_BYTES, np.uint8)
    letters[_WORD_BYTES - 1 :: _WORD_BYTES] = ord(" ")
    size = _WINDOW_WORDS * _WORD_BYTES
    windows = np.lib.stride_tricks.sliding_window_view(letters, size)[:: _STEP_WORDS * _WORD_BYTES]
    offsets, data = np.arange(count + 1, dtype=np.int32) * size, windows[:count].copy()
    texts = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(data))
    pq.write_table(pa.table({"text": texts}), path, 20_000)
    return [[path]]
