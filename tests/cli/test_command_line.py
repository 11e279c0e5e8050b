"""`ingest`, `dedup` and `status` as users run them, with good input and bad."""

import os
import pty
import re
import shlex
import subprocess
import sys

import pytest
import typer.main

from firstseen import Index, Settings
from firstseen.cli import app
from firstseen.runtime import progress
from kit import COMMAND, cli, page, rows_in, texts_in, tree, write

INGEST = ["ingest", "--index", "index", "--dataset"]


@pytest.fixture
def releases(tmp_path):
    write(tmp_path / "a/x/1.parquet", [page(0), page(1), page(0)])
    write(tmp_path / "a/2.jsonl", [page(2)])
    write(tmp_path / "b/1.jsonl", [page(1).upper(), page(3), page(3)])
    write(tmp_path / "numbers.parquet", [{"id": "a", "text": 5}])
    write(tmp_path / "numbers.jsonl", [{"id": "a", "text": 5}])
    (tmp_path / "a/README.md").write_text("not a corpus file")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "b")


def test_two_releases_are_cleaned_and_logged(run, releases, tmp_path):
    summary = run(*INGEST, "a", "a", "--output", "clean/a").out
    assert "a: 4 documents in 2 files, ingested" in summary
    assert "1  other files passed over" in summary
    report = run(*INGEST, "b", "b", "--output", "clean/b", "--removals", "b.parquet", "--json").json
    figures = {"dataset": "b", "documents": 3, "kept": 1, "removed_within": 1, "removed_cross": 1}
    assert figures.items() <= report.items()
    assert sorted(tree(tmp_path / "clean/a")) == ["2.jsonl", "_SUCCESS", "x/1.parquet"]
    assert texts_in(tmp_path / "clean") == [page(2), page(0), page(1), page(3)]
    assert rows_in(tmp_path / "b.parquet")[0] == {
        **{"dataset": "b", "file": "1.jsonl", "row": 0, "id": "1-0", "match_dataset": "a"},
        **{"match_file": "x/1.parquet", "match_row": 1, "match_id": "1-1", "similarity": 1.0},
    }
    status = run("status", "--index", "index", "--json").json
    assert [(d["dataset"], d["kept"]) for d in status["datasets"]] == [("a", 3), ("b", 1)]


def test_dedup_leaves_only_its_output(run, releases, tmp_path):
    before = tree(tmp_path)
    assert run("dedup", "a", "b", "--output", "out", "--json").json["kept"] == 4
    written = ["out/_SUCCESS", "out/a/2.jsonl", "out/a/x/1.parquet", "out/b/1.jsonl"]
    assert sorted(tree(tmp_path, without=[".cache"]).keys() - before.keys()) == written
    assert sorted(os.listdir("out")) == ["_SUCCESS", "a", "b"]
    run("dedup", "b", "--output", "out", "--overwrite")
    assert sorted(os.listdir("out")) == ["1.jsonl", "_SUCCESS"]


BAD_ANYWHERE = {
    "b/*.parquet": "no input file matches",
    "nowhere": "nowhere: no such file",
    "a/x --text-column body": "body",
    "b --text-column body": "no record has a value for 'body'",
    "b --keep-by scor": "'scor'.*--keep-by",
    "b --id-column url": "'url'.*--id-column",
    "numbers.parquet --output out/deep": "numbers.parquet.*int64",
    "numbers.jsonl --output out/deep": "numbers.jsonl.*line 1",
    "b --output b --overwrite": "is the same as the input",
    "b --output link --overwrite": "is the same as the input",
    "b --output b/clean": "inside the input",
    "b/1.jsonl --output b --overwrite": "would overwrite an input",
    "b --output notes": "holds other files, such as mine.txt",
    "b --output notes/mine.txt": "is a file",
    "b --output index/clean": "inside the index",
    "b --output ''": "empty",
    "b --removals notes/mine.txt": "exists",
    "b --removals b/1.jsonl --overwrite": "input",
    "b --output out --removals out/log.parquet": "--removals overlap",
    "b --threshold 1.5": "threshold",
    "b --threshold 0.75 --no-verify": "verif",
    "b --bands 7": "bands",
    "b --shingle words": "shingle",
    "b --workers 0": "workers",
    "b --memory lots": "memory",
}
BAD_LATER = {
    "b --shingle word:7": "the index uses shingle word:5, this run asks for word:7",
    "b --preset marin": "preset default, this run asks for marin",
    "b --method exact": "method fuzzy, this run asks for exact",
    "b --dataset a": "the tag 'a' is in use",
    "b --output clean --overwrite": "output of dataset 'a'",
    "b --output clean/more": "inside the output of dataset 'a'",
    "a --dataset a --output clean --overwrite --dry-run": "output of dataset 'a'",
}


