import gzip

import pytest

import firstseen
from firstseen import InputError, OutputError, corpus
from firstseen.corpus.stored import StoredFile

from ..support import jsonl, noise, parquet, save, snapshot, texts

A, B, C = noise(3, 300)
FILES = {
    "a [1].jsonl.gz": gzip.compress(jsonl([{"text": A}, {"text": B}])),
    "lang=fi/part-0.parquet": parquet({"text": [C, B]}),
}


def test_results_equal_local_ones(gcs, tmp_path):
    for name, data in FILES.items():
        gcs.put(f"in/{name}", data)
        save(tmp_path / "in" / name, data)
    firstseen.dedup(tmp_path / "in", output=tmp_path / "out")
    assert firstseen.dedup("gcs://b/in", output="gs://b/out").kept == 3
    written = {n[4:]: stored.data for n, stored in gcs.objects.items() if n.startswith("out/")}
    assert written == snapshot(tmp_path / "out")


def test_another_spelling_of_the_inputs_is_not_overwritten(gcs):
    gcs.put("raw/2026/a.jsonl", jsonl([{"text": A}]))
    with pytest.raises(OutputError, match="input"):
        firstseen.dedup("gcs://b/raw/2026", output="gs://b/raw", overwrite=True)
    assert list(gcs.objects) == ["raw/2026/a.jsonl"]


@pytest.mark.parametrize("argument", ["in", "in/a.jsonl", "in/*.jsonl"])
def test_an_object_that_would_be_decoded_on_its_way_is_refused(gcs, tmp_path, argument):
    url = gcs.put("in/a.jsonl", gzip.compress(jsonl([{"text": A}] * 100)), "gzip")
    with pytest.raises(InputError, match=r"a\.jsonl: it is stored with Content-Encoding: gzip"):
        firstseen.dedup(f"gs://b/{argument}", output=tmp_path / "out", on_error="skip")
    with pytest.raises(InputError, match="Content-Encoding"):
        corpus.digest(url)


def test_odd_keys_and_markers(gcs):
    for name in ["in", "in/", "in/m", "in/m/"]:
        gcs.put(name, b"")
    keys = ["in//a.jsonl", "in/m//b.jsonl", "in/m/c.jsonl"]
    urls = [gcs.put(key, b"{}\n") for key in keys]
    gcs.put("in/README.md", gzip.compress(b"Only an input is refused."), "gzip")
    for argument, expected in [("in", urls), ("in/*.jsonl", urls[:1]), ("in/*/*.jsonl", urls[1:])]:
        assert [s.url for s in corpus.discover([f"gs://b/{argument}"]).sources] == expected


def test_an_object_that_is_replaced_while_open_is_refused(gcs):
    with StoredFile(gcs.put("a.jsonl", b"old")) as file:
        gcs.put("a.jsonl", b"new")
        with pytest.raises(InputError, match="changed while it was being read"):
            file.read(3)


def test_one_generation_of_an_object(gcs):
    url = gcs.put("a.jsonl", jsonl([{"text": A}]))
    assert texts(f"{url}?generation={gcs.objects['a.jsonl'].generation}") == [A]
