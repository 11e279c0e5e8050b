"""Help, completion, `--quiet`, the index's variable, and the report of a one-off run."""

import os
import re
import subprocess

from kit import COMMAND, edited, page, write


def test_help_lists_every_command_once_under_a_heading(run):
    said = run("--help").out
    names = re.findall(r"^  ([a-z]+)  ", said, re.MULTILINE)
    assert len(names) == len(set(names)) > 15
    assert said.index("Clean a corpus:") < said.index("  dedup") < said.index("  status")
    for name in ("dedup", "ingest", "run", "decontaminate", "explain", "withdraw"):
        assert f"Example: firstseen {name}" in run(name, "--help").out


def test_the_shell_completes_commands():
    asking = {
        "_FIRSTSEEN_COMPLETE": "complete_bash",
        "COMP_WORDS": "firstseen ded",
        "COMP_CWORD": "1",
    }
    assert subprocess.check_output(COMMAND, env=os.environ | asking, text=True).split() == ["dedup"]


def test_quiet_leaves_only_json_and_warnings(run, monkeypatch):
    monkeypatch.setenv("FIRSTSEEN_INDEX", "ix")
    write("a.jsonl", [page(1)] * 20)
    result = run("ingest", "a.jsonl", "--dataset", "a", "--quiet")
    assert result.out == ""
    assert [line.partition(":")[0] for line in result.err.splitlines()] == ["warning"]
    assert run("ingest", "a.jsonl", "--dataset", "a", "-q", "--json").json["kept"] == 1
    assert "20 documents" in run("status").out
    assert "match: a" in run("explain", "--dataset", "a", "--row", 1, "--quiet").out


def test_a_one_off_run_has_the_report_too(run, tmp_path):
    write("in/a.jsonl", [page(1, lines=30), edited(page(1, lines=30), 0)])
    dedup = "dedup", "in", "--output", "out", "--report"
    assert "overlap" in run(*dedup, "out/page.html", status=1).err
    assert run(*dedup, "page.html", "--json").json["report"] == str(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert "Weakest matches" in text
    assert "<ins>" in text
