"""What an ingest costs at S3, and that the savings change no result and hide no change."""

import random
import shutil
import threading

import fsspec
import pytest

import firstseen
from firstseen import Index, InputError, OutputError, corpus
from firstseen.corpus.stored import StoredFile
from firstseen.pipeline.output.folders import folder_at

from ..support import jsonl, noise, parquet, save, snapshot, texts

A, B = noise(2, 300)


@pytest.fixture
def no_room(monkeypatch, tmp_path):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)


@pytest.fixture(scope="module")
def wide():
    """21 columns, each of which takes several reads."""
    columns = {"text": noise(300, 2000)}
    for number in range(20):
        columns[f"c{number}"] = [random.Random(number + row).randbytes(1000) for row in range(300)]
    return parquet(columns, data_page_size=64 << 10, write_batch_size=8, use_dictionary=False)


def ingest(s3, tmp_path):
    s3.server.requests.clear()
    index = Index.create(tmp_path / "index")
    return index.ingest(f"{s3.url}/in", "a", output=f"{s3.url}/out", workers=2, memory="128MiB")


def test_each_byte_is_fetched_once(s3, tmp_path, wide):
    files = {"a.parquet": wide, "b.jsonl": jsonl([{"text": A}, {"text": B}, {"text": A}])}
    for name, data in files.items():
        s3.put(f"in/{name}", data)
        save(tmp_path / "in" / name, data)
    ingest(s3, tmp_path)
    assert s3.server.fetched_bytes("/in/") == sum(map(len, files.values()))
    firstseen.dedup(tmp_path / "in", output=tmp_path / "out")
    assert s3.contents("out") == snapshot(tmp_path / "out")
    assert not (tmp_path / "index/scratch").exists()


def test_without_a_copy_only_the_wanted_columns_are_fetched(s3, wide):
    url = s3.put("a.parquet", wide)
    assert texts(url) == noise(300, 2000)
    assert s3.server.fetched_bytes("a.parquet") < 0.2 * len(wide)


def test_without_room_no_pass_fetches_a_byte_twice(s3, tmp_path, wide, no_room):
    s3.put("in/a.parquet", wide)
    assert ingest(s3, tmp_path).kept == 300
    assert 2 < s3.server.fetched_bytes("/in/") / len(wide) < 3.1


def test_requests_for_small_files(s3, tmp_path):
    for number, text in enumerate(noise(20, 50)):
        if number % 2:
            s3.put(f"in/{number}/a.jsonl", jsonl([{"text": text}]))
        else:
            s3.put(f"in/{number}/a.parquet", parquet({"text": [text]}))
    assert ingest(s3, tmp_path).kept == 20
    assert len(s3.server.requests) <= 8 * 20


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("after_requests", [0, 1, 2, 3])
def test_a_change_during_a_run_is_refused(s3, tmp_path, request, has_room, after_requests):
    if not has_room:
        request.getfixturevalue("no_room")
    s3.put("in/a.jsonl", jsonl([{"text": A}]))
    seen = []

    def change(each):
        if each.path.endswith("/in/a.jsonl") and each.method != "PUT":
            if len(seen) == after_requests:
                s3.put("in/a.jsonl", jsonl([{"text": B}]))
            seen.append(each)

    s3.server.on_request = change
    with pytest.raises(InputError, match="changed while it was being read"):
        ingest(s3, tmp_path)
    assert s3.contents("out") == {}


def test_copies_take_a_third_of_the_free_space(monkeypatch, tmp_path):
    usage = shutil.disk_usage(tmp_path)._replace(free=300)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    copies = corpus.Copies(tmp_path)
    sizes = {"/local": 50, "s3://b/1": 60, "s3://b/2": 60, "s3://b/3": 40, "s3://b/4": 1}
    sources = [corpus.Source(url, "", size, "") for url, size in sizes.items()]
    paths = [copies.of(source).path for source in sources]
    assert [path is not None for path in paths] == [False, True, False, True, False]
    assert [copies.of(source).path for source in sources] == paths
    assert paths[1] != paths[3]


def test_files_are_published_side_by_side(s3):
    for name in "abc":
        s3.put(f"out/staged/{name}", name.encode())
    all_at_once = threading.Barrier(3, timeout=10)
    s3.server.on_request = lambda request: request.is_copy and all_at_once.wait()
    folder_at(f"{s3.url}/out").move({f"staged/{name}": f"{name} [1]+é" for name in "abc"})
    assert not all_at_once.broken
    assert s3.contents("out") == {f"{name} [1]+é": name.encode() for name in "abc"}


def test_a_copy_that_fails_is_reported(s3):
    s3.put("out/a", b"a")
    with pytest.raises(OutputError, match="cannot be written"):
        folder_at(f"{s3.url}/out").move({"a": "x", "missing": "y"})


@pytest.mark.parametrize("seed", range(20))
def test_any_reads_give_the_stored_bytes_whatever_was_expected(seed):
    rng = random.Random(seed)
    data = rng.randbytes(rng.choice([1, 1 << 20, 3 << 20]))
    fsspec.filesystem("memory").pipe_file("/blocks", data)

    def some_range():
        start = rng.randrange(-len(data) // 8, len(data) + 10)
        return range(start, start + rng.randrange(1 << rng.randrange(23)))

    with StoredFile("memory://blocks", scattered=bool(seed % 4)) as file:
        for number in range(40):
            if number == 10:
                file.expect([some_range() for _ in range(rng.randrange(9))], rng.randrange(200))
            wanted = some_range()
            start = file.seek(max(wanted.start, 0))
            assert file.read(len(wanted)) == data[start : start + len(wanted)]
    fsspec.filesystem("memory").rm_file("/blocks")
