"""Awkward and damaged inputs through whole ingests."""

import codecs
import io
import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import firstseen
from firstseen import FirstseenError, Index, InputError, Settings

from .support import CODECS, command, jsonl, noise, parquet, save, snapshot

A, B, C = (f"é {text}" for text in noise(3, 3000))
#: Row 2 is an exact copy, and row 5 a near one.
TEXTS = [A, B, A, None, C, B + " the end", "", "a short one"]
RECORDS = [{"id": f"doc-{row}", "text": text} for row, text in enumerate(TEXTS)]
LINES = jsonl(RECORDS).splitlines(keepends=True)
REMOVALS = {"fuzzy": [(2, "doc-2", 0), (5, "doc-5", 1)], "exact": [(2, "doc-2", 0)]}


def with_text(values):
    return pa.Table.from_pylist(RECORDS).set_column(1, "text", values)


def from_polars():
    sink = io.BytesIO()
    pl.DataFrame(RECORDS).write_parquet(sink)
    return sink.getvalue()


def with_field(values):
    return [jsonl([r | {"x": values[row % len(values)]}]) for row, r in enumerate(RECORDS)]


PARQUET_FORMS = {
    "clean": parquet(with_text(pa.array(TEXTS))),
    "views": parquet(with_text(pa.array(TEXTS, pa.string_view()))),
    "binary": parquet(with_text(pa.array(TEXTS, pa.binary()))),
    "dictionary": parquet(with_text(pa.array(TEXTS).dictionary_encode())),
    "a row per group": parquet(with_text(pa.array(TEXTS, pa.large_string())), row_group_size=1),
    "polars": from_polars(),
}
JSONL_FORMS = {
    "clean": LINES,
    "raw UTF-8": jsonl(RECORDS, ensure_ascii=False).splitlines(keepends=True),
    "Windows": [codecs.BOM_UTF8 + LINES[0], *(line[:-1] + b"\r\n" for line in LINES[1:])],
    "no final newline": [*LINES[:-1], LINES[-1][:-1]],
    "changing types": with_field([None, 3, "x", {"y": 1}, float("nan"), "\ud800"]),
    "no text field": [*LINES[:3], b'{"id": "doc-3"}\n', *LINES[4:]],
}


def dedup(tmp_path, inputs, method="fuzzy", **options):
    """The report, and each removal as (row, id, the match's row)."""
    log, settings = tmp_path / "log.parquet", Settings.preset("default", method=method)
    report = firstseen.dedup(
        inputs, output=tmp_path / "out", removals=log, settings=settings, **options
    )
    rows = pq.read_table(log).to_pylist()
    return report, [(row["row"], row["id"], row["match_row"]) for row in rows]


def kept(items, method="fuzzy"):
    gone = [row for row, _, _ in REMOVALS[method]]
    return [item for row, item in enumerate(items) if row not in gone]


@pytest.mark.parametrize("method", REMOVALS)
@pytest.mark.parametrize("form", PARQUET_FORMS)
def test_parquet_forms_get_the_same_decisions(tmp_path, form, method):
    path = save(tmp_path / "in" / "a.parquet", PARQUET_FORMS[form])
    assert dedup(tmp_path, path, method)[1] == REMOVALS[method]
    before, after = pq.read_table(path), pq.read_table(tmp_path / "out" / "a.parquet")
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.to_pylist() == kept(before.to_pylist(), method)


@pytest.mark.parametrize("method", REMOVALS)
@pytest.mark.parametrize("form", JSONL_FORMS)
def test_jsonl_forms_get_the_same_decisions(tmp_path, form, method):
    path = save(tmp_path / "in" / "a.jsonl", b"".join(JSONL_FORMS[form]))
    assert dedup(tmp_path, path, method)[1] == REMOVALS[method]
    assert (tmp_path / "out" / "a.jsonl").read_bytes() == b"".join(kept(JSONL_FORMS[form], method))


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed_streams_get_the_same_decisions(tmp_path, suffix):
    data = b"".join(CODECS[suffix].compress(line + b"\n") for line in LINES)
    path = save(tmp_path / "in" / f"a.json{suffix}", data)
    assert dedup(tmp_path, path)[1] == REMOVALS["fuzzy"]
    output = (tmp_path / "out" / path.name).read_bytes()
    assert CODECS[suffix].decompress(output) == b"".join(kept(LINES))


def test_a_mixed_tree_is_mirrored(tmp_path):
    files = {
        "a b/é [1].JSONL": jsonl([{"text": A}]),
        "empty.jsonl": b"",
        "empty.parquet": parquet({"text": pa.array([], pa.string())}),
        "lang=fi/part-0.parquet": parquet({"text": [A, B], "lang": ["fi", "fi"]}),
        "lang=sv/part-0.parquet": parquet({"n": [1], "lang": ["sv"], "text": [B]}),
    }
    for name, data in (files | {"README.md": b"", ".x.crc": b"", "_SUCCESS": b""}).items():
        save(tmp_path / "in" / name, data)
    report, _ = dedup(tmp_path, [tmp_path / "in", tmp_path / "in/**/*.parquet"])
    assert (report.files, report.passed_over, report.documents, report.kept) == (5, 3, 4, 2)
    output = snapshot(tmp_path / "out")
    assert output.keys() == {*files, "_SUCCESS"}
    finnish, swedish = (pq.read_table(io.BytesIO(output[name])) for name in list(files)[3:])
    assert finnish.to_pydict() == {"text": [B], "lang": ["fi"]}
    assert swedish.to_pydict() == {"n": [], "lang": [], "text": []}


