"""Columns that a rewrite adds to each record."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firstseen import InputError, corpus
from firstseen.corpus import Reading

from .support import editor, parquet, save, source_of


def with_columns(path, drop=(), cuts=()):
    def edit(first, count):
        rows = np.arange(first, first + count)
        columns = pa.record_batch({"odd": rows % 2 == 1, "n": rows - 1})
        return editor(drop, cuts)(first, count)._replace(appended=columns)

    sink = io.BytesIO()
    corpus.rewrite(source_of(path), sink, edit, Reading())
    return sink.getvalue()


def test_members_go_after_the_last(tmp_path):
    lines = b'\xef\xbb\xbf{"text": "a}b", "m": {"n": {}} } \r\n\n{ }\n{"text":"gone"}\n{"text":"{"}'
    assert with_columns(save(tmp_path / "a.jsonl", lines), drop=[2], cuts=[(0, 0, 1)]) == (
        b'\xef\xbb\xbf{"text": "}b", "m": {"n": {}},"odd":false,"n":-1 } \r\n'
        b'{"odd":true,"n":0 }\n{"text":"{","odd":true,"n":2}'
    )


@pytest.mark.parametrize("rows", [0, 5])
def test_columns_go_last_and_the_others_keep_their_types(tmp_path, rows):
    table = pa.table({"text": pa.array(list("abcde"), pa.large_string())})[:rows]
    table = table.replace_schema_metadata({"a": "b", "parquet.avro.schema": "{}"})
    path = save(tmp_path / "a.parquet", parquet(table, row_group_size=2, compression="zstd"))
    file = pq.ParquetFile(io.BytesIO(with_columns(path, drop=[1])))
    assert file.schema_arrow.types == [pa.large_string(), pa.bool_(), pa.int64()]
    assert set(file.metadata.metadata) == {b"a", b"ARROW:schema"}
    expected = [{"text": "abcde"[n], "odd": n % 2 == 1, "n": n - 1} for n in range(rows) if n != 1]
    assert file.read().to_pylist() == expected


def test_a_name_that_is_taken(tmp_path):
    lines = save(tmp_path / "a.jsonl", b'{"text": "a"}\n\n{"text": "b", "\\u006e": null}\n')
    with pytest.raises(InputError, match="line 3: there is already a column 'n'"):
        with_columns(lines)
    table = save(tmp_path / "a.parquet", parquet({"text": ["a"], "odd": [1]}))
    with pytest.raises(InputError, match="there is already a column 'odd'"):
        with_columns(table)
