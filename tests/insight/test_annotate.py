"""Annotated files are the input files, with the clusters that the plain rule gives."""

import csv
import gzip
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather

import kit
import oracle
from firstseen import (
    DatasetError,
    Index,
    InputError,
    OutputError,
    Settings,
    SettingsError,
    dedup,
    find_duplicates,
)
from firstseen.runtime import tasks
from firstseen.store import folder

COLUMNS = "is_duplicate", "cluster_id", "cluster_size"
SUFFIXES = ".parquet", ".jsonl", ".jsonl.gz", ".arrow", ".csv", ".json"


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress("".join(f"{json.dumps(row)}\n" for row in rows).encode()))
    elif path.suffix == ".arrow":
        feather.write_feather(pa.Table.from_pylist(rows), path, chunksize=7)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    else:
        kit.write(path, rows, row_group_size=7)
    return path


def read(path):
    if path.suffix == ".gz":
        return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    if path.suffix == ".csv":
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
        return [row | {name: json.loads(row[name]) for name in COLUMNS} for row in rows]
    if path.suffix == ".json":
        return json.loads(path.read_text())
    return feather.read_table(path).to_pylist() if path.suffix == ".arrow" else kit.rows_in(path)


def read_all(output):
    assert (output / "_SUCCESS").exists()
    return [row for path in sorted(output.glob("part*")) for row in read(path)]


def plainly_annotated(datasets, chosen, backwards):
    """Each dataset's rows with the three columns. Ids are unique, and datasets come in order."""
    step = -1 if backwards else 1
    named = [[(row["id"], row["text"]) for row in rows[::step]] for rows in datasets.values()]
    removed = oracle.decide(named, chosen)
    ids = [row["id"] for rows in datasets.values() for row in rows]

    def root_of(name):
        return root_of(removed[name].match) if name in removed else name

    sizes = Counter(map(root_of, ids))

    def annotated(row):
        root = root_of(row["id"])
        values = row["id"] in removed, ids.index(root), sizes[root]
        return row | dict(zip(COLUMNS, values, strict=True))

    return {tag: list(map(annotated, rows)) for tag, rows in datasets.items()}


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    options=st.sampled_from([{"rule": "kept"}, {"rule": "seen"}, {"method": "exact"}]),
    suffixes=st.lists(st.sampled_from(SUFFIXES), min_size=2, max_size=2),
    change=st.sampled_from([None, "withdraw", "replace", "prioritize"]),
    backwards=st.booleans(),
    kept_only=st.booleans(),
)
def test_rows_are_the_plain_rules(seed, options, suffixes, change, backwards, kept_only):
    chosen, live = Settings.preset(**options), {}
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "WINDOW_ITEMS", 16)
        root = Path(name)
        index = Index.create(root / "index", chosen)
        for number, tag in enumerate("abca" if change == "replace" else "abc"):
            texts = kit.drifting(seed + number, 20) + kit.overlapping(seed + number, 10, pages=5)
            rows = [{"id": f"{number}-{n:02}", "text": text} for n, text in enumerate(texts)]
            files = [
                write(root / f"raw{number}/part0{suffixes[0]}", rows[:12]),
                write(root / f"raw{number}/part1{suffixes[1]}", rows[12:]),
            ]
            order = "id:desc" if backwards else None
            index.ingest(files, tag, keep_by=order, replace=True)
            live[tag] = rows
        if change == "withdraw":
            index.withdraw("a")
            del live["a"]
        if change == "prioritize":
            index.prioritize("c", 1)
            live = {"c": live["c"], **live}

        before = kit.tree(index.path)
        for tag, rows in plainly_annotated(live, chosen, backwards).items():
            kept = [row for row in rows if not row["is_duplicate"]]
            report = index.annotate(tag, output=root / tag, kept_only=kept_only)
            assert read_all(root / tag) == (kept if kept_only else rows)
            assert (report.rows, report.kept) == (len(kept if kept_only else rows), len(kept))
            assert report.stale == index.status().stale
            assert bool(report.warnings) == bool(report.stale)
        assert kit.tree(index.path) == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_dedup_annotates_every_format(tmp_path, suffix):
    rows = [{"id": f"d{n:02}", "text": text} for n, text in enumerate(kit.drifting(2, 30))]
    dedup(write(tmp_path / f"part{suffix}", rows), output=tmp_path / "out", annotate=True)
    expected = plainly_annotated({"a": rows}, Settings(), backwards=False)["a"]
    assert {row["is_duplicate"] for row in expected} == {True, False}
    assert read_all(tmp_path / "out") == expected