@pytest.mark.parametrize(
    ("has_index", "arguments", "message"),
    [(False, *case) for case in BAD_ANYWHERE.items()]
    + [(True, *case) for case in (BAD_ANYWHERE | BAD_LATER).items()],
)
def test_bad_input_gets_one_message_and_changes_nothing(
    run, releases, tmp_path, has_index, arguments, message
):
    if has_index:
        run(*INGEST, "a", "a", "--output", "clean")
    before = tree(tmp_path), sorted(tmp_path.rglob("*"))
    result = run(*INGEST, "new", *shlex.split(arguments), "--json", status=1)
    assert result.out == ""
    assert result.err.count("error: ") == 1
    assert re.match(f"error: .*{message}", result.err.splitlines()[-1])
    assert (tree(tmp_path), sorted(tmp_path.rglob("*"))) == before


def test_usage_errors_exit_with_2(run):
    assert "--dataset" in run("ingest", "a", "--index", "index", status=2).err
    assert "sometimes" in run("dedup", "a", "--output", "o", "--method", "sometimes", status=2).err


def test_a_folder_that_is_no_index_is_refused(run, releases):
    assert "no index at" in run("status", "--index", "nowhere", status=1).err
    assert "not an index" in run("ingest", "a", "--index", "notes", "--dataset", "a", status=1).err
    assert os.listdir("notes") == ["mine.txt"]


def test_settings_are_stored_and_only_the_fanout_may_change(run, releases):
    run(*INGEST, "a", "a", "--threshold", "0.9", "--seed", "1")
    run(*INGEST, "b", "b", "--threshold", "0.9", "--fanout", "8")
    assert Index.open("index").settings == Settings.preset(threshold=0.9, seed=1, fanout=8)


def test_a_large_loss_is_warned_of_with_a_command_that_works(run, tmp_path):
    write(tmp_path / "a.jsonl", [page(n) for n in range(100)] + [page(0)] * 30)
    write(tmp_path / "b.jsonl", [page(n) for n in range(1, 120)])
    write(tmp_path / "c.jsonl", [page(n) for n in range(110, 200)])
    warning = run(*INGEST, "it's a", "a.jsonl").err.splitlines()[-1]
    assert "one cluster holds about 23% of its documents" in warning
    assert "31" in run(*shlex.split(warning.partition("run: firstseen ")[2])).out
    assert "83% of its documents were removed" in run(*INGEST, "b", "b.jsonl").err
    assert "warning" not in run(*INGEST, "c", "c.jsonl").err


def test_escape_codes_in_tags_and_names_stay_text(run, tmp_path):
    tag = "[red]\x1b[2J\x07\u202e"
    write(tmp_path / "a.jsonl", [page(0)])
    results = [run(*INGEST, tag, "a.jsonl"), run("status", "--index", "index")]
    results.append(run(*INGEST, "b", f"{tag}.jsonl", status=1))
    for result in results:
        assert r"[red]\x1b[2J\x07\u202e" in result.out + result.err
        assert not set("\x1b\x07\u202e") & set(result.out + result.err)


def test_without_a_terminal_progress_is_plain_lines(run, releases, monkeypatch):
    monkeypatch.setattr(progress, "PLAIN_INTERVAL_SECONDS", 0)
    lines = run(*INGEST, "a", "a", "--json").err
    assert re.search(r"^sketch: 100%, 4 documents, [\d,]+ MB/s", lines, re.MULTILINE)
    assert "screen: " in lines
    assert "\x1b" not in lines


def test_on_a_terminal_progress_is_a_live_bar(releases, tmp_path):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, *INGEST, "a", "a", "--json"],
        stdout=subprocess.PIPE,
        stderr=theirs,
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError, match="Input/output"), open(ours, "rb", buffering=0) as terminal:  # noqa: PT012
        while True:
            shown += terminal.read(4096)
    assert process.communicate()[0].startswith(b"{")
    assert b"\x1b[" in shown
    assert b"100%" in shown


def test_help_and_status_load_no_heavy_library(run, releases, tmp_path):
    run(*INGEST, "a", "a")
    for arguments in (["--help"], ["ingest", "--help"], ["status", "--index", "index"]):
        command = [sys.executable, "-X", "importtime", "-m", "firstseen", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "firstseen.cli" in imports
        assert not re.search(r"\| +(numpy|pyarrow|numba|fsspec|ray)$", imports, re.MULTILINE)


def test_every_command_and_option_has_help(run):
    def walk(command, path):
        assert command.help
        assert "Usage:" in run(*path, "--help").out
        assert [parameter.name for parameter in command.params if not parameter.help] == []
        children = getattr(command, "commands", {})
        assert children or any("--json" in parameter.opts for parameter in command.params)
        for name, child in children.items():
            walk(child, [*path, name])

    walk(typer.main.get_command(app), [])
    assert cli("--version").stdout.startswith("firstseen ")
