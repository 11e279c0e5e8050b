"""Each library's values mean what the library means by them, and come back as they were."""

import gc
from datetime import UTC, date, datetime, timedelta, timezone

import datasets
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import firstseen
import kit
from firstseen import Index, find_duplicates

A, B = kit.page(0), kit.page(1)
SCALE = ["low", "medium", "high"]


def test_chats_that_datasets_stores_as_json(tmp_path):
    def chat(number):
        calls = {"tool_calls": [{"function": {"name": "f", "arguments": {"q": 1}}}]}
        return [
            {"role": "system", "content": kit.page("rules", lines=40)},
            {"role": "user", "content": kit.page(number, lines=1)},
            {"role": "assistant", "content": kit.page(-number, lines=1)} | (calls, {})[number % 2],
        ]

    path = kit.write(tmp_path / "a.jsonl", [{"chat": chat(n % 20)} for n in range(22)])
    data = datasets.Dataset.from_json(str(path), cache_dir=tmp_path / "cache")
    assert "Json" in str(data.features)
    assert find_duplicates(data, "chat").kept.to_list() == data.to_list()[:20]
    assert find_duplicates(data["chat"]).keep.sum() == 20
    data.save_to_disk(tmp_path / "saved")
    assert firstseen.dedup(tmp_path / "saved", output=tmp_path / "a", text_column="chat").kept == 20


def test_a_series_is_cut_by_position_and_keeps_its_labels():
    texts = pd.Series([f"{A}\nfooter of a page", f"{B}\nfooter of a page", "other"], [0, 2, 1])
    texts = texts.astype(object)
    left = find_duplicates({"text": texts}, method="paragraph", min_chars=1).kept["text"]
    assert left.dtype == object
    assert left.str.strip().to_dict() == {0: texts[0], 2: B, 1: "other"}


def graded(kind):
    frame = pl.DataFrame({"text": [A] * 3, "q": ["low", "high", "medium"]})
    frame = frame.cast({"q": pl.Enum(SCALE)}).with_columns(meta=pl.struct("q"))
    if kind == "pandas":
        return pd.DataFrame({"text": [A] * 3, "q": pd.Categorical(frame["q"], SCALE, ordered=True)})
    if kind == "duckdb":
        return duckdb.from_arrow(frame.to_arrow()).project(f"text, q::ENUM{tuple(SCALE)} AS q")
    return frame.to_arrow() if kind == "arrow" else frame


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "duckdb"])
def test_ordered_categories_sort_in_their_order(kind):
    assert find_duplicates(graded(kind), keep_by="q:desc").keep.tolist() == [False, True, False]
    assert find_duplicates(graded(kind), keep_by="q").keep.tolist() == [True, False, False]
    if kind == "pandas":  # With a column that Arrow cannot hold.
        assert find_duplicates(graded(kind).assign(id=[1, "x", 2]), keep_by="q:desc").keep[1]
    if kind in ("polars", "arrow"):
        assert find_duplicates(graded(kind), keep_by="meta.q:desc").keep.argmax() == 1


def test_numbered_columns():
    frame = pd.DataFrame([[1, A], [2, A]])
    for data in frame, frame.to_dict("list"), frame.to_dict("records"):
        assert find_duplicates(data, 1, keep_by="0:desc").keep.tolist() == [False, True]
        assert len(pd.DataFrame(find_duplicates(data, 1, method="paragraph").kept)) == 1
    assert find_duplicates(pd.DataFrame([[A]] * 2), text_column=0).keep.tolist() == [True, False]


@pytest.mark.parametrize("kind", "UST")
def test_a_nul_does_not_end_a_numpy_string(kind):
    texts = np.array(["a\0b", "a\0c", "a\0b"], kind)
    assert find_duplicates(texts, method="exact").kept.tolist() == texts[:2].tolist()


@pytest.mark.parametrize("path", ["at", "meta.at"])
def test_dates_beside_datetimes(path):
    day, noon = date(2026, 1, 2), datetime(2026, 1, 2, 12, tzinfo=UTC)
    earlier = datetime(2026, 1, 2, 20, tzinfo=timezone(timedelta(hours=9)))
    for times in [day, noon, earlier], [earlier, noon, day]:
        rows = [{"text": A, "at": time, "meta": {"at": time}} for time in times]
        assert find_duplicates(rows, keep_by=f"{path}:desc").kept == [rows[1]]
        assert find_duplicates(rows, keep_by=path).kept[0]["at"] == day


@pytest.mark.parametrize("path", ["id", "meta.id"])
def test_integers_of_128_bits(tmp_path, path):
    ids = pl.Series([9, 2**127 - 1, 10], dtype=pl.Int128)
    frame = pl.DataFrame({"text": [A] * 3, "id": ids}).with_columns(meta=pl.struct("id", "text"))
    assert find_duplicates(frame, keep_by=f"{path}:desc").kept.equals(frame[1:2])
    assert find_duplicates(frame, group_by=path).keep.all()
    index = Index(tmp_path / "index")
    index.ingest(frame, "a", id_column=path)
    assert index.removals().read_all()["id"].to_pylist() == [str(2**127 - 1), "10"]


