"""The rule `kept`, priorities, and what counts as a copy."""

import itertools
import json
import random
import shutil

import pytest

import firstseen
from firstseen import Index, SettingsError
from kit import drifting, page, rows_in, texts_in, tree, write

WORDS = page(0, lines=1, words=600).split()
#: Each is a near copy of its neighbours, and of none that is three steps away.
CHAIN = [" ".join(WORDS[15 * step : 15 * step + 200]) for step in range(20)]


def kept(tmp_path, rows, **options):
    source = write(tmp_path / "in.jsonl", rows)
    return firstseen.dedup(source, output=tmp_path / "out", overwrite=True, **options).kept


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def test_every_match_in_a_chain_is_kept(tmp_path):
    log = tmp_path / "log.parquet"
    assert kept(tmp_path, CHAIN, rule="seen") < 5 < kept(tmp_path, CHAIN, removals=log)
    ids = {row["id"] for row in rows_in(tmp_path / "out")}
    assert {row["match_id"] for row in rows_in(log)} <= ids


def test_refresh_moves_an_index_to_the_rule_kept(run, tmp_path):
    for tag, texts in {"a": CHAIN[:10], "b": CHAIN[10:]}.items():
        write(tmp_path / f"{tag}.parquet", texts)
        for rule in ("seen", "kept"):
            places = "--index", f"{rule}.index", "--output", f"{rule}/{tag}"
            run("ingest", f"{tag}.parquet", "--dataset", tag, "--rule", rule, *places)
    assert "refresh --rule kept" in run("status", "--index", "seen.index").out
    again = "ingest", "a.parquet", "--dataset", "a", "--index", "seen.index"
    assert "refresh --rule" in run(*again, "--rule", "kept", status=1).err
    assert tree(tmp_path / "seen") != tree(tmp_path / "kept")
    run("refresh", "--index", "seen.index", "--rule", "kept")
    assert tree(tmp_path / "seen") == tree(tmp_path / "kept")
    assert "refresh --rule kept" not in run("status", "--index", "seen.index").out


def test_refresh_stops_at_a_dataset_that_it_cannot_write(tmp_path):
    index = Index(tmp_path / "index")
    for tag in "abc":
        index.ingest(write(tmp_path / f"in/{tag}.parquet", [page(1)]), tag, output=tmp_path / tag)
    index.withdraw("a")
    (tmp_path / "in/b.parquet").unlink()
    report = index.refresh()
    assert ([each.dataset for each in report.datasets], report.stale) == (["b"], ("b", "c"))
    # No output holds the page now, so a new release must not lose it.
    new = index.ingest(write(tmp_path / "in/d.parquet", [page(1)]), "d")
    assert (new.kept, new.stale) == (1, ("b", "c", "d"))


def test_the_rule_of_each_kind_of_settings():
    preset = firstseen.Settings.preset
    assert {preset(name).rule for name in ("default", "web", "code")} == {"kept"}
    seen = preset("puffer"), preset("marin", threshold=0.8), preset(verify=False)
    assert {settings.rule for settings in (*seen, firstseen.Settings.for_keys())} == {"seen"}
    assert preset("marin", threshold=0.8, rule="kept").rule == "kept"
    with pytest.raises(SettingsError, match="needs verification"):
        preset(verify=False, rule="kept")


def test_distinct_priorities_make_the_order_of_arrival_irrelevant(tmp_path):
    priorities, results = {"a": 5, "b": 0, "c": -1, "d": 3}, []
    for tag in priorities:
        write(tmp_path / f"{tag}.parquet", drifting(tag, 12))
    for number, order in enumerate(itertools.permutations(priorities)):
        index, clean = Index(tmp_path / "work/index"), tmp_path / "work/clean"
        for tag in order:
            options = {"output": clean / tag, "priority": priorities[tag], "fanout": 2}
            index.ingest(tmp_path / f"{tag}.parquet", tag, workers=1, **options)
        if number % 2:
            index.compact(full=True, workers=1)
        assert index.refresh(workers=1).stale == ()
        results.append((tree(clean), index.removals().read_all()))
        shutil.rmtree(tmp_path / "work")
    assert all(result == results[0] for result in results)


