"""Annotating on a cluster."""

import kit
from firstseen import Index, dedup


def test_annotated_files_are_those_of_a_local_run(small_cluster, tmp_path):
    index = Index(tmp_path / "index")
    for seed, tag in enumerate("abc"):
        kit.write(tmp_path / "raw" / tag / "0.parquet", kit.drifting(seed, 30))
        kit.write(tmp_path / "raw" / tag / "1.jsonl", kit.overlapping(seed, 30))
        index.ingest(tmp_path / "raw" / tag, tag)
    index.withdraw("a")
    before = kit.tree(index.path)
    for name, ray in ("local", None), ("cluster", small_cluster.address):
        assert index.annotate("c", output=tmp_path / name / "c", ray=ray).stale == ("b", "c")
        dedup(tmp_path / "raw", output=tmp_path / name / "once", annotate=True, ray=ray)
    assert kit.tree(tmp_path / "cluster") == kit.tree(tmp_path / "local")
    assert kit.tree(index.path) == before
