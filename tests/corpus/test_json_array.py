"""JSON arrays, against the standard library's `json`."""

import codecs
import gzip
import json
import random

import pytest

from firstseen import InputError, corpus
from firstseen.corpus import Reading

from .support import ids, jsonl, problems, rewritten, save, source_of, texts
from .test_appending import with_columns

BITS = ["]", "[", "}", "{", ",", '"', "\\", '\\"', "\n", " ", "é", "😀", "word " * 4]


@pytest.mark.parametrize("seed", range(30))
def test_records_are_those_of_the_json_module_and_keep_their_layout(tmp_path, seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(BITS, k=chance.randrange(6)))

    records = [
        {"id": row, "deep": [{text(): [text(), 1e3, None]}], "text": text()}
        for row in range(chance.randrange(2, 40))
    ]
    layout = {"indent": chance.choice([None, 0, 2, "\t"]), "ensure_ascii": seed % 2 == 0}
    start, end = chance.choice([b"", codecs.BOM_UTF8]), chance.choice(["\n", "\r\n"])

    def dumped(some):
        return start + (json.dumps(some, **layout) + "\n").replace("\n", end).encode()

    path = save(tmp_path / "a.json", dumped(records))
    assert texts(path, batch_bytes=chance.choice([1, 90, 1 << 20])) == [r["text"] for r in records]
    assert ids(path) == [str(record["id"]) for record in records]
    drop = chance.sample(range(len(records)), len(records) // 2)
    kept = [record for row, record in enumerate(records) if row not in drop]
    assert rewritten(path, drop).replace(b"[ {", b"[{") == dumped(kept).replace(b"[ {", b"[{")
    assert json.loads(rewritten(path, range(len(records)))) == []


def test_more_records_than_a_batch_holds(tmp_path):
    records = [{"text": str(number)} for number in range(70_000)]
    path = save(tmp_path / "a.json.gz", gzip.compress(json.dumps(records).encode(), 1))
    assert texts(path) == [record["text"] for record in records]
    assert json.loads(gzip.decompress(rewritten(path, range(69_998)))) == records[-2:]


def test_the_contents_tell_an_array_from_lines(tmp_path):
    assert texts(save(tmp_path / "a.json", jsonl([{"text": "a"}, {"text": "b"}]))) == ["a", "b"]
    assert texts(save(tmp_path / "b.json", b" [ ]\n")) == []
    assert rewritten(tmp_path / "b.json") == b" [ ]\n"


@pytest.mark.parametrize("first", [None, 5, [{"text": "c"}]])
@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_that_starts_with_a_bad_element(tmp_path, first, indent):
    records = [{"text": "a"}, {"text": "b"}]
    path = save(tmp_path / "a.json", json.dumps([first, *records], indent=indent).encode())
    assert texts(path, skip_bad=True) == [None, "a", "b"]
    assert json.loads(rewritten(path, [0])) == records


@pytest.mark.parametrize(
    ("whole", "column", "member"),
    [
        ({"version": 1, "data": [{"text": "a"}]}, "data.text", "data"),
        ({"version": 1, "data": [{"text": "a"}]}, "text", "data"),
        ({"set": {"rows": [{"text": "a"}]}}, "set.rows.text", "set.rows"),
        ({"Text": ["a", "b"]}, "text", "Text"),
        ({"text": {"0": "a", "1": "b"}}, "text", "text"),
        ({"a": {"text": "a"}, "b": {"text": "b"}}, "text", "its members"),
    ],
)
@pytest.mark.parametrize("indent", [None, 1])
def test_an_object_that_holds_the_rows_is_no_document(tmp_path, whole, column, member, indent):
    path = save(tmp_path / "a.json", json.dumps(whole, indent=indent).encode())
    with pytest.raises(InputError, match=f"rows inside '?{member}"):
        texts(path, text_columns=(column,), skip_bad=True)
    assert list(corpus.records(source_of(path), Reading())) == [whole]


def test_an_object_that_is_one_document(tmp_path):
    record = {"text": "a", "tags": ["long"] * 9, "chat": [{"role": "user", "content": "b"}]}
    path = save(tmp_path / "a.json", jsonl([record]))
    assert (texts(path), texts(path, text_columns=("chat",))) == (["a"], ["b"])


def test_bad_records_are_named_by_row_and_line(tmp_path):
    path = save(tmp_path / "a.json", b'[{"text": "a"},\n5, null, {"text": b},\n{"text": "c"}]')
    found = problems(path)
    assert [problem.partition(":")[0] for problem in found.values()] == [
        f"row {row}, line 2" for row in (1, 2, 3)
    ]
    assert rewritten(path, drop=list(found)) == b'[{"text": "a"},\n{"text": "c"}]'
    with pytest.raises(InputError, match=r"row 1, line 2: .* --on-error skip"):
        texts(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[{"text": "a"}, {"text": "b', "ends before the JSON array does"),
        (b'[{"text": "a"}', "ends before the JSON array does"),
        (b'[{"text": "a"}\n{"text": "b"}]', "line 2: the JSON array is broken at byte 16"),
        (b'[{"text": "a"},]', "broken at byte 16"),
        (b'[{"text": "a"}]\n[{"text": "b"}]', "more follows the end"),
    ],
)
def test_a_broken_array_is_refused_even_when_skipping(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        texts(save(tmp_path / "a.json", data), skip_bad=True)


def test_cuts_and_appended_members(tmp_path):
    data = b'[\n {"text": "gone"},\n {\n  "text": "a\\u00e9\\nb"\n },\n { }\n]'
    path = save(tmp_path / "a.json", data)
    assert with_columns(path, drop=[0], cuts=[(1, 3, 5)]) == (
        b'[\n {\n  "text": "a\\u00e9","odd":true,"n":0\n },\n {"odd":false,"n":1 }\n]'
    )
    with pytest.raises(InputError, match="there is already a column 'n'"):
        with_columns(save(tmp_path / "b.json", b'[{"text": "a", "n": 1}]'))
