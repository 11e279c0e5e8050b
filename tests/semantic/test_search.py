"""The semantic method on given vectors, held to a plain loop."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import firstseen
from firstseen import Index, InputError, Settings, SettingsError, find_duplicates
from firstseen.methods import semantic
from firstseen.methods.semantic import search
from firstseen.pipeline.indexing import meaning
from kit import rows_in, write

GIVEN = {"method": "semantic", "threshold": 0.9, "embedding_column": "vector"}
FLAGS = "--method", "semantic", "--threshold", "0.9", "--embedding-column", "vector"


@pytest.fixture(autouse=True)
def _small_products(monkeypatch):
    monkeypatch.setattr(meaning, "BLOCK_ROWS", 32)
    monkeypatch.setattr(search, "_TILE_ROWS", 20)


def rows_of(seed, count=200):
    """In four dimensions, chance alone makes many chains of matches. Some rows are exact copies."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(count, 4))[random.integers(count, size=count)].round(3)
    return [
        {"text": f"row {n}", "vector": vector, "score": n * 7 % 11, "lang": "ab"[n % 2]}
        for n, vector in enumerate(vectors.tolist())
    ]


def cosine(row, other):
    a, b = np.array(row["vector"]), np.array(other["vector"])
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def plain_loop(rows, order=None, group=lambda row: 0, against=(), within=True):
    """For each removed row: its match, their cosine, and whether the match is in `against`."""
    kept, removals = [], {}
    for n in order or range(len(rows)):
        for others, is_outside in (enumerate(against), True), ([(k, rows[k]) for k in kept], False):
            alike = [(k, cosine(rows[n], o)) for k, o in others if group(o) == group(rows[n])]
            match, best = max(alike, key=lambda each: round(each[1], 6), default=(0, 0))
            if best >= 0.9:
                removals[n] = match, pytest.approx(best, abs=2e-6), is_outside
                break
        else:
            kept += [n] * within
    return removals


def removals_of(found):
    rows = found.removals.to_pylist()
    return {row["row"]: (row["match_row"], row["similarity"], row["against"]) for row in rows}


@pytest.mark.parametrize("workers", [1, 3])
def test_each_removal_names_its_nearest_kept_row(workers):
    rows = rows_of(workers)
    found = find_duplicates(rows, workers=workers, **GIVEN)
    assert removals_of(found) == plain_loop(rows)
    assert 20 < len(found.kept) < 100
    assert found.keep[found.cluster_ids].all()
    assert "threshold 0.9" in repr(found)


def test_keep_by_and_groups():
    rows = rows_of(5)
    found = find_duplicates(rows, keep_by="score:desc", group_by="lang", **GIVEN)
    order = sorted(range(len(rows)), key=lambda n: -rows[n]["score"])
    assert removals_of(found) == plain_loop(rows, order, lambda row: row["lang"])


@pytest.mark.parametrize("within", [True, False])
def test_every_row_of_against_counts(within):
    rows, against = rows_of(6, 100), rows_of(7, 50)
    found = find_duplicates(rows, against=against, within=within, **GIVEN)
    assert removals_of(found) == plain_loop(rows, against=against, within=within)


def test_a_threshold_of_one_finds_every_copy():
    vectors = np.random.default_rng(0).normal(size=(50, 384)).tolist()
    rows = [{"text": "t", "vector": vector} for vector in vectors * 2]
    assert (
        find_duplicates(rows, **GIVEN | {"threshold": 1}).keep.tolist()
        == [True] * 50 + [False] * 50
    )


def test_zeros_match_nothing_and_no_rows_are_no_error():
    rows = [{"text": "t", "vector": vector} for vector in ([0, 0], [0, 0], [1, 2], [2, 4])]
    assert find_duplicates(rows, **GIVEN).keep.tolist() == [True, True, True, False]
    assert len(find_duplicates(pa.Table.from_pylist(rows)[:0], **GIVEN).kept) == 0


def test_vectors_come_from_any_table():
    rows = rows_of(8, 40)
    texts, vectors = [row["text"] for row in rows], np.array([row["vector"] for row in rows])
    fixed = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), 4)
    for table in (
        pd.DataFrame({"text": texts, "vector": list(vectors)}),
        {"text": texts, "vector": vectors},
        pa.table({"text": texts, "vector": fixed}),
    ):
        assert removals_of(find_duplicates(table, **GIVEN)) == plain_loop(rows)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "json", "arrow", "csv"])
def test_vectors_come_from_any_format(run, tmp_path, suffix):
    rows, path = rows_of(9, 40), tmp_path / f"in.{suffix}"
    if suffix == "json":
        path.write_text(json.dumps(rows))
    elif suffix == "arrow":
        pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path)
    elif suffix == "csv":
        with path.open("w") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        write(path, rows)
    run("dedup", path, "--output", "out", "--removals", "log.parquet", *FLAGS)
    log = pq.read_table(tmp_path / "log.parquet").to_pylist()
    assert {r["row"]: (r["match_row"], r["similarity"], False) for r in log} == plain_loop(rows)


