"""The files in `2/` were written with format version 2. Never regenerate them.

Each index ingested `sources/crawl.jsonl` by `score:desc` and `id`, then a table in memory, and then
`sources/wiki.csv` at priority 1, which left the other two stale. `checked/` is the crawl,
decontaminated against the wiki.
"""

import shutil
from pathlib import Path

import pytest

import firstseen
from firstseen import Index, Settings

SETTINGS = {
    "fuzzy": Settings.preset("web", group_by="lang"),
    "passage": Settings.preset(method="passage", min_chars=60, min_left=5),
}
#: Each removal's match, once the wiki has been taken into account.
MATCHES = {
    "fuzzy": {"crawl0": "wiki0", "crawl1": "wiki0", "table1": "crawl3"},
    "passage": {"crawl2": "crawl0", "crawl5": "wiki1", "table0": "wiki1"},
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("2"), tmp_path / "2")


def matches_in(index, dataset=None):
    return {row["id"]: row["match_id"] for row in index.removals(dataset).read_all().to_pylist()}


@pytest.mark.parametrize("method", SETTINGS)
def test_an_index_opens_whole_and_is_matched_against(stored, method):
    index = Index.open(stored / method)
    assert index.verify().ok
    assert index.settings == SETTINGS[method]
    assert [(d.dataset, d.documents, d.priority, d.stale) for d in index.status().datasets] == [
        ("wiki", 2, 1, False),
        ("crawl", 6, 0, True),
        ("table", 2, 0, True),
    ]
    index.refresh()
    assert matches_in(index) == MATCHES[method]

    assert index.ingest(stored / "sources/wiki.csv", "wiki").outcome == "unchanged"
    too_short_to_cut = 2 if method == "passage" else 0
    assert index.ingest(stored / "sources/crawl.jsonl", "again").kept == too_short_to_cut
    assert index.ingest(stored / "sources/wiki.csv", "once more").kept == 0
    assert matches_in(index, "once more") == {"wiki0": "wiki0", "wiki1": "wiki1"}
    index.compact(full=True)
    assert index.verify().ok


def test_a_decontamination_is_out_of_date_and_is_done_again(stored):
    against = {"wiki": f"{stored}/sources/wiki.csv#text"}
    crawl = stored / "sources/crawl.jsonl"
    report = firstseen.decontaminate(crawl, against, output=stored / "checked")
    assert (report.outcome, report.kept, report.removed) == ("written", 3, 3)
    assert sorted(path.name for path in (stored / "checked").iterdir()) == [
        "_SUCCESS",
        "crawl.jsonl",
    ]
