import datetime as dt
import io
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firstseen import corpus
from firstseen.corpus import Reading
from firstseen.errors import InputError

from .support import (
    batches,
    editor,
    ids,
    noise,
    on_threads,
    parquet,
    problems,
    rewritten,
    save,
    source_of,
    texts,
)

TEXTS = ["naïve café", None, "", "a text longer than a view's twelve bytes", "naïve café"]
TEXT_TYPES = [
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
    pa.dictionary(pa.int32(), pa.string()),
    pa.dictionary(pa.int8(), pa.string()),
]
VIEW = pa.string_view()
OTHER_COLUMNS = {
    "struct": pa.array([{"a": 1, "b": {"c": "x"}}, None, {"a": None, "b": None}]),
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int16())),
    "list": pa.array([[1, None], [], None]),
    "large list": pa.array([["a"], [], None], pa.large_list(pa.large_string())),
    "fixed list": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
    "decimal": pa.array([Decimal("1.10"), None, Decimal("-3.33")], pa.decimal128(5, 2)),
    "wide decimal": pa.array([Decimal(10**50), None, Decimal(1)], pa.decimal256(60, 0)),
    "zoned time": pa.array([1, None, 2**62], pa.timestamp("ns", "Europe/Helsinki")),
    "seconds": pa.array([1, None, 3], pa.timestamp("s", "UTC")),
    "date": pa.array([dt.date(1, 1, 1), None, dt.date(9999, 12, 31)]),
    "duration": pa.array([1, None, 3], pa.duration("us")),
    "time": pa.array([1, None, 3], pa.time64("ns")),
    "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "half": pa.array(np.array([1, 2, 3], np.float16)),
    "null": pa.nulls(3),
    "bytes": pa.array([b"\xff", None, b"\0"]),
    "view": pa.array(["x" * 20, None, "y"], VIEW),
    "views in a struct": pa.array([{"v": "x" * 20}, None, {"v": None}], pa.struct({"v": VIEW})),
    "views in a list": pa.array([["x" * 20], None, ["y", None]], pa.list_(VIEW)),
    "views in a fixed list": pa.array([["x"], ["y"], ["z"]], pa.list_(VIEW, 1)),
    "views in a map": pa.array([[("k", "v")], None, [("l", None)]], pa.map_(VIEW, VIEW)),
    "ordered": pa.DictionaryArray.from_arrays([2, 2, 1], ["low", "mid", "high"], ordered=True),
    "uuid": pa.array([uuid.UUID(int=n).bytes for n in range(3)], pa.uuid()),
    "json": pa.array(["{}", None, "[1]"], pa.json_()),
}


def footer(data):
    return pq.read_metadata(io.BytesIO(data))


def codecs(data):
    group = footer(data).row_group(0)
    return [group.column(index).compression for index in range(group.num_columns)]


def assert_only_dropped(path, drop):
    """Rewrite a file, and compare all but the dropped rows, the schema and its metadata."""
    data = rewritten(path, drop)
    before, after = pq.ParquetFile(path).read(), pq.ParquetFile(io.BytesIO(data)).read()
    assert after.schema.equals(before.schema, check_metadata=True)
    kept = [before.slice(row, 1) for row in range(len(before)) if row not in drop]
    assert after.equals(pa.concat_tables([before.slice(0, 0), *kept]))
    return data


@pytest.mark.parametrize("kind", TEXT_TYPES, ids=str)
def test_text_of_any_string_type(tmp_path, kind):
    path = save(tmp_path / "a.parquet", parquet({"text": pa.array(TEXTS, kind)}))
    assert texts(path) == TEXTS
    after = pq.read_table(io.BytesIO(rewritten(path, drop=[0, 2])))
    assert after.schema == pq.read_schema(path)
    assert after["text"].cast(pa.large_string()).to_pylist() == [None, *TEXTS[3:]]


@pytest.mark.parametrize("kind", TEXT_TYPES, ids=str)
def test_cuts_keep_the_type(tmp_path, kind):
    before = ["naïve café\nshared footer\nfin é", None, "gone", "a\nb\nc"]
    path = save(tmp_path / "a.parquet", parquet({"text": pa.array(before, kind), "n": range(4)}))
    data = rewritten(path, drop=[2], cuts=[(0, 13, 27), (3, 0, 2), (3, 4, 6)], mode="plain")
    after = pq.read_table(io.BytesIO(data))
    assert after.schema == pq.read_schema(path)
    assert after["text"].cast(pa.large_string()).to_pylist() == ["naïve café\nfin é", None, "b\n"]
    assert after["n"].to_pylist() == [0, 1, 3]


