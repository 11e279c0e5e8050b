"""Attribute files, their record, and `--signatures`."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import firstseen
from firstseen import Index, InputError, OutputError, Settings, SettingsError
from firstseen.pipeline.indexing import sketch as sketch_stage
from firstseen.pipeline.output.publishing import Output
from kit import overlapping, page, rows_in, tree, write


@pytest.fixture
def shards(tmp_path):
    rows = [{"id": "c", "text": "é one\nfooter"}, {"id": "b", "text": "footer\ntwo\ntwo"}]
    write(tmp_path / "in/a.parquet", rows)
    write(
        tmp_path / "in/deep/b.jsonl",
        [{"id": "a", "text": "é one\nfooter"}, {"id": "d", "text": ""}],
    )
    write(tmp_path / "in/empty.parquet", [])
    return tmp_path / "in"


@pytest.fixture
def hashed(monkeypatch):
    """The texts that have been hashed."""
    texts, sketch_texts = [], sketch_stage.sketch_texts

    def recording(batch, settings):
        texts.extend(batch.to_pylist())
        return sketch_texts(batch, settings)

    monkeypatch.setattr(sketch_stage, "sketch_texts", recording)
    return texts


def test_exact_marks_all_but_the_smallest_id(run, shards, tmp_path):
    report = run("attributes", "exact", "in", "--output", "out", "--json").json
    files = ["_artifact.json", "a.parquet", "deep/b.jsonl.parquet", "empty.parquet"]
    assert sorted(tree(tmp_path / "out")) == files
    assert rows_in(tmp_path / "out") == [{"id": "c", "dup_doc": True}]
    for name in files[1:]:
        assert pq.read_schema(f"out/{name}") == pa.schema(
            {"id": pa.string(), "dup_doc": pa.bool_()}
        )
    record = json.loads((tmp_path / "out/_artifact.json").read_text())
    assert record.items() < report.items()
    assert (record["schema_version"], record["key_scheme"], record["kind"]) == (2, 1, "exact")
    assert (record["firstseen_version"], record["source_key"]) == (
        firstseen.__version__,
        str(shards),
    )
    assert [file["path"] for file in record["inputs"]] == [
        "a.parquet",
        "deep/b.jsonl",
        "empty.parquet",
    ]
    assert record["counters"]["dedup/exact/document/dups"] == 1


def test_paragraph_gives_spans_in_bytes_and_says_so(shards, tmp_path):
    firstseen.attributes("paragraph", shards, output=tmp_path / "out")
    assert rows_in(tmp_path / "out") == [
        {"id": "c", "dup_spans": [[0, 6], [7, 13]]},
        {"id": "b", "dup_spans": [[0, 6], [11, 14]]},
    ]
    schema = pq.read_schema(tmp_path / "out/empty.parquet")
    assert schema.names == ["id", "dup_spans"]
    assert schema.metadata[b"firstseen.span_unit"] == b"UTF-8 bytes"


def test_minhash_gives_the_marin_presets_keys(shards, tmp_path):
    report = firstseen.attributes("minhash", shards, output=tmp_path / "out")
    keys = firstseen.band_keys(["é one\nfooter"], Settings.preset("marin"))[0]
    first, without_text = rows_in(tmp_path / "out/deep")
    assert (first["id"], first["row"], first["buckets"]) == ("a", 0, [str(key) for key in keys])
    assert (without_text["row"], without_text["buckets"]) == (1, [])
    assert report.counters["minhash/empty_signatures"] == 1
    assert pq.read_schema(tmp_path / "out/empty.parquet").names[:2] == ["id", "buckets"]


@pytest.mark.parametrize("kind", ["minhash", "exact", "paragraph"])
def test_a_step_is_skipped_only_while_nothing_has_changed(shards, tmp_path, hashed, kind):
    def step(output="out", **options):
        hashed.clear()
        report = firstseen.attributes(kind, shards, output=tmp_path / output, **options)
        assert bool(hashed) == (report.outcome == "written")
        return report.outcome

    assert (step(), step(workers=1)) == ("written", "unchanged")
    write(shards / "a.parquet", [page(1), page(1)])
    assert (step(), step()) == ("written", "unchanged")
    assert step(text_column="id") == "written"
    (shards / "empty.parquet").unlink()
    assert step() == "written"
    (tmp_path / "out/a.parquet").write_bytes(b"cut short")
    assert (step(), step("fresh")) == ("written", "written")
    assert tree(tmp_path / "out") == tree(tmp_path / "fresh")


def test_a_half_done_step_resumes_without_hashing_again(shards, tmp_path, hashed, monkeypatch):
    publish = Output.publish

    def interrupted(self, staged, doomed):
        publish(self, dict([*staged.items()][:1]), doomed)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Output, "publish", interrupted)
        with pytest.raises(KeyboardInterrupt):
            firstseen.attributes("minhash", shards, output=tmp_path / "out")
    assert not (tmp_path / "out/_artifact.json").exists()
    hashed.clear()
    firstseen.attributes("minhash", shards, output=tmp_path / "out")
    assert hashed == []
    firstseen.attributes("minhash", shards, output=tmp_path / "fresh")
    assert tree(tmp_path / "out") == tree(tmp_path / "fresh")


def test_a_step_leaves_other_files_alone(shards, tmp_path):
    write(tmp_path / "out/mine.parquet", ["mine"])
    with pytest.raises(OutputError, match=r"mine\.parquet"):
        firstseen.attributes("exact", shards, output=tmp_path / "out")
    assert list(tree(tmp_path / "out")) == ["mine.parquet"]


@pytest.mark.parametrize(
    "settings", [Settings.preset(), Settings.preset("marin", text_cap_chars=300)]
)
def test_signatures_give_the_same_index_and_output_without_hashing(tmp_path, hashed, settings):
    write(tmp_path / "in/a.parquet", overlapping(0, 5000), row_group_size=700)
    lines = write(tmp_path / "in/b.jsonl", overlapping(1, 50)).read_text().splitlines()
    (tmp_path / "in/b.jsonl").write_text("\n".join([*lines[:9], "{broken", *lines[9:], "{"]))
    write(tmp_path / "in/c.jsonl", [])
    options = {"on_error": "skip"}
    firstseen.attributes(
        "minhash", tmp_path / "in", output=tmp_path / "sig", settings=settings, **options
    )
    results = []
    for name, signatures in {"hashed": None, "taken": tmp_path / "sig"}.items():
        hashed.clear()
        index, output = Index.create(tmp_path / name, settings), tmp_path / f"{name}-out"
        report = index.ingest(
            tmp_path / "in", "a", output=output, signatures=signatures, keep_by="id:desc", **options
        )
        results.append((report.counters, report.kept, tree(output), tree(index.path / "data")))
    assert hashed == []
    assert results[0] == results[1]


def test_signatures_that_do_not_fit_are_refused_by_name(shards, tmp_path):
    signatures = tmp_path / "sig"

    def ingest(settings, **options):
        firstseen.dedup(
            shards, output=tmp_path / "out", settings=settings, signatures=signatures, **options
        )

    marin = Settings.preset("marin")
    with pytest.raises(InputError, match=r"no _artifact\.json"):
        ingest(marin)
    firstseen.attributes("minhash", shards, output=signatures)
    with pytest.raises(SettingsError, match="seed 42, not 7"):
        ingest(Settings.preset("marin", seed=7))
    with pytest.raises(SettingsError, match="text_columns"):
        ingest(marin, text_column="id")
    with pytest.raises(SettingsError, match="fuzzy"):
        ingest(Settings.preset(method="exact"))
    (signatures / "a.parquet").write_bytes((signatures / "empty.parquet").read_bytes())
    with pytest.raises(InputError, match=r"sig/a\.parquet has changed"):
        ingest(marin)
    write(shards / "a.parquet", ["other"])
    with pytest.raises(InputError, match=r"^a\.parquet has changed"):
        ingest(marin)
    record = signatures / "_artifact.json"
    record.write_text(record.read_text().replace('"schema_version": 2', '"schema_version": 3'))
    with pytest.raises(InputError, match="schema version 3"):
        ingest(marin)
    assert not (tmp_path / "out").exists()
