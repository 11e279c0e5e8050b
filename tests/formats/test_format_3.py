"""The files in `3/` were written with format version 3. Never regenerate them.

`fuzzy` holds tasks that share a template, and chats. `passage` holds the crawl, cut against the
wiki, which was then withdrawn. Their outputs are in `clean/`. The recipe has been run once.
"""

import json
import shutil
from pathlib import Path

import pytest

import firstseen
from firstseen import Index, Settings


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("3"), tmp_path / "3")


def matches_in(index, dataset=None):
    return {row["id"]: row["match_id"] for row in index.removals(dataset).read_all().to_pylist()}


def texts_in(path):
    return {row["id"]: row["text"] for row in map(json.loads, path.read_text().splitlines())}


def test_stored_parts_are_matched_against(stored):
    index = Index.open(stored / "fuzzy")
    assert index.verify().ok
    assert index.settings == Settings()
    assert matches_in(index) == {"task24": "task3", "chat2": "chat0"}

    for name in ("tasks", "chats"):
        source = stored / f"sources/{name}.jsonl"
        retry = index.ingest(source, name, id_column="id", output=stored / "clean" / name)
        assert retry.outcome == "unchanged"
        assert index.ingest(source, f"{name} again", id_column="id").kept == 0
    assert matches_in(index, "tasks again") == {f"task{n}": f"task{n}" for n in range(24)} | {
        "task24": "task3"
    }
    assert matches_in(index, "chats again") == {
        "chat0": "chat0",
        "chat1": "chat1",
        "chat2": "chat0",
    }
    index.compact(full=True)
    assert index.verify().ok


def test_a_stale_output_is_refreshed(stored):
    index = Index.open(stored / "passage")
    assert index.settings == Settings.preset(
        method="passage", min_chars=60, min_left=5, cut="edges"
    )
    assert [(d.dataset, d.stale) for d in index.status().datasets] == [("crawl", True)]
    assert "kiln" not in texts_in(stored / "clean/crawl/crawl.jsonl")["crawl1"]

    index.refresh()
    expected = texts_in(stored / "sources/crawl.jsonl")
    del expected["crawl3"]
    assert texts_in(stored / "clean/crawl/crawl.jsonl") == expected
    assert (stored / "clean/crawl/_SUCCESS").exists()
    assert index.verify().ok


def test_a_recipe_goes_on(stored):
    output = stored / "corpus/crawl/crawl.jsonl"
    assert list(texts_in(output)) == ["crawl0", "crawl1"]
    (stored / "sources/takedown.txt").write_text("wiki1\n")
    firstseen.run(stored / "recipe.toml")
    assert list(texts_in(stored / "corpus/wiki/wiki.jsonl")) == ["wiki0"]
    assert list(texts_in(output)) == ["crawl0", "crawl1", "crawl2", "crawl5"]