def test_chats_match_across_formats_and_fields_stay_apart(tmp_path):
    chats = [("ab", "c"), ("a", "bc")]
    records = [{"chat": [{"role": "user", "content": text} for text in chat]} for chat in chats]
    save(tmp_path / "in" / "a.jsonl", jsonl(records))
    save(tmp_path / "in" / "b.parquet", parquet(pa.Table.from_pylist(records[::-1])))
    _, removals = dedup(tmp_path, tmp_path / "in", "exact", text_column="chat")
    assert removals == [(0, None, 1), (1, None, 0)]


def test_keep_by_compares_across_formats(tmp_path):
    save(tmp_path / "in" / "a.jsonl", jsonl({"text": A, "n": n} for n in (None, 9.5)))
    save(tmp_path / "in" / "b.parquet", parquet({"text": [A, A], "n": [9, 10]}))
    report, _ = dedup(tmp_path, tmp_path / "in", keep_by="n:desc")
    assert report.kept == 1
    assert pq.read_table(tmp_path / "out" / "b.parquet")["n"].to_pylist() == [10]


def test_paragraph_cuts_change_only_the_text(tmp_path):
    first = b'{"text": "shared footer"}\r\n'
    line = b'{ "n":1.0E2, "text": "na\\u00efve caf\xc3\xa9\\n%sfin \\u00e9", "x": NaN }\r\n'
    path = save(tmp_path / "in" / "a.jsonl", first + line % b"shared footer\\n" + first)
    dedup(tmp_path, path, "paragraph")
    assert (tmp_path / "out" / "a.jsonl").read_bytes() == first + line % b""


def test_ten_megabytes_of_one_character(tmp_path):
    line = jsonl([{"text": "a" * 10**7}])
    assert dedup(tmp_path, save(tmp_path / "in" / "a.jsonl", line * 2))[1] == [(1, None, 0)]
    assert (tmp_path / "out" / "a.jsonl").read_bytes() == line


def test_a_mistyped_jsonl_column_is_refused(tmp_path):
    path = save(tmp_path / "in" / "a.jsonl", b"".join(LINES))
    with pytest.raises(InputError, match=r"'body'.*id, text.*--text-column"):
        dedup(tmp_path, path, text_column="body")


#: By name, a file, what the message says, and the mildest policy that refuses it.
DAMAGED = {
    "broken.jsonl": (LINES[0] + b'{"text": \n', "line 2: not valid JSON", "fail"),
    "latin.jsonl": (LINES[0] + b'{"text": "\xe9"}\n', "line 2: not valid UTF-8", "fail"),
    "wide.jsonl": (LINES[0].decode().encode("utf-16"), "line 1: this is UTF-16", "skip"),
    "array.jsonl": (json.dumps(RECORDS).encode(), "line 1: this is a JSON array", "skip"),
    "cut.jsonl.gz": (CODECS[".gz"].compress(LINES[0])[:-9], "line .*truncated", "skip"),
    "cut.jsonl.zst": (CODECS[".zst"].compress(LINES[0])[:-9], "line .*truncated", "skip"),
    "cut.parquet": (PARQUET_FORMS["clean"][:-9], "truncated", "skip"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_input_changes_nothing(tmp_path, name):
    data, message, on_error = DAMAGED[name]
    index = Index.create(tmp_path / "index")
    index.ingest(save(tmp_path / "old.jsonl", LINES[0]), "old")
    before = snapshot(tmp_path / "index")
    good = save(tmp_path / "in" / "a.jsonl", LINES[1])
    save(tmp_path / "in" / name, data)
    with pytest.raises(InputError, match=f"{name}: {message}"):
        index.ingest(tmp_path / "in", "new", output=tmp_path / "out", on_error=on_error)
    assert snapshot(tmp_path / "index") == before
    assert snapshot(tmp_path / "out") == {}
    assert index.ingest(good, "new").kept == 1


def test_the_command_line_refuses_bad_records_or_skips_and_lists_them(tmp_path):
    save(tmp_path / "in" / "a.jsonl", LINES[0] + b"\noops\n" + LINES[2] + b"\xff\n" + LINES[1])
    texts = pa.array([b"\xff", C.encode()])
    save(tmp_path / "in" / "b.parquet", parquet({"text": texts}))
    arguments = ["ingest", "in", "--index", "index", "--dataset", "a", "--output", "out", "--json"]

    refused = command(*arguments, "--workers", "1", cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--on-error skip" in refused.stderr
    assert "Traceback" not in refused.stderr

    report = json.loads(command(*arguments, "--on-error", "skip", cwd=tmp_path).stdout)
    assert (report["kept"], report["removed_within"]) == (3, 1)
    assert report["counters"]["input/skipped_records"] == 3
    places = ["a.jsonl: line 3: ", "a.jsonl: line 5: ", "b.parquet: row 0: "]
    assert all(place in problem for place, problem in zip(places, report["skipped"], strict=True))
    assert (tmp_path / "out" / "a.jsonl").read_bytes() == LINES[0] + LINES[1]
    assert pq.read_table(tmp_path / "out" / "b.parquet")["text"] == pa.chunked_array([texts[1:]])


def test_a_url_is_refused_as_an_index(s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for action in (Index.create, Index.open):
        with pytest.raises(FirstseenError, match=rf"{s3.url}/index.*memory-mapped"):
            action(f"{s3.url}/index")
    assert s3.server.requests == []
    assert list(tmp_path.iterdir()) == []