@pytest.mark.parametrize("rule", ["kept", "seen"])
def test_every_way_to_get_clusters_agrees(run, tmp_path, rule):
    texts = kit.drifting(1, 60)
    kit.write("raw/a.parquet", texts[:25])
    kit.write("raw/deep/b.jsonl", texts[25:])
    shown = run("dedup", "raw", "--output", "once", "--annotate", "--rule", rule)
    assert "marked by is_duplicate" in shown.err + shown.out
    run("ingest", "raw", "--index", "index", "--dataset", "a", "--output", "clean", "--rule", rule)
    command = "annotate", "--index", "index", "--dataset", "a", "--output"
    assert "a: 60 rows annotated in 2 files" in run(*command, "marked").out
    assert kit.tree(tmp_path / "marked") == kit.tree(tmp_path / "once")

    found, rows = find_duplicates(texts, rule=rule), kit.rows_in("marked")
    expected = ~found.keep, found.cluster_ids, found.cluster_sizes
    assert [[row[name] for row in rows] for name in COLUMNS] == [e.tolist() for e in expected]

    report = run(*command, "sized", "--kept-only", "--json").json
    kept = kit.rows_in("sized")
    assert (report["rows"], report["documents"]) == (len(kept), 60)
    assert [{"id": row["id"], "text": row["text"]} for row in kept] == kit.rows_in("clean")
    copies = Index("index").clusters().read_all()["copies"].to_pylist()
    assert [row["cluster_size"] for row in kept] == copies


def test_little_memory_gives_the_same_bytes(tmp_path):
    """The clusters' arrays outgrow the budget, and go to scratch files."""
    values = np.arange(700_000) % 1000
    pq.write_table(pa.table({"text": values.astype(str)}), tmp_path / "a.parquet")
    index = Index(tmp_path / "index")
    index.ingest(tmp_path / "a.parquet", "a", method="exact")
    index.annotate("a", output=tmp_path / "ample", workers=2)
    index.annotate("a", output=tmp_path / "tight", memory="1MiB", workers=1)
    assert kit.tree(tmp_path / "tight") == kit.tree(tmp_path / "ample")
    table = pq.read_table(tmp_path / "tight/a.parquet")
    assert np.array_equal(table["cluster_id"], values)
    assert table["cluster_size"].unique().to_pylist() == [700]


def test_bad_records_are_left_out_and_rows_without_text_stand_alone(tmp_path):
    lines = '{"text": "one"}\nbroken\n{"text": null}\n{"text": null}\n{"text": "one"}\n'
    (tmp_path / "a.jsonl").write_text(lines)
    dedup(tmp_path / "a.jsonl", output=tmp_path / "out", on_error="skip", annotate=True)
    assert [tuple(row.values()) for row in kit.rows_in(tmp_path / "out")] == [
        ("one", False, 0, 2),
        (None, False, 2, 1),
        (None, False, 3, 1),
        ("one", True, 0, 2),
    ]


def test_a_file_without_rows_gets_the_columns(tmp_path):
    dedup(kit.write(tmp_path / "a.parquet", []), output=tmp_path / "out", annotate=True)
    assert pq.read_schema(tmp_path / "out/a.parquet").names == ["id", "text", *COLUMNS]


@pytest.mark.parametrize(("suffix", "name"), list(zip(SUFFIXES, COLUMNS * 2, strict=True)))
def test_a_column_of_that_name_is_refused_and_nothing_is_published(tmp_path, suffix, name):
    write(tmp_path / f"raw/0{suffix}", [{"text": "one"}])
    write(tmp_path / f"raw/1{suffix}", [{"text": "two", name: 1}])
    index, message = Index(tmp_path / "index"), f"1{suffix}.*already a column '{name}'"
    index.ingest(tmp_path / "raw", "a")
    kit.write(tmp_path / "old/mine.jsonl", ["mine"])
    with pytest.raises(InputError, match=message):
        index.annotate("a", output=tmp_path / "old", overwrite=True)
    with pytest.raises(InputError, match=message):
        dedup(tmp_path / "raw", output=tmp_path / "new", annotate=True)
    assert list(kit.tree(tmp_path / "old")) == ["mine.jsonl"]
    assert not (tmp_path / "new").exists()


