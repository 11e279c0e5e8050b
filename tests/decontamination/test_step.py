"""Decontamination as a cached step, and the guard."""

import errno
import os
from contextlib import suppress

import pytest

import kit
from firstseen import InputError, OutputError, decontaminate
from firstseen.commands.decontamination import operation
from operations.faulty_disk import Crash, FaultyDisk, image_of, restore

PLACES = {"output": "out", "matches": "m.jsonl", "items": "i.parquet", "report": "r.html"}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("places", [PLACES, {"matches": "m.parquet"}, {}])
def test_a_repeat_writes_nothing(files, places):
    options = places | {"scratch": "scratch"}
    first = decontaminate("in", "quiz.jsonl", **options)
    os.utime("in/a.jsonl", (0, 0))
    before = stamps(files)
    again = decontaminate("in", "quiz.jsonl", **options)
    assert vars(again) == vars(first) | {"outcome": "unchanged"}
    assert stamps(files) == before


def respell(path, old, new):
    """An edit that keeps the file's size."""
    path.write_text(path.read_text().replace(old, new))


CHANGES = {
    "the corpus": lambda files: respell(files / "in/a.jsonl", "w", "v"),
    "the benchmark": lambda files: respell(files / "quiz.jsonl", "w", "v"),
    "one more file": lambda files: kit.write("in/c.jsonl", ["text"]),
    "one file less": lambda files: os.remove("in/a.jsonl"),
    "a lost output": lambda files: os.remove("out/a.jsonl"),
    "a lost marker": lambda files: os.remove("out/_SUCCESS"),
    "a lost report": lambda files: os.remove("r.html"),
    "an option": lambda files: {"ignore_common": 1},
    "the text column": lambda files: {"text_column": "id"},
    "the columns": lambda files: {"against": "quiz.jsonl#answer"},
    "the name": lambda files: {"against": "exam=quiz.jsonl"},
}


@pytest.mark.parametrize("change", CHANGES)
def test_after_a_change_the_files_are_those_of_a_first_run(files, change):
    decontaminate("in", "quiz.jsonl", **PLACES)
    changed = CHANGES[change](files)
    options = {"against": "quiz.jsonl"} | (changed if isinstance(changed, dict) else {})
    assert decontaminate("in", **options, **PLACES).outcome == "written"
    decontaminate("in", **options, **{kind: f"first/{place}" for kind, place in PLACES.items()})
    expected = kit.tree(files / "first")
    assert kit.tree(files).items() >= expected.items()
    assert kit.tree(files / "out").keys() == kit.tree(files / "first/out").keys()


def test_the_output_of_other_inputs_is_not_replaced(files):
    decontaminate("in/a.jsonl", "quiz.jsonl", output="out")
    before = kit.tree(files)
    with pytest.raises(OutputError, match="overwrite"):
        decontaminate("in/deep", "quiz.jsonl", output="out")
    assert kit.tree(files) == before


def test_an_output_of_another_rule_is_out_of_date(files, monkeypatch):
    decontaminate("in", "quiz.jsonl", output="out")
    monkeypatch.setattr(operation, "VERSION", operation.VERSION + 1)
    assert decontaminate("in", "quiz.jsonl", output="out").outcome == "written"


def test_a_new_side_file_leaves_the_output_alone(files):
    decontaminate("in", "quiz.jsonl", output="out")
    before = stamps(files / "out/deep")
    decontaminate("in", "quiz.jsonl", **PLACES)
    assert len(kit.rows_in("m.jsonl")) == 3
    assert stamps(files / "out/deep") == before


def test_a_run_that_was_stopped_scans_no_piece_again(files, clean_texts):
    def fill_the_disk(step):
        if "staging" in step.path:
            raise OSError(errno.ENOSPC, "full")

    with FaultyDisk(files).installed() as disk:
        disk.before_step = fill_the_disk
        with pytest.raises(OSError, match="full"):
            decontaminate("in", "quiz.jsonl", output="out")
        assert sum(step.path.endswith(".findings") for step in disk.steps) == 2
        disk.mend()
        disk.steps.clear()
        decontaminate("in", "quiz.jsonl", output="out")
    assert not any(step.path.endswith(".findings") for step in disk.steps)
    assert kit.texts_in("out") == clean_texts


def test_a_crash_while_replacing_an_output_is_mended_by_the_same_call(
    files, clean_texts, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(files / "cache"))  # The records crash with the rest.

    def replace():
        return decontaminate("in", "quiz.jsonl", output="out", workers=1)

    decontaminate("in", "quiz.jsonl#answer", output="out")
    before, old_texts = image_of(files), kit.texts_in("out")
    with FaultyDisk(files).installed() as disk:
        replace()
    changes = ("rename", "remove")
    points = [
        n for n, step in enumerate(disk.steps) if step.kind in changes and not step.is_scratch
    ]
    assert len(points) > 3
    for point in points:
        restore(files, before)
        os.chdir(files)
        with FaultyDisk(files).installed() as disk, suppress(Crash):
            disk.crash(point)
            replace()
        if os.path.exists("out/_SUCCESS"):
            assert kit.texts_in("out") in (clean_texts, old_texts)
        assert replace().removed == 3
        assert not list((files / "out").glob(".*"))
        assert kit.texts_in("out") == clean_texts


@pytest.mark.parametrize(
    "places",
    [
        {"output": "in"},
        {"output": "in/deep"},
        {"output": "in/clean"},
        {"output": "."},
        {"output": "evals"},
        {"output": "link"},
        {"output": "evals/quiz.jsonl"},
        {"matches": "evals/quiz.jsonl"},
        {"items": "link/quiz.jsonl"},
        {"items": "in/a.jsonl"},
        {"matches": "in/new.jsonl"},
        {"matches": "m.jsonl", "items": "m.jsonl"},
        {"output": "out", "items": "out/a.jsonl"},
        {"report": "report.txt"},
        {"items": "items.html"},
    ],
    ids=str,
)
def test_no_flag_lets_a_result_harm_an_input_or_another_result(files, quiz, places):
    kit.write("evals/quiz.jsonl", quiz)
    (files / "link").symlink_to("evals")
    before = kit.tree(files)
    with pytest.raises(OutputError):
        decontaminate("in", "evals/quiz.jsonl", overwrite=True, **places)
    assert kit.tree(files) == before


@pytest.mark.parametrize("path", ["out/notes.txt", "out/a.jsonl", "m.jsonl", "i.parquet", "r.html"])
def test_other_files_are_replaced_only_with_overwrite(files, clean_texts, path):
    decontaminate("in", "quiz.jsonl", **PLACES)
    (files / path).write_text('{"mine": 1}\n')
    before = kit.tree(files)
    with pytest.raises(OutputError, match="overwrite"):
        decontaminate("in", "quiz.jsonl", **PLACES)
    assert kit.tree(files) == before
    decontaminate("in", "quiz.jsonl", overwrite=True, **PLACES)
    assert kit.texts_in("out") == clean_texts


def test_a_glob_does_not_take_in_the_results(files):
    places = {"output": "in/clean", "matches": "in/m.jsonl"}
    for outcome in "written", "unchanged":
        report = decontaminate("in/**/*.jsonl", "quiz.jsonl", **places)
        assert (report.outcome, report.documents) == (outcome, 4)
    with pytest.raises((OutputError, InputError)):
        decontaminate("in/*.jsonl", "quiz.jsonl", matches="in/a.jsonl", overwrite=True)
    assert len(kit.rows_in("in/a.jsonl")) == 4
