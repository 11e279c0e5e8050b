"""Clusters follow the live history, refreshed or not."""

import shlex
from collections import Counter

import numpy as np
import pytest

import kit
import oracle
from firstseen import Index, Settings
from firstseen.runtime import tasks


def copies(index, dataset=None, **resources):
    rows = index.clusters(dataset, **resources).read_all().to_pylist()
    return {(row["dataset"], row["row"]): row["copies"] for row in rows}


@pytest.mark.parametrize(
    ("withdrawn", "expected"),
    [(None, {("a", 0): 5}), ("b", {("a", 0): 2}), ("a", {("b", 0): 3})],
)
def test_two_copies_and_three(tmp_path, withdrawn, expected):
    index = Index.create(tmp_path / "index")
    for tag, count in ("a", 2), ("b", 3):
        index.ingest(kit.write(tmp_path / f"{tag}.jsonl", [kit.page(0)] * count), tag)
    if withdrawn:
        index.withdraw(withdrawn)
    before = kit.tree(index.path)
    assert copies(index) == expected
    assert index.clusters().read_all()["stale"].to_pylist() == [withdrawn == "a"]
    assert kit.tree(index.path) == before
    index.refresh()
    assert copies(index) == expected


@pytest.mark.parametrize("method", ["fuzzy", "exact", "paragraph"])
def test_counts_are_the_oracles_after_a_replacement(run, tmp_path, method, monkeypatch):
    monkeypatch.setattr(tasks, "WINDOW_ITEMS", 16)
    settings = Settings.preset(method=method)
    index, live = Index.create("index", settings), {}
    for seed, tag in enumerate("abcad"):
        texts = kit.overlapping(seed, 40, pages=12)
        rows = [{"id": "same", "text": text, "n": n} for n, text in enumerate(texts)]
        index.ingest(kit.write(f"{seed}.parquet", rows), tag, keep_by="n:desc", replace=True)
        live[tag] = [((tag, n), text) for n, text in enumerate(texts)][::-1]
    removed, roots = oracle.decide(list(live.values()), settings), {}
    for name, text in (document for dataset in live.values() for document in dataset):
        for unit in oracle.units_of(name, text, settings):
            is_removed = unit.name in removed
            roots[unit.name] = roots[removed[unit.name].match] if is_removed else unit.name

    def name_of(row):
        return tuple(row[k] for k in ("dataset", "row", "start", "end") if row.get(k) is not None)

    sizes = Counter(roots.values())
    run("clusters", "--index", "index", "--output", "all.parquet")
    assert {name_of(row): row["copies"] for row in kit.rows_in("all.parquet")} == sizes

    report = run("clusters", "--index", "index", "--dataset", "c", "--top", 4, "--json").json
    shares = Counter(root for name, root in roots.items() if name[0] == "c" and sizes[root] > 1)
    assert report["stale"] == ["b", "c"] + ["d"] * (method == "fuzzy")
    assert report["matches"] == Counter(r.match[0] for n, r in removed.items() if n[0] == "c")
    assert [c["datasets"]["c"] for c in report["largest"]] == [n for _, n in shares.most_common(4)]
    for cluster in report["largest"]:
        root = name_of(cluster["kept"])
        assert cluster["datasets"] == Counter(n[0] for n, each in roots.items() if each == root)
        assert {roots[name_of(copy)] for copy in cluster["sample"]} == {root}


def test_one_long_chain_of_bare_keys_in_little_memory(tmp_path):
    index, count = Index.create(tmp_path / "index", Settings.for_keys(bands=2)), 150_000
    rows = np.arange(count)
    index.ingest_keys(np.column_stack([rows // 2, (rows + 1) // 2]), "chain")
    assert copies(index, memory="1MiB") == {("chain", 0): count}
    result = index.explain("chain", row=499)
    assert result.chain_length == 499
    assert [place.row for place in result.chain] == [*range(498, 399, -1), 0]


def test_a_bad_record_is_in_no_cluster(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "one"}\nbroken\n{"text": null}\n{"text": "one"}\n')
    index = Index.create(tmp_path / "index")
    index.ingest(tmp_path / "a.jsonl", "a", on_error="skip")
    assert copies(index) == {("a", 0): 2, ("a", 2): 1}
    assert index.explain("a", row=1).outcome == "skipped"


def test_the_command_in_the_ingest_warning_shows_why(run):
    kit.write("old.jsonl", ["404: page not found", *[kit.page(0)] * 50])
    kit.write("new.jsonl", [kit.page(1), *["404: page not found"] * 19])
    run("ingest", "old.jsonl", "--index", "index", "--dataset", "old")
    warning = run("ingest", "new.jsonl", "--index", "index", "--dataset", "the new").err
    shown = run(*shlex.split(warning.partition("run: firstseen")[2].splitlines()[0])).out
    assert "1. 20 copies in 2 datasets, 19 in the new (95.0% of it)" in shown
    assert "| 404: page not found" in shown
    assert "50 copies" not in shown


def test_an_empty_index_has_no_clusters(run):
    assert copies(Index.create("index")) == {}
    assert "0 documents" in run("clusters", "--index", "index").out
    assert "no dataset 'x'" in run("clusters", "--index", "index", "--dataset", "x", status=1).err
