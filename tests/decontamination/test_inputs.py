"""Corpora and benchmarks of every kind, and what is said about bad ones."""

import gzip
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import kit
from firstseen import InputError, SettingsError, decontaminate
from firstseen.commands.decontamination import benchmarks
from s3_server import s3, s3_server  # noqa: F401


def save(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".arrow":
        pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=2))
    else:
        lines = "\ufeff" + "".join(json.dumps(row) + "\r\n\r\n" for row in rows)
        path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(lines.encode()))
    return path


SUFFIXES = [".parquet", ".arrow", ".jsonl", ".jsonl.gz", ".json"]


def test_the_command_prints_figures_and_writes_what_was_asked_for(
    files, run, texts, quiz, clean_texts
):
    command = "decontaminate", "in", "--against", "quiz=quiz.jsonl", "--output", "out"
    shown = run(*command, "--matches", "matches.jsonl", "--items", "items.parquet").out
    assert "3 documents removed (37.50%), which leaves 5" in shown
    assert kit.texts_in("out") == clean_texts
    start = f"b-0\n{texts[4]}".index(quiz[2]["answer"])
    assert kit.rows_in("matches.jsonl")[1] == {
        **{"file": "deep/b.parquet", "row": 0, "id": "b-0"},
        **{"benchmark": "quiz", "item_row": 2, "item_id": "q2", "column": "answer"},
        **{"share": 1.0, "start": start, "end": start + len(quiz[2]["answer"]), "match": "letters"},
    }
    assert [row["documents"] for row in kit.rows_in("items.parquet")] == [2, 0, 1, 0, 0]
    figures = run(*command, "--json").json
    assert [figures[name] for name in ("documents", "kept", "removed")] == [8, 5, 3]
    expected = {"name": "quiz", "items": 5, "checked": 5, "found": 2, "documents": 3}
    assert figures["benchmarks"][0].items() >= expected.items()
    assert run(*command, "--quiet").out == ""
    assert "1 document removed" in run(*command, "--ignore-common", 1).out


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_text_column_but_id_is_looked_for(files, quiz, suffix):
    rows = [{"level": 3, "tags": [1], "meta": {"year": 1}, **row, "none": None} for row in quiz]
    report = decontaminate("in", save(files / f"other{suffix}", rows))
    assert (report.benchmarks[0].name, report.removed) == ("other", 3)
    assert report.benchmarks[0].columns == ("question", "answer")


def test_csv_on_both_sides(files, run, quiz, texts, clean_texts):
    pd.DataFrame(quiz).to_csv("quiz.csv", sep=";")  # With row numbers in a column of no name.
    pd.DataFrame({"text": texts}).to_csv("pages.dat", sep="|")
    options = "--format", "csv", "--delimiter", "|", "--output", "out", "--json"
    report = run("decontaminate", "pages.dat", "--against", "quiz.csv", *options).json
    assert report["benchmarks"][0]["columns"] == ["question", "answer"]
    assert pd.read_csv("out/pages.dat", sep="|")["text"].tolist() == clean_texts
    assert decontaminate("in", "quiz.csv#answer").removed == 1
    with pytest.raises(InputError, match="name must tell its format"):
        decontaminate("pages.dat", "pages.dat", format="csv")


def test_saved_datasets_on_both_sides(files, quiz, texts, clean_texts):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_list(quiz).save_to_disk("quiz")
    datasets.Dataset.from_dict({"text": texts}).save_to_disk("pages")
    assert decontaminate("pages", "quiz", output="out").benchmarks[0].items == 5
    assert list(datasets.load_from_disk("out")["text"]) == clean_texts


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_chats_lists_and_nested_columns_work_on_both_sides(tmp_path, quiz, suffix):
    def chat(*turns):
        return [{"role": "user", "content": turn} for turn in turns]

    item = {"chat": chat(quiz[0]["question"]), "choices": quiz[1]["question"].split("\n")}
    item["more"] = {"hint": quiz[2]["question"]}
    benchmark = save(tmp_path / f"quiz{suffix}", [item])
    rows = [{"messages": chat("Hello", *row["question"].split("\n"))} for row in quiz]
    corpus = save(tmp_path / f"chats{suffix}", rows)
    for columns, removed in ("", 3), ("#more.hint", 1), ("#chat, choices,more.hint", 3):
        report = decontaminate(corpus, f"{benchmark}{columns}", text_column="messages")
        assert report.removed == removed


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_items_and_files_may_lack_a_column(files, quiz, suffix):
    (files / "split").mkdir()
    save(files / f"split/0{suffix}", [{"id": "q0", "question": quiz[0]["question"]}])
    save(files / f"split/1{suffix}", [])
    save(files / "split/2.jsonl", [{"id": "q1", "question": "Why?"}, quiz[2]])
    against = {"split": [f"split/*{suffix}", "split/2.jsonl"]}
    assert decontaminate("in", against, items="items.jsonl").removed == 3
    states = [(row["item_id"], row["state"]) for row in kit.rows_in("items.jsonl")]
    assert states == [("q0", "found"), ("q1", "unchecked"), ("q2", "found")]


