"""The same ingest again: after an interruption, after success, and beside other ingests."""

import os
import shutil

import pytest

from firstseen import Index, dedup
from firstseen.commands import ingest
from firstseen.errors import IndexBusyError, InputError, OutputError
from firstseen.pipeline import scan
from firstseen.pipeline.output.publishing import Output
from kit import page, rows_in, texts_in, tree, write
from operations.support import figures, identities, interrupted, pages


def test_a_retry_hashes_only_the_files_that_were_not_done(site, hashed):
    site.release("a", [1, 2], [3, 4])
    with interrupted(scan, "save_findings", number=2):
        site.ingest("a")
    assert len(hashed) == 2
    assert site.ingest("a").kept == 4
    assert sorted(hashed) == sorted(pages(1, 2, 3, 4))
    assert not (site.root / "scratch").exists()


def test_a_file_that_changed_is_hashed_again_even_with_its_old_size_and_time(site, hashed):
    changing = site.release("a", [1], [3, 4]) / "deep/part-0.jsonl"
    write(changing, ["one", "two"])
    with interrupted(Output, "publish"):
        site.ingest("a")
    hashed.clear()
    before = changing.stat()
    write(changing, ["one", "one"])
    os.utime(changing, ns=(before.st_atime_ns, before.st_mtime_ns))
    site.ingest("a")
    assert hashed == ["one", "one"]
    assert texts_in(site.output("a")) == ["one", *pages(3, 4)]


def test_no_sketch_is_reused_under_other_options(site, hashed):
    site.release("a", [1, 1], [1, 2])
    with interrupted(Output, "publish"):
        site.ingest("a")
    hashed.clear()
    assert site.ingest("a", text_column="id").kept == 4
    assert len(hashed) == 4


def test_no_sketch_is_reused_under_other_settings(run, tmp_path, hashed):
    write("in/a.parquet", pages(1, 2))
    with interrupted(Output, "publish"):
        dedup("in", output="out")
    assert any(tmp_path.glob("out/**/*.findings"))
    run("dedup", "in", "--output", "out", "--seed", 7)
    assert hashed == pages(1, 2, 1, 2)
    assert sorted(os.listdir("out")) == ["_SUCCESS", "a.parquet"]


def test_a_damaged_sketch_is_made_again(site, hashed):
    site.release("a", [1, 2], [2, 3])
    with interrupted(Output, "publish"):
        site.ingest("a")
    sketch = min(site.root.glob("scratch/*/*.findings"))
    sketch.write_bytes(bytes(sketch.stat().st_size))
    site.ingest("a")
    assert len(hashed) == 4 + 2
    assert texts_in(site.output("a")) == pages(1, 2, 3)


def test_after_success_nothing_is_hashed_or_written(site, hashed):
    first = site.ingest("a")
    site.ingest("b")
    before = identities(site.results)
    hashed.clear()
    again = site.ingest("a")
    assert (again.outcome, figures(again), hashed) == ("unchanged", figures(first), [])
    assert identities(site.results) == before


def test_after_success_only_what_is_missing_is_written(site):
    site.ingest("a")
    contents, before = site.contents(), identities(site.output("a"))
    (site.output("a") / "part-1.parquet").unlink()
    site.log("a").unlink()
    site.ingest("a")
    assert site.contents() == contents
    assert identities(site.output("a"))["deep/part-0.jsonl"] == before["deep/part-0.jsonl"]


def test_after_success_the_output_can_be_had_elsewhere(site):
    site.ingest("a")
    site.ingest("b")
    before = tree(site.root, without=["outputs"])
    for _ in range(2):
        site.ingest("b", output=site.output("copy"), removals=site.log("copy"))
        assert tree(site.output("copy")) == tree(site.output("b"))
        assert site.log("copy").read_bytes() == site.log("b").read_bytes()
    assert tree(site.root, without=["outputs"]) == before


def test_an_output_that_refresh_would_miss_is_warned_of_and_can_be_adopted(site):
    site.release("a", [1], [2])
    site.release("b", [1], [3])
    site.ingest("a")
    site.ingest("b", output=None)
    (warning,) = site.ingest("b").warnings
    assert "refresh` will not update; give --replace and --overwrite" in warning
    reports = [site.ingest("b", replace=True, overwrite=True) for _ in range(2)]
    assert [(r.outcome, r.warnings) for r in reports] == [("replaced", ()), ("unchanged", ())]
    site.index.withdraw("a")
    site.index.refresh()
    assert texts_in(site.output("b")) == pages(1, 3)


