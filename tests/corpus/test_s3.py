import gzip

import fsspec
import pytest

from firstseen import corpus
from firstseen.corpus.stored import StoredFile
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
    s3.files.call_s3("put_object", Bucket=s3.name, Key="data/lang=fi/")

    def paths(pattern):
        return [source.path for source in corpus.discover([f"{s3.url}/{pattern}"]).sources]

    assert paths("data/") == names
    assert paths("data/**/*.parquet") == names[1:]
    assert paths("data/a b/é [1].jsonl") == ["é [1].jsonl"]
    assert paths("") == ["data-2/other.jsonl"] + [f"data/{name}" for name in names]
    assert corpus.discover([f"{s3.url}/data"]).passed_over == tuple(
        corpus.PassedOver(f"{s3.url}/data/{name}", 3, False) for name in ["README.md", "_SUCCESS"]
    )


def test_keys_that_are_no_proper_paths(s3):
    keys = {
        "a.jsonl": "data//a.jsonl",
        "x/b.jsonl": "data/x///b.jsonl",
        "x/c.jsonl": "data/x/c.jsonl",
        "y/d.jsonl": "data/y/./d.jsonl",
    }
    urls = {path: s3.put(key, jsonl([{"text": key}])) for path, key in keys.items()}
    listing = corpus.discover([f"{s3.url}/data"])
    assert {source.path: source.url for source in listing.sources} == urls
    assert corpus.discover([f"{s3.url}/data/*/*.jsonl"]).sources == listing.sources[1:]
    assert corpus.discover(list(urls.values())) == listing
    for source in listing.sources:
        assert corpus.locate(listing.root, source.path) == source
        assert texts(source.url) == [keys[source.path]]

    s3.put("data/a.jsonl", b"")
    with pytest.raises(InputError, match=r"would both be a\.jsonl in an output"):
        corpus.discover([listing.root])
    s3.put("up/../../a.jsonl", b"")
    with pytest.raises(InputError, match="it would leave an output"):
        corpus.discover([f"{s3.url}/up"])


@pytest.mark.parametrize(("name", "marker"), [("m", b""), ("m", b"x"), ("m.jsonl", b"")])
def test_an_object_beside_a_prefix_of_its_name(s3, name, marker):
    s3.put(f"data/{name}", marker)
    url = s3.put(f"data/{name}/a.jsonl", b"{}\n")
    for argument in ["data", f"data/{name}", f"data/{name}/", f"data/{name}/*", "data/m*"]:
        assert source_of(f"{s3.url}/{argument}").url == url


def test_content_encoding_changes_no_byte(s3):
    words = noise(100, 100)
    for name in ["a.jsonl.gz", "a.jsonl"]:
        s3.files.pipe_file(f"{s3.url}/{name}", FORMATS["a.jsonl.gz"](words), ContentEncoding="gzip")
    assert texts(f"{s3.url}/a.jsonl.gz") == words
    with pytest.raises(InputError, match="this is compressed"):
        texts(f"{s3.url}/a.jsonl", skip_bad=True)


def test_one_version_of_an_object(s3):
    s3.files.make_bucket_versioned(s3.name)
    old = s3.files.call_s3("put_object", Bucket=s3.name, Key="a.jsonl", Body=b'{"text": "old"}')
    url = s3.put("a.jsonl", b'{"text": "newer"}') + f"?versionId={old['VersionId']}"
    assert (source_of(url).path, texts(url)) == ("a.jsonl", ["old"])


def test_an_object_that_is_replaced_while_open_is_refused(s3):
    with StoredFile(s3.put("a.jsonl", b"old")) as file:
        s3.put("a.jsonl", b"new")
        with pytest.raises(InputError, match="changed while it was being read"):
            file.read(3)


def test_a_public_bucket_without_credentials(s3, monkeypatch):
    s3.files.pipe_file(f"{s3.url}/a.jsonl", b'{"text": "a"}', ACL="public-read")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"skip_instance_cache": True})
    with pytest.raises(InputError, match="FSSPEC_S3_ANON=true for a public bucket"):
        texts(s3.url)
    fsspec.config.conf["s3"].clear()
    fsspec.config.set_conf_env(fsspec.config.conf, {"FSSPEC_S3_ANON": "true"})
    assert texts(s3.url) == ["a"]


def test_listing_costs_no_request_per_file(s3):
    for number in range(20):
        s3.put(f"data/{number}/a.jsonl", b"{}\n")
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