@pytest.mark.parametrize("method", ["fuzzy", "paragraph"])
def test_a_relation_stays_on_its_connection_with_its_types(method):
    connection = duckdb.connect()
    connection.execute(
        """CREATE TABLE pages AS SELECT text, n, uuid() AS "an ""id"" ", '{"a": 1}'::JSON AS json,
            'BIT'::ENUM('BIT', 'x') AS kind, (1::UHUGEINT << 127) + n::UHUGEINT AS wide,
            {'BIT': '101'::BIT, 'at': [TIMETZ '10:00:00+02']} AS meta, INTERVAL 1 MONTH AS gap
        FROM (VALUES ($a, 9), ($a, 10), ($b, 1)) AS given(text, n)""",
        {"a": A, "b": B},
    )
    pages = connection.table("pages")
    kept = find_duplicates(pages, keep_by="n:desc", method=method).kept
    gc.collect()
    assert (kept.columns, kept.types) == (pages.columns, pages.types)
    assert kept.fetchall() == pages.fetchall()[1:]
    assert kept.set_alias("kept").join(pages, "n").count("*").fetchall() == [(2,)]
    assert connection.sql("SHOW TABLES").fetchall() == [("pages",)]
    sums = pages.aggregate("text, sum(n) AS total", "text, n")
    assert sorted(find_duplicates(sums, keep_by="total:desc").kept["total"].fetchall())[1] == (10,)


@pytest.mark.parametrize("method", ["fuzzy", "paragraph"])
def test_no_cache_file_is_left_beside_a_dataset(tmp_path, method):
    texts = [A, A, f"{B}\n{A}", "c"]
    datasets.Dataset.from_dict({"text": texts}).save_to_disk(tmp_path)
    before, data = kit.tree(tmp_path), datasets.load_from_disk(tmp_path).with_format("numpy")
    kept = find_duplicates(data, method=method).kept
    assert list(kept["text"]) == find_duplicates(texts, method=method).kept
    assert (kept.features, kept.format) == (data.features, data.format)
    assert kit.tree(tmp_path) == before


def test_categories_lose_the_values_of_removed_rows():
    mails = ["stays", "gone", "too"]
    scale = pd.Categorical(mails, ["too", "gone", "unused", "stays"], ordered=True)
    frame = pd.DataFrame({"text": [A, A, B], "mail": pd.Categorical(mails), "scale": scale})
    frame["arrow"] = pd.arrays.ArrowExtensionArray(pa.array(mails).dictionary_encode())
    for index in pd.CategoricalIndex(mails), pd.MultiIndex.from_arrays([scale, mails]):
        kept = find_duplicates(frame.set_axis(index)).kept
        assert kept.to_dict("index") == frame.set_axis(index).iloc[[0, 2]].to_dict("index")
        assert list(kept["scale"].cat.categories) == ["too", "unused", "stays"]
        assert b"gone" not in serialized(pa.Table.from_pandas(kept))
    assert "gone" not in kept.index.levels[1]

    enums = pl.DataFrame({"text": [A, A, B], "mail": mails}).cast({"mail": pl.Enum(mails)})
    enums = enums.with_columns(meta=pl.struct("mail"), all=pl.concat_list("mail"))
    table = pa.Table.from_pandas(frame)
    for data in enums, enums.to_arrow(), table, table.to_batches()[0], table.to_reader():
        kept = pa.table(find_duplicates(data).kept)
        assert kept["mail"].to_pylist() == ["stays", "too"]
        assert b"gone" not in serialized(kept)
    columns = find_duplicates({"text": [A, A, B], "mail": table["mail"], "scale": frame["scale"]})
    assert b"gone" not in serialized(pa.table(columns.kept))


def serialized(table):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    "make",
    [
        lambda texts: datasets.Dataset.from_dict({"body": texts})["body"],
        lambda texts: datasets.Dataset.from_list([{"a": {"b": text}} for text in texts])["a"]["b"],
        lambda texts: datasets.Dataset.from_dict({"n": range(len(texts))}).with_transform(
            lambda rows: {"n": [texts[n] for n in rows["n"]]}
        )["n"],
        lambda texts: pl.LazyFrame({"text": texts}),
        lambda texts: ({"text": text} for text in texts),
        np.array,
        pd.Index,
        pd.array,
    ],
)
def test_ingest_and_decontaminate_take_what_find_duplicates_takes(tmp_path, make):
    assert find_duplicates(make([A, B, A])).keep.tolist() == [True, True, False]
    report = Index(tmp_path / "index").ingest(make([A, B, A]), "a")
    assert report.keep.tolist() == [True, True, False]
    report = firstseen.decontaminate(make([A, B]), against={"quiz": make([B])})
    assert report.keep.tolist() == [True, False]
