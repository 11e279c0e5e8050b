"""Parquet files with unusual types, protections and spreads of bytes."""

import base64
import io

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

from firstseen import corpus
from firstseen.corpus import Reading
from firstseen.corpus.parquet import steps
from firstseen.errors import InputError, OutputError

from .support import editor, jsonl, parquet, rewritten, save, source_of, texts
from .test_appending import with_columns


@pytest.mark.parametrize(
    "columns",
    [
        "'POINT(1 2)'::geometry as c, {'g': 'POINT(1 2)'::geometry} as d",
        "'POINT(1 2)'::geometry('OGC:CRS84') as c",
        "'12:00:00+00'::timetz as c, time '12:00' as local",
        "{'a': text, 'b': 1.5, 'c': [1]}::variant as \"c d\"",
        "{'c': [interval 2 day]} as c, " + ", ".join(f"{n} as n{n}" for n in range(140)),
        "interval 3 day as c, [interval 1 month] as d, map {text: interval 1 hour} as e",
    ],
    ids=range(6),
)
def test_types_that_pyarrow_cannot_write_are_kept(tmp_path, columns):
    if "variant" in columns and pa.cpp_version_info.major < 22:
        pytest.skip("this PyArrow cannot read VARIANT")
    path, database = tmp_path / "a.parquet", duckdb.connect()
    query = f"select text, {columns} from (values ('a'), ('b')) as rows(text)"
    database.sql(f"copy ({query}) to '{path}' (geoparquet_version 'V2')")
    cleaned = save(tmp_path / "b.parquet", rewritten(path, [0]))
    longer = save(tmp_path / "c.parquet", with_columns(path, [0]))
    before = database.sql(f"from '{path}'")

    def spelt(file, excluding=""):
        return database.sql(f"select columns(* {excluding})::varchar from '{file}'").fetchall()

    assert database.sql(f"from '{cleaned}'").types == before.types
    assert database.sql(f"from '{longer}'").types[:-2] == before.types
    assert spelt(cleaned) == spelt(longer, "exclude (odd, n)") == spelt(path)[1:]
    leaves = [pq.read_metadata(file).schema for file in (path, cleaned)]
    assert [str(a.logical_type) for a in leaves[0]] == [str(a.logical_type) for a in leaves[1]]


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
