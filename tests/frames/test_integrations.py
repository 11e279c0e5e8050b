"""Other tools' pipelines drop what an index has seen. Ray Data is among the cluster's tests."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter

import firstseen
import kit
from firstseen import Index, SettingsError
from firstseen.integrations.datatrove import SeenFilter
from firstseen.integrations.ray import DropSeen

ROWS = [{"id": str(n), "text": kit.page(n), "lang": "en" if n else "fr"} for n in range(7)]
SEEN = [{"text": kit.page(n) + " more", "lang": "en"} for n in (0, 3, 6)]


@pytest.mark.parametrize(("group_by", "dropped"), [(None, "036"), ("lang", "36")])
def test_a_datatrove_pipeline(tmp_path, group_by, dropped):
    Index(tmp_path / "index").ingest(SEEN, "a", group_by=group_by)
    firstseen.dedup(kit.write(tmp_path / "raw/a.parquet", ROWS), output=tmp_path / "clean")
    pipeline = [
        ParquetReader(str(tmp_path / "clean"), glob_pattern="**/*.parquet"),
        SeenFilter(tmp_path / "index", ParquetWriter(str(tmp_path / "dropped")), batch_size=3),
        ParquetWriter(str(tmp_path / "new")),
    ]
    LocalPipelineExecutor(pipeline, logging_dir=str(tmp_path / "logs")).run()
    assert [row["id"] for row in kit.rows_in(tmp_path / "dropped")] == list(dropped)
    assert kit.texts_in(tmp_path / "new") == [r["text"] for r in ROWS if r["id"] not in dropped]


@pytest.mark.parametrize("path", ["lang", "meta.lang"])
def test_a_document_without_the_key_is_in_the_group_of_those_with_none(tmp_path, path):
    index = Index(tmp_path / "index")
    index.ingest({"text": ["a b", "c d"], path: ["en", None]}, "a", group_by=path)
    step, english = SeenFilter(index), {"lang": "en", "meta": {"lang": "en"}}
    batch = [Document("a b", "0"), Document("c d", "1")]
    assert step.filter_batch(batch) == [True, False]
    assert step.filter_batch([*batch, Document("a b", "2", metadata=english)])[1:] == [False] * 2


def test_each_of_rays_batch_formats(tmp_path):
    index = Index(tmp_path / "index")
    index.ingest(SEEN, "a")
    drop, frame = pickle.loads(pickle.dumps(DropSeen(index))), pd.DataFrame(ROWS)
    arrays = {name: frame[name].to_numpy(object) for name in frame} | {"tensor": np.eye(7)}
    for batch in frame, pa.Table.from_pylist(ROWS), arrays:
        left = drop(batch)
        assert type(left) is type(batch)
        assert "".join(map(str, left["id"])) == "1245"


@pytest.mark.parametrize("step", [DropSeen, SeenFilter])
def test_an_index_of_spans_is_refused(tmp_path, step):
    Index(tmp_path / "index").ingest(SEEN, "a", method="paragraph")
    with pytest.raises(SettingsError, match="whole texts"):
        step(tmp_path / "index")