def test_a_curated_source_wins_over_an_earlier_crawl(run, tmp_path):
    for tag in ("crawl", "wiki"):
        write(tmp_path / f"{tag}.jsonl", [page(1), page(tag)])
        run("ingest", f"{tag}.jsonl", "--index", "ix", "--dataset", tag, "--output", tag)
    assert run("prioritize", "crawl", "-1", "--index", "ix", "--json").json["order"] == [
        "wiki",
        "crawl",
    ]
    run("refresh", "--index", "ix")
    assert texts_in(tmp_path / "wiki") == [page(1), page("wiki")]
    assert texts_in(tmp_path / "crawl") == [page("crawl")]


def test_the_order_of_arguments_spares_the_first(run, tmp_path):
    for name in ("train", "validation"):
        write(tmp_path / f"{name}.jsonl", [page(1)])
    run("dedup", "validation.jsonl", "train.jsonl", "--output", "out", "--order", "arguments")
    assert [row["id"] for row in rows_in(tmp_path / "out")] == ["validation-0"]


def test_a_second_keep_by_breaks_ties(run, tmp_path):
    scores = [(1, "z"), (2, "c"), (2, "b"), (2, None)]
    write(tmp_path / "a.jsonl", [{"text": page(1), "q": q, "name": name} for q, name in scores])
    run("dedup", "a.jsonl", "--output", "out", "--keep-by", "q:desc", "--keep-by", "name")
    assert [row["name"] for row in rows_in(tmp_path / "out")] == ["b"]


def test_short_texts_that_differ_in_a_sign_stay_apart(tmp_path):
    assert kept(tmp_path, [f"What is {s}?" for s in ("12 - 4", "12 * 4", "12 / 4", "12.4")]) == 4
    assert kept(tmp_path, ["Yes!", "yes"]) == 1
    every = itertools.product(range(1, 9), "+-*/", range(1, 9), "+-*/", range(1, 9))
    sums = [
        "What is {} {} {} {} {}?".format(*s) for s in random.Random(0).sample(list(every), 2000)
    ]
    assert kept(tmp_path, sums * 2) == 2000


def test_chats_that_share_only_a_system_prompt_or_a_question_stay(tmp_path):
    system, ask = say("system", page(0, lines=25)), say("user", "Make the room comfortable.")
    chats = [{"messages": [system, say("user", page(n, 1, 9))]} for n in range(1, 31)]
    assert kept(tmp_path, chats, text_column="messages") == 30
    calls = [[{"function": {"name": name, "arguments": json.dumps({"n": 1})}}] for name in "ab"]
    chats = [{"messages": [ask, say("assistant", None, tool_calls=call)]} for call in calls]
    assert kept(tmp_path, chats, text_column="messages", method="exact") == 2
    assert kept(tmp_path, chats, text_column="messages", method="exact", roles="user") == 1


def test_an_index_remembers_how_its_datasets_were_read(run, tmp_path):
    write(
        tmp_path / "a.jsonl", [{"url": "u", "text": page(1), "lang": lang} for lang in ("de", "en")]
    )
    ingest = "ingest", "a.jsonl", "--index", "ix", "--dataset"
    first = run(*ingest, "a", "--text-column", "url", "--group-by", "lang", "--json")
    assert (first.json["kept"], first.json["created"]) == (2, True)
    assert "created a new index" in first.err
    second = run(*ingest, "b", "--json")
    assert "compared by text, but 'a' by url" in second.err
    assert (second.json["kept"], second.json["created"]) == (2, False)
    assert "group_by lang" in run(*ingest, "c", "--group-by", "url", status=1).err
    assert "roles none" in run(*ingest, "c", "--roles", "user", status=1).err

    index = Index.open("ix")
    assert index.lookup(["u", "u"], groups=["en", "fr"])["seen"].to_pylist() == [True, False]
    with pytest.raises(SettingsError, match="grouped by 'lang'"):
        index.lookup(["u"])


def test_the_figures_say_what_matched_and_what_is_only_indexed(run, tmp_path):
    write(tmp_path / "test.jsonl", [page(1)])
    write(tmp_path / "train.jsonl", [page(1)] * 3 + [page(2)])
    assert "kept" not in run("ingest", "test.jsonl", "--index", "ix", "--dataset", "test").out
    said = run(
        "ingest", "train.jsonl", "--index", "ix", "--dataset", "train", "--output", "out"
    ).out
    assert "matches of the removals: 3 in test" in said
    for dataset in ("test", "train"):
        said = run("explain", "--index", "ix", "--dataset", dataset, "--row", 0).out
        assert "only indexed" in said
        assert "kept" not in said
    run("report", "--index", "ix", "--output", "report.html")
    assert "Kept</p>\n    <b>1</b>" in (tmp_path / "report.html").read_text()
