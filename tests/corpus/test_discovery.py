import os
import subprocess
import sys

import fsspec
import pytest
import xxhash

from firstseen import corpus
from firstseen.errors import InputError, OutputError

from .support import save, source_of

DATA = ["Z.JSONL", "a b/é [1].jsonl.gz", "a.parquet", "a/deep/x.ndjson", "a/y.parquet"]
CLUTTER = [
    "README.md",
    "_SUCCESS",
    "SHA256SUMS",
    "a.parquet.md5",
    "dataset_info.json",
    ".hidden.jsonl",
    "a/.y.parquet.crc",
    ".cache/z.parquet",
    "_temporary/0/z.parquet",
    "_delta_log/0.json",
]


@pytest.fixture
def tree(tmp_path):
    for name in DATA + CLUTTER:
        save(tmp_path / "data [v2]" / name, b"{}\n")
    return tmp_path / "data [v2]"


def paths(*inputs):
    return [source.path for source in corpus.discover(inputs).sources]


def test_a_folder_is_listed_in_byte_order_without_clutter(tree):
    listing = corpus.discover([tree])
    assert listing.root == str(tree)
    assert [(s.path, s.url, s.size) for s in listing.sources] == [
        (name, str(tree / name), 3) for name in DATA
    ]
    assert listing.passed_over == len(CLUTTER)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.parquet", ["a.parquet"]),
        ("*/*.parquet", ["a/y.parquet"]),
        ("**/*.parquet", ["a.parquet", "a/y.parquet"]),
        ("**/deep/**/?.ndjson", ["a/deep/x.ndjson"]),
        ("**", DATA),
        ("*", DATA),
        ("[a]", ["a/deep/x.ndjson", "a/y.parquet"]),
        ("a b/*", ["é [1].jsonl.gz"]),
        ("a b/é [1].jsonl.gz", ["é [1].jsonl.gz"]),
        (".hidden.jsonl", [".hidden.jsonl"]),
        (".*.jsonl", [".hidden.jsonl"]),
        (".cache", ["z.parquet"]),
    ],
)
def test_globs_and_names(tree, pattern, expected):
    assert paths(tree / pattern) == expected


def test_paths_are_relative_to_the_common_folder(tree, monkeypatch):
    monkeypatch.chdir(tree)
    assert paths("a/deep", "a/y.parquet") == ["deep/x.ndjson", "y.parquet"]
    assert paths("a/deep/", "a b") == ["a b/é [1].jsonl.gz", "a/deep/x.ndjson"]
    assert paths("a.parquet", "_SUCCESS") == ["a.parquet"]
    assert paths((tree / "a b").as_uri()) == ["é [1].jsonl.gz"]


def test_a_file_named_twice_counts_once(tree):
    (tree / "0-link.parquet").symlink_to("a.parquet")
    (tree / "a" / "loop").symlink_to(tree)
    assert paths(tree, tree / "a.parquet", tree / "a/../a.parquet", tree / "**/*.parquet") == DATA


def test_links_out_of_the_folder_keep_their_names(tmp_path):
    blob = save(tmp_path / "blobs" / "0f3a", b"{}\n")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "a.jsonl").symlink_to(blob)
    assert paths(tmp_path / "snapshot") == ["a.jsonl"]
    blob.unlink()
    with pytest.raises(InputError, match=r"a\.jsonl: a link to a file that is missing"):
        paths(tmp_path / "snapshot")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("README.md", r"README\.md: not a format.*\.parquet.*\.jsonl.*\.zst"),
        ("nothing.jsonl", "no such file or folder"),
        ("*.csv", "no input file matches"),
        ("nothing/*", "there is no folder"),
        ("empty", "no input files in this folder"),
        ("pipe.jsonl", "not a regular file"),
    ],
)
def test_every_argument_must_name_an_input(tree, name, message):
    (tree / "empty").mkdir()
    os.mkfifo(tree / "pipe.jsonl")
    with pytest.raises(InputError, match=message):
        paths(tree / "a.parquet", tree / name)


@pytest.mark.parametrize("inputs", [[], [""]])
def test_no_input(inputs):
    with pytest.raises(InputError, match="no input given"):
        corpus.discover(inputs)


def test_stamp_and_digest_follow_the_contents(tmp_path):
    path = save(tmp_path / "a.jsonl", bytes(3 << 20))
    before, heard = source_of(path), []
    assert corpus.locate(str(tmp_path), "a.jsonl") == before
    assert corpus.digest(before.url, heard.append) == xxhash.xxh3_128_hexdigest(bytes(3 << 20))
    assert sum(heard) == 3 << 20
    save(tmp_path / "new", b"\1" * (3 << 20)).replace(path)
    assert source_of(path).stamp != before.stamp


@pytest.mark.parametrize(
    ("scheme", "module", "extra"),
    [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("hf", "huggingface_hub", "hf")],
)
def test_a_missing_driver_is_named_with_its_extra(monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, scheme, raising=False)
    assert scheme not in fsspec.registry
    with pytest.raises(InputError, match=rf"needs the .* pip install 'firstseen\[{extra}\]'"):
        corpus.file_system(f"{scheme}://bucket/data")


def test_the_hub_is_for_input_only():
    with pytest.raises(OutputError, match="hf:// is for input only"):
        corpus.file_system("hf://datasets/someone/something", writing=True)


def test_an_unknown_scheme():
    with pytest.raises(InputError, match="use a local path, s3://"):
        paths("nonsense://bucket/data")


def test_listing_loads_neither_arrow_nor_numba(tree):
    script = (
        "import sys; from firstseen import corpus; corpus.discover(sys.argv[1:]);"
        "print([name for name in ('pyarrow', 'numba') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tree], text=True) == "[]\n"
