"""The files in `1/` were written with format version 1. Never regenerate them.

Each text index ingested `sources/` a to d: a by `score:desc`, and d protected, with an output and a
bad record. Then b, which shares a merged segment with a and c, was withdrawn lazily.
"""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash

import firstseen
from firstseen import Index, Settings
from kit import rows_in, tree

STORED_KEYS = [0, 2**64 - 1] + [number % 700 for number in range(1200)]
#: The first holder of the last line, or of the whole text, of each document in a, c and d.
HOLDERS = {
    "fuzzy": ["a1", "a1", "a3", "c0", "c1", "a3", "a3", "c1"],
    "exact": ["a0", "a1", "a3", "c0", "c1", "a3", "d0", "c1"],
    "paragraph": ["a0", "a1", "a3", "c0", "a0", "a3", "a3", "a0"],
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("1"), tmp_path / "1")


@pytest.mark.parametrize("method", HOLDERS)
def test_a_text_index_opens_whole_and_is_matched_against(stored, method):
    index = Index.open(stored / method)
    assert index.verify().ok
    assert [(d.dataset, d.documents, d.stale, d.protected) for d in index.status().datasets] == [
        ("a", 4, False, False),
        ("c", 3, True, False),
        ("d", 2, True, True),
    ]
    assert index.refresh(dry_run=True).datasets[0].kept == 2

    sources = [stored / f"sources/{tag}.jsonl" for tag in "acd"]
    index.ingest(sources, "again", on_error="skip", removals=stored / "log.parquet")
    matches = {row["id"]: row["match_id"] for row in rows_in(stored / "log.parquet")}
    assert list(matches.values()) == HOLDERS[method]
    index.compact(full=True)
    assert index.verify().ok


def test_an_index_of_bare_keys_is_matched_against(stored):
    index = Index.open(stored / "keys")
    report = index.ingest_keys([[2**64 - 1], [699], [700], [0]], "b")
    assert report.keep.tolist() == [False, False, True, False]
    assert index.removals("b").read_all()["match_row"].to_pylist() == [1, 701, 0]


def test_an_artifact_holds_the_keys_that_its_texts_get_today(stored):
    for name, signatures in {"taken": stored / "signatures", "hashed": None}.items():
        index = Index.create(stored / name, Settings.preset("marin"))
        assert index.ingest(stored / "sources/a.jsonl", "a", signatures=signatures).kept == 3
    assert tree(stored / "taken/data") == tree(stored / "hashed/data")
    again = firstseen.attributes("minhash", stored / "sources/a.jsonl", output=stored / "again")
    assert rows_in(again.output) == rows_in(stored / "signatures")


def test_a_segment_can_be_read_from_the_description_in_the_docs(stored):
    (segment,) = json.loads((stored / "keys/MANIFEST").read_bytes())["manifest"]["segments"]
    data = (stored / "keys" / segment["file"]["name"]).read_bytes()
    magic, version, length = struct.unpack_from("<8sII", data)
    assert (magic, version) == (b"1stseen\n", 1)
    arrays, end = {}, 16 + length
    for section in json.loads(data[16:end]):
        start = end + -end % 64
        array = np.ndarray(section["shape"], section["dtype"], data, start)
        arrays[section["name"]], end = array, start + array.nbytes
    assert xxhash.xxh3_128_hexdigest(data[:start]) == segment["file"]["checksum"]

    (table,), postings = arrays["table"].tolist(), []
    p = (len(STORED_KEYS) - 1).bit_length()
    buckets = 2**p // len(table)
    for key_range, (offset, count, checksum) in enumerate(table):
        high_at = offset + -(-count // 512)
        low_at = high_at + (count + buckets) // 64 + 1
        assert xxhash.xxh3_64_intdigest(arrays["blocks"][offset : low_at + count]) == checksum
        high = int.from_bytes(arrays["blocks"][high_at:low_at].tobytes(), "little")
        ones = [bit for bit in range(count + buckets) if high >> bit & 1]
        for i, word in enumerate(arrays["blocks"][low_at : low_at + count].tolist()):
            bucket = key_range * buckets + ones[i] - i
            postings.append((bucket << 64 - p | word >> p, word % 2**p))

    def mixed(key):
        for _ in range(2):
            key = (key ^ key >> 32) * 0xD6E8FEB86659FD93 % 2**64
        return key ^ key >> 32

    assert postings == sorted((mixed(key), number) for number, key in enumerate(STORED_KEYS))
