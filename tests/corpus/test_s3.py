import gzip

import pytest

from firstseen import corpus
from firstseen.errors import InputError

from .support import jsonl, noise, parquet, rewritten, save, source_of, texts

FORMATS = {
    "a.parquet": lambda words: parquet({"id": range(len(words)), "text": words}, row_group_size=50),
    "a.jsonl": lambda words: jsonl({"text": text} for text in words),
    "a.jsonl.gz": lambda words: gzip.compress(jsonl({"text": text} for text in words), 1),
}


def test_folders_and_globs(s3):
    names = ["a b/é [1].jsonl", "lang=fi/part-0.parquet", "lang=sv/part-0.parquet"]
    for name in [*names, "_SUCCESS", "README.md"]:
        s3.put(f"data/{name}", b"{}\n")
    s3.put("data-2/other.jsonl", b"{}\n")
    s3.files.call_s3("put_object", Bucket=s3.url.removeprefix("s3://"), Key="data/lang=fi/")

    def paths(pattern):
        return [source.path for source in corpus.discover([f"{s3.url}/{pattern}"]).sources]

    assert paths("data/") == names
    assert paths("data/**/*.parquet") == names[1:]
    assert paths("data/a b/é [1].jsonl") == ["é [1].jsonl"]
    assert paths("") == ["data-2/other.jsonl"] + [f"data/{name}" for name in names]
    assert corpus.discover([f"{s3.url}/data"]).passed_over == 2


def test_listing_costs_no_request_per_file(s3):
    for number in range(20):
        s3.put(f"data/{number}.jsonl", b"{}\n")
    s3.server.requests.clear()
    assert len(corpus.discover([f"{s3.url}/data"]).sources) == 20
    assert len(s3.server.requests) <= 4


def test_a_replaced_object_has_a_new_stamp(s3):
    url = s3.put("data/a.jsonl", b'{"text": "a"}\n')
    before = source_of(f"{s3.url}/data")
    assert corpus.locate(f"{s3.url}/data", "a.jsonl") == before
    s3.put("data/a.jsonl", b'{"text": "b"}\n')
    assert source_of(url).stamp != before.stamp
    assert texts(url) == ["b"]


@pytest.mark.parametrize("name", FORMATS)
def test_results_equal_local_ones_despite_a_503(s3, tmp_path, name):
    words = noise(100, 100)
    data = FORMATS[name](words)
    url, path = s3.put(name, data), save(tmp_path / name, data)
    s3.server.fail_once("GET", name)
    assert texts(url) == words
    assert s3.server.refused == 1
    assert rewritten(url, drop=[3]) == rewritten(path, drop=[3])
    assert corpus.digest(url) == corpus.digest(str(path))


@pytest.mark.parametrize("name", FORMATS)
def test_requests_follow_megabytes_and_not_rows(s3, name):
    def requests(rows, size):
        words = noise(rows, size)
        url = s3.put(name, FORMATS[name](words))
        s3.server.requests.clear()
        assert texts(url) == words
        assert rewritten(url)
        return len(s3.server.requests)

    few = requests(10, 10)
    assert requests(10_000, 10) == few <= 8
    assert requests(1000, 10_000) <= few + 12


@pytest.mark.parametrize("path", ["/nothing.parquet", "/nothing/*.jsonl", "-no-such-bucket/data"])
def test_a_missing_object(s3, path):
    with pytest.raises(InputError, match=r"no such file or folder|there is no folder"):
        corpus.discover([s3.url + path])


def test_inputs_need_a_common_folder(s3, tmp_path):
    with pytest.raises(InputError, match="no folder in common"):
        corpus.discover([s3.put("a.jsonl", b""), save(tmp_path / "a.jsonl", b"")])
