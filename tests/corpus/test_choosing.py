"""Which files of a folder are its data."""

import json

import pytest

import kit
from firstseen import InputError, corpus, dedup
from firstseen.corpus import Reading

from .support import jsonl, parquet, save
from .test_appending import with_columns
from .test_arrow import arrow

RECORDS = [{"text": kit.page(number)} for number in (0, 1, 0)]
FILES = {
    "a.parquet": parquet({"text": [record["text"] for record in RECORDS]}),
    "a.jsonl": jsonl(RECORDS),
    "lines.json": jsonl(RECORDS),
    "array.json": json.dumps(RECORDS, indent=1).encode(),
    "document.json": b'{"text": "one"}',
    "a.csv": b"text\none\ntwo\none\n",
    "capitals.csv": b"Text\nfour\n",
    "bars.csv": b"id|text\n1|a\n",
    "titled.csv": b"Report\nid,text\n1,a\n",
    "wide.csv": "text\nfive\n".encode("utf-16"),
    "a.arrow": arrow({"text": ["six"]}),
    "scores.arrow": arrow({"score": [1]}),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}, indent=1).encode(),
    "b.tsv": b"text\nthree\n",
    "metadata.csv": b"file,rows\na,3\n",
    "stats.json": b'{"rows": 3}',
    "counts.json": b'{"text": 3}',
    "config.json": json.dumps({"features": {"text": "string"}}, indent=2).encode(),
    "labels.json": b'["text", "code"]',
    "files.json": b'[{"name": "a", "rows": 3}]',
    "sizes.json": b"[1, 2]",
}
STRAYS = "config.json labels.json files.json sizes.json counts.json stats.json"


def folder_of(tmp_path, names):
    for name in names.split():
        save(tmp_path / "in" / name, FILES.get(name, b"?"))
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("data", "others"),
    [
        ("a.parquet a.csv b.tsv a.arrow", f"metadata.csv scores.arrow a.txt {STRAYS}"),
        ("a.jsonl capitals.csv", f"metadata.csv {STRAYS}"),
        ("a.parquet array.json lines.json document.json", "metadata.csv"),
        ("a.csv b.tsv array.json", STRAYS),
        ("array.json", STRAYS),
        ("a.txt", f"README.txt {STRAYS}"),
    ],
)
def test_files_beside_the_data_are_passed_over(tmp_path, data, others):
    report = dedup(folder_of(tmp_path, f"{data} {others}"), output=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {*data.split(), "_SUCCESS"}
    assert report.passed_over == len(others.split())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *[(name, "looks like data") for name in ["b.orc", "b.jsonl.lz4", "all.zip", "part-0003"]],
        ("broken.arrow", "not Arrow"),
        ("wide.csv", "UTF-16"),
        ("bars.csv", "--delimiter"),
        ("titled.csv", "first line must name"),
        ("wrapped.json", "rows inside 'data'"),
    ],
)
def test_data_that_cannot_be_read_is_refused(tmp_path, name, cause):
    folder = folder_of(tmp_path, f"a.jsonl {name}")
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        dedup(folder, output=tmp_path / "out")
    assert len(corpus.discover([folder / "*.jsonl"]).sources) == 1


def test_without_a_text_column_every_table_is_data(tmp_path):
    data = "a.jsonl files.json metadata.csv scores.arrow wrapped.json"
    listing = corpus.discover([folder_of(tmp_path, f"{data} config.json")], reading=Reading(()))
    assert [source.path for source in listing.sources] == data.split()


@pytest.mark.parametrize(
    "log", ["_delta_log/000.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
def test_a_table_with_a_log_is_refused(tmp_path, log):
    folder = folder_of(tmp_path, f"t/{log} t/data/lang=fi/a.parquet other/a.parquet")
    for argument in ["", "t", "t/data", "t/data/lang=fi", "t/*/*/*.parquet"]:
        with pytest.raises(InputError, match=f"t/{log.partition('/')[0]}: this is the log of"):
            corpus.discover([folder / argument])
    assert len(corpus.discover([folder / "t/data/lang=fi/a.parquet", folder / "o*"]).sources) == 2


@pytest.mark.parametrize(
    "ordered",
    [
        "test.jsonl dev.jsonl validation.jsonl extra.jsonl train.jsonl",
        "en/valid/0.jsonl en/train/0.jsonl en/train/test_utils.jsonl",
        "dev/Val-00-of-02.jsonl dev/train-00-of-02.jsonl",
        "z_test.jsonl split=eval/a.jsonl a_train.jsonl contest.jsonl",
        "a.jsonl test.jsonl",
    ],
)
def test_evaluation_splits_come_first(tmp_path, ordered):
    folder, names = folder_of(tmp_path, ordered), ordered.split()

    def listed(inputs, order=None):
        return [source.path for source in corpus.discover(inputs, order=order).sources]

    assert listed([folder]) == names
    assert listed([folder], "paths") == sorted(names)
    assert listed([folder / names[-1], folder], "arguments") == [names[-1], *sorted(names[:-1])]


def test_validation_keeps_a_row_that_training_has_too(tmp_path):
    save(tmp_path / "in/train.jsonl", jsonl(RECORDS[:2]))
    save(tmp_path / "in/validation.jsonl", jsonl(RECORDS[:1]))
    dedup(tmp_path / "in", output=tmp_path / "out")
    assert (tmp_path / "out/validation.jsonl").read_bytes() == jsonl(RECORDS[:1])
    assert (tmp_path / "out/train.jsonl").read_bytes() == jsonl(RECORDS[1:2])


def test_a_named_file_or_a_glob_of_its_own_is_read(tmp_path):
    folder = folder_of(tmp_path, "a.parquet metadata.csv a.txt")
    assert len(corpus.discover([folder, folder / "metadata.csv", folder / "*.txt"]).sources) == 3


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
    assert after["train"].to_list() == train.select([0, 4]).to_list()
    assert after["train"].features == features
    assert after["train"]._fingerprint != before._fingerprint
    assert after["valid"].to_list() == train.select([1]).to_list()


def test_a_saved_dataset_with_appended_columns(tmp_path, datasets):
    datasets.Dataset.from_dict({"text": ["a", "b"]}).save_to_disk(tmp_path / "in")
    for path in (tmp_path / "in").iterdir():
        save(tmp_path / "out" / path.name, with_columns(path))
    assert datasets.load_from_disk(tmp_path / "out").to_list() == [
        {"text": "a", "odd": False, "n": -1},
        {"text": "b", "odd": True, "n": 0},
    ]
