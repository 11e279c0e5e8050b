"""Groups, and sort keys of several columns."""

import datetime as dt
import itertools
from decimal import Decimal

import msgspec
import pyarrow as pa
import pytest

from firstseen.corpus import Reading
from firstseen.errors import InputError

from .support import batches, jsonl, parquet, save


def groups(path, name="g"):
    return [group for batch in batches(path, group_by=name) for group in batch.groups.to_pylist()]


#: Keys depend on these bytes, so they never change.
PINNED = [
    (["en", "", None], [b"\1en", b"\1", b""]),
    ([7, -(2**63), None], [b"\0017", b"\1-9223372036854775808", b""]),
    (
        [100.0, 0.1, -0.0, 1e-7, float("nan")],
        [b"\001100", b"\0010.1", b"\0010", b"\0010.0000001", b""],
    ),
    ([True, False], [b"\1true", b"\1false"]),
    ([{"b": [1], "a": "x"}, {"c": 1}, None], [b'\1{"a":"x","b":[1]}', b'\1{"c":1}', b""]),
]


@pytest.mark.parametrize(("values", "expected"), PINNED, ids=lambda values: repr(values[0]))
def test_the_bytes_of_a_group(write, values, expected):
    assert groups(write([{"text": "a", "m": {"g": value}} for value in values]), "m.g") == expected


NOON = dt.datetime(2026, 1, 1, 12, 0, 10)


@pytest.mark.parametrize(
    ("value", "kinds", "text"),
    [
        (10, [pa.int8(), pa.uint64(), pa.float32(), pa.decimal128(38, 9)], "10"),
        (0.1, [pa.float32(), pa.float64()], "0.1"),
        (Decimal("0.10"), [pa.decimal128(5, 2)], "0.1"),
        ("a", [pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())], "a"),
        (NOON.date(), [pa.date32(), pa.date64()], "2026-01-01"),
        (NOON, [pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo")], "2026-01-01 12:00:10"),
        (NOON.replace(microsecond=500_000), [pa.timestamp("us")], "2026-01-01 12:00:10.5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_group_is_the_same_in_any_type(tmp_path, value, kinds, text):
    for kind in kinds:
        table = {"text": ["a", "b"], "g": pa.array([value, None], kind)}
        assert groups(save(tmp_path / "a.parquet", parquet(table))) == [b"\1" + text.encode(), b""]


def test_hive_folders_stand_in_for_a_column(tmp_path, write):
    def moved(records, folder):
        path = write(records)
        return save(tmp_path / folder / path.name, path.read_bytes())

    bare = [{"text": "a"}]
    assert groups(moved(bare, "g=0/x/g=2026/h=1")) == groups(write([{"text": "a", "g": 2026}]))
    assert groups(moved(bare, "g=a%2Fb")) == [b"\1a/b"]
    assert groups(moved(bare, "g=__HIVE_DEFAULT_PARTITION__")) == [b""]
    assert groups(moved([{"text": "a", "g": "fi"}], "g=en")) == [b"\1fi"]
    assert not batches(moved(bare, "g=en"), group_by="g")[0].unfilled


def test_a_missing_group_column(tmp_path):
    with pytest.raises(InputError, match=r"no group column 'g'.*--group-by from: text"):
        groups(save(tmp_path / "a.parquet", parquet({"text": ["a"]})))
    (batch,) = batches(save(tmp_path / "g=1.jsonl", jsonl([{"text": "a"}])), group_by="g")
    assert batch.unfilled == {"g"}


@pytest.mark.parametrize("directions", list(itertools.product([False, True], repeat=2)), ids=str)
def test_tie_breakers_order_rows_as_repeated_sorting_does(write, directions):
    pairs = list(itertools.product(["a\0", None, "", "a", "a\0b", "a\1", "b"], [2, None, -1, 0]))
    path = write([{"text": "t", "s": s, "n": n} for s, n in pairs])
    for first, second in ("sn", "ns"):
        expected = [dict(zip("sn", pair, strict=True)) for pair in pairs]
        rows = expected.copy()
        for name, descending in [(second, directions[1]), (first, directions[0])]:
            filled = [row for row in expected if row[name] is not None]
            filled.sort(key=lambda row, name=name: row[name], reverse=descending)
            expected = filled + [row for row in expected if row[name] is None]
        (batch,) = batches(
            path, keep_by=first, descending=directions[0], tie_breakers=((second, directions[1]),)
        )
        keys = batch.sort_keys.to_pylist()
        assert [rows[keys.index(key)] for key in sorted(keys)] == expected


def test_tie_breakers_are_recorded_only_if_there_are_any():
    one, two = Reading.parse(keep_by=["a:desc"]), Reading.parse(keep_by=["a:desc", "b:c"])
    assert one == Reading.parse(keep_by="a:desc")
    assert one.identity() == [("text",), "id", "a", True]
    assert two.identity() == [*one.identity(), (("b:c", False),)]
    assert two.stored().keys() - one.stored().keys() == {"tie_breakers"}
    assert msgspec.convert(two.stored(), Reading) == two
