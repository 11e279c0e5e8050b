"""Large files and large records, each in a process of its own whose peak memory is measured."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firstseen.commands.warmup import warmup
from firstseen.corpus.compression import zstd
from firstseen.corpus.model import MAX_RECORD_BYTES
from firstseen.errors import InputError

from .support import parquet, problems, rewritten, save, texts

MIB = 1 << 20
#: Reads and rewrites a file, without its bad records.
SCRIPT = """
import json, os, re, sys
import numpy as np
from firstseen import corpus
from firstseen.errors import InputError
from firstseen.runtime.jit.kernels import DECLARED

def status(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

(source,) = corpus.discover([sys.argv[1]]).sources
corpus.load_kernels([source])
for kernel in DECLARED.values():
    kernel.load()
reading = corpus.Reading(skip_bad=sys.argv[2] == "True")
before, threads = status("VmRSS"), status("Threads")
result = {"bytes": 0, "problems": []}
keep = []
try:
    for piece in corpus.plan(source, reading):
        for batch in corpus.read(piece, reading):
            result["bytes"] += batch.texts.nbytes
            result["problems"] += batch.problems.values()
            keep.append(np.asarray(batch.texts.is_valid()))
    del batch
    keep = np.concatenate(keep)
    with open(os.devnull, "wb") as sink:
        edit = lambda first, count: corpus.Edit(keep[first : first + count])
        result["rows"] = corpus.rewrite(source, sink, edit, reading)
except InputError as error:
    result["error"] = str(error)
result["mib"] = (status("VmHWM") - before) >> 10
result["threads"] = status("Threads") - threads
print(json.dumps(result))
"""
on_linux = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")


def measured(path, skip_bad=False):
    warmup()  # Compiling would raise the peak.
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, path, str(skip_bad)]))


def save_zstd(path, parts):
    with zstd.open(path, "wb", level=1) as file:
        file.writelines(parts)
    return path


@on_linux
@pytest.mark.parametrize("dictionary", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_a_row_group_of_over_2_gib_streams(tmp_path, dictionary):
    chunk = pa.array([f"{n:04}" + "word " * 2000 for n in range(50)])
    table = pa.table({"text": pa.chunked_array([chunk] * 4300)})
    data = parquet(table, compression="zstd", use_dictionary=dictionary, write_statistics=False)
    path = save(tmp_path / "a.parquet", data)
    assert pq.read_metadata(path).num_row_groups == 1
    result = measured(path)
    assert result["bytes"] > 2**31
    assert result["rows"] == len(table)
    assert result["mib"] < 200
    assert result["threads"] == 0


@on_linux
def test_a_large_jsonl_file_streams(tmp_path):
    lines = (b'{"text": "' + b"word " * 2000 + b'"}\n') * 100
    result = measured(save_zstd(tmp_path / "a.jsonl.zst", [lines] * 300))
    assert result["rows"] == 30_000
    assert result["mib"] < 200


@on_linux
def test_memory_is_linear_in_a_100_mb_text(tmp_path):
    parts = [b'{"text": "', *[b"a" * MIB] * 100, b'"}\n']
    result = measured(save_zstd(tmp_path / "a.jsonl.zst", parts))
    assert result["bytes"] >= 100 * MIB
    assert result["mib"] < 600


@on_linux
@pytest.mark.parametrize("skip_bad", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_a_line_past_the_limit_is_never_held_whole(tmp_path, skip_bad):
    head = zstd.compress(b'{"text": "a"}\n{"text": "')
    data = head + zstd.compress(b"a" * MIB) * 1024 + zstd.compress(b'"}\n{"text": "c"}\n')
    result = measured(save(tmp_path / "a.jsonl.zst", data), skip_bad)
    problem = "line 2: the record is larger than 256 MiB"
    if skip_bad:
        assert (result["problems"], result["rows"]) == ([problem], 3)
    else:
        assert f"a.jsonl.zst: {problem}" in result["error"]
    assert result["mib"] < 700


def test_a_parquet_text_past_the_limit(tmp_path):
    offsets = pa.py_buffer(np.array([0, 1, MAX_RECORD_BYTES + 2], np.int32))
    data = pa.py_buffer(np.zeros(MAX_RECORD_BYTES + 2, np.uint8))
    table = {"text": pa.StringArray.from_buffers(2, offsets, data)}
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    path = save(tmp_path / "a.parquet", parquet(table, **options))
    assert problems(path) == {1: "row 1: the text is larger than 256 MiB"}


NESTINGS = {
    "structs": lambda values: pa.StructArray.from_arrays([values], ["a"]),
    "lists": lambda values: pa.ListArray.from_arrays([0, 1, 2], values),
}


def nested_parquet(tmp_path, depth, nesting):
    values = pa.array([1, 2])
    for _ in range(depth - 1):
        values = NESTINGS[nesting](values)
    data = parquet({"text": ["a", "b"], "deep": values}, store_schema=False)
    return save(tmp_path / "a.parquet", data)


@pytest.mark.parametrize("nesting", NESTINGS)
def test_parquet_nested_200_deep(tmp_path, nesting):
    path = nested_parquet(tmp_path, 200, nesting)
    assert texts(save(tmp_path / "b.parquet", rewritten(path, [0]))) == ["b"]


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("depth", [201, 900])
def test_parquet_nested_deeper(tmp_path, depth, nesting):
    with pytest.raises(InputError, match=r"a\.parquet: .*nest more than 200 deep"):
        texts(nested_parquet(tmp_path, depth, nesting))