def test_the_report_and_annotations_over_several_files(run, tmp_path):
    rows = rows_of(10, 60)
    write(tmp_path / "in/a.parquet", rows[:25])
    write(tmp_path / "in/b.jsonl", rows[25:])
    with (tmp_path / "in/b.jsonl").open("a") as file:
        file.write("{broken\n")
    options = "--annotate", "--report", "page.html", "--on-error", "skip", "--json"
    report = run("dedup", "in", "--output", "out", *options, *FLAGS).json
    removals = plain_loop(rows)
    assert (report["documents"], report["kept"]) == (60, 60 - len(removals))
    flags = [row["is_duplicate"] for row in rows_in(tmp_path / "out")]
    assert flags == [n in removals for n in range(60)]
    page = (tmp_path / "page.html").read_text()
    assert "</b> cosine" in page
    assert "estimated" not in page
    assert "has changed" not in page


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        (None, "row 2 is null or empty"),
        ([], "row 2 is null or empty"),
        ([1.0, None], "row 2 has a number that is null or not finite"),
        ([1.0, float("nan")], "row 2 has a number that is null or not finite"),
        ([1.0, float("inf")], "row 2 has a number that is null or not finite"),
        ([1.0, 2.0, 3.0], "row 2 does not have the length 2"),
    ],
)
def test_a_bad_vector_is_refused(tmp_path, suffix, vector, cause):
    rows = [{"text": "t", "vector": each} for each in ([1.0, 0.0], [0.0, 1.0], vector)]
    with pytest.raises(InputError, match=f"in.{suffix}: the vector of {cause}"):
        firstseen.dedup(write(tmp_path / f"in.{suffix}", rows), output=tmp_path / "out", **GIVEN)
    assert not (tmp_path / "out").exists()


def test_lengths_must_agree_between_files_and_tables(tmp_path):
    short, long = [{"text": "t", "vector": [1.0]}], [{"text": "t", "vector": [1.0, 2.0]}]
    files = [write(tmp_path / "a.jsonl", short), write(tmp_path / "b.jsonl", long)]
    with pytest.raises(InputError, match=r"b\.jsonl.*lengths 1 and 2"):
        firstseen.dedup(files, output=tmp_path / "out", **GIVEN)
    with pytest.raises(InputError, match="lengths 1 and 2"):
        find_duplicates(short, against=long, **GIVEN)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"threshold": None}, "needs --threshold"),
        ({"threshold": 95}, "at most 1"),
        ({"embedding_column": None}, "give one of the two"),
        ({"model": "some/model"}, "give one of the two"),
        ({"method": "fuzzy"}, "embedding_column does not apply"),
        ({"embedding_column": "vectors"}, "no vector column 'vectors'"),
        ({"embedding_column": "text"}, "must hold a list of numbers"),
        ({"embedding_column": "score"}, "must hold a list of numbers"),
    ],
)
def test_slips_are_named(change, cause):
    with pytest.raises((SettingsError, InputError), match=cause):
        find_duplicates(rows_of(0, 3), **GIVEN | change)


def test_too_many_rows_are_refused_before_a_model_is_looked_for(monkeypatch):
    monkeypatch.setattr(semantic, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="at most 2;"):
        find_duplicates(["a", "b", "c"], method="semantic", threshold=0.9, model=object())


def test_no_index_holds_it(run, tmp_path):
    source, why = write(tmp_path / "in.jsonl", rows_of(0, 3)), "compares every pair"
    ingest = "ingest", source, "--index", "index", "--dataset", "a"
    for more in (), ("--dry-run",):
        assert why in " ".join(run(*ingest, *FLAGS, *more, status=1).err.split())
    with pytest.raises(SettingsError, match=why):
        Index.create(tmp_path / "index", Settings.preset(**GIVEN))
    assert not (tmp_path / "index").exists()
    with pytest.raises(SettingsError, match=why):
        Index.create(tmp_path / "index").ingest(source, "a", **GIVEN)
    with pytest.raises(SettingsError, match="semantic"):
        firstseen.attributes("exact", source, output=tmp_path / "out", **GIVEN)
    (tmp_path / "recipe.toml").write_text(
        'output = "out"\n[[datasets]]\ntag = "a"\ninputs = ["in.jsonl"]\n'
        '[[steps]]\nmethod = "semantic"\nthreshold = 0.9\n'
    )
    with pytest.raises(SettingsError, match=why):
        firstseen.run(tmp_path / "recipe.toml")
