"""Withdrawing, protecting and compacting: which files change, and which must not."""

import shutil

import pytest

from firstseen import OutputError
from firstseen.pipeline.indexing import sort
from firstseen.pipeline.output.publishing import Output
from firstseen.runtime import disk
from firstseen.store import folder
from kit import texts_in, tree, write
from operations.support import Site, identities, interrupted, pages


@pytest.fixture
def merged(tmp_path):
    """Two merged segments and one that is not."""
    site = Site(tmp_path).create(fanout=3)
    for number, tag in enumerate("abcdefg"):
        site.release(tag, [0, 1 + number], [10 + number])
        site.ingest(tag)
    assert site.layout() == ["abc", "def", "g"]
    return site


def segment_files(site):
    files = identities(site.root)
    return {"".join(s.datasets): files[s.file] for s in site.index.status().segments}


def assert_no_waste(site):
    status = site.index.status()
    assert folder.bytes_on_disk(site.root) == status.bytes
    assert not any(segment.dead_units for segment in status.segments)


@pytest.mark.parametrize(
    ("tag", "untouched", "rewritten"),
    [("g", ["abc", "def"], []), ("b", ["def", "g"], ["ac"]), ("d", ["abc", "g"], ["ef"])],
)
def test_a_withdrawal_rewrites_at_most_its_own_segment(merged, tag, untouched, rewritten):
    shutil.rmtree(merged.path / "in")
    before, size = segment_files(merged), folder.bytes_on_disk(merged.root)
    report = merged.index.withdraw(tag)
    after = segment_files(merged)
    assert [tags for tags in after if after[tags] == before.get(tags)] == untouched
    assert sorted(after.keys() - untouched) == rewritten
    assert report.reclaimed_bytes == size - folder.bytes_on_disk(merged.root) > 0
    assert report.stale == tuple("abcdefg".partition(tag)[2])
    assert_no_waste(merged)


def test_a_lazy_withdrawal_is_one_manifest_write_and_takes_effect_at_once(merged, monkeypatch):
    before, rename, targets = identities(merged.root / "data"), disk.rename, []
    with monkeypatch.context() as patch:
        patch.setattr(disk, "rename", lambda old, new: (targets.append(new.name), rename(old, new)))
        merged.index.withdraw("b", lazy=True)
    assert targets == ["note", "MANIFEST"]
    assert identities(merged.root / "data") == before
    assert [segment.dead_units for segment in merged.index.status().segments] == [3, 0, 0]
    merged.ingest("again", "b")
    assert texts_in(merged.output("again")) == pages(2, 11)
    report = merged.index.compact()
    assert (report.merges, report.bytes_after < report.bytes_before) == (1, True)
    assert_no_waste(merged)


@pytest.mark.parametrize("command", ["withdraw", "protect", "unprotect"])
def test_an_unknown_or_withdrawn_tag_is_an_error(site, run, command):
    site.ingest("a")
    site.index.withdraw("a")
    before = tree(site.results)
    for tag in ["never"] if command == "withdraw" else ["a", "never"]:
        assert f"no dataset '{tag}'" in run(command, tag, "--index", site.root, status=1).err
    assert tree(site.results) == before


def test_a_withdrawn_tag_comes_back_as_the_last_dataset(merged):
    merged.index.withdraw("a", lazy=True, purge_output=True)
    report = merged.ingest("a")
    assert "firstseen refresh" in report.warnings[-1]
    assert [d.dataset for d in merged.index.status().datasets] == list("bcdefga")
    assert texts_in(merged.output("a")) == pages(1, 10)


def test_without_purging_the_output_stays(site):
    site.ingest("a")
    before = tree(site.output("a"))
    site.index.withdraw("a")
    assert tree(site.output("a")) | {"_SUCCESS": b""} == before


def test_purging_deletes_only_the_files_that_are_still_as_written(site, run):
    site.ingest("a")
    edited = site.output("a") / "deep/part-0.jsonl"
    edited.write_bytes(edited.read_bytes().replace(b"w", b"W"))
    write(site.output("a") / "added.jsonl", ["mine"])
    result = run("withdraw", "a", "--index", site.root, "--purge-output", status=1)
    assert "1 output file deleted" in result.out
    assert "deep/part-0.jsonl has been edited" in result.err
    assert tree(site.output("a")).keys() == {"deep/part-0.jsonl", "added.jsonl"}


