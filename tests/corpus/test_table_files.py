"""What a rewrite of Parquet or Arrow does to dictionaries, metadata and pandas' index."""

import io
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firstseen import corpus, decontaminate
from firstseen.corpus import Reading, reading

from .support import jsonl, noise, parquet, rewritten, save, source_of
from .test_arrow import arrow, loaded

DUMP = {
    "a.parquet": lambda table, rows: parquet(table, row_group_size=rows, compression="none"),
    "a.arrow": lambda table, rows: arrow(table, "stream", rows),
    "a.feather": lambda table, rows: arrow(table, "file", rows),
}


def load(data):
    return pq.read_table(io.BytesIO(data)) if data.startswith(b"PAR1") else loaded(data)


@pytest.mark.parametrize("name", DUMP)
@pytest.mark.parametrize("seed", range(4))
def test_no_byte_of_a_removed_row_stays(tmp_path, monkeypatch, name, seed):
    monkeypatch.setattr(reading, "BATCH_BYTES", 2000)
    chance, count = random.Random(seed), 40
    words = [f"<{word}>" for word in noise(count, [5, 2000][seed % 2], seed)]
    coded = pa.array(words).dictionary_encode()
    columns = {
        "text": coded if seed < 2 else words,
        "plain": words,
        "list": pa.ListArray.from_arrays(range(count + 1), coded),
        "pair": pa.StructArray.from_arrays([coded], ["a"]),
    }
    if name != "a.parquet":
        columns["view"] = pa.ListViewArray.from_arrays(range(count), [1] * count, words)
    table, drop = pa.table(columns), chance.sample(range(count), 9)
    path = save(tmp_path / name, DUMP[name](table, count if name == "a.parquet" else 7))
    data = rewritten(path, drop, workers=1 + seed % 2)
    assert [row for row in range(count) if words[row].encode()[:9] not in data] == sorted(drop)
    kept = [row for number, row in enumerate(table.to_pylist()) if number not in drop]
    assert load(data).to_pylist() == kept
    assert load(data).schema == table.schema


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_what_is_cut_leaves_the_dictionary(tmp_path, name):
    table = {"text": pa.array(["gone\nstays", *"abcdefgh"]).dictionary_encode()}
    data = rewritten(save(tmp_path / name, DUMP[name](table, 3)), cuts=[(0, 0, 5)])
    assert b"gone" not in data
    assert load(data)["text"].to_pylist() == ["stays", *"abcdefgh"]


@pytest.mark.parametrize("name", DUMP)
@pytest.mark.parametrize(("is_ordered", "left"), [(False, "ca"), (True, "dca")])
def test_categories_keep_their_order(tmp_path, name, is_ordered, left):
    levels = pd.Categorical(list("aaaaabc"), list("dcba"), is_ordered)
    table = pa.table(pd.DataFrame({"text": list("tuvwxyz"), "level": levels}))
    after = load(rewritten(save(tmp_path / name, DUMP[name](table, 3)), [5])).to_pandas().level
    assert (list(after), after.cat.ordered) == (list("aaaaac"), is_ordered)
    assert list(after.cat.categories) == list(left)


@pytest.mark.parametrize(("ending", "kind"), [("parquet", "parquet"), ("arrow", "ipc")])
def test_an_enum_loses_a_value_unless_shards_share_it(tmp_path, ending, kind):
    frame = pl.DataFrame({"text": ["a", "b"], "e": ["gone", "é"], "list": [["gone"], ["é"]]})
    for stem, left in [("a", ["never", "é"]), ("part-1", ["gone", "never", "é"])]:
        before, after = pl.Enum(["gone", "never", "é"]), pl.Enum(left)
        path = tmp_path / f"{stem}.{ending}"
        getattr(frame.cast({"e": before, "list": pl.List(before)}), f"write_{kind}")(path)
        found = getattr(pl, f"read_{kind}")(io.BytesIO(rewritten(path, [0])))
        assert (found.dtypes[1:], found.rows()) == ([after, pl.List(after)], [("b", "é", ["é"])])


@pytest.mark.parametrize("size", [30, 40_000])
def test_a_shard_with_the_values_of_another_is_not_copied(tmp_path, size):
    texts = noise(3, size)
    frame = pd.DataFrame({"text": texts}).astype("category")
    (tmp_path / "in").mkdir()
    for number, rows in enumerate([frame[:1], frame[1:]]):
        rows.to_parquet(tmp_path / f"in/{number}.parquet")
    assert corpus.must_rewrite(source_of(tmp_path / "in/1.parquet"), Reading())
    frame.to_parquet(tmp_path / "whole.parquet")
    assert not corpus.must_rewrite(source_of(tmp_path / "whole.parquet"), Reading())


@pytest.mark.parametrize("store_schema", [True, False])
def test_the_bounds_of_geoparquet_go(tmp_path, store_schema):
    geo = {"geo": '{"columns": {"g": {"encoding": "WKB", "bbox": [1, 2, 3, 4]}}}'}
    table = pa.table({"text": ["a", "b"]}, metadata=geo)
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema, store_schema=store_schema) as file:
        file.write_table(table)
        file.add_key_value_metadata(geo)
    after = io.BytesIO(rewritten(tmp_path / "a.parquet", [0]))
    for metadata in (pq.read_metadata(after).metadata, pq.read_schema(after).metadata):
        assert metadata[b"geo"] == b'{"columns": {"g": {"encoding": "WKB"}}}'


def test_a_removed_item_leaves_no_category(tmp_path):
    item, other = noise(2, 600)
    frame = pd.DataFrame({"text": [item, other], "mail": ["gone", "stays"]}).astype("category")
    (tmp_path / "in").mkdir()
    frame.to_parquet(tmp_path / "in/0.parquet")
    frame[1:].to_parquet(tmp_path / "in/1.parquet")
    quiz = save(tmp_path / "quiz.jsonl", jsonl([{"text": item}]))
    decontaminate(tmp_path / "in", against=quiz, output=tmp_path / "out")
    for name in ("0.parquet", "1.parquet"):
        after = pd.read_parquet(tmp_path / "out" / name)
        assert [list(after[column].cat.categories) for column in after] == [[other], ["stays"]]


@pytest.mark.parametrize(
    ("name", "index", "is_kept"),
    [
        ("a.parquet", pd.RangeIndex(100, 103, name="doc"), True),
        ("part-1.parquet", pd.RangeIndex(3, name="text"), True),
        ("a.parquet", pd.RangeIndex(1, 4), True),
        ("a.feather", pd.RangeIndex(9, 0, -3), True),
        ("a.parquet", pd.RangeIndex(3), False),
        ("part-1.parquet", pd.RangeIndex(3, 6), False),
    ],
)
def test_rows_keep_their_labels_in_a_range_index(tmp_path, name, index, is_kept):
    frame = pd.DataFrame({"text": list("abc")}, index=index)
    dump = DUMP["a.feather" if name == "a.feather" else "a.parquet"]
    path = save(tmp_path / name, dump(pa.Table.from_pandas(frame), 2))
    expected = frame.iloc[[0, 2]] if is_kept else frame.iloc[[0, 2]].reset_index(drop=True)
    after = load(rewritten(path, [1]))
    pd.testing.assert_frame_equal(after.to_pandas(), expected, check_index_type=False)
    assert after.num_columns == 1 + is_kept
    assert corpus.must_rewrite(source_of(path), Reading()) == is_kept
