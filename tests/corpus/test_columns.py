"""Text columns, ids and sort keys, which mean the same in both formats."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstseen import corpus
from firstseen.errors import InputError

from .support import batches, ids, jsonl, parquet, problems, save, sort_keys, source_of, texts


def said(*contents, key="content"):
    return [{"role": "user", key: content} for content in contents]


TEXT_COLUMNS = {
    "a dotted path": (["a.b"], [{"a": {"b": "x"}}, {"a": {}}, {"a": None}], ["x", None, None]),
    "a dot in a name": (["a.b"], [{"a.b": "x", "a": {"b": "y"}}], ["x"]),
    "two columns": (
        ["q", "a"],
        [{"a": "2", "q": "1"}, {"a": "2"}, {"q": "", "a": ""}, {}],
        ["1\n2", "2", None, None],
    ),
    "lists": (
        ["t"],
        [{"t": ["a", None, "b"]}, {"t": []}, {"t": None}, {"t": ["c"]}],
        ["a\nb", None, None, "c"],
    ),
    "lists of lists": (["t"], [{"t": [["a", "b"], [], ["c"]]}], ["a\nb\nc"]),
    "messages": (
        ["messages"],
        [{"messages": said("hi", None, "hello")}, {"messages": []}, {"messages": said(None)}],
        ["hi\nhello", None, None],
    ),
    "ShareGPT": (["chat"], [{"chat": said("hi", "hello", key="value")}], ["hi\nhello"]),
    "content in parts": (
        ["messages"],
        [{"messages": said([{"type": "image"}, {"text": "a"}], [{"text": "b"}])}],
        ["a\nb"],
    ),
    "a path through a list": (["t.line"], [{"t": said("a", "b", key="line")}], ["a\nb"]),
    "the id as text": (["id"], [{"id": "a"}], ["a"]),
}


@pytest.mark.parametrize("name", TEXT_COLUMNS)
def test_text_columns(write, name):
    text, records, expected = TEXT_COLUMNS[name]
    assert texts(write(records), text_columns=tuple(text)) == expected


def test_exact_texts_keep_fields_and_items_apart(write):
    pairs = [("ab", "c"), ("a", "bc"), ("a\nb", "c"), ("a", "b\nc"), ("abc", None), (None, "abc")]
    path = write([{"q": q, "a": a, "both": [q, a]} for q, a in pairs * 2])
    for text in (("q", "a"), ("both",)):
        found = texts(path, text_columns=text, mode="exact")
        assert len(set(found)) == len(pairs)
        assert found[: len(pairs)] == found[len(pairs) :]


def test_the_exact_text_of_one_string_is_its_bytes(write):
    assert texts(write([{"text": "é\n"}]), mode="exact") == ["é\n".encode()]


@pytest.mark.parametrize("text", [("q", "a"), ("items",)])
def test_paragraphs_need_one_plain_string(write, text):
    path = write([{"q": "a", "a": "b", "items": ["a"]}])
    with pytest.raises(InputError, match="paragraph cutting needs one plain string column"):
        texts(path, text_columns=text, mode="plain", skip_bad=True)


@pytest.mark.parametrize("value", [3, True, {"a": "b"}, [1], [{"words": "a"}]], ids=str)
def test_a_column_that_is_not_text(write, value):
    with pytest.raises(InputError, match=r"a\.\w+: .*'text' (is|holds) "):
        texts(write([{"text": value}]))


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"text_columns": ("x",)}, "text-column"),
        ({"id_column": "x"}, "id-column"),
        ({"keep_by": "x"}, "keep-by"),
    ],
)
def test_a_missing_column(tmp_path, options, flag):
    records = [{"text": "a", "meta": {"url": "u"}}]
    path = save(tmp_path / "a.parquet", parquet(pa.Table.from_pylist(records)))
    with pytest.raises(InputError, match=rf"column 'x'.*--{flag} from: text, meta\.url"):
        texts(path, **options)
    (batch,) = batches(save(tmp_path / "a.jsonl", jsonl(records)), **options)
    assert (batch.unfilled, batch.fields_seen) == ({"x"}, ("text", "meta"))
    assert batch.absent == set(options.get("text_columns", ()))


def test_a_null_text_field_is_still_a_field(write):
    (batch,) = batches(write([{"text": None}]))
    assert not batch.absent
    assert batch.texts.to_pylist() == [None]


def test_ids(write):
    path = write([{"text": "a", "id": 7, "meta": {"url": "u"}}, {"text": "b"}])
    assert ids(path) == ["7", None]
    assert ids(path, id_column="meta.url") == ["u", None]
    assert ids(write([{"text": "a"}])) == [None]


@pytest.mark.parametrize(
    ("column", "label"),
    [
        (pa.array([2**63 + 1], pa.uint64()), "9223372036854775809"),
        (pa.array([b"\xff\x00"]), "ff00"),
        (pa.array(["x"]).dictionary_encode(), "x"),
        (pa.array([{"a": [1]}]), '{"a":[1]}'),
        (pa.array([uuid.UUID(int=65).bytes], pa.uuid()), uuid.UUID(int=65).hex),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_parquet_ids_of_any_type(tmp_path, column, label):
    assert ids(save(tmp_path / "a.parquet", parquet({"text": ["a"], "id": column}))) == [label]


def assert_ascending(keys):
    assert keys == sorted(set(keys))


@pytest.mark.parametrize(
    "values",
    [
        [-(2**63), -10, -9, 0, 9, 10, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1, None],
        [float("-inf"), -1e300, -0.5, 0.0, 5e-324, 0.1, 1e300, float("inf"), None],
        ["", "10", "9", "Z", "a", "a\0", "é", "😀", None],
        [False, True, None],
    ],
    ids=["integers", "floats", "strings", "booleans"],
)
def test_sort_keys_follow_the_values(write, values):
    assert_ascending(sort_keys(write([{"text": "a", "m": {"k": v}} for v in values]), "m.k"))


def test_numbers_sort_before_strings_and_nulls_last(tmp_path):
    values = [-1.5, 9, 9.5, 10, 2**63, 2**63 + 1, 10**30, "1", "a", None, float("nan")]
    records = [{"text": "a", "k": value} for value in values] + [{"text": "a"}]
    keys = sort_keys(save(tmp_path / "a.jsonl", jsonl(records)), "k")
    assert_ascending(keys[:-2])
    assert keys[-3:] == [b"\2"] * 3


def parquet_keys(tmp_path, values, kind):
    table = {"text": ["a"] * len(values), "k": pa.array(values, kind)}
    return sort_keys(save(tmp_path / "a.parquet", parquet(table)), "k")


def test_equal_values_have_equal_keys_in_any_type(tmp_path):
    expected = sort_keys(save(tmp_path / "a.jsonl", b'{"k": -0.0}\n{"k": 1e2}\n'), "k")
    for kind in (pa.int8(), pa.uint64(), pa.float32(), pa.decimal128(5, 2), pa.decimal128(38, 9)):
        assert parquet_keys(tmp_path, [0, 100], kind) == expected
    days = [dt.date(1969, 12, 31), dt.date(2026, 1, 1)]
    expected = parquet_keys(tmp_path, days, pa.date32())
    assert_ascending(expected)
    for unit in ("ms", "ns"):
        times = [dt.datetime.combine(day, dt.time()) for day in days]
        assert parquet_keys(tmp_path, times, pa.timestamp(unit)) == expected


def test_sort_keys_keep_fine_differences(tmp_path):
    assert_ascending(parquet_keys(tmp_path, [2**64 - 2, 2**64 - 1], pa.uint64()))
    assert_ascending(parquet_keys(tmp_path, [-1, 0, 2**62, 2**62 + 1], pa.timestamp("ns")))
    close = [Decimal("0.1"), Decimal("0.10000000000000000001")]
    assert_ascending(parquet_keys(tmp_path, close, pa.decimal128(38, 20)))


def test_a_column_that_has_no_order(write):
    with pytest.raises(InputError, match="--keep-by needs numbers, strings"):
        sort_keys(write([{"text": "a", "k": [1]}]), "k")


KEYS = st.sampled_from(["a", "b", "a.b", "content", "text"])
SCALARS = st.none() | st.text("x\udc00", max_size=1) | st.sampled_from([-1, 2**63, 0.5, True])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    records=st.lists(st.fixed_dictionaries({"a": VALUES, "b": SCALARS}), min_size=1, max_size=2),
    text_columns=st.sampled_from([("a",), ("a.b",), ("a", "b"), ("b",), ("a", "a.b")]),
    label=st.sampled_from([None, "a", "b", "a.b"]),
    mode=st.sampled_from(["joined", "exact"]),
)
def test_both_json_parsers_agree(tmp_path_factory, records, text_columns, label, mode):
    def outcome(odd):
        path = tmp_path_factory.getbasetemp() / "parsers.jsonl"
        save(path, jsonl(record | odd for record in records))
        options = {"text_columns": text_columns, "id_column": label, "keep_by": label, "mode": mode}
        (batch,) = batches(path, skip_bad=True, **options)
        return batch._replace(stored_bytes=0, fields_seen=()), problems(path, **options)

    assert outcome({}) == outcome({"odd": "\ud800"})


def test_rows_at_gives_the_rows_that_are_asked_for(tmp_path):
    records = [{"text": f"t{row}", "id": row} for row in range(50)]
    rows = [0, 6, 7, 8, 30, 49]
    table = parquet(pa.Table.from_pylist(records), row_group_size=7)
    for name, data in [("a.parquet", table), ("a.jsonl", jsonl(records))]:
        found = corpus.rows_at(source_of(save(tmp_path / name, data)), corpus.Reading(), rows)
        assert [(row, one.texts.to_pylist(), one.ids.to_pylist()) for row, one in found] == [
            (row, [f"t{row}"], [str(row)]) for row in rows
        ]
