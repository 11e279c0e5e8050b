"""`explain`, for a document that is named and for a text that is given."""

import io
import os
import sys

import pytest

import kit
from firstseen import Index, Settings
from firstseen.commands.insight import sources
from firstseen.methods.sketch.stages import exact_similarity

FIRST = kit.page(0, lines=20)
NEAR = FIRST.replace(FIRST.split()[100], "changed", 1)
EXPLAIN = "explain", "--index", "index"


@pytest.fixture
def index(run):
    index = Index.create("index")
    kit.write("a/old.parquet", [*map(kit.page, range(1, 6)), FIRST], row_group_size=2)
    kit.write("b/0.jsonl", [kit.page(7)])
    kit.write("b/new.jsonl", [kit.page(8), NEAR])
    index.ingest("a", "a")
    index.ingest("b", "b")
    return index


def test_a_removal_comes_with_its_match_similarities_and_diff(run, index):
    result = index.explain("b", id="new-1")
    assert (result.outcome, result.stale) == ("removed", False)
    assert str(result.match) == "a, old.parquet, row 5, id old-5"
    assert result.chain == (result.match,)
    assert result.similarity == index.removals("b").read_all()["similarity"][0].as_py()
    assert result.exact_similarity == round(exact_similarity(FIRST, NEAR, Settings()), 6)
    assert [p.side for p in result.diff] == ["both", "match", "document", "both"]
    for file in "new.jsonl", "b/new.jsonl", os.path.abspath("b/new.jsonl"):
        assert index.explain("b", file=file, row=1) == result
    assert "{+changed +}" in run(*EXPLAIN, "--dataset", "b", "--id", "new-1").out
    kept = run(*EXPLAIN, "--dataset", "b", "--id", "new-0", "--json").json
    assert (kept["outcome"], kept["match"], kept["document"]["row"]) == ("kept", None, 0)


def test_a_stale_decision_is_marked_and_never_followed_into_a_replacement(run, index):
    kit.write("a/old.parquet", list(map(kit.page, range(20, 26))))
    index.ingest("a", "a", replace=True)
    result = index.explain("b", id="new-1")
    assert (result.outcome, result.recorded_outcome, result.stale) == ("kept", "removed", True)
    assert result.match is None
    assert "as recorded it is removed" in run(*EXPLAIN, "--dataset", "b", "--id", "new-1").out


def test_a_chain_runs_through_a_stale_dataset(run):
    index = Index.create("index", Settings.for_keys(bands=2))
    for tag, keys in {"a": [1, 1], "b": [1, 2], "c": [3, 2]}.items():
        index.ingest_keys([keys], tag)
    assert [place.dataset for place in index.explain("c", row=0).chain] == ["b", "a"]
    index.withdraw("a")
    index.ingest_keys([[3, 4]], "d")
    shown = run(*EXPLAIN, "--dataset", "d", "--row", 0).out
    assert shown.endswith("  removed  c, row 0\n  indexed  b, row 0\n")


@pytest.mark.parametrize("digested_bytes", [sources.DIGESTED_BYTES, 0])
@pytest.mark.parametrize("change", ["deleted", "text", "id", "garbage"])
def test_a_changed_source_is_not_shown(run, index, monkeypatch, change, digested_bytes):
    monkeypatch.setattr(sources, "DIGESTED_BYTES", digested_bytes)
    path = index.path.parent / "b/new.jsonl"
    assert index.explain("b", id="new-1").diff
    old, new = {"text": ("w1", "x1"), "id": ("new-1", "new-2")}.get(change, ("{", "?"))
    path.write_text(path.read_text().replace(old, new))
    if change == "deleted":
        path.unlink()
    result = index.explain("b", id="new-1")
    assert (result.match.id, result.exact_similarity, result.diff) == ("old-5", None, ())
    assert f"no text to show: {path}" in run(*EXPLAIN, "--dataset", "b", "--id", "new-1").out


def test_ids_may_repeat_or_be_missing(run):
    ids = [None, "", "é", "e", "é", "é"]
    index = Index.create("index", Settings.preset(method="exact"))
    index.ingest(kit.write("a.jsonl", [{"id": i, "text": ["two", "parts"]} for i in ids]), "a")
    result = index.explain("a", id="é")
    assert (result.document.row, [p.row for p in result.namesakes]) == (2, [4, 5])
    assert (result.match.id, result.diff[0].text) == (None, "two\nparts")
    assert index.explain("a", id="").document.row == 1
    assert "2 more documents with this id" in run(*EXPLAIN, "--dataset", "a", "--id", "é").out
    index.ingest(kit.write("b.jsonl", [{"text": "no id"}]), "b")
    assert "has no ids" in run(*EXPLAIN, "--dataset", "b", "--id", "x", status=1).err


def test_paragraphs_are_explained_by_line(run):
    index = Index.create("index", Settings.preset(method="paragraph"))
    index.ingest(kit.write("a.jsonl", ["née\nmenu", "", "über\nmenu", "menu"]), "a")
    results = [index.explain("a", id=f"a-{row}") for row in range(4)]
    assert [result.outcome for result in results] == ["kept", "kept", "cut", "removed"]
    (line,) = results[2].lines
    assert (line.start, line.text, line.match.id, line.match.start) == (6, "menu", "a-0", 5)
    assert "a-2" in run(*EXPLAIN, "--text", "new\nüber").out


def test_a_text_is_given_as_an_option_or_on_standard_input(run, index, monkeypatch):
    def piped(data, *options, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return run(*EXPLAIN, *options, status=status)

    seen = run(*EXPLAIN, "--text", NEAR, "--json").json
    assert (seen["seen"], seen["match"]["id"]) == (True, "old-5")
    assert piped(NEAR.encode(), "--json").json == seen
    assert piped(b"something else", "--text", "-").out.startswith("not seen")
    assert "not UTF-8" in piped(b"\xff", status=1).err
    assert "is empty" in piped(b"", status=1).err


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--dataset x --id y", 1, "no dataset 'x'"),
        ("--dataset b --id new", 1, "no document with the id 'new'"),
        ("--dataset b --row 0", 1, "several files"),
        ("--dataset b --file x --row 0", 1, "such as 0.jsonl, new.jsonl"),
        ("--dataset b --file new.jsonl --row 2", 1, "has 2 rows"),
        ("--dataset b", 2, "either --id or --file and --row"),
        ("--dataset b --id x --row 0", 2, "either --id or --file and --row"),
        ("--dataset b --text x", 2, "all datasets"),
    ],
)
def test_a_wrong_name_is_refused(run, index, options, status, message):
    assert message in run(*EXPLAIN, *options.split(), status=status).err


def test_escape_codes_and_markup_stay_text(run, monkeypatch):
    odd = "\x1b]0;title\x07[bold]\x9b\u202e"
    rows = [{"id": odd, "text": f"{odd}\n{FIRST}{end}"} for end in ("", f" {odd}")]
    Index.create("index").ingest(kit.write(f"{odd[:4]}.jsonl", rows), odd)
    for command in ("explain", "--row", 1, "--full"), ("removals",), ("clusters",):
        shown = run(*command, "--index", "index", "--dataset", odd).out
        assert r"\x1b]0;title\x07[bold]\x9b\u202e" in shown
        assert shown.replace("\n", "").isprintable()
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[32m{+" in run(*EXPLAIN, "--dataset", odd, "--row", 1).out