def test_cuts_inside_a_struct_across_row_groups(tmp_path):
    rows = [{"doc": {"n": n, "body": f"head\n{n}"} if n % 3 else None} for n in range(50)]
    path = save(tmp_path / "a.parquet", parquet(pa.Table.from_pylist(rows), row_group_size=7))
    data = rewritten(path, cuts=[(n, 0, 5) for n in range(50) if n % 3], text_columns=("doc.body",))
    expected = [{"n": n, "body": str(n)} if n % 3 else None for n in range(50)]
    assert pq.read_table(io.BytesIO(data))["doc"].to_pylist() == expected


@pytest.mark.parametrize("name", OTHER_COLUMNS)
@pytest.mark.parametrize("drop", [[], [1], [0, 1, 2]], ids=["all", "some", "none"])
def test_other_columns_come_out_unchanged(tmp_path, name, drop):
    table = pa.table({"text": ["a", "b", "c"], name: OTHER_COLUMNS[name]})
    assert_only_dropped(save(tmp_path / "a.parquet", parquet(table)), drop)


@pytest.mark.parametrize("store_schema", [True, False])
def test_metadata_is_kept(tmp_path, store_schema):
    field = pa.field("text", pa.string(), False, {"PARQUET:field_id": "7", "about": "body"})
    table = pa.table([["a", "b"]], pa.schema([field], {"huggingface": "{}", b"raw": b"\xff"}))
    path = save(tmp_path / "a.parquet", parquet(table, store_schema=store_schema))
    assert footer(assert_only_dropped(path, [0])).metadata == pq.read_metadata(path).metadata


@pytest.mark.parametrize(
    "codec",
    ["none", "snappy", "gzip", "brotli", "lz4", "zstd", {"text": "zstd", "n.list.element": "gzip"}],
    ids=str,
)
def test_codecs_are_kept(tmp_path, codec):
    data = parquet({"text": ["a", "b"], "n": [[1], [2]]}, compression=codec)
    assert codecs(assert_only_dropped(save(tmp_path / "a.parquet", data), [0])) == codecs(data)


def test_a_file_from_polars(tmp_path):
    path = tmp_path / "a.parquet"
    frame = pl.DataFrame(
        {
            "text": ["a", None, "c"],
            "kind": pl.Series(["x", "y", "x"], dtype=pl.Categorical),
            "grade": pl.Series(["hi", "lo", "lo"], dtype=pl.Enum(["lo", "mid", "hi"])),
            "tags": [["t"], [], None],
            "meta": [{"a": "b"}, None, {"a": None}],
            "price": [Decimal("1.5"), None, Decimal("2.5")],
            "at": pl.Series([1, 2, 3]).cast(pl.Datetime("us", "Asia/Tokyo")),
        }
    )
    frame.write_parquet(path)
    assert texts(path) == ["a", None, "c"]
    data = rewritten(path, [1])
    after = pl.read_parquet(data)
    assert after.schema == frame.schema
    assert after.to_dicts() == frame[[0, 2]].to_dicts()
    assert pq.read_schema(io.BytesIO(data)).equals(pq.read_schema(path), check_metadata=True)
    assert codecs(data) == codecs(path.read_bytes())


def test_a_file_from_duckdb(tmp_path):
    path = tmp_path / "a.parquet"
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as db:
        db.sql(
            """select n as id, 'text ' || n as text, [n, 1] as list, {'a': n} as struct,
                map {'k': n} as map, (n / 4)::decimal(9, 2) as price, uuid() as uuid,
                '{"a": 1}'::json as json, timestamp '9999-01-01' as far, time '01:02:03' as clock
            from range(3) as t(n)"""
        ).write_parquet(str(path))
        assert texts(path) == ["text 0", "text 1", "text 2"]
        output = save(tmp_path / "b.parquet", assert_only_dropped(path, [1]))
        before, after = db.read_parquet(str(path)), db.read_parquet(str(output))
        assert after.types == before.types
        assert after.fetchall() == before.filter("id != 1").fetchall()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("unit", "ticks"),
    [("us", [253402300799_999999, 0, -62135596800_000000]), ("ns", [1_000_000_001, 0, -1])],
    ids=["years 9999 and 1", "nanoseconds"],
)
def test_int96_timestamps_keep_their_values(tmp_path, unit, ticks, nested):
    times = pa.array(ticks, pa.timestamp(unit))
    if nested:
        times = pa.ListArray.from_arrays([0, 1, 2, 3], pa.StructArray.from_arrays([times], ["t"]))
    table = pa.table({"text": ["a", "b", "c"], "at": times})
    data = parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    data = rewritten(save(tmp_path / "a.parquet", data), [1])
    after = pq.read_table(io.BytesIO(data), coerce_int96_timestamp_unit=unit)
    assert after.equals(table.take([0, 2]))
    assert footer(data).schema.column(1).physical_type == "INT96"


