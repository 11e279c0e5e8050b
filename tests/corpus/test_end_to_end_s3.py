"""Whole operations with inputs and outputs on S3, held to the same ones on local files."""

import gc
import gzip
import io
import json

import pyarrow.parquet as pq
import pytest

import firstseen
from firstseen import Index, OutputError
from firstseen.corpus.remote.schemes import remote_at
from firstseen.pipeline.output.folders import folder_at

from .support import command, jsonl, noise, parquet, save, snapshot

A, B, C = noise(3, 500)
FILES = {
    "a [1].jsonl.gz": gzip.compress(jsonl([{"id": "a", "text": A}, {"id": "b", "text": B}])),
    "lang=fi/part-0.parquet": parquet({"id": ["c", "d"], "text": [C, B]}),
}


@pytest.fixture
def inputs(s3, tmp_path):
    """The URL of a folder whose local copy is `in`."""
    for name, data in FILES.items():
        s3.put(f"in/{name}", data)
        save(tmp_path / "in" / name, data)
    return f"{s3.url}/in"


def data_files(contents):
    assert "_SUCCESS" in contents
    return {name: data for name, data in contents.items() if not name.startswith("_")}


@pytest.fixture
def cleaned(inputs, tmp_path):
    firstseen.dedup(tmp_path / "in", output=tmp_path / "out")
    return data_files(snapshot(tmp_path / "out"))


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_ingest_and_retry_despite_a_503(s3, inputs, cleaned, tmp_path, method):
    index = Index.create(tmp_path / "index")
    options = {"output": f"{s3.url}/out", "removals": f"{s3.url}/log.parquet"}
    s3.server.fail_once(method, "/in/lang=fi" if method == "GET" else "/out/")
    report = index.ingest(inputs, "a", **options)
    assert (report.kept, report.removed_within, s3.server.refused) == (3, 1, 1)
    assert data_files(s3.contents("out")) == cleaned
    (removal,) = pq.read_table(io.BytesIO(s3.files.cat_file(options["removals"]))).to_pylist()
    assert (removal["id"], removal["match_id"]) == ("d", "b")

    s3.files.rm_file(f"{s3.url}/out/lang=fi/part-0.parquet")
    assert index.ingest(inputs, "a", **options).outcome == "unchanged"
    assert data_files(s3.contents("out")) == cleaned


def test_refresh_brings_documents_back(s3, inputs, cleaned, tmp_path):
    index = Index.create(tmp_path / "index")
    index.ingest(save(tmp_path / "old.jsonl", jsonl([{"text": A}, {"text": C}])), "old")
    assert index.ingest(inputs, "new", output=f"{s3.url}/out").removed_cross == 2
    assert data_files(s3.contents("out")) != cleaned
    index.withdraw("old")
    report = index.refresh()
    assert ([dataset.returned for dataset in report.datasets], report.stale) == ([2], ())
    assert data_files(s3.contents("out")) == cleaned


@pytest.mark.parametrize("kind", ["minhash", "exact"])
def test_attributes(s3, inputs, tmp_path, kind):
    local = firstseen.attributes(kind, tmp_path / "in", output=tmp_path / "side")
    outcomes = [firstseen.attributes(kind, inputs, output=f"{s3.url}/side").outcome for _ in "12"]
    assert outcomes == ["written", "unchanged"]
    remote = s3.contents("side")
    assert len(local.outputs) == len(FILES)
    for file in local.outputs:
        expected = pq.ParquetFile(tmp_path / "side" / file.path).read()
        assert pq.read_table(io.BytesIO(remote[file.path])).equals(expected)


def test_other_objects_in_the_output_are_left_alone(s3, inputs):
    s3.put("out/theirs.txt", b"keep")
    with pytest.raises(OutputError, match="--overwrite"):
        firstseen.dedup(inputs, output=f"{s3.url}/out")
    assert s3.contents("out") == {"theirs.txt": b"keep"}


def test_another_spelling_of_the_inputs_is_not_overwritten(s3, inputs):
    with pytest.raises(OutputError, match="input"):
        firstseen.dedup(inputs.replace("s3:", "s3a:") + "/lang=fi", output=inputs, overwrite=True)
    assert s3.contents("in") == FILES


def test_the_command_line_takes_the_endpoint_from_the_environment(s3, inputs, cleaned):
    result = command("dedup", f"{inputs}/**/*.*", "--output", f"{s3.url}/out", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["kept"] == 3
    assert data_files(s3.contents("out")) == cleaned


def test_the_next_run_aborts_the_uploads_of_a_killed_one(s3, inputs):
    theirs = ["out-2/.firstseen-staging-1/a", "out/theirs.jsonl"]
    for key in [*theirs, "out/.firstseen-staging-1/a", "out/lang=fi/part-0.parquet"]:
        s3.files.call_s3("create_multipart_upload", Bucket=s3.name, Key=key)
    firstseen.dedup(inputs, output=f"{s3.url}/out")
    assert s3.uploads() == theirs


def test_a_failing_writer_leaves_nothing(s3):
    def fail_after(size):
        with folder_at(f"{s3.url}/out").writing("a") as sink:
            sink.write(bytes(size))
            assert len(s3.uploads()) == (size > 1)
            raise KeyboardInterrupt

    for size in [1, 16 << 20]:
        with pytest.raises(KeyboardInterrupt):
            fail_after(size)
    gc.collect()
    assert (s3.uploads(), s3.contents("out")) == ([], {})


def test_parts_grow_so_that_the_largest_object_fits(s3):
    remote = remote_at(f"{s3.url}/out")
    with remote.system.open(f"{remote.path}/a", "wb", block_size=16 << 20) as file:
        written = 0
        for _ in range(10_000):
            remote.fit_parts(file, written)
            written += min(file.blocksize, 5 << 30)
    assert written > 5 << 40
