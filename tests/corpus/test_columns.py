"""Text columns, ids and sort keys, which mean the same in both formats."""

import datetime as dt
import json
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from firstseen import corpus
from firstseen.corpus.texts.form import utf8
from firstseen.errors import InputError

from .support import batches, ids, jsonl, parquet, problems, save, sort_keys, source_of, texts
from .twin import strings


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
    assert (batch.unfilled | batch.absent, batch.fields_seen) == ({"x"}, ("text", "meta"))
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


def test_json_is_read_as_pythons_parser_reads_it(tmp_path):
    rng = random.Random(0)
    scalars = ["0", "-0", "-7", "1.5e-3", "1E+400", "null", "true", "NaN", "-Infinity", "[]", "{}"]
    scalars += ['"a longer text"', r'"\ud83d\ude00\ud83d\u00E9\u4e2d"', r'"\n\/\\\""', '"é😀"']
    noise = [*'{}[],:"\\ \t\r0-+.eu\x01', "Inf", ""]

    def line():
        a, b, c, d = rng.choices(scalars, k=4)
        text = f'{{"id": {a}, "x": [{b}, {{"y" :{c}}}], "te\\u0078t":{d} }}'
        at = rng.randrange(1, len(text))
        return text[:at] + rng.choice(noise) + text[at + rng.randrange(2) :]

    def expected(line):
        try:
            record = json.loads(line)
        except ValueError:
            return "bad"
        label = record.get("id")
        if not isinstance(label, str | None):
            label = json.dumps(label, ensure_ascii=False, separators=(",", ":"))
        return strings(record), label if label is None else utf8(label).decode()

    lines = ["{}", *(line() for _ in range(5000))]
    path = save(tmp_path / "a.jsonl", "\n".join(lines).encode())
    (batch,) = batches(path, mode="strings", text_columns=(), skip_bad=True)
    found = enumerate(zip(batch.texts.to_pylist(), batch.ids.to_pylist(), strict=True))
    assert ["bad" if row in batch.problems else each for row, each in found] == [
        expected(line) for line in lines
    ]


def test_every_string_of_a_record(write):
    records = [
        {"id": "a", "n": 1, "chat": said("b", "", None), "deep": {"list": [["c"], ["d"]]}},
        {"id": None, "n": 2},
    ]
    everything = texts(write(records), mode="strings", text_columns=())
    assert everything == [b"\xff".join(b"a user b user user c d".split()), None]
    assert texts(write(records), mode="strings", text_columns=("deep", "id")) == [
        b"c\xffd\xffa",
        None,
    ]


def test_bytes_that_nobody_named_need_not_be_text(tmp_path):
    path = save(tmp_path / "a.parquet", parquet({"a": [b"\xff", b"x"], "b": ["y", "z"]}))
    assert texts(path, mode="strings", text_columns=()) == [b"y", b"x\xffz"]
    assert list(problems(path, mode="strings", text_columns=("a",))) == [0]


def test_each_text_column_has_three_fields(write):
    chat = [{"role": role, "content": role[0]} for role in ("system", "user", "assistant")]
    path = write([{"q": "x", "chat": chat}, {"q": "", "chat": chat[1:2]}])
    (batch,) = batches(path, text_columns=("q", "chat"), with_fields=True, skips_system=True)
    assert batch.texts.to_pylist() == ["x\nu\na", "\nu"]
    assert list(zip(*(field.to_pylist() for field in batch.fields), strict=True)) == [
        (None, None, "x", "s", "u", "a"),
        (None, None, None, None, "u", None),
    ]
    assert batches(path, text_columns=("q",), with_fields=True)[0].fields is None


def test_a_name_matches_in_any_letter_case_if_only_one_does(write):
    path = write([{"Text": "a", "ID": 1, "Meta": {"Url": "u"}, "Q": "big", "q": "small"}])
    assert (texts(path), ids(path), ids(path, id_column="meta.url")) == (["a"], ["1"], ["u"])
    assert texts(path, text_columns=("META.URL", "q", "Q")) == ["u\nsmall\nbig"]
    path = write([{"Text": "a", "TEXT": "b"}])
    if path.suffix == ".jsonl":
        assert batches(path)[0].absent == {"text"}
    else:
        with pytest.raises(InputError, match="from: Text, TEXT"):
            batches(path)


def test_a_column_of_nulls_beside_another_is_not_absent(write):
    (batch,) = batches(write([{"q": "a", "a": None}]), text_columns=("q", "a"))
    assert not batch.absent


def test_values_are_read_without_any_text(write):
    (batch,) = batches(write([{"k": 7}, {"k": None}]), text_columns=(), value_columns=("k",))
    assert (batch.texts.null_count, batch.values["k"].to_pylist()) == (2, [b"\x017", b""])


def test_ordered_categories_sort_in_their_own_order(tmp_path):
    grades = pa.DictionaryArray.from_arrays([0, 1, None], ["low", "high"], ordered=True)
    path = save(tmp_path / "a.parquet", parquet({"text": ["a"] * 3, "k": grades}))
    assert_ascending(sort_keys(path, "k"))


def test_rows_at_gives_the_rows_that_are_asked_for(tmp_path):
    records = [{"text": f"t{row}", "id": row} for row in range(50)]
    rows = [0, 6, 7, 8, 30, 49]
    table = parquet(pa.Table.from_pylist(records), row_group_size=7)
    for name, data in [("a.parquet", table), ("a.jsonl", jsonl(records))]:
        found = corpus.rows_at(source_of(save(tmp_path / name, data)), corpus.Reading(), rows)
        assert [(row, one.texts.to_pylist(), one.ids.to_pylist()) for row, one in found] == [
            (row, [f"t{row}"], [str(row)]) for row in rows
        ]
