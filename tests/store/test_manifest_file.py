"""What a reader makes of a manifest that a later release wrote."""

import json

import pytest
import xxhash

from firstseen import Index, IndexDamagedError
from firstseen.runtime import header
from kit import page, tree, write

LATER = {
    "a field": lambda body: body.update(novelty=1),
    "a setting": lambda body: body["settings"].update(novelty=1),
    "a method": lambda body: body["settings"].update(method="novelty"),
    "a preset": lambda body: body["settings"].update(cleaning="novelty"),
    "a dataset's field": lambda body: body["datasets"][0].update(novelty=1),
    "a dataset's state": lambda body: body["datasets"][0].update(unfinished="novelty"),
    "a member's field": lambda body: body["segments"][0]["members"][0].update(novelty=1),
}


@pytest.fixture
def index(tmp_path):
    index = Index(tmp_path / "index")
    index.ingest(write(tmp_path / "a.parquet", [page(1)]), "a", method="exact")
    return index


@pytest.mark.parametrize("change", LATER.values(), ids=LATER)
def test_anything_unknown_asks_for_a_newer_firstseen_and_is_left_alone(index, change):
    path = index.path / "MANIFEST"
    envelope = json.loads(path.read_bytes())
    change(envelope["manifest"])
    body = json.dumps(envelope["manifest"]).encode()
    path.write_text(json.dumps(envelope | {"checksum": xxhash.xxh3_128_hexdigest(body)}))
    before = tree(index.path)
    for operation in (index.status, index.compact, lambda: index.protect("a")):
        with pytest.raises(IndexDamagedError, match=r"needs a newer firstseen: .*novelty"):
            operation()
    assert tree(index.path) == before


def test_a_reader_of_later_array_files_still_reads_these(index, monkeypatch):
    monkeypatch.setattr(header, "ARRAY_VERSION", 3)
    assert index.verify().ok
