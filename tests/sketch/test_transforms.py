"""The transforms. dupekit_vectors.jsonl holds outputs recorded from marin-dupekit 0.1.1."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from blake3 import blake3

from firstseen import band_keys, transforms
from firstseen.errors import InputError, SettingsError
from firstseen.methods.settings import Settings
from firstseen.transforms import (
    CleanText,
    Hash,
    HashAlgorithm,
    MinHash,
    MinHashLSH,
    SelectColumns,
    SplitParagraphs,
    Transformation,
    transform,
)
from sketch import twin
from sketch.samples import mixed_texts, with_a_null_over_bytes

RECORDED = Path(__file__).with_name("dupekit_vectors.jsonl").read_bytes()
VECTORS = [json.loads(line) for line in RECORDED.splitlines()]
NUMBERS = pa.list_(pa.uint64())
APPENDING = [
    CleanText("text", "clean"),
    MinHash("clean", "signature", 286, 5, 42),
    MinHashLSH("signature", "buckets", 26),
    Hash("text", "hash", HashAlgorithm.Xxh3_128),
]
SPLIT = SplitParagraphs("text", "id")


def batch_of(texts):
    texts = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    return pa.record_batch({"id": np.arange(len(texts)), "text": texts})


def run(batch, steps):
    result = transform(batch, steps)
    result.validate(full=True)
    return result.to_pydict()


def test_recorded_vectors():
    batch = batch_of([vector["text"] for vector in VECTORS])
    result = run(batch, APPENDING)
    assert result["clean"] == [vector["clean"] for vector in VECTORS]
    assert result["hash"] == [vector["xxh3_128"] for vector in VECTORS]
    assert transform(batch, [SPLIT]).to_pylist() == [
        {
            "doc_id": str(row),
            "paragraph_text": line["text"],
            "paragraph_span": {"span": line["span"]},
        }
        for row, vector in enumerate(VECTORS)
        for line in vector["paragraphs"]
    ]


@pytest.mark.parametrize(
    "batch",
    [
        batch_of(["a"]),
        batch_of([]),
        batch_of([None]),
        pa.Table.from_batches([], batch_of([]).schema),
    ],
)
def test_columns_have_dupekits_names_and_types(batch):
    added = [("clean", pa.string()), ("signature", NUMBERS), ("buckets", NUMBERS)]
    appended = transform(batch, APPENDING)
    assert type(appended) is type(batch)
    assert appended.schema == pa.schema([*batch.schema, *added, ("hash", pa.string())])
    span = pa.struct([pa.field("span", pa.list_(pa.int64()), nullable=False)])
    assert list(transform(batch, [SPLIT]).schema) == [
        pa.field("doc_id", pa.string()),
        pa.field("paragraph_text", pa.string()),
        pa.field("paragraph_span", span, nullable=False),
    ]


def test_dupekits_spelling_gives_the_same_steps():
    assert [*APPENDING, SPLIT, SelectColumns(("id",))] == [
        Transformation.CleanText(input_col="text", output_col="clean"),
        Transformation.MinHash(
            input_col="clean", output_col="signature", num_perms=286, ngram_size=5, seed=42
        ),
        Transformation.MinHashLSH(input_col="signature", output_col="buckets", num_bands=26),
        Transformation.Hash(input_col="text", output_col="hash", algo=HashAlgorithm.Xxh3_128),
        Transformation.SplitParagraphs(text_col="text", id_col="id"),
        Transformation.SelectColumns(columns=["id"]),
    ]


def test_steps_can_be_pickled_and_hashed():
    steps = [*APPENDING, SPLIT, SelectColumns(["doc_id"])]
    assert set(pickle.loads(pickle.dumps(steps))) == set(steps)


def test_the_chain_gives_the_keys_of_the_marin_preset():
    texts = mixed_texts(1, 200)
    keys = band_keys(texts, Settings.preset("marin")).tolist()
    assert run(batch_of(texts), APPENDING)["buckets"] == [
        None if text is None else row if any(row) else []
        for text, row in zip(texts, keys, strict=True)
    ]


def test_minhash_does_not_clean():
    texts = ["Ab,  c ", " ", "e\u0301 Σ\x00😀", "Ab. " * 5000 + "end"]
    expected = [twin.signature(twin.verbatim_hashes(text, 3), 10, 2**63) for text in texts]
    assert run(batch_of(texts), [MinHash("text", "out", 10, 3, 2**63)])["out"] == expected


def test_texts_with_nothing_to_compare_share_no_bucket():
    result = run(batch_of(["", " \n", "?!", None]), APPENDING)
    assert result["signature"] == result["buckets"] == [[], [], [], None]


@pytest.mark.parametrize(
    ("algo", "hasher"),
    [
        (HashAlgorithm.Xxh3_128, xxhash.xxh3_128),
        (HashAlgorithm.Xxh3_64, xxhash.xxh3_64),
        (HashAlgorithm.Blake2b, hashlib.blake2b),
        (HashAlgorithm.Blake3, blake3),
    ],
)
@pytest.mark.parametrize("texts", [[], [""], mixed_texts(2, 100)])
def test_hash_algorithms(algo, hasher, texts):
    expected = [None if text is None else hasher(text.encode()).hexdigest() for text in texts]
    assert run(batch_of(texts), [Hash("text", "out", algo)])["out"] == expected


def test_spans_count_bytes():
    text = "naïve café\nshared footer\nfin é"
    start, end = run(batch_of([text]), [SPLIT])["paragraph_span"][1]["span"]
    assert text.encode()[:start] + text.encode()[end + 1 :] == "naïve café\nfin é".encode()


def test_a_null_id_becomes_empty():
    batch = pa.record_batch({"id": [None, 7], "text": ["a", "b"]})
    assert run(batch, [SPLIT])["doc_id"] == ["", "7"]


@pytest.mark.parametrize("steps", [APPENDING, [SPLIT], []])
def test_tables_and_slices_give_the_same_rows(steps):
    batch = batch_of(mixed_texts(3, 90))
    table = pa.Table.from_batches([batch.slice(0, 11), batch.slice(11, 0), batch.slice(11)])
    assert run(table, iter(steps)) == run(batch, steps)


@pytest.mark.parametrize("steps", [APPENDING, [SPLIT]])
def test_bytes_under_a_null_are_not_text(steps):
    expected = run(batch_of(["one two", None, "three"]), steps)
    assert run(batch_of(with_a_null_over_bytes()), steps) == expected


@pytest.mark.parametrize(
    "column",
    [
        *(
            pa.array(["12", None, "3"], text_type)
            for text_type in (pa.large_string(), pa.string_view(), pa.binary())
        ),
        pa.array(["12", None, "3"]).dictionary_encode(),
        pa.array([12, None, 3]),
    ],
)
def test_other_columns_are_cast_to_text(column):
    assert run(batch_of(column), APPENDING)["clean"] == ["12", None, "3"]
    assert run(batch_of(column), [SPLIT])["paragraph_text"] == ["12", "3"]


@pytest.mark.parametrize("kind", [NUMBERS, pa.large_list(pa.uint64()), pa.list_(pa.uint64(), 2)])
def test_any_lists_of_uint64_can_be_banded(kind):
    batch = pa.record_batch({"in": pa.array([[9, 9], [1, 2], None, [3, 2**64 - 1]], kind)})
    assert run(batch.slice(1), [MinHashLSH("in", "out", 1)])["out"] == [
        [twin.chain(1, [1, 2])],
        None,
        [twin.chain(1, [3, 2**64 - 1])],
    ]


@pytest.mark.parametrize("names", [["text", "id"], ["id", "id"], []])
def test_select_columns(names):
    result = transform(batch_of(["a", "b"]), [SelectColumns(names)])
    assert (result.schema.names, result.num_rows) == (names, 2)


def test_appending_keeps_metadata():
    batch = batch_of(["a"]).replace_schema_metadata({"origin": "crawl"})
    assert transform(batch, APPENDING).schema.metadata == {b"origin": b"crawl"}


@pytest.mark.parametrize(
    ("column", "step", "message"),
    [
        (pa.array(["a"]), CleanText("body", "out"), r"no column 'body'.*\['id', 'text'\]"),
        (pa.array(["a"]), SplitParagraphs("text", "url"), "no column 'url'"),
        (pa.array(["a"]), SelectColumns(["url"]), "no column 'url'"),
        (pa.array(["a"]), CleanText("text", "text"), "column 'text' exists"),
        (pa.array([b"\xff"]), CleanText("text", "out"), "'text' of type binary cannot be read"),
        (pa.array([["a"]]), SPLIT, "cannot be read as text"),
        (pa.array([[1]]), MinHashLSH("text", "out", 1), "not lists of uint64"),
        (pa.array([[1, 2, 3]], NUMBERS), MinHashLSH("text", "out", 2), "2 bands do not divide 3"),
        (pa.array([[1], [1, 2]], NUMBERS), MinHashLSH("text", "out", 1), "of 1 and 2 slots"),
        (pa.array([[1, None]], NUMBERS), MinHashLSH("text", "out", 1), "null slot"),
    ],
)
def test_bad_columns_are_refused(column, step, message):
    with pytest.raises(InputError, match=message):
        transform(batch_of(column), [step])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MinHash("a", "b", 0, 5, 1), "num_perms"),
        (lambda: MinHash("a", "b", 8, 0, 1), "ngram_size"),
        (lambda: MinHash("a", "b", 8, 5, -1), "seed"),
        (lambda: MinHashLSH("a", "b", 0), "num_bands"),
        (lambda: Hash("a", "b", "md5"), "HashAlgorithm.Xxh3_128"),
        (lambda: CleanText(0, "b"), "must be a string"),
        (lambda: SelectColumns("id"), "list of names"),
        (lambda: transform(batch_of([]), SPLIT), "list of steps"),
        (lambda: transform(batch_of([]), [CleanText]), "not a step"),
    ],
)
def test_bad_steps_are_refused(call, message):
    with pytest.raises(SettingsError, match=message):
        call()


def test_a_batch_must_be_arrow():
    with pytest.raises(InputError, match="RecordBatch or Table, not dict"):
        transform({"text": ["a"]}, [])


def test_a_result_beyond_32_bit_offsets_is_refused(monkeypatch):
    # Memory that is never touched costs nothing.
    buffers = [None, pa.py_buffer(np.array([0, 2**31])), pa.py_buffer(np.zeros(2**31, np.uint8))]
    huge = pa.Array.from_buffers(pa.large_string(), 1, buffers)
    monkeypatch.setattr(transforms, "clean_texts", lambda *_: huge)
    with pytest.raises(InputError, match="pass smaller batches"):
        transform(batch_of(["a"]), [CleanText("text", "out")])