def test_dedup_refuses_a_schema_with_such_a_column_before_it_reads_records(tmp_path):
    kit.write(tmp_path / "raw/0.parquet", [{"text": "one", "cluster_id": 1}])
    (tmp_path / "raw/1.jsonl").write_text('{"text": "one"}\nbroken\n')
    with pytest.raises(InputError, match="already a column 'cluster_id'"):
        dedup(tmp_path / "raw", output=tmp_path / "out", annotate=True)


@pytest.fixture
def index(tmp_path):
    kit.write(tmp_path / "raw/a.jsonl", ["one", "two", "one"])
    index = Index(tmp_path / "index")
    index.ingest(tmp_path / "raw", "a", output=tmp_path / "clean")
    return index


def test_sources_must_be_unchanged_but_may_move(tmp_path, index):
    shutil.copytree(tmp_path / "raw", tmp_path / "moved")
    kit.write(tmp_path / "raw/a.jsonl", ["one", "two", "six"])
    with pytest.raises(InputError, match=r"a\.jsonl has changed since it was ingested"):
        index.annotate("a", output=tmp_path / "out")
    shutil.rmtree(tmp_path / "raw")
    with pytest.raises(InputError, match="--sources"):
        index.annotate("a", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(OutputError, match="would overwrite an input"):
        index.annotate("a", output=tmp_path / "moved", sources=tmp_path / "moved", overwrite=True)
    assert index.annotate("a", output=tmp_path / "out", sources=tmp_path / "moved").rows == 3


@pytest.mark.parametrize("place", ["raw", "clean", "clean/sub", "index", "index/sub", "."])
def test_the_guard_keeps_what_the_index_names(tmp_path, index, place):
    before = kit.tree(tmp_path)
    with pytest.raises(OutputError, match="choose another"):
        index.annotate("a", output=tmp_path / place, overwrite=True)
    assert kit.tree(tmp_path) == before


def test_an_output_among_the_sources_is_warned_of_unless_in_a_working_folder(tmp_path, index):
    (warning,) = index.annotate("a", output=tmp_path / "raw/marked").warnings
    assert "more input" in warning
    beside = Index(tmp_path / "work/index")
    beside.ingest(kit.write(tmp_path / "work/a.jsonl", ["one"]), "a")
    assert beside.annotate("a", output=tmp_path / "work/marked").warnings == ()


def test_an_earlier_result_is_replaced_only_if_asked_even_while_a_writer_runs(tmp_path, index):
    with folder.locked(index.path, "ingest"):
        index.annotate("a", output=tmp_path / "out")
    with pytest.raises(OutputError, match="--overwrite"):
        index.annotate("a", output=tmp_path / "out", kept_only=True)
    index.annotate("a", output=tmp_path / "out", kept_only=True, overwrite=True)
    assert kit.texts_in(tmp_path / "out") == ["one", "two"]


@pytest.mark.parametrize("method", ["paragraph", "passage"])
def test_methods_that_cut_are_refused(tmp_path, method):
    path, index = kit.write(tmp_path / "a.jsonl", ["one"]), Index(tmp_path / "index")
    index.ingest(path, "a", method=method)
    with pytest.raises(SettingsError, match="documents have no clusters"):
        index.annotate("a", output=tmp_path / "out")
    with pytest.raises(SettingsError, match="documents have no clusters"):
        dedup(path, output=tmp_path / "out", method=method, annotate=True)


def test_a_dataset_without_files_is_refused_but_counts_in_the_sizes(tmp_path, index):
    output = tmp_path / "out"
    index.ingest({"text": ["two", "two"]}, "table")
    with pytest.raises(DatasetError, match="table in memory"):
        index.annotate("table", output=output)
    with pytest.raises(DatasetError, match="no dataset 'b'"):
        index.annotate("b", output=output)
    of_keys = Index.create(tmp_path / "keys", Settings.for_keys(bands=1))
    of_keys.ingest_keys([[1]], "a")
    with pytest.raises(SettingsError, match="bare keys"):
        of_keys.annotate("a", output=output)
    index.annotate("a", output=output)
    assert [row["cluster_size"] for row in kit.rows_in(output)] == [2, 3, 2]
