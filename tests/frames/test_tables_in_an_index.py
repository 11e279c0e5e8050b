"""A table as a dataset that has no sources, and as what is looked up."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kit
from firstseen import DatasetError, Index, InputError, SettingsError


def rows_of(seed):
    texts = kit.overlapping(seed, 40, pages=20)
    return [{"id": f"{seed}-{n}", "text": text, "lang": n % 2} for n, text in enumerate(texts)]


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index")


@pytest.mark.parametrize(
    "options", [{"group_by": "lang"}, {"method": "exact"}, {"method": "passage", "min_chars": 60}]
)
def test_tables_are_ingested_and_looked_up_like_files(tmp_path, index, options):
    twin = Index(tmp_path / "twin")
    for seed, make in enumerate([list, pd.DataFrame, pa.Table.from_pylist]):
        tag, rows = str(seed), rows_of(seed)
        path, log = kit.write(tmp_path / tag / "a.parquet", rows), tmp_path / f"log{tag}.parquet"
        expected = twin.ingest(path, tag, output=tmp_path / f"out{tag}", **options)
        trial = index.ingest(rows, tag, dry_run=True, **options)
        report = index.ingest(make(rows), tag, removals=log, **options)
        assert (report.outcome, report.files) == ("ingested", 0)
        assert (report.matches, report.counters) == (expected.matches, expected.counters)
        assert trial.cleaned == kit.rows_in(tmp_path / f"out{tag}")
        assert report.keep.tolist() == trial.keep.tolist()
        assert type(report.cleaned) is type(make(rows))
        renamed = {"file": "table", "match_file": "table"}
        logged = twin.removals(tag).read_all().drop_columns("stale").to_pylist()
        assert kit.rows_in(log) == [row | renamed for row in logged]
    assert index.verify().ok

    asked = rows_of(9)
    groups = [row["lang"] for row in asked] if "group_by" in options else None
    expected = index.lookup([row["text"] for row in asked], groups=groups)
    assert set(expected["seen"].to_pylist()) == {True, False}
    frame = pl.DataFrame(asked).rename({"text": "body"})
    assert index.lookup(frame, text_column="body") == expected
    assert index.lookup(pd.DataFrame(asked)["text"], groups=groups) == expected
    assert index.lookup(frame[:0], text_column="body").schema == expected.schema


@pytest.mark.parametrize("method", ["fuzzy", "exact"])
def test_chats_are_looked_up_as_they_were_ingested(tmp_path, index, method):
    chats = [
        [{"from": "human", "value": kit.page(n)}, {"from": "gpt", "value": "x"}] for n in (0, 1)
    ]
    path = kit.write(tmp_path / "a.jsonl", [{"chat": chats[0]}])
    index.ingest(path, "a", text_column="chat", method=method)
    assert index.lookup(chats)["seen"].to_pylist() == [True, False]
    assert index.lookup({"chat": chats}, text_column="chat")["seen"].to_pylist() == [True, False]


def test_the_same_rows_are_a_retry_and_others_need_replace(index):
    rows = rows_of(0)
    first = index.ingest(rows, "a", keep_by="lang")
    in_chunks = pa.Table.from_batches(pa.Table.from_pylist(rows).to_batches(3))
    for same in pl.DataFrame(rows), in_chunks.to_reader():
        again = index.ingest(same, "a", keep_by="lang")
        assert (again.outcome, again.keep.tolist()) == ("unchanged", first.keep.tolist())
    for change in {"text": "other"}, {"id": "other"}, {"lang": 5}:
        with pytest.raises(DatasetError, match="other content"):
            index.ingest([*rows[:-1], rows[-1] | change], "a", keep_by="lang")
    assert index.ingest(rows[:5], "a", replace=True).outcome == "replaced"


def test_groups_of_mixed_types_are_looked_up_as_they_were_ingested(index):
    index.ingest({"text": ["a", "b"], "site": [1, "x"]}, "a", group_by="site")
    seen = index.lookup(["a", "b", "b"], groups=[1, "x", 1])["seen"]
    assert seen.to_pylist() == [True, True, False]


def test_other_system_turns_are_other_content(index):
    def chats(rules):
        return [[{"role": "system", "content": rules}, {"role": "user", "content": "a b"}]]

    index.ingest(chats("one"), "a")
    with pytest.raises(DatasetError, match="other content"):
        index.ingest(chats("another"), "a")


def test_a_table_has_the_content_that_earlier_releases_stored(index):
    index.ingest({"text": ["a b", None], "id": [1, 2]}, "a")
    (stored,) = json.loads((index.path / "MANIFEST").read_text())["manifest"]["datasets"]
    assert stored["content"] == "7c96ea322e46327b379219865150062e"


def test_after_a_withdrawal_the_same_call_gives_the_new_flags(tmp_path, index):
    index.ingest(rows_of(0), "a")
    before = index.ingest(rows_of(1), "b").keep
    index.withdraw("a", purge_output=True)
    assert index.refresh().stale == ()
    after = index.ingest(rows_of(1), "b").keep
    assert after.tolist() == Index(tmp_path / "alone").ingest(rows_of(1), "b").keep.tolist()
    assert after.sum() > before.sum()


def test_insight_works_without_the_texts(run, index):
    index.ingest([{"id": name, "text": kit.page(0)} for name in "xy"], "a")
    for place in {"id": "y"}, {"row": 1}, {"file": "table", "row": 1}:
        explanation = index.explain("a", **place)
        assert (explanation.outcome, explanation.match.id) == ("removed", "x")
        assert explanation.unreadable == (
            "dataset 'a' came from memory, so its text is not stored",
        )
    for command in ["status"], ["clusters"], ["report", "--output", "report.html"]:
        run(*command, "--index", index.path)


def test_a_table_never_has_or_deletes_an_output(tmp_path, index):
    with pytest.raises(SettingsError, match="cleaned"):
        index.ingest(rows_of(0), "a", output=tmp_path / "out")
    with pytest.raises(InputError, match="no text column"):
        index.ingest([{"body": "a"}], "a")
    assert not index.path.exists()
    index.ingest([str(kit.write(tmp_path / "raw/a.jsonl", ["a"]))], "a", output=tmp_path / "out")
    with pytest.raises(DatasetError, match="withdraw the dataset first"):
        index.ingest(rows_of(0), "a", replace=True)
    assert kit.texts_in(tmp_path / "out") == ["a"]
