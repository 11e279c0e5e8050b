import os
import subprocess
import sys

import fsspec
import pytest
import xxhash

from firstseen import corpus
from firstseen.corpus.stored import StoredFile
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
    folders = {".cache/z.parquet", "_temporary/0/z.parquet"}
    passed = [(name.partition("/")[0], 0) if name in folders else (name, 3) for name in CLUTTER]
    assert listing.passed_over == tuple(
        corpus.PassedOver(str(tree / name), size, False) for name, size in sorted(passed)
    )


def test_passed_over_files_that_look_like_data(tmp_path):
    data = ["notes.txt", "page.html", "d.parquet.tmp"]
    other = [
        "README",
        "README.txt",
        "LICENSE",
        "md5sums.txt",
        "a.csv.sha256",
        "_SUCCESS",
        "load.py",
    ]
    other += [".a.csv", "small", "small.bin", "state.json", "_committed_123", "requirements.txt"]
    sizes = dict.fromkeys(data + other, 3) | {"empty.txt": 0}
    large = {"large": 1 << 20, "large.bin": 16 << 20, "_large.json": 16 << 20}
    for name, size in (sizes | large).items():
        os.truncate(save(tmp_path / name, b""), size)
    (tmp_path / "dangling.txt").symlink_to("nowhere")
    save(tmp_path / "a.jsonl", b"")
    passed = corpus.discover([tmp_path]).passed_over
    assert {os.path.basename(file.url): (file.size, file.looks_like_data) for file in passed} == {
        name: (size, name in data or name in large)
        for name, size in (sizes | large | {"dangling.txt": 0}).items()
    }


def test_a_glob_stays_out_of_excluded_places(tmp_path):
    raw = tmp_path / "raw"
    for name in ["a.jsonl", "clean/a.jsonl", "clean-2/b.jsonl", "log.jsonl"]:
        save(raw / name, b"")
    (tmp_path / "link").symlink_to(raw)
    (raw / "shortcut").symlink_to("clean")
    places = [tmp_path / "link/clean", raw / "log.jsonl", raw / "not-there"]

    def found(argument):
        return [source.path for source in corpus.discover([raw / argument], places).sources]

    assert found("**/*.jsonl") == found("*") == ["a.jsonl", "clean-2/b.jsonl"]
    listing = corpus.discover([raw / "**/*.jsonl"], places)
    assert listing.excluded == tuple(str(raw / n) for n in ["clean", "log.jsonl", "shortcut"])
    assert listing.passed_over == ()
    # What is named outright is listed, so that the guard can refuse it.
    assert found("") == ["a.jsonl", "clean-2/b.jsonl", "clean/a.jsonl", "log.jsonl"]
    assert found("clean/*.jsonl") == ["a.jsonl"]
    with pytest.raises(InputError, match=r"no input file matches outside .*clean, where this run"):
        found("c*n/*.jsonl")


def test_in_argument_order(tree):
    (tree / "link.parquet").symlink_to("a.parquet")
    arguments = [tree / "link.parquet", tree / "a", tree / "a/y.parquet", tree]
    ordered = [s.path for s in corpus.discover(arguments, order="arguments").sources]
    assert ordered == ["a.parquet", "a/deep/x.ndjson", "a/y.parquet", *DATA[:2]]
    assert paths(*arguments) == DATA


def test_one_spelling_for_each_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("a b")
    local = ["a b/x", "link/x/", "./a b//x", f"local://{tmp_path}/link/x"]
    places = [
        [*local, f"/{tmp_path}/a b/x", f"FILE://localhost{tmp_path}/a%20b/x"],
        ["s3://b/raw/x", "S3A://b/raw/x//", "s3:///b/raw/x", "s3://b/raw/x?versionId=1"],
        ["s3://b/raw//x"],
        ["s3://b/raw/X"],
        ["s3://b/raw/x?"],
        ["gs://b/raw/x", "gcs://b/raw/x/", "gs://b/raw/x?generation=1"],
        ["memory://b/x", "memory:///b/x/"],
        ["sftp://host/a/x", "sftp://host/a//x"],
        ["https://host/x", "https://host/x?a=b/", "HTTPS://host/x#top"],
        ["hf://datasets/a/b/x", "hf://datasets/a/b@v1/x", "hf://datasets/a/b@refs/pr/1/x"],
    ]
    spelt = [{corpus.place_of(url) for url in spellings} for spellings in places]
    assert [len(each) for each in spelt] == [1] * len(places)
    assert len(set.union(*spelt)) == len(places)


def test_a_file_that_ends_early_is_an_error(tmp_path):
    path = save(tmp_path / "a.jsonl", bytes(100))
    with StoredFile(str(path)) as file:
        os.truncate(path, 40)
        with pytest.raises(InputError, match="it ended after 40 of its 100 bytes"):
            file.read(100)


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
