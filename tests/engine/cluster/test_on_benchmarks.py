"""Decontamination on a cluster."""

import kit
from firstseen import decontaminate


def test_decontamination_writes_the_files_of_a_local_run(small_cluster, tmp_path):
    items = [kit.page(n, lines=2) for n in range(6)]
    texts = [f"{kit.page(n + 100)} {items[n % 6] if n % 5 == 0 else ''}" for n in range(30)]
    kit.write(tmp_path / "in/a.jsonl", texts[:10])
    kit.write(tmp_path / "in/b.parquet", texts[10:])
    against = {"file": kit.write(tmp_path / "quiz.jsonl", items[:3]), "table": {"q": items[3:]}}
    places = {"output": "out", "matches": "m.parquet", "items": "i.jsonl", "report": "r.html"}
    trees = []
    for name, ray in ("local", None), ("cluster", small_cluster.address):
        paths = {kind: tmp_path / name / place for kind, place in places.items()}
        assert decontaminate(tmp_path / "in", against, ray=ray, **paths).removed == 6
        trees.append(kit.tree(tmp_path / name))
        del trees[-1]["out/.firstseen-decontamination"]
    assert trees[0] == trees[1]
    report = decontaminate({"text": texts}, against, ray=small_cluster.address, scratch=tmp_path)
    assert report.keep.tolist() == [n % 5 > 0 for n in range(30)]