@pytest.mark.parametrize("kind", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_tables_in_memory_work_on_both_sides(files, quiz, texts, clean_texts, kind):
    table, against = kind([{"text": text} for text in texts]), {"quiz": kind(quiz)}
    for benchmark in against, "quiz.jsonl":
        report = decontaminate(table, benchmark, scratch="scratch")
        assert report.keep.nonzero()[0].tolist() == [0, 2, 3, 5, 7]
        assert report.matches["row"].to_pylist() == [1, 4, 6]
        assert report.items["documents"].to_pylist() == [2, 0, 1, 0, 0]
        assert (type(report.cleaned), len(report.cleaned)) == (type(table), 5)
    assert kit.tree(files / "scratch") == {}
    decontaminate("in", against, output="out")
    assert kit.texts_in("out") == clean_texts
    assert decontaminate("in", {"quiz": kind(quiz[1:])}, output="out").removed == 1
    assert len(kit.texts_in("out")) == 7


def test_everything_may_be_on_s3(files, s3):  # noqa: F811
    for name, data in kit.tree(files).items():
        s3.put(name, data)
    places = {"output": "out", "matches": "side/m.parquet", "report": "side/r.html"}
    decontaminate("in", "quiz.jsonl", **places)
    remote = {kind: f"{s3.url}/{place}" for kind, place in places.items()}
    for outcome in "written", "unchanged":
        assert decontaminate(f"{s3.url}/in", f"{s3.url}/quiz.jsonl", **remote).outcome == outcome
    assert s3.contents("out") == kit.tree(files / "out")
    assert s3.contents("side") == kit.tree(files / "side")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("prompt", "no text column 'prompt'; those with text are: id, question, answer"),
        ("question,prompt", "no text column 'prompt'; those with text are: id, question"),
        ("level", "no text column 'level'"),
        ("id", "no item is long enough to check"),
    ],
)
def test_a_benchmark_with_nothing_to_check_is_refused(files, quiz, suffix, columns, message):
    path = save(files / f"other{suffix}", [row | {"level": 1} for row in quiz])
    with pytest.raises(InputError, match=f"benchmark 'other': .*({message})"):
        decontaminate("in", ["quiz.jsonl", f"{path}#{columns}"], output="out")
    assert not (files / "out").exists()


@pytest.mark.parametrize("rows", [[], [{"id": "a"}], [{"level": 1}]])
@pytest.mark.parametrize("suffix", [*SUFFIXES, None])
def test_a_benchmark_without_text_is_refused(files, rows, suffix):
    given = save(files / f"other{suffix}", rows) if suffix else pa.Table.from_pylist(rows)
    with pytest.raises(InputError, match=r"benchmark 'other': .*text column"):
        decontaminate("in", {"other": given})


@pytest.mark.parametrize(
    ("against", "options", "message"),
    [
        ([], {}, "no benchmark given"),
        (["a=quiz.jsonl", "a=in"], {}, "two benchmarks are called 'a'"),
        ("=quiz.jsonl", {}, "cannot name a benchmark"),
        ("quiz.jsonl#", {}, "a column's name is empty"),
        ([{"q": "text"}], {}, "give a benchmark in memory a name"),
        ({"question": ["Why?", "How?"]}, {}, "no such file|does not exist|matches"),
        ("quiz.jsonl", {"ngram": 0}, "ngram must be"),
        ("quiz.jsonl", {"min_share": 50}, "min_share must be"),
        ("quiz.jsonl", {"ignore_common": 0}, "ignore_common must be"),
        ("quiz.jsonl", {"threshold": 0.9}, "is for"),
        ("quiz.jsonl", {"model": "some/model"}, "needs"),
        ("quiz.jsonl", {"text_column": "body"}, "body"),
    ],
)
def test_mistakes_are_named(files, against, options, message):
    with pytest.raises((SettingsError, InputError), match=message):
        decontaminate("in/a.jsonl", against, **options)


def test_benchmarks_past_the_limit_are_refused(files, monkeypatch):
    monkeypatch.setattr(benchmarks, "MOST_BYTES", 2000)
    assert decontaminate("in", "quiz.jsonl").removed == 3
    with pytest.raises(InputError, match="the limit for one run"):
        decontaminate("in", ["a=quiz.jsonl", "b=quiz.jsonl"])


def test_a_warning_comes_when_over_a_fifth_is_unchecked(files, run, quiz):
    for short, is_warned in (1, False), (2, True):
        kit.write("some.jsonl", quiz[:4] + [{"question": "Why?"}] * short)
        said = run("decontaminate", "in", "--against", "some.jsonl", "--quiet").err
        assert ("2 of 6 items are too short" in said) if is_warned else said == ""


@pytest.mark.parametrize("path", ["quiz.jsonl", "in/a.jsonl"])
def test_a_bad_record_stops_the_run_unless_it_is_to_be_skipped(files, clean_texts, path):
    (files / path).write_text("{broken\n" + (files / path).read_text())
    with pytest.raises(InputError, match=r"\.jsonl: line 1: not valid JSON.*--on-error skip"):
        decontaminate("in", "quiz.jsonl", output="out")
    report = decontaminate("in", "quiz.jsonl", output="out", on_error="skip")
    assert kit.texts_in("out") == clean_texts
    assert "line 1" in "".join(report.skipped + report.warnings)


def test_a_damaged_benchmark_is_named_as_such(files):
    (files / "other.parquet").write_bytes((files / "in/deep/b.parquet").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"benchmark 'other': .*other\.parquet.*Parquet"):
        decontaminate("in", "other.parquet#text")
