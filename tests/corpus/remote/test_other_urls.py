import fsspec
import pytest

import firstseen
from firstseen import Index, InputError, OutputError, corpus

from ..support import jsonl, noise, parquet, save, snapshot, texts

A, B = noise(2, 300)
QUERY = "?download=true&signature=a/b.c"
FILES = {
    "a.jsonl": jsonl([{"text": A}, {"text": B}, {"text": A}]),
    "b.parquet": parquet({"text": [A, B, A]}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_url_with_a_query(web, tmp_path, name):
    web.data = FILES[name]
    firstseen.dedup(save(tmp_path / name, web.data), output=tmp_path / "expected")
    index = Index.create(tmp_path / "index")
    index.ingest(f"{web.url}/files/{name}{QUERY}", "a", output=tmp_path / "out")
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "expected")
    assert not any(b"signature=" in data for data in snapshot(tmp_path / "index").values())


@pytest.mark.parametrize(
    ("fault", "name", "message"),
    [
        ("cut", "a.jsonl", r"it ended after [\d,]+ of its [\d,]+ bytes"),
        ("cut", "b.parquet", r"it ended after [\d,]+ of its [\d,]+ bytes"),
        ("no size", "a.jsonl", "the server does not give its size"),
        ("no ranges", "large.jsonl", r"the server sent [\d,]+ bytes for a range of"),
    ],
)
def test_no_part_of_a_file_is_skipped(web, tmp_path, fault, name, message):
    web.data, web.fault = FILES.get(name, b"\n" * (9 << 20)), fault
    with pytest.raises(InputError, match=message):
        firstseen.dedup(f"{web.url}/{name}{QUERY}", output=tmp_path / "out", on_error="skip")


def test_an_edit_of_the_same_size_shows(web):
    web.data, url = FILES["a.jsonl"], corpus.absolute(f"{web.url}/a.jsonl{QUERY}")
    before = corpus.locate(url, "")
    assert corpus.locate(url, "") == before
    web.modified = "Tue, 06 Jan 2026 10:00:00 GMT"
    assert corpus.locate(url, "").stamp != before.stamp


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_server_is_asked_again(web, status):
    web.data = FILES["a.jsonl"]
    web.failures = [status, status, status, None] * 20
    assert texts(f"{web.url}/a.jsonl{QUERY}") == [A, B, A]


@pytest.mark.parametrize(
    ("status", "message", "requests"),
    [
        (403, "answered 403 Forbidden; give the URL with a valid password", 2),
        (404, "no such file", 2),
        (503, "answered 503 Service Unavailable$", 14),
    ],
)
def test_a_refusal_is_told_from_a_missing_file(web, status, message, requests):
    web.failures = [status] * 99
    with pytest.raises(InputError, match=message):
        corpus.locate(f"{web.url}/a.jsonl", "")
    assert len(web.paths) == requests  # Each try is a HEAD and a GET.


def test_a_web_server_is_for_input_only(web, tmp_path):
    with pytest.raises(OutputError, match="http:// is for input only"):
        firstseen.dedup(save(tmp_path / "a.jsonl", FILES["a.jsonl"]), output=f"{web.url}/out")


@pytest.mark.parametrize("top", ["memory://", "memory:///"])
def test_folders_in_memory(tmp_path, top):
    memory, folder = fsspec.filesystem("memory"), tmp_path.name
    for name, data in FILES.items():
        memory.pipe_file(f"/{folder}/in/x/{name}", data)
        save(tmp_path / "in/x" / name, data)
    firstseen.dedup(tmp_path / "in", output=tmp_path / "out")
    for inputs in ["in", "in/*/*"]:
        firstseen.dedup(f"{top}{folder}/{inputs}", output=f"{top}{folder}/out", overwrite=True)
        prefix = f"/{folder}/out/"
        written = {name.removeprefix(prefix): memory.cat_file(name) for name in memory.find(prefix)}
        assert written == snapshot(tmp_path / "out")
    memory.rm(f"/{folder}", recursive=True)


def test_file_urls(tmp_path):
    save(tmp_path / "in put/a.jsonl", FILES["a.jsonl"])
    top = f"file://localhost{tmp_path}"
    report = Index.create(f"{top}/my%20index").ingest(f"{top}/in%20put", "a", output=f"{top}/out")
    assert (report.kept, report.output) == (2, str(tmp_path / "out"))
    assert Index.open(tmp_path / "my index").status().datasets[0].kept == 2
