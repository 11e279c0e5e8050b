"""Refreshing stale datasets."""

import shutil

import pytest

from firstseen.commands import refresh
from firstseen.errors import DatasetError
from firstseen.pipeline.output.publishing import Output
from kit import rows_in, texts_in, tree, write
from operations.support import Site, identities, interrupted, pages

CHANGING, STEADY = "deep/part-0.jsonl", "part-1.parquet"


@pytest.fixture
def site(site):
    """`a` is withdrawn. One text returns to `b`; in `c` only a match changes."""
    site.release("a", [1], [2])
    site.release("b", [3, 1], [4, 4])
    site.release("c", [1, 5], [6])
    for tag in "abc":
        site.ingest(tag)
    site.index.withdraw("a", purge_output=True)
    return site


def test_only_changed_files_are_rewritten_and_no_text_is_hashed(site, hashed):
    shutil.rmtree(site.source("c"))
    (site.source("b") / STEADY).unlink()
    before = identities(site.results / "clean")
    hashed.clear()
    report = site.index.refresh()
    after = identities(site.results / "clean")
    assert {path for path in after if after[path] != before.get(path)} == {
        "c/_SUCCESS",
        f"b/{CHANGING}",
        "b/_SUCCESS",
    }
    assert [(d.dataset, d.returned, d.rewritten_files) for d in report.datasets] == [
        ("b", 1, (CHANGING,)),
        ("c", 0, ()),
    ]
    assert (report.stale, hashed) == ((), [])
    assert texts_in(site.results / "clean") == pages(3, 1, 4, 5, 6)
    assert [row["match_dataset"] for row in rows_in(site.log("c"))] == ["b"]


def test_a_withdrawn_dataset_is_never_revived(site, run):
    site.index.withdraw("b", lazy=True, purge_output=True)
    run("refresh", "--index", site.root)
    assert run("refresh", "--index", site.root).out == "no dataset is stale\n"
    assert [dataset.tag for dataset in site.manifest.datasets] == ["c"]
    assert texts_in(site.results / "clean") == pages(1, 5, 6)


def test_a_dry_run_lists_what_would_return_or_go(site, run):
    site.release("fixed", [5], [7])
    site.ingest("b", "fixed", replace=True)
    before = tree(site.results)
    (dataset,) = site.index.refresh(dry_run=True).datasets
    changes = [(c.change, c.file, c.row, c.id) for c in dataset.changes]
    assert changes == [("returns", CHANGING, 0, "part-0-0"), ("goes", CHANGING, 1, "part-0-1")]
    text = run("refresh", "--index", site.root, "--dry-run", "--list", 1).out
    assert "c: 1 back, 1 newly removed, 1 file would be rewritten" in text
    assert ("part-0-0" in text, "part-0-1" in text) == (True, False)
    assert tree(site.results) == before


@pytest.mark.parametrize("pointer", ["archive", "archive/b"])
def test_sources_that_moved_can_be_pointed_to_and_are_remembered(site, run, pointer):
    shutil.move(site.path / "in", site.path / "archive")
    run("refresh", "--index", site.root, "--sources", "nowhere", "--sources", pointer)
    assert texts_in(site.output("b")) == pages(3, 1, 4)
    assert site.index.status().datasets[0].source == str(site.path / "archive/b")


@pytest.mark.parametrize("fate", ["has changed", "no such file"])
def test_a_changed_or_missing_source_is_named_and_its_dataset_stays_stale(site, run, fate):
    source = site.source("b") / CHANGING
    original, before = source.read_bytes(), (tree(site.output("b")), site.log("b").read_bytes())
    source.unlink()
    if fate == "has changed":
        source.write_bytes(b"".join(reversed(original.splitlines(keepends=True))))
    error = run("refresh", "--index", site.root, status=1).err
    assert str(source) in error
    assert fate in error
    assert site.manifest.stale_tags() == ("b",)
    assert (tree(site.output("b")), site.log("b").read_bytes()) == before
    source.write_bytes(original)
    run("refresh", "--index", site.root)
    assert texts_in(site.output("b")) == pages(3, 1, 4)


@pytest.mark.parametrize("keeps_size", [False, True])
def test_an_edited_output_is_not_written_over(site, keeps_size):
    edited = site.output("b") / CHANGING
    mine = edited.read_bytes().replace(b"w", b"W" if keeps_size else b"")
    edited.write_bytes(mine)
    report = site.index.refresh()
    assert report.stale == ("b",)
    assert f"{edited} is not the file that firstseen wrote" in report.datasets[0].problems[0]
    assert edited.read_bytes() == mine
    edited.unlink()
    assert site.index.refresh().stale == ()


def test_files_that_someone_else_put_in_the_output_or_at_the_log_stay(site, caplog):
    added, log = write(site.output("b") / "z.jsonl", ["mine"]), write(site.log("b"), ["mine"])
    assert site.index.refresh().stale == ()
    assert texts_in(added) == texts_in(log) == ["mine"]
    assert f"{log} is no longer the removal log of 'b'" in caplog.text


def test_a_missing_output_waits_for_its_ingest_to_be_repeated(site):
    shutil.rmtree(site.output("b"))
    assert "repeat its ingest" in site.index.refresh().datasets[0].problems[0]
    site.ingest("b")
    assert site.index.refresh().stale == ()
    assert tree(site.output("b")).keys() == {CHANGING, STEADY, "_SUCCESS"}
    assert texts_in(site.output("b")) == pages(3, 1, 4)


def test_an_interrupted_refresh_holds_up_ingests_until_it_is_retried(site):
    site.index.refresh()
    before = tree(site.output("c"))
    site.release("without", [3], [4])
    site.ingest("b", "without", replace=True)
    with interrupted(Output, "finish"):
        site.index.refresh()
    with pytest.raises(DatasetError, match=r"'c' is unfinished.*firstseen refresh"):
        site.ingest("b", replace=True)
    site.index.refresh()
    assert texts_in(site.output("c")) == pages(1, 5, 6)
    site.ingest("b", replace=True)
    site.index.refresh()
    assert tree(site.output("c")) == before


def test_a_withdrawal_between_an_interrupted_refresh_and_its_retry(site):
    site.release("d", [7], [6, 8])
    site.ingest("d")
    site.index.withdraw("b", purge_output=True)
    with interrupted(Output, "finish"):
        site.index.refresh()
    site.index.withdraw("c", purge_output=True)
    assert tree(site.output("c")) == {}
    assert site.index.refresh().stale == ()
    assert texts_in(site.results / "clean") == pages(7, 6, 8)


def test_a_long_history_is_refreshed_in_few_commits(tmp_path, monkeypatch):
    site = Site(tmp_path / "long").create()
    for number in range(9):
        site.release(str(number), [0, number + 1], [number])
        site.ingest(str(number))
    site.index.withdraw("0")
    monkeypatch.setattr(refresh, "_GROUPS", 2)
    with interrupted(Output, "finish"):
        site.index.refresh()
    report = site.index.refresh()
    assert (len(report.datasets), report.stale) == (8, ())
    kept = [text for number in range(1, 9) for text in texts_in(site.output(str(number)))]
    assert sorted(kept) == sorted(pages(*range(10)))
