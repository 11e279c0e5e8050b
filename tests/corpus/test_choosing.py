"""Which files of a folder are its data."""

import json

import pytest

import kit
from firstseen import Index, InputError, corpus, dedup
from firstseen.corpus import Reading

from .support import jsonl, parquet, save
from .test_appending import with_columns

RECORDS = [{"text": kit.page(number)} for number in (0, 1, 0)]
FILES = {
    "a.parquet": parquet({"text": [record["text"] for record in RECORDS]}),
    "a.jsonl": jsonl(RECORDS),
    "lines.json": jsonl(RECORDS),
    "array.json": json.dumps(RECORDS, indent=1).encode(),
    "document.json": b'{"text": "one"}',
    "a.csv": b"text\none\ntwo\none\n",
    "b.tsv": b"text\nthree\n",
    "metadata.csv": b"file,rows\na,3\n",
    "stats.json": b'{"rows": 3}',
    "counts.json": b'{"text": 3}',
    "config.json": json.dumps({"features": {"text": "string"}}, indent=2).encode(),
    "labels.json": b'["text", "code"]',
    "files.json": b'[{"name": "a", "rows": 3}]',
    "sizes.json": b"[1, 2]",
}
STRAYS = "config.json labels.json files.json sizes.json counts.json"


def folder_of(tmp_path, names):
    for name in names.split():
        save(tmp_path / "in" / name, FILES.get(name, b"?"))
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("data", "others"),
    [
        ("a.parquet", f"metadata.csv a.csv a.arrow {STRAYS}"),
        ("a.jsonl stats.json", f"metadata.csv {STRAYS}"),
        ("a.parquet array.json lines.json", "a.csv"),
        ("document.json", "a.csv"),
        ("a.csv b.tsv array.json", f"stats.json {STRAYS}"),
        ("array.json", f"stats.json {STRAYS}"),
    ],
)
def test_files_beside_the_data_are_passed_over(tmp_path, data, others):
    report = dedup(folder_of(tmp_path, f"{data} {others}"), output=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {*data.split(), "_SUCCESS"}
    assert report.passed_over == len(others.split())
    assert any("name such a file to have it read" in warning for warning in report.warnings)


def test_a_named_file_or_a_glob_of_its_own_is_read(tmp_path):
    folder = folder_of(tmp_path, "a.parquet a.csv b.tsv")
    assert len(corpus.discover([folder, folder / "a.csv", folder / "*.tsv"]).sources) == 3


@pytest.mark.parametrize(
    ("format", "data", "others"),
    [
        ("csv", "a.csv b.tsv part-0 part-1.gz", "a.parquet notes.txt README _SUCCESS"),
        ("parquet", "000000_0 a.parquet", "a.jsonl SHA256SUMS"),
        ("tsv", "a.txt b.dat.gz", "README.txt a.jsonl"),
    ],
)
def test_a_given_format_chooses_the_files(tmp_path, format, data, others):
    folder = folder_of(tmp_path, f"{data} {others}")
    listing = corpus.discover([folder], reading=Reading(format=format))
    assert [source.path for source in listing.sources] == data.split()


def test_with_no_data_the_reader_names_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"config\.json: .*several lines"):
        dedup(folder_of(tmp_path, "config.json"), output=tmp_path / "out")


def test_a_retry_is_not_upset_by_files_that_format_1_passed_over(tmp_path):
    folder, index = folder_of(tmp_path, "a.jsonl stats.json"), Index(tmp_path / "index")
    index.ingest(folder, "a", output=tmp_path / "out")
    folder_of(tmp_path, "a.csv a.arrow b.parq b.jsonl-00000-of-00001.gz")
    report = index.ingest(folder, "a", output=tmp_path / "out")
    assert (report.outcome, report.files, report.passed_over) == ("unchanged", 2, 4)


@pytest.fixture
def datasets():
    return pytest.importorskip("datasets")


def test_a_saved_dataset_comes_out_as_one(tmp_path, datasets):
    texts = [kit.page(number) for number in (0, 1, 0, 1, 2, 0)]
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"])
    )
    train = datasets.Dataset.from_dict({"text": texts, "label": [0, 1] * 3}, features)
    splits = datasets.DatasetDict(train=train, valid=train.select([1]))
    splits.save_to_disk(tmp_path / "in", num_shards={"train": 3, "valid": 1})
    before = datasets.load_from_disk(tmp_path / "in")["train"]
    assert len(before.filter(lambda row: row["label"])) == 3  # Leaves a cache file in the folder.
    shard = tmp_path / "in/train/data-00000-of-00003.arrow"
    save(shard.with_name("data-00000-of-00009.arrow"), shard.read_bytes())  # Of an earlier save.

    assert dedup(tmp_path / "in", output=tmp_path / "out").documents == 7
    after = datasets.load_from_disk(tmp_path / "out")
    assert after["train"].to_list() == train.select([0, 1, 4]).to_list()
    assert after["train"].features == features
    assert after["train"]._fingerprint != before._fingerprint
    assert after["valid"].to_list() == []


def test_a_saved_dataset_with_appended_columns(tmp_path, datasets):
    datasets.Dataset.from_dict({"text": ["a", "b"]}).save_to_disk(tmp_path / "in")
    for path in (tmp_path / "in").iterdir():
        save(tmp_path / "out" / path.name, with_columns(path))
    assert datasets.load_from_disk(tmp_path / "out").to_list() == [
        {"text": "a", "odd": False, "n": -1},
        {"text": "b", "odd": True, "n": 0},
    ]
