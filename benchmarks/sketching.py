"""Raw text to keys on one thread, beside the peers, on samples of the prose corpus.

Both sides of a row get the same texts, already in memory in the form that each takes. The slow
peers get a smaller sample. "Peer's CPUs" is its CPU time over its wall time, to show that it too
ran on one thread.

- Daft normalises and signs word 5-grams in its native engine, with its default hash and with XXH3.
- rensa and datasketch take shingles, so Python lower-cases, splits and joins them, and leaves the
  punctuation alone. Each is called through its batch interface.
- These three stop at the signature, while `band_keys` goes on to keys and fingerprints.
- dupekit and `firstseen.transforms` run the same steps on the same record batches.

A second table has the `web` and `code` presets beside `default`, on both corpora and on short
lines of the prose.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import daft
import datasketch
import dupekit
import pyarrow as pa
import pyarrow.compute as pc
import rensa

from benchmarks import corpora
from benchmarks.harness import Bench, Contender, Row
from firstseen import Settings, band_keys, transforms

SLOTS, WORDS, SEED = 128, 5, 42
BATCH_ROWS = 500


def run(bench: Bench) -> None:
    """Race each group of contenders."""
    daft.set_runner_native(num_threads=1)
    first_files = [files[0] for files in corpora.releases_of(bench, "prose")]
    corpus = corpora.read(first_files)
    large, small = (_every(corpus, step) for step in bench.size((1, 6), (10, 40)))
    frame, strings = daft.from_arrow(large), large["text"].to_pylist()
    few_strings = small["text"].to_pylist()

    default, marin = "`band_keys`, `default`", "`band_keys`, `marin`"
    rows = _compared(
        bench,
        large,
        {default: lambda _: band_keys(large["text"])},
        {
            "Daft": lambda _: _daft(frame, "murmurhash3"),
            "Daft, XXH3": lambda _: _daft(frame, "xxhash3_64"),
            "rensa": lambda _: _rensa(strings),
        },
    )
    rows += _compared(
        bench,
        small,
        {default: lambda _: band_keys(small["text"])},
        {"datasketch": lambda _: _datasketch(few_strings)},
    )
    rows += _compared(
        bench,
        small,
        {
            marin: lambda _: band_keys(small["text"], Settings.preset("marin")),
            "`transform`: clean, MinHash, LSH": _transforming(transforms, _minhash_steps, small),
        },
        {"dupekit": _transforming(dupekit, _minhash_steps, small)},
    )
    rows += _compared(
        bench,
        large,
        {"`transform`: split, hash": _transforming(transforms, _paragraph_steps, large)},
        {"dupekit": _transforming(dupekit, _paragraph_steps, large)},
    )
    bench.report("sketching", "Sketching prose on one thread, in MB of text per second", rows)
    code = corpora.read(files[0] for files in corpora.releases_of(bench, "code"))
    samples = {"prose": corpus["text"], "code": code["text"], "lines": _lines(small["text"])}
    rows = [row for name, texts in samples.items() for row in _presets(bench, name, texts)]
    bench.report("presets", "The `web` and `code` presets beside `default`, on one thread", rows)


def _lines(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """The lines of about 85 bytes."""
    lines = pc.list_flatten(pc.split_pattern(texts, "\n"))
    return lines.filter(pc.less(pc.abs(pc.subtract(pc.binary_length(lines), 90)), 25))


def _presets(bench: Bench, name: str, texts: pa.ChunkedArray) -> list[Row]:
    def sketching(preset: str) -> Contender:
        return lambda _: band_keys(texts, Settings.preset(preset))

    times = bench.race({preset: sketching(preset) for preset in ("default", "web", "code")})
    return [
        {
            "Texts": name,
            "Preset": f"`{preset}`",
            "MB/s": corpora.megabytes(texts) / timing.seconds,
            "Share of `default`'s speed": f"{times['default'].seconds / timing.seconds:.0%}",
        }
        for preset, timing in times.items()
    ]


def _every(table: pa.Table, step: int) -> pa.Table:
    return table.take(list(range(0, len(table), step))).combine_chunks()


def _compared(
    bench: Bench, table: pa.Table, ours: Mapping[str, Contender], peers: Mapping[str, Contender]
) -> list[Row]:
    times, size = bench.race({**ours, **peers}, rounds=3), corpora.megabytes(table["text"])
    return [
        {
            "Work": work,
            "MB": size,
            "MB/s": size / times[work].seconds,
            "Peer": peer,
            "Peer's MB/s": size / times[peer].seconds,
            "Peer's CPUs": round(times[peer].cpu_seconds / times[peer].seconds, 1),
            "Times as fast": times[peer].seconds / times[work].seconds,
        }
        for work in ours
        for peer in peers
    ]


def _daft(frame: Any, hash_function: str) -> None:
    clean = daft.col("text").normalize(
        remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True
    )
    signature = clean.minhash(
        num_hashes=SLOTS, ngram_size=WORDS, seed=SEED, hash_function=hash_function
    )
    frame.select(signature).collect()


def _shingles(text: str) -> list[str]:
    words = text.lower().split()
    runs = zip(*(words[start:] for start in range(WORDS)), strict=False)
    return list(map(" ".join, runs)) or [" ".join(words)]


def _rensa(texts: Sequence[str]) -> None:
    # Small batches keep the shingles in the processor's cache.
    for start in range(0, len(texts), 16):
        shingles = [_shingles(text) for text in texts[start : start + 16]]
        rensa.RMinHash.digest_matrix_from_token_sets(shingles, SLOTS, SEED)


def _datasketch(texts: Sequence[str]) -> None:
    shingles = (list(map(str.encode, _shingles(text))) for text in texts)
    datasketch.MinHash.bulk(shingles, num_perm=SLOTS, seed=SEED)


def _minhash_steps(library: ModuleType) -> list[Any]:
    return [
        library.Transformation.CleanText("text", "clean"),
        library.Transformation.MinHash("clean", "signature", 286, 5, SEED),
        library.Transformation.MinHashLSH("signature", "buckets", 26),
    ]


def _paragraph_steps(library: ModuleType) -> list[Any]:
    return [
        library.Transformation.SplitParagraphs("text", "id"),
        library.Transformation.Hash("paragraph_text", "hash", library.HashAlgorithm.Xxh3_128),
    ]


def _transforming(
    library: ModuleType, steps_of: Callable[[ModuleType], list[Any]], table: pa.Table
) -> Contender:
    steps, batches = steps_of(library), table.to_batches(BATCH_ROWS)
    return lambda _: sum(len(library.transform(batch, steps)) for batch in batches)
