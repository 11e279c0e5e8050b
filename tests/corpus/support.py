"""Making sample files, and reading and rewriting them whole."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firstseen import corpus
from firstseen.corpus import Edit, Reading
from firstseen.corpus.compression import zstd
from firstseen.runtime.resources import open_engine
from firstseen.runtime.tasks import Task

#: By file name suffix, modules with `compress` and `decompress`.
CODECS = {".gz": gzip, ".zst": zstd, ".zstd": zstd, ".bz2": bz2, ".xz": lzma}


def jsonl(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records).encode()


def parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue()


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def source_of(path):
    (source,) = corpus.discover([path]).sources
    return source


def batches(path, batch_bytes=4 << 20, **options):
    reading = Reading(**options)
    pieces = corpus.plan(source_of(path), reading)
    return [batch for piece in pieces for batch in corpus.read(piece, reading, batch_bytes)]


def texts(path, **options):
    return [text for batch in batches(path, **options) for text in batch.texts.to_pylist()]


def ids(path, **options):
    return [label for batch in batches(path, **options) for label in batch.ids.to_pylist()]


def sort_keys(path, name):
    return [key for batch in batches(path, keep_by=name) for key in batch.sort_keys.to_pylist()]


def problems(path, **options):
    """The bad records by row in the file."""
    found, first = {}, 0
    for batch in batches(path, skip_bad=True, **options):
        found |= {first + row: problem for row, problem in batch.problems.items()}
        first += len(batch.texts)
    return found


def editor(drop=(), cuts=()):
    """Drops the rows `drop` and cuts the spans (row in the file, start, end)."""
    spans = np.array(cuts, np.int64).reshape(-1, 3)

    def edit(first, count):
        here = spans[(spans[:, 0] >= first) & (spans[:, 0] < first + count)]
        return Edit(~np.isin(np.arange(first, first + count), drop), here - [first, 0, 0])

    return edit


def on_threads(workers, function, *arguments):
    """Call a function as the only task of a stage, so that the other workers help with it."""
    with open_engine({"workers": workers}) as engine:
        return engine.run("write", [Task(function, *arguments)], in_bytes=True)[0]


def rewritten(path, drop=(), cuts=(), workers=1, **options):
    sink = io.BytesIO()
    edit = editor(drop, cuts)
    on_threads(workers, corpus.rewrite, source_of(path), sink, edit, Reading(**options))
    return sink.getvalue()


def noise(count, size, seed=0):
    """Distinct texts of `size` letters and spaces that hardly compress."""
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz    ", np.uint8)
    rows = np.random.default_rng(seed).choice(letters, (count, size))
    return [row.tobytes().decode() for row in rows]


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def command(*arguments, cwd=None):
    arguments = [sys.executable, "-m", "firstseen", *arguments]
    return subprocess.run(arguments, capture_output=True, text=True, cwd=cwd)
