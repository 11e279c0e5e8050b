import codecs
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstseen.corpus.compression import zstd
from firstseen.errors import InputError

from .support import CODECS, batches, ids, jsonl, noise, parquet, problems, rewritten, save, texts

A, B, C = b'{"text": "a"}\n', b'{ "text":"b" , "n": 1.0E2 }\n', b'{"text": "c"}\n'
#: Each is a file's records, and the texts in them.
FORMS = {
    "byte-order mark": ([codecs.BOM_UTF8 + A, B, C], "abc"),
    "files with marks joined by cat": ([A, codecs.BOM_UTF8 + B, C], "abc"),
    "CRLF": ([line.replace(b"\n", b"\r\n") for line in (A, B, C)], "abc"),
    "no final newline": ([A, B, C.rstrip()], "abc"),
    "indented": ([b" \t" + A, B, C.rstrip() + b"  \n"], "abc"),
    "raw line separators": (
        [A, '{"text": "x\u2028y\x85z"}\n'.encode()],
        ["a", "x\u2028y\x85z"],
    ),
    "lone surrogates": (
        [A, b'{"text": "x\\ud800"}\n', b'{"text": "\\udc00y \\ud83d\\ude00"}\n'],
        ["a", "x\ufffd", "\ufffdy 😀"],
    ),
    "a lone surrogate elsewhere": ([A, b'{"text": "b", "url": "\\ud800"}\n'], "ab"),
    "NaN": ([A, b'{"text": "b", "x": NaN, "y": [-Infinity]}\n'], "ab"),
    "huge numbers": ([A, b'{"text": "b", "x": 1e999, "y": ' + b"9" * 5000 + b"}\n"], "ab"),
    "changing types": (
        [jsonl([{"text": "a", "x": x}]) for x in (None, 3, "x", {"y": []})],
        "aaaa",
    ),
    "a late field": ([A, C, b'{"text": "d", "late": true}\n'], "acd"),
    "no text": ([A, b"{}\n", b'{"text": null}\n', b'{"text": ""}\n'], ["a", None, None, ""]),
    "a repeated key": ([A, b'{"text": "first", "text": "last"}\n'], ["a", "last"]),
    "an escaped key": ([A, b'{"te\\u0078t": "b\\u0000\\/"}\n'], ["a", "b\0/"]),
    "a date": ([A, b'{"text": "2026-01-01"}\n'], ["a", "2026-01-01"]),
    "nested 200 deep": ([A, b'{"text": "b", "x": ' + b"[" * 199 + b"]" * 199 + b"}\n"], "ab"),
}
#: Each is a line, and what the message says of it.
BAD_RECORDS = {
    "broken": (b'{"text": "b\n', "not valid JSON"),
    "unclosed": (b'{"text": "b"\n', "not valid JSON"),
    "two objects": (b'{"text": "b"} {"text": "b"}\n', "not valid JSON"),
    "a trailing comma": (b'{"text": "b"},\n', "not valid JSON"),
    "a raw tab": (b'{"text": "\t"}\n', "not valid JSON"),
    "Inf": (b'{"text": "b", "x": Inf}\n', "not valid JSON"),
    "zeros": (bytes(20) + b"\n", "not valid JSON"),
    "Latin-1": (b'{"text": "caf\xe9"}\n', "not valid UTF-8 at byte 14"),
    "Latin-1 elsewhere": (b'{"text": "b", "x": "\xe9"}\n', "not valid UTF-8"),
    "an array": (b"[1, 2]\n", "an array, not a JSON object"),
    "null": (b"null\n", "null, not a JSON object"),
    "a number as text": (b'{"text": 3}\n', "'text' is a number, not text"),
    "201 deep": (b'{"x": ' + b"[" * 200 + b"]" * 200 + b"}\n", "nests more than 200 deep"),
    "a million deep": (b'{"x": ' + b"[" * 10**6 + b"\n", "nests more than 200 deep"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_awkward_lines_are_read_and_copied(tmp_path, form, batch_bytes):
    lines, expected = FORMS[form]
    path = save(tmp_path / "a.jsonl", b"".join(lines))
    assert texts(path, batch_bytes=batch_bytes) == list(expected)
    assert rewritten(path) == b"".join(lines)
    assert rewritten(path, drop=[0]) == b"".join(lines[1:])


def test_blank_lines_are_not_rows_but_count_as_lines(tmp_path):
    path = save(tmp_path / "a.jsonl", b"\n" + A + b" \r\n\n" + b"oops\n" + C + b"\n")
    assert texts(path, skip_bad=True) == ["a", None, "c"]
    assert problems(path)[1].startswith("line 5: ")
    assert rewritten(path, drop=[1], skip_bad=True) == A + C


@pytest.mark.parametrize("stem", ["a.jsonl", "a.ndjson", "a.json"])
@pytest.mark.parametrize("suffix", ["", *CODECS])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_names_and_concatenated_streams(tmp_path, stem, suffix, case):
    codec = CODECS.get(suffix)
    # A stream may be empty, or end in the middle of a line.
    parts = [A + B[:5], b"", B[5:] + C]
    data = b"".join(map(codec.compress, parts) if codec else parts)
    path = save(tmp_path / case(stem + suffix), data)
    assert texts(path) == ["a", "b", "c"]
    output = rewritten(path, drop=[0])
    assert (codec.decompress(output) if codec else output) == B + C


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_padding_between_streams(tmp_path, suffix):
    pack = CODECS[suffix].compress
    path = save(tmp_path / f"a.jsonl{suffix}", pack(A) + bytes(8) + pack(B) + bytes(4))
    assert texts(path) == ["a", "b"]


def test_zstd_with_the_longest_window(tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    data = packer.compress(A + B) + packer.flush()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(data)
    assert texts(save(tmp_path / "a.jsonl.zst", data)) == ["a", "b"]


@pytest.mark.parametrize("suffix", ["", *CODECS])
def test_empty_in_and_empty_out(tmp_path, suffix):
    pack = CODECS[suffix].compress if suffix else bytes
    for data in (b"", pack(b""), pack(codecs.BOM_UTF8), pack(b"\n\n")):
        assert batches(save(tmp_path / f"a.jsonl{suffix}", data)) == []
    output = rewritten(save(tmp_path / f"a.jsonl{suffix}", pack(A)), drop=[0])
    assert (CODECS[suffix].decompress(output) if suffix else output) == b""
    assert bool(output) == bool(suffix)


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst"])
def test_many_blocks(tmp_path, suffix):
    words = noise(10, 1000) * 1000
    lines = [jsonl([{"id": n, "text": text}]) for n, text in enumerate(words)]
    pack = CODECS[suffix].compress if suffix else bytes
    path = save(tmp_path / f"a.jsonl{suffix}", pack(b"".join(lines)))
    found = batches(path, 1 << 20)
    assert len(found) > 5
    assert sum(batch.stored_bytes for batch in found) == path.stat().st_size
    assert texts(path) == words
    output = rewritten(path, drop=range(0, 10_000, 2))
    assert output == rewritten(path, drop=range(0, 10_000, 2), workers=3)
    assert (CODECS[suffix].decompress(output) if suffix else output) == b"".join(lines[1::2])


def test_a_20_mb_line(tmp_path):
    text = 'é "quoted"\n' * 1_200_000
    line = jsonl([{"text": text}])
    assert len(line) > 20e6
    path = save(tmp_path / "a.jsonl", A + line + C)
    assert texts(path) == ["a", text, "c"]
    assert rewritten(path, drop=[0]) == line + C


def test_ids_of_any_type_are_labels(tmp_path):
    values = [7, 7, "7", None, 2**63 + 1, -1, 1.5, True, {"a": [1]}, "\udc00", 10**30]
    expected = ["7", "7", "7", None, str(2**63 + 1), "-1", "1.5", "true", '{"a":[1]}', "\ufffd"]
    expected.append(str(10**30))
    records = [{"id": value, "text": "t"} for value in values]
    assert ids(save(tmp_path / "a.jsonl", jsonl(records) + A)) == [*expected, None]
    for record, label in zip(records, expected, strict=True):
        assert ids(save(tmp_path / "a.jsonl", jsonl([record]))) == [label]


@pytest.mark.parametrize("name", BAD_RECORDS)
@pytest.mark.parametrize("before", [0, 2], ids=["first", "third"])
def test_a_bad_record_names_its_line_or_is_skipped(tmp_path, name, before):
    line, cause = BAD_RECORDS[name]
    path = save(tmp_path / "a.jsonl", A * before + line + C)
    with pytest.raises(InputError, match=rf"a\.jsonl: line {before + 1}: .*{cause}.*on-error skip"):
        texts(path)
    assert texts(path, skip_bad=True) == ["a"] * before + [None, "c"]
    assert list(problems(path)) == [before]
    assert rewritten(path, drop=[before], skip_bad=True) == A * before + C


def test_a_record_split_over_two_lines_is_two_bad_ones(tmp_path):
    path = save(tmp_path / "a.jsonl", A + b'{"text":\n"b"}\n' + A.rstrip() + A + C)
    assert list(problems(path)) == [1, 2, 3]


def test_bad_records_deep_in_a_file(tmp_path):
    lines = [jsonl([{"text": text}]) for text in noise(3000, 500)]
    lines[1234] = lines[2999] = b'{"text": oops}\n'
    found = problems(save(tmp_path / "a.jsonl", b"".join(lines)), batch_bytes=1 << 20)
    assert {row: why.partition(":")[0] for row, why in found.items()} == {
        1234: "line 1235",
        2999: "line 3000",
    }


RECORDS = [{"text": "a"}, {"text": "b"}]
OTHER_CONTENTS = {
    "UTF-16": ((A + B).decode().encode("utf-16"), "UTF-16"),
    "UTF-16 without a mark": ((A + B).decode().encode("utf-16-be"), "UTF-16"),
    "gzip by another name": (CODECS[".gz"].compress(A), "compressed"),
    "CR line ends": ((A + B).replace(b"\n", b"\r"), "end in CR alone"),
    "an array": (json.dumps(RECORDS).encode(), "a JSON array"),
    "a long array": (json.dumps(RECORDS * 5000).encode() + b"\n", "a JSON array"),
    "an indented array": (json.dumps(RECORDS, indent=2).encode(), "a JSON array"),
    "an array of lines": (b"[\n" + A.rstrip() + b",\n" + C + b"]\n", "a JSON array"),
    "an indented object": (json.dumps(RECORDS[0], indent=2).encode(), "several lines"),
}


@pytest.mark.parametrize("name", OTHER_CONTENTS)
@pytest.mark.parametrize("skip_bad", [False, True])
def test_a_file_that_is_not_lines_is_refused_whole(tmp_path, name, skip_bad):
    data, cause = OTHER_CONTENTS[name]
    with pytest.raises(InputError, match=rf"a\.jsonl: line 1: .*{cause}"):
        texts(save(tmp_path / "a.jsonl", data), skip_bad=skip_bad)


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data + data[:20],
        lambda data: data + data[:1],
        lambda data: data + b"\x01\x02" + data[2:],
        lambda data: A,
    ],
    ids=["half", "last byte", "cut later stream", "one more byte", "bad later stream", "plain"],
)
def test_a_damaged_stream_is_refused_even_when_skipping(tmp_path, suffix, damage):
    data = CODECS[suffix].compress(jsonl({"text": text} for text in noise(100, 100)))
    path = save(tmp_path / f"a.jsonl{suffix}", damage(data))
    for action in (texts, rewritten):
        with pytest.raises(InputError, match=rf"a\.jsonl{suffix}: line \d+: .*truncated or dam"):
            action(path, skip_bad=True)


def test_cuts_find_the_text_in_any_letter_case(tmp_path):
    path = save(tmp_path / "a.jsonl", b'{"Text": "ab"}\n{"TEXT": "x", "text": "cd"}\n')
    expected = b'{"Text": "b"}\n{"TEXT": "x", "text": "d"}\n'
    assert rewritten(path, cuts=[(0, 0, 1), (1, 0, 1)]) == expected


def test_cuts_change_only_the_text_value(tmp_path):
    def line(text):
        return (
            b'{"meta": {"text": "decoy\\nx"}, "note": "\\"text\\": \\\\", "text": "old",'
            b' "te\\u0078t" : "%s", "n": 1.50}\r\n' % text
        )

    kept, footer = b"na\\u00efve caf\xc3\xa9 \\ud83d\\ude00\\ud800\\n", b"shared\\tfooter\\u000a"
    path = save(tmp_path / "a.jsonl", A + line(kept + footer + b"fin \\u00E9\\/") + C)
    assert texts(path)[1].encode()[21:34] == b"shared\tfooter"
    assert rewritten(path, [0], cuts=[(1, 21, 35)]) == line(kept + b"fin \\u00E9\\/") + C


@pytest.mark.parametrize("wrap", [lambda t: {"a": {"b": t}}, lambda t: {"a.b": t}])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    documents=st.lists(
        st.lists(st.tuples(st.text('a"\\é😀\t\r\n', min_size=1), st.booleans()), min_size=1),
        min_size=1,
        max_size=4,
    ),
    ensure_ascii=st.booleans(),
)
def test_cuts_equal_those_on_the_decoded_text(tmp_path_factory, wrap, documents, ensure_ascii):
    before, after, cuts = [], [], []
    for row, lines in enumerate(documents):
        whole = left = ""
        for number, (line, cut) in enumerate(lines, 1):
            if cut:
                overshoot = number == len(lines)
                cuts.append((row, len(whole.encode()), len((whole + line).encode()) + overshoot))
            whole, left = whole + line, left + line * (not cut)
        before.append(wrap(whole))
        after.append(wrap(left))
    path = tmp_path_factory.getbasetemp() / "cuts.jsonl"
    save(path, jsonl(before, ensure_ascii=ensure_ascii))
    assert rewritten(path, cuts=cuts, text_columns=("a.b",)) == jsonl(
        after, ensure_ascii=ensure_ascii
    )
    table = save(path.with_suffix(".parquet"), parquet(pa.Table.from_pylist(before)))
    data = rewritten(table, cuts=cuts, text_columns=("a.b",))
    assert pq.read_table(pa.BufferReader(data)).to_pylist() == after