def test_purging_leaves_a_folder_that_has_become_someone_elses(site, run):
    site.ingest("a")
    run("dedup", site.release("b"), "--output", site.output("a"), "--overwrite")
    before = tree(site.output("a"))
    assert site.index.withdraw("a", purge_output=True).purged_files == 0
    assert tree(site.output("a")) == before


def test_purging_an_output_that_is_gone_is_refused(site):
    site.ingest("a")
    shutil.rmtree(site.output("a"))
    with pytest.raises(OutputError, match="without --purge-output"):
        site.index.withdraw("a", purge_output=True)
    assert not site.output("a").exists()


@pytest.mark.parametrize("point", [(Output, "purge"), (sort, "merge_segments")], ids=lambda p: p[1])
def test_an_interrupted_withdrawal_is_finished_by_the_same_call(merged, point):
    with interrupted(*point):
        merged.index.withdraw("b", purge_output=True)
    assert merged.manifest.find("b") is None
    merged.index.refresh()
    merged.index.withdraw("b", purge_output=True)
    assert tree(merged.output("b")) == {}
    assert_no_waste(merged)
    assert merged.index.withdraw("b", purge_output=True).purged_files == 0


def test_a_retried_purge_spares_a_dataset_that_has_moved_in(site):
    site.ingest("a")
    before = tree(site.output("a"))
    with interrupted(Output, "purge"):
        site.index.withdraw("a", purge_output=True)
    site.ingest("heir", "a", output=site.output("a"), overwrite=True)
    assert site.index.withdraw("a", purge_output=True).purged_files == 0
    assert tree(site.output("a")) == before


def test_protecting_takes_a_dataset_out_so_that_withdrawing_it_rewrites_nothing(merged):
    outputs = identities(merged.results / "clean")
    outputs = {p: v for p, v in outputs.items() if p[0] == "a" or "_SUCCESS" not in p}
    merged.index.protect("b")
    before = segment_files(merged)
    assert list(before) == ["ac", "b", "def", "g"]
    merged.index.withdraw("b")
    assert segment_files(merged) == {tags: each for tags, each in before.items() if tags != "b"}
    assert identities(merged.results / "clean") == outputs


def test_a_protected_dataset_stays_out_of_merges_until_unprotected(tmp_path, run):
    site = Site(tmp_path).create(fanout=2)
    run("ingest", site.release("a"), "--index", site.root, "--dataset", "a", "--protect")
    for tag in "bcd":
        site.ingest(tag)
    assert site.layout() == ["a", "bc", "d"]
    report = run("compact", "--index", site.root, "--full", "--json").json
    assert (report["segments_before"], report["segments_after"]) == (3, 2)
    assert site.layout() == ["a", "bcd"]
    assert run("unprotect", "a", "--index", site.root).out == "a: not protected\n"
    assert "1 merge" in run("compact", "--index", site.root, "--full").out
    assert site.layout() == ["abcd"]
    assert site.index.compact(full=True).merges == 0
    assert_no_waste(site)


def test_status_gives_counts_levels_size_and_history(merged, run):
    merged.index.protect("g")
    assert "`firstseen refresh`: f, g" in run("withdraw", "e", "--index", merged.root, "--lazy").out
    status = run("status", "--index", merged.root, "--json").json
    rows = [
        (d["dataset"], d["documents"], d["kept"], d["removed_cross"]) for d in status["datasets"]
    ]
    assert rows == [("a", 3, 3, 0), *((tag, 3, 2, 1) for tag in "bcdfg")]
    assert [(s["level"], s["dead_units"]) for s in status["segments"]] == [(1, 0), (1, 3), (0, 0)]
    assert status["bytes_per_document"] == round(status["bytes"] / 18, 1)
    events = [(e["operation"], e["dataset"]) for e in status["history"]]
    assert events[-4:] == [("ingest", "g"), ("merge", None), ("protect", "g"), ("withdraw", "e")]
    text = run("status", "--index", merged.root).out
    for phrase in ("18 documents", "bytes per document", "protected, stale", "level", "withdraw"):
        assert phrase in text
    assert text.endswith("stale until `firstseen refresh`: f, g\n")


def test_a_torn_line_of_history_spoils_only_itself(site):
    site.ingest("a")
    site.ingest("b")
    path = site.root / "HISTORY"
    path.write_bytes(path.read_bytes()[:-9])
    site.ingest("c")
    assert [event.dataset for event in site.index.status().history] == ["a", "c"]
