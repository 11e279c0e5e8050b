"""Replacing a dataset, and screening one in a dry run."""

import pytest

from firstseen.commands.common import admission
from firstseen.errors import DatasetError, InputError, OutputError
from firstseen.pipeline.output.publishing import Output
from kit import rows_in, texts_in, tree, write
from operations.support import figures, interrupted, pages


@pytest.fixture
def site(site):
    site.release("a", [1], [2])
    site.release("b", [1, 3], [4])
    site.release("c", [3, 5], [6])
    write(site.source("fixed") / "new.jsonl", pages(2, 5, 7))
    for tag in "abc":
        site.ingest(tag)
    return site


@pytest.mark.parametrize("change", [{"source": "fixed"}, {"text_column": "id"}, {"keep_by": "id"}])
def test_other_content_under_a_tag_is_refused(site, change):
    before = site.contents()
    with pytest.raises(DatasetError, match=r"'b' is in use for other content.*--replace"):
        site.ingest("b", **change)
    assert site.contents() == before


def test_a_replacement_keeps_its_rank_and_leaves_no_old_file(site):
    site.index.protect("b")
    report = site.index.ingest(site.source("fixed"), "b", replace=True)
    assert (report.outcome, report.stale) == ("replaced", ("c",))
    assert tree(site.output("b")).keys() == {"new.jsonl", "_SUCCESS"}
    assert not (site.output("b") / "deep").exists()
    assert texts_in(site.output("b")) == pages(5, 7)
    assert [row["file"] for row in rows_in(site.log("b"))] == ["new.jsonl"]
    datasets = site.index.status().datasets
    assert [(d.dataset, d.rank, d.protected) for d in datasets][1] == ("b", 1, True)
    site.index.refresh()
    assert texts_in(site.output("c")) == pages(3, 6)


def test_a_replacement_elsewhere_deletes_the_old_output_and_log(site):
    site.ingest("b", "fixed", replace=True, output=site.output("new"), removals=site.log("new"))
    assert tree(site.output("b")) == {}
    assert not site.log("b").exists()
    assert texts_in(site.output("new")) == pages(5, 7)


def test_a_replacement_spares_an_old_output_that_is_its_input(site):
    before = tree(site.output("b"), without=["_SUCCESS"])
    site.index.ingest(site.output("b"), "b", replace=True, output=site.output("new"))
    assert tree(site.output("b"), without=["_SUCCESS"]) == before
    assert texts_in(site.output("new")) == pages(3, 4)


def test_a_replacement_does_not_delete_a_file_that_someone_added(site):
    (site.output("b") / "notes.txt").write_text("mine")
    before = site.contents()
    with pytest.raises(OutputError, match=r"notes\.txt.*--overwrite"):
        site.ingest("b", "fixed", replace=True)
    assert site.contents() == before


def test_a_replacement_with_bad_input_changes_nothing(site):
    (site.source("fixed") / "new.jsonl").write_text('{"text": "cut')
    before = site.contents()
    with pytest.raises(InputError, match=r"new\.jsonl"):
        site.ingest("b", "fixed", replace=True)
    assert site.contents() == before


@pytest.mark.parametrize("options", [{"tag": "d"}, {"tag": "d", "dry_run": True}, {"tag": "a"}])
def test_a_live_output_is_refused_to_others_even_with_overwrite(site, options):
    before = site.contents()
    with pytest.raises(OutputError, match="the output of dataset 'b'"):
        site.ingest(
            source="fixed", output=site.output("b"), replace=True, overwrite=True, **options
        )
    assert site.contents() == before


@pytest.mark.parametrize("way_out", ["retry", "go back", "withdraw"])
def test_an_interrupted_replacement_holds_up_others_until_it_is_settled(site, run, way_out):
    with interrupted(admission, "commit"):
        site.ingest("b", "fixed", replace=True)
    assert "unfinished replace" in run("status", "--index", site.root).out
    for refused in (lambda: site.ingest("d"), lambda: site.ingest("b"), site.index.refresh):
        with pytest.raises(DatasetError, match=r"'b' is unfinished.*ingest --replace"):
            refused()
    if way_out == "withdraw":
        site.index.withdraw("b", purge_output=True)
    else:
        site.ingest("b", "fixed" if way_out == "retry" else "b", replace=True)
    site.index.refresh()
    numbers = {"retry": (5, 7, 3, 6), "go back": (3, 4, 5, 6), "withdraw": (3, 5, 6)}[way_out]
    assert texts_in(site.results / "clean") == pages(1, 2, *numbers)


def test_a_dry_run_gives_what_the_ingest_would_and_leaves_the_index_alone(site):
    site.index.withdraw("a", lazy=True)
    site.release("d", [1, 3, 8], [8, 6])
    before = tree(site.root)
    dry = site.ingest("d", dry_run=True, output=site.output("dry"), removals=site.log("dry"))
    assert tree(site.root) == before
    assert not (site.root / "scratch").exists()
    assert (dry.outcome, figures(dry)) == ("screened", figures(site.ingest("d")))
    assert tree(site.output("dry")) == tree(site.output("d"))
    assert site.log("dry").read_bytes() == site.log("d").read_bytes()


def test_a_dry_run_of_a_replacement_touches_nothing_of_the_dataset(site):
    before = tree(site.results)
    report = site.index.ingest(site.source("fixed"), "b", replace=True, dry_run=True)
    assert (report.kept, report.removed_cross) == (2, 1)
    assert tree(site.results) == before


def test_a_dry_run_keeps_the_sketches_that_wait_for_a_retry(site):
    with interrupted(Output, "publish"):
        site.ingest("d")
    before = tree(site.root)
    site.index.ingest(site.source("d"), "d", dry_run=True)
    assert any(path.endswith(".findings") for path in before)
    assert tree(site.root) == before


def test_a_dry_run_creates_no_index(run, tmp_path):
    write("in/a.jsonl", pages(1, 1))
    report = run("ingest", "in", "--index", "new/ix", "--dataset", "a", "--dry-run", "--json").json
    assert (report["kept"], report["removed_within"]) == (1, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
