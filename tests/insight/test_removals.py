"""`removals`, and the files that readers may write."""

import os

import pytest

import kit
from firstseen import Index, IndexDamagedError, Settings

REMOVALS = "removals", "--index", "index"


@pytest.fixture
def index(run):
    index = Index.create("index")
    for seed, tag in enumerate("ab"):
        source = kit.write(f"{tag}.parquet", kit.overlapping(seed, 50))
        index.ingest(source, tag, output=f"clean/{tag}", removals=f"{tag}-log.parquet")
    return index


def test_every_form_has_the_rows_that_ingest_logged(run, index):
    logs = {t: [{**row, "stale": False} for row in kit.rows_in(f"{t}-log.parquet")] for t in "ab"}
    everything = logs["a"] + logs["b"]
    assert index.removals("b").read_all().to_pylist() == logs["b"]
    assert run(*REMOVALS, "--json").json["rows"] == everything
    assert run(*REMOVALS, "--json", "--limit", 0).json["rows"] == []
    for name in "all.parquet", "more/all.jsonl":
        assert run(*REMOVALS, "--output", name, "--json").json["removals"] == len(everything)
        assert kit.rows_in(name) == everything
    _, first, _, footer = run(*REMOVALS, "--limit", 2).out.splitlines()
    assert first.split()[:4] == ["a", "a.parquet", str(everything[0]["row"]), everything[0]["id"]]
    assert f"the first 2 of {len(everything)} removals" in footer


def test_stale_rows_are_marked_and_name_no_withdrawn_match(run, index):
    index.withdraw("a")
    result = run(*REMOVALS, "--json")
    assert "stale until `firstseen refresh`: b" in result.err
    assert {row["stale"] for row in result.json["rows"]} == {True}
    assert {row["match_dataset"] for row in result.json["rows"]} == {None, "b"}


def test_a_reader_outlives_the_files_that_it_started_with(index):
    expected = index.removals().read_all(), index.clusters().read_all()
    readers = index.removals(), index.clusters()
    for tag in "ab":
        index.withdraw(tag)
    assert tuple(reader.read_all() for reader in readers) == expected


def test_bare_keys_have_rows_and_nothing_else(tmp_path):
    index = Index.create(tmp_path / "index", Settings.for_keys(bands=1))
    index.ingest_keys([[5], [6], [5]], "a")
    (row,) = index.removals().read_all().to_pylist()
    filled = {name: value for name, value in row.items() if value is not None}
    assert filled == {
        "dataset": "a",
        "row": 2,
        "match_dataset": "a",
        "match_row": 0,
        "stale": False,
    }


def test_damaged_decisions_are_refused(index):
    for path in (path for path in index.path.rglob("*.fs") if b'"within"' in path.read_bytes()):
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    for read in index.removals, index.clusters, lambda: index.explain("a", row=0):
        with pytest.raises(IndexDamagedError, match="checksum"):
            read()


@pytest.mark.parametrize("command", ["removals", "clusters"])
def test_an_output_harms_nothing(run, index, tmp_path, command):
    os.symlink("clean/a", "link")
    os.mkdir("folder.jsonl")
    mine = kit.write("mine.jsonl", ["not ingested"])
    before, write = kit.tree(tmp_path), (command, "--index", "index", "--output")
    for output, message in {
        "a.parquet": "an input of dataset 'a'",
        "index/x.parquet": "inside the index",
        "clean/b/b.parquet": "inside the output of dataset 'b'",
        "link/x.jsonl": "inside the output of dataset 'a'",
        "a-log.parquet": "the removal log of dataset 'a'",
        "folder.jsonl": "is a folder",
        "mine.jsonl/x.jsonl": "where a folder is needed",
        "x.html": "ends in .parquet or .jsonl",
    }.items():
        assert message in run(*write, output, "--overwrite", status=1).err
    assert "give --overwrite" in run(*write, mine, status=1).err
    assert kit.tree(tmp_path) == before
    run(*write, mine, "--overwrite")
    assert kit.rows_in(mine)[0]["dataset"] == "a"