def test_an_edited_output_is_written_over_only_on_request(site):
    site.ingest("a")
    contents = site.contents()
    edited = write(site.output("a") / "deep/part-0.jsonl", ["mine"])
    with pytest.raises(OutputError, match=r"part-0\.jsonl is not the file.*--overwrite"):
        site.ingest("a")
    assert texts_in(edited) == ["mine"]
    site.ingest("a", overwrite=True)
    assert site.contents() == contents


def test_the_same_files_in_another_folder_are_the_same_release(site):
    site.ingest("a")
    shutil.move(site.source("a"), site.source("moved"))
    assert site.ingest("a", "moved").outcome == "unchanged"


@pytest.mark.parametrize(
    "point",
    [(Output, "publish"), (ingest.admission, "commit"), (Output, "finish")],
    ids=["before publishing", "before the commit", "before _SUCCESS"],
)
def test_five_overlapping_ingests_before_the_retry_lose_no_text(site, point):
    site.release("a", range(6), range(6, 12))
    with interrupted(*point):
        site.ingest("a")
    for number, tag in enumerate("bcdef"):
        site.release(tag, [2 * number, 20 + number], [2 * number + 2, 21 + number])
        site.ingest(tag)
    site.ingest("a")
    assert sorted(texts_in(site.results / "clean")) == sorted(pages(*range(12), *range(20, 26)))
    assert len(list(site.results.rglob("_SUCCESS"))) == 6


def test_a_second_writer_is_refused_with_the_name_of_the_first(site, monkeypatch):
    site.ingest("a")
    other, publish, refused = Index.open(site.root), Output.publish, []
    calls = [
        lambda: other.ingest(site.source("a"), "second"),
        lambda: other.withdraw("a"),
        lambda: other.protect("a"),
        other.refresh,
        other.compact,
    ]

    def publish_in_company(*arguments):
        for call in calls:
            with pytest.raises(IndexBusyError, match=f"process {os.getpid()} on .*ingest 'b'"):
                call()
            refused.append(call)
        assert [dataset.dataset for dataset in other.status().datasets] == ["a"]
        assert other.verify().ok
        publish(*arguments)

    monkeypatch.setattr(Output, "publish", publish_in_company)
    site.ingest("b")
    assert refused == calls
    assert site.layout() == ["a", "b"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize("later", [["y", "x", "x"], ["x", "x"], ["z", "x", "x", "y"]])
def test_an_input_that_changes_between_the_passes_is_detected(site, monkeypatch, name, later):
    path, stage = write(site.source("a") / name, ["x", "x", "y"]), ingest.cleanings_of
    written = path.stat()

    def change_and_stage(*arguments):
        write(path, later)
        os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
        return stage(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ingest, "cleanings_of", change_and_stage)
        with pytest.raises(InputError, match=f"{name} changed while"):
            site.ingest("a")
    assert site.manifest.datasets == ()
    assert not site.output("a").exists()
    site.ingest("a")
    assert texts_in(site.output("a")) == list(dict.fromkeys(later))


def test_any_text_is_an_ordinary_tag(run, tmp_path):
    tags = ["a/b", "a_b", "..", "中文", "日本"]
    for number, tag in enumerate(tags):
        write(f"in/{number}.jsonl", [page(0), page(number + 1)])
        places = "--output", f"out/{number}", "--removals", f"logs/{number}.parquet"
        run("ingest", f"in/{number}.jsonl", "--index", "ix", "--dataset", tag, *places)
    assert sorted(os.listdir(tmp_path)) == [".cache", "in", "ix", "logs", "out"]
    for number, tag in enumerate(tags):
        status = run("status", "--index", "ix", "--json").json
        assert [dataset["dataset"] for dataset in status["datasets"]] == tags[number:]
        assert texts_in(f"out/{number}") == [page(0), page(number + 1)]
        assert {row["match_dataset"] for row in rows_in("logs/4.parquet")} == {tag} - {tags[4]}
        run("withdraw", tag, "--index", "ix")
        run("refresh", "--index", "ix")


def test_relative_paths_still_work_from_another_folder(run, tmp_path, monkeypatch):
    for tag in "ab":
        write(f"in/{tag}/x.jsonl", [page(0), page(tag)])
        places = "--output", f"out/{tag}", "--removals", f"{tag}.parquet"
        run("ingest", f"in/{tag}", "--index", "ix", "--dataset", tag, *places)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    again = run("ingest", "../in/b", "--index", "../ix", "--dataset", "b", "--output", "../out/b")
    assert "already in the index" in again.out
    run("withdraw", "a", "--index", "../ix", "--purge-output")
    run("refresh", "--index", "../ix")
    assert texts_in("../out") == [page(0), page("b")]
    assert rows_in("../b.parquet") == []
    assert os.listdir() == []
