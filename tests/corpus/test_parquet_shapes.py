"""Parquet files with unusual types, protections and spreads of bytes."""

import base64
import io
import json

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

from firstseen import corpus
from firstseen.corpus import Reading
from firstseen.corpus.parquet import logical, steps
from firstseen.errors import InputError, OutputError

from .support import editor, jsonl, parquet, rewritten, save, source_of, texts


def warnings(path):
    return [line for piece in corpus.plan(source_of(path), Reading()) for line in piece.warnings]


def from_duckdb(tmp_path, columns):
    path = tmp_path / "a.parquet"
    query = f"select text, {columns} from (values ('a'), ('b')) as rows(text)"
    duckdb.connect().sql(f"copy ({query}) to '{path}' (geoparquet_version 'V2')")
    return path


def assert_types_kept(path):
    before, after = pq.ParquetFile(path), pq.ParquetFile(io.BytesIO(rewritten(path, [0])))
    assert after.schema.column(1).logical_type.to_json() == (
        before.schema.column(1).logical_type.to_json()
    )
    assert after.read().to_pylist() == before.read().to_pylist()[1:]
    assert not warnings(path)


@pytest.mark.parametrize(
    "value", ["'POINT(1 2)'::geometry", "'12:00:00+00'::timetz", "time '12:00'"]
)
def test_types_that_are_kept(tmp_path, value):
    assert_types_kept(from_duckdb(tmp_path, f"{value} as c"))


@pytest.mark.parametrize(
    "metadata",
    [{}, {"edges": "spherical", "crs": "OGC:CRS84"}, {"crs": "EPSG:3067"}, {"crs": {"id": 1}}],
    ids=str,
)
def test_spatial_types_keep_their_parameters(tmp_path, metadata):
    kind = logical._WellKnownBinary(pa.binary(), json.dumps(metadata).encode())
    points = pa.array([b"\1\1\0\0\0" + bytes(16)] * 2).cast(kind)
    path = save(tmp_path / "a.parquet", parquet({"text": ["a", "b"], "c": points}))
    assert pq.read_metadata(path).schema.column(1).logical_type.type.startswith("GEO")
    assert_types_kept(path)


@pytest.mark.parametrize(
    ("columns", "name", "kind"),
    [
        ("{'a': 1}::variant as \"c d\"", "c d", "VARIANT"),
        ("interval 3 day as c", "c", "INTERVAL"),
        ("'12:00:00+00'::timetz as c, time '12:00' as local", "c", "UTC TIME"),
        ("{'g': 'POINT(1 2)'::geometry} as c", "c.g", "GEOMETRY"),
    ],
)
def test_a_type_that_is_lost_is_named(tmp_path, columns, name, kind):
    path = from_duckdb(tmp_path, columns)
    (warning,) = warnings(path)
    assert f"a.parquet: column {name!r}" in warning
    assert f"its {kind} type" in warning
    after = pq.read_table(io.BytesIO(rewritten(path, [0])))
    assert after.to_pylist() == pq.read_table(path).to_pylist()[1:]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.jsonl.zst"])
def test_a_git_lfs_pointer(tmp_path, name):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 9\n" % 0
    with pytest.raises(InputError, match=r"Git LFS pointer.*git lfs pull"):
        texts(save(tmp_path / name, pointer), skip_bad=True)


class Keys(encryption.KmsClient):
    def wrap_key(self, key, name):
        return base64.b64encode(key)


@pytest.mark.parametrize(
    ("column", "readable_footer"), [("text", False), ("text", True), ("x", True)]
)
def test_an_encrypted_file(tmp_path, column, readable_footer):
    secrets = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": [column]}, plaintext_footer=readable_footer
    )
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), secrets)
    data = parquet({"text": ["a"], "x": [1]}, encryption_properties=properties)
    path = save(tmp_path / "a.parquet", data)
    for action in [rewritten, texts] if column == "text" else [rewritten]:
        with pytest.raises(InputError, match=r"a\.parquet: the file is encrypted"):
            action(path)


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """A file that counts as wide, with columns of all sorts, in two row groups."""
    monkeypatch.setattr(steps, "_WIDE_BYTES", 1000)
    monkeypatch.setattr(steps, "_BAND_BYTES", 1000)
    monkeypatch.setattr(steps, "STEP_BYTES", 3000)
    rows = range(600)
    table = {
        "list": [[row] * (row % 5) for row in rows],
        "text": [f"line\nrow {row}" for row in rows],
        "pair": [{"a": row, "b": "b" * (row % 90)} for row in rows],
        "kind": pa.array([str(row % 7) for row in rows]).dictionary_encode(),
        "view": pa.array(map(str, rows), pa.string_view()),
        "uuid": pa.array([b"%16d" % row for row in rows], pa.uuid()),
    }
    path = save(tmp_path / "a.parquet", parquet(table, row_group_size=400))
    assert len(steps.bands_of(pq.ParquetFile(path), 0)) > 3
    return path


def test_a_wide_file_is_put_together_again(wide):
    expected = pq.read_table(wide).to_pylist()
    expected[500]["text"] = "row 500"
    data = rewritten(wide, [0], [(500, 0, 5)])
    assert pq.read_table(io.BytesIO(data)).to_pylist() == expected[1:]
    assert pq.read_schema(io.BytesIO(data)) == pq.read_schema(wide)
    assert data == rewritten(wide, [0], [(500, 0, 5)], workers=3)


def test_a_wide_file_is_not_blamed_for_the_scratch_folder(wide, tmp_path):
    with pytest.raises(OutputError, match="gone: cannot hold a decoded row group"):
        corpus.rewrite(
            source_of(wide), io.BytesIO(), editor(), Reading(), scratch=tmp_path / "gone"
        )


@pytest.mark.parametrize("filler", [None, b"x"])
@pytest.mark.parametrize("first_large", [5000, 19_400])
def test_steps_stay_small_where_large_values_lurk(monkeypatch, filler, first_large):
    monkeypatch.setattr(steps, "_LURKING_BYTES", 1 << 20)
    images = [filler] * 20_000
    images[first_large : first_large + 600] = [bytes(16 << 10)] * 600
    file = pq.ParquetFile(io.BytesIO(parquet({"image": images}, use_dictionary=False)))
    found = [step for step, _ in steps.steps(file, 0, [0], 1 << 20)]
    assert sum(map(len, found)) == len(images)
    assert max(step.nbytes for step in found) <= 2 << 20


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_text_with_very_many_cuts(tmp_path, suffix):
    lines = [f"{line % 10}" for line in range(150_000)]
    records = [{"text": "a\nb"}, {"text": "\n".join(lines)}, {"text": "c\nd"}]
    starts = 2 * np.flatnonzero(np.arange(len(lines)) % 10)
    cuts = [(0, 0, 2), *((1, start, start + 2) for start in starts), (2, 2, 4)]
    data = jsonl(records) if suffix == "jsonl" else parquet(pa.Table.from_pylist(records))
    path = save(tmp_path / f"a.{suffix}", data)
    assert texts(save(path, rewritten(path, cuts=cuts))) == ["b", "0\n" * 15_000, "c\n"]