def test_narrow_dictionaries_that_differ_between_row_groups(tmp_path):
    kind = pa.dictionary(pa.int8(), pa.string())
    labels = [[f"{group}-{n}" for n in range(100)] for group in range(4)]
    column = pa.chunked_array([pa.array(names, kind) for names in labels])
    path = save(tmp_path / "a.parquet", parquet({"text": column}, row_group_size=100))
    assert texts(path) == column.to_pylist()
    after = pq.read_table(io.BytesIO(rewritten(path, [0])))
    assert after["text"].type == kind
    assert after["text"].to_pylist() == column.to_pylist()[1:]


@pytest.mark.parametrize(
    "table",
    [{}, {"text": pa.array([], pa.string())}, {"other": []}],
    ids=["no columns", "a text column", "another column"],
)
def test_a_file_without_rows(tmp_path, table):
    path = save(tmp_path / "a.parquet", parquet(table))
    assert batches(path) == []
    assert footer(assert_only_dropped(path, [])).num_rows == 0


def test_an_empty_row_group_between_others(tmp_path):
    table = pa.table({"text": ["a"]})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        for part in (table, table[:0], table):
            writer.write_table(part)
    assert texts(tmp_path / "a.parquet") == ["a", "a"]
    assert_only_dropped(tmp_path / "a.parquet", [1])


def test_a_hive_folder_adds_no_column(tmp_path):
    table = {"text": ["a", "b"], "lang": ["fi", "fi"]}
    path = save(tmp_path / "lang=fi" / "year=2026" / "part-0.parquet", parquet(table))
    assert footer(assert_only_dropped(path, [0])).schema.names == ["text", "lang"]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """48 MB of text in 480 row groups."""
    words = noise(100, 2000)
    table = {"id": range(24_000), "text": words * 240}
    data = parquet(table, row_group_size=50, compression="lz4")
    return save(tmp_path_factory.mktemp("large") / "a.parquet", data)


def test_pieces_cover_a_file_once(large):
    pieces = corpus.plan(source_of(large), Reading())
    assert len(pieces) > 2
    assert sum(piece.size for piece in pieces) == large.stat().st_size
    assert ids(large) == list(map(str, range(24_000)))


@pytest.mark.parametrize("batch_bytes", [1 << 18, 4 << 20])
def test_batches_follow_the_byte_target(large, batch_bytes):
    found = batches(large, batch_bytes)
    sizes = [batch.texts.nbytes for batch in found]
    assert max(sizes) <= 2 * batch_bytes
    assert np.median(sizes) >= batch_bytes / 4
    assert sum(batch.stored_bytes for batch in found) == large.stat().st_size


def test_small_row_groups_are_joined_the_same_way_every_time(large):
    data = rewritten(large, drop=[5, 20_000])
    assert footer(data).num_rows == 23_998
    assert footer(data).num_row_groups <= 4
    assert data == rewritten(large, drop=[5, 20_000], workers=3)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_failed_sink_is_the_error_and_gets_no_footer(large, workers):
    class Full(io.BytesIO):
        def write(self, data):
            if self.tell():
                raise OSError(28, "No space left on device")
            return super().write(data)

    sink = Full()
    with pytest.raises(OSError, match="No space left"):
        on_threads(workers, corpus.rewrite, source_of(large), sink, editor(), Reading())
    assert not sink.closed
    assert not sink.getvalue()[4:].endswith(b"PAR1")


@pytest.mark.parametrize("kind", [pa.string(), pa.binary()], ids=str)
def test_invalid_utf8_names_the_row_or_is_skipped(tmp_path, kind):
    # The halves of one character in adjacent rows are valid only when joined.
    raw = pa.array([b"a", b"b", b"caf\xc3", b"\xa9", b"e"]).view(kind)
    path = save(tmp_path / "a.parquet", parquet({"text": raw}, row_group_size=2))
    with pytest.raises(InputError, match=r"a\.parquet: row 2: .*not valid UTF-8.*--on-error skip"):
        texts(path)
    assert texts(path, skip_bad=True) == ["a", "b", None, None, "e"]
    assert sorted(problems(path)) == [2, 3]
    assert footer(rewritten(path, [2, 3], skip_bad=True)).num_rows == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-20],
        lambda data: b"",
        lambda data: b'{"text": "a"}\n',
        lambda data: data[:500] + bytes(50) + data[550:],
    ],
    ids=["truncated", "no bytes", "another format", "a page fails its checksum"],
)
def test_a_damaged_file_is_refused_even_when_skipping(tmp_path, damage):
    data = parquet({"text": noise(50, 100)}, write_page_checksum=True)
    path = save(tmp_path / "a.parquet", damage(data))
    for action in (texts, rewritten):
        with pytest.raises(InputError, match=r"a\.parquet: truncated, damaged or not Parquet"):
            action(path, skip_bad=True)
