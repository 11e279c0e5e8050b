"""Every command, in every format, gives on a cluster what it gives on threads."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pytest
import ray

import firstseen
import kit
from firstseen import Index
from firstseen.integrations.ray import DropSeen
from recipes.project import BLOCK, FUZZY, LEAKS, PASSAGE, Project


def rows_of(seed):
    texts = [text for text in kit.overlapping(seed, 24) if text]
    return [{"id": f"{seed}-{number}", "text": text} for number, text in enumerate(texts)]


@pytest.fixture
def raw(tmp_path):
    """Two releases with a file in each format, one of plain text, and one with vectors."""
    for tag in "ab":
        folder = tmp_path / "raw" / tag
        kit.write(folder / "0.parquet", rows_of(f"{tag}0"))
        kit.write(folder / "1.jsonl", rows_of(f"{tag}1"))
        (folder / "2.json").write_text(json.dumps(rows_of(f"{tag}2"), indent=1))
        pyarrow.feather.write_feather(pa.Table.from_pylist(rows_of(f"{tag}3")), folder / "3.arrow")
        with open(folder / "4.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, ["id", "text"])
            writer.writeheader()
            writer.writerows(rows_of(f"{tag}4"))
    (tmp_path / "raw/lines.txt").write_text("".join(f"{kit.page(n % 7, 1)}\n" for n in range(20)))
    vectors = np.random.default_rng(0).normal(size=(12, 16))
    rows = [{"text": kit.page(n), "vector": vectors[n % 12].tolist()} for n in range(30)]
    kit.write(tmp_path / "raw/vectors.parquet", rows)
    return tmp_path / "raw"


def on_both(cluster, work, commands):
    """Run the commands on threads and then on Ray, in the same place. Gives what they yield."""
    outcomes = []
    for on in {}, {"ray": cluster.address}:
        results = list(commands(on))
        files = {path: data for path, data in kit.tree(work).items() if "HISTORY" not in path}
        outcomes.append((results, files))
        shutil.rmtree(work)
    assert outcomes[1] == outcomes[0]
    return outcomes[0][0]


def test_commands_on_files(cluster, raw, tmp_path):
    work, quiz = tmp_path / "work", {"quiz": {"question": [kit.page(3, 2), kit.page(5, 2)]}}

    def commands(on):
        def dedup(name, inputs, **options):
            log = work / f"{name}.jsonl"
            report = firstseen.dedup(inputs, output=work / name, removals=log, **options, **on)
            return report.counters, report.text_bytes - report.kept_text_bytes

        index = Index(work / "index")
        for tag in "ab":
            yield None, index.ingest(raw / tag, tag, output=work / tag, **on).removed_within
        index.annotate("b", output=work / "annotated", **on)
        yield dedup("passages", raw / "a", method="passage", min_chars=100)
        yield dedup("text", raw / "lines.txt", method="exact")
        vectors = {"method": "semantic", "embedding_column": "vector", "threshold": 0.9}
        yield dedup("vectors", raw / "vectors.parquet", **vectors)
        sides = {"matches": work / "m.parquet", "items": work / "i.csv", "report": work / "r.html"}
        leaks = firstseen.decontaminate(raw / "a", quiz, output=work / "clean", **sides, **on)
        yield None, leaks.removed
        lists = {"block": {"id": ["a0-1", "a4-2"]}, "block_texts": [kit.page(1)]}
        sides = {"removals": work / "blocked.parquet", "receipt": work / "receipt.jsonl"}
        blocked = firstseen.filter(raw / "a", output=work / "allowed", **lists, **sides, **on)
        yield None, blocked.removed
        yield None, firstseen.split(raw / "a", output=work / "split", test_size=0.3, **on).test

    assert all(affected > 0 for _, affected in on_both(cluster, work, commands))


def test_commands_on_tables(cluster, tmp_path):
    frame, work = pd.DataFrame(rows_of("frame")), tmp_path / "work"

    def commands(on):
        shared = {"scratch": tmp_path, **on}
        yield firstseen.find_duplicates(frame, **shared).keep.tolist()
        yield Index(work / "index").ingest(frame, "a", **on).keep.tolist()
        quiz = {"quiz": {"question": [frame["text"][0]]}}
        yield firstseen.decontaminate(frame, quiz, **shared).keep.tolist()
        yield firstseen.filter(frame, block={"id": ["frame-2"]}, **shared).keep.tolist()

    assert not any(map(all, on_both(cluster, work, commands)))


def test_a_recipe(cluster, tmp_path):
    project = Project(tmp_path / "project", ("a", "b"), (BLOCK, FUZZY, PASSAGE, LEAKS))
    firstseen.run(project.save(), ray=cluster.address)
    twin = project.fresh()
    twin.run()
    assert project.output() == twin.output()
    assert project.log() == twin.log() != []


@pytest.mark.thorough
def test_ray_data_drops_what_an_index_has_seen(small_cluster, tmp_path):
    texts, index = [kit.page(n) for n in range(9)], Index(tmp_path / "index")
    index.ingest({"text": texts[:4]}, "a")
    data = ray.data.from_arrow(pa.table({"body": texts}))
    left = data.map_batches(DropSeen(index, text_column="body"), batch_size=3)
    assert sorted(row["body"] for row in left.take_all()) == sorted(texts[4:])
