"""Tables in memory on a cluster, and Ray Data."""

import pandas as pd
import pyarrow as pa
import ray

import kit
from firstseen import Index, find_duplicates
from firstseen.integrations.ray import DropSeen


def test_a_table_gets_the_decisions_of_a_local_run(small_cluster, tmp_path):
    frame, index = pd.DataFrame({"text": kit.overlapping(0, 60)}), Index(tmp_path / "index")
    expected = find_duplicates(frame)
    found = find_duplicates(frame, ray=small_cluster.address, scratch=tmp_path)
    assert found.removals == expected.removals
    report = index.ingest(frame, "a", ray=small_cluster.address)
    assert report.keep.tolist() == expected.keep.tolist()
    assert index.ingest(frame, "a").outcome == "unchanged"


def test_ray_data_drops_what_an_index_has_seen(small_cluster, tmp_path):
    texts, index = [kit.page(n) for n in range(9)], Index(tmp_path / "index")
    index.ingest({"text": texts[:4]}, "a")
    data = ray.data.from_arrow(pa.table({"body": texts}))
    left = data.map_batches(DropSeen(index, text_column="body"), batch_size=3)
    assert sorted(row["body"] for row in left.take_all()) == sorted(texts[4:])
